//===- Checker.cpp - Judges a schedule in exact cycles --------------------===//

#include "gpuc/Schedule/Checker.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <map>
#include <tuple>

using namespace gpuc::schedule;
using llvm::Error;

template <typename... Args>
static Error broken(const char *format, Args &&...args) {
  return llvm::createStringError(
      "invalid schedule: " +
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

namespace {

class Checker {
public:
  Checker(const Problem &problem, const Schedule &schedule)
      : problem(problem), schedule(schedule), count(problem.nodes.size()) {}

  Error run() const {
    for (auto rule :
         {&Checker::checkShape, &Checker::checkRoles, &Checker::checkEdges,
          &Checker::checkIssue, &Checker::checkUnits, &Checker::checkBuffers,
          &Checker::checkHandoffs, &Checker::checkAccumulators,
          &Checker::checkTrips, &Checker::checkRegisters,
          &Checker::checkGranules})
      if (Error error = (this->*rule)())
        return error;
    return Error::success();
  }

private:
  /// One copy of a node in one iteration.
  struct Instance {
    unsigned node = 0;
    int64_t iteration = 0;
    unsigned copy = 0;
  };

  /// A node holds some resource for `cycles` from `time`.
  struct Claim {
    int64_t time = 0;
    unsigned node = 0;
    int64_t cycles = 0;
  };

  const std::string &name(unsigned node) const {
    return problem.nodes[node].name;
  }

  unsigned copies(unsigned node) const {
    return problem.roles[schedule.role[node]].copies;
  }

  bool crosses(const Edge &edge) const {
    return schedule.role[edge.from] != schedule.role[edge.to];
  }

  int64_t time(Instance at) const {
    return schedule.start[at.node] + at.iteration * schedule.interval +
           at.copy * schedule.interval / copies(at.node);
  }

  /// Sorts as a sequential run of all roles does.
  std::tuple<int64_t, int64_t, unsigned> event(Instance at) const {
    return {time(at), at.iteration, at.node};
  }

  /// The instances that `edge` joins, from iteration 0.
  llvm::SmallVector<std::pair<Instance, Instance>, 4>
  expand(const Edge &edge) const {
    bool paired = !edge.allCopies && copies(edge.from) == copies(edge.to);
    llvm::SmallVector<std::pair<Instance, Instance>, 4> pairs;
    for (unsigned from = 0; from < copies(edge.from); ++from)
      for (unsigned to = 0; to < copies(edge.to); ++to)
        if (!paired || from == to)
          pairs.push_back({{edge.from, 0, from}, {edge.to, edge.distance, to}});
    return pairs;
  }

  /// Whether the value of `use` is written again, `depth` iterations later,
  /// before it has been read.
  bool isOverwritten(const Edge &use, unsigned depth) const {
    // A ring deeper than this outlasts the use wherever it is.
    return depth <= use.distance + problem.maxStages &&
           llvm::any_of(expand(use), [&](std::pair<Instance, Instance> pair) {
             pair.first.iteration = depth;
             return event(pair.first) <= event(pair.second);
           });
  }

  Error checkShape() const {
    if (schedule.start.size() != count || schedule.role.size() != count ||
        schedule.depth.size() != count || schedule.handoffDepth.size() != count)
      return broken("it does not have one entry for each of {0} nodes", count);
    if (schedule.first.size() != problem.roles.size() ||
        schedule.registers.size() != problem.roles.size())
      return broken("it does not have one entry for each of {0} roles",
                    problem.roles.size());
    if (schedule.interval < 1 || schedule.interval > int64_t{1} << 54)
      return broken("the interval {0} is out of range", schedule.interval);
    if (count != 0 && *llvm::min_element(schedule.start) != 0)
      return broken("the earliest start is not 0");
    for (unsigned node = 0; node < count; ++node)
      if (schedule.start[node] >= problem.maxStages * schedule.interval)
        return broken("'{0}' starts after the last of {1} stages", name(node),
                      problem.maxStages);
    return Error::success();
  }

  Error checkRoles() const {
    std::map<unsigned, unsigned> roleOfStream;
    std::map<unsigned, std::optional<unsigned>> streamOfRole;
    for (auto [node, role] : llvm::zip(problem.nodes, schedule.role)) {
      if (role >= problem.roles.size() ||
          (!node.roles.empty() && !llvm::is_contained(node.roles, role)))
        return broken("'{0}' cannot run in role {1}", node.name, role);
      if (schedule.interval % problem.roles[role].copies != 0)
        return broken("the interval is no multiple of the copies of '{0}'",
                      node.name);
      std::optional<unsigned> stream =
          streamOfRole.try_emplace(role, node.stream).first->second;
      if (stream != node.stream ||
          (stream &&
           roleOfStream.try_emplace(*stream, role).first->second != role))
        return broken("stream {0} is not exactly one role, because of '{1}'",
                      stream.value_or(node.stream.value_or(0)), node.name);
    }
    return Error::success();
  }

  Error checkEdges() const {
    for (const Edge &edge : problem.edges) {
      int64_t latency = edge.latency;
      if (crosses(edge)) {
        bool registers = edge.kind == Edge::Kind::Register;
        if (edge.kind == Edge::Kind::Local || (registers && !edge.handoff))
          return broken("'{0}' and '{1}' must share a role", name(edge.from),
                        name(edge.to));
        if (registers)
          latency += edge.handoff.value_or(0);
      }
      for (auto [from, to] : expand(edge))
        if (time(to) < time(from) + latency)
          return broken("'{0}' starts less than {1} cycles after '{2}'",
                        name(edge.to), latency, name(edge.from));
    }
    return Error::success();
  }

  Error checkExclusive(llvm::MutableArrayRef<Claim> claims, const char *kind,
                       llvm::StringRef resource) const {
    for (Claim &claim : claims)
      claim.time %= schedule.interval;
    llvm::sort(claims, [](const Claim &a, const Claim &b) {
      return std::tie(a.time, a.node) < std::tie(b.time, b.node);
    });
    for (auto [index, claim] : llvm::enumerate(claims)) {
      bool isLast = index + 1 == claims.size();
      const Claim &next = claims[isLast ? 0 : index + 1];
      if (next.time + (isLast ? schedule.interval : 0) <
          claim.time + claim.cycles)
        return broken("'{0}' starts while '{1}' holds {2} '{3}'",
                      name(next.node), name(claim.node), kind, resource);
    }
    return Error::success();
  }

  Error checkIssue() const {
    std::vector<int64_t> writing(count), reading(count);
    for (const Edge &edge : problem.edges) {
      if (edge.kind != Edge::Kind::Register || !crosses(edge))
        continue;
      writing[edge.from] = problem.nodes[edge.from].handoffIssue;
      reading[edge.to] += writing[edge.from];
    }
    for (auto [index, role] : llvm::enumerate(problem.roles)) {
      for (unsigned copy = 0; copy < role.copies; ++copy) {
        llvm::SmallVector<Claim, 32> claims;
        for (unsigned node = 0; node < count; ++node)
          if (schedule.role[node] == index)
            claims.push_back(
                {time({node, 0, copy}), node,
                 reading[node] + problem.nodes[node].issue + writing[node]});
        if (Error error = checkExclusive(claims, "role", role.name))
          return error;
      }
    }
    return Error::success();
  }

  Error checkUnits() const {
    for (auto [index, unit] : llvm::enumerate(problem.units)) {
      llvm::SmallVector<Claim, 32> claims;
      for (unsigned node = 0; node < count; ++node)
        for (const UnitUse &use : problem.nodes[node].uses)
          if (use.unit == index && use.cycles > 0)
            for (unsigned copy = 0; copy < copies(node); ++copy)
              claims.push_back(
                  {time({node, 0, copy}) + use.offset, node, use.cycles});
      if (Error error = checkExclusive(claims, "unit", unit.name))
        return error;
    }
    return Error::success();
  }

  Error checkBuffers() const {
    int64_t left = problem.sharedBytes;
    auto take = [&](unsigned depth, int64_t bytes) {
      bool fits = depth == 0 || bytes <= left / depth;
      left -= fits ? depth * bytes : 0;
      return fits;
    };
    for (auto [node, depth, handoffDepth] :
         llvm::zip(problem.nodes, schedule.depth, schedule.handoffDepth)) {
      if ((node.bufferBytes == 0) != (depth == 0))
        return broken("'{0}' has depth {1} for a buffer of {2} bytes",
                      node.name, depth, node.bufferBytes);
      if (!take(depth, node.bufferBytes) ||
          !take(handoffDepth, node.handoffBytes))
        return broken("the buffers exceed {0} bytes of shared memory",
                      problem.sharedBytes);
    }
    for (const Edge &edge : problem.edges)
      if (unsigned depth = schedule.depth[edge.from];
          edge.kind == Edge::Kind::Buffer && depth != 0 &&
          isOverwritten(edge, depth))
        return broken(
            "with depth {0}, '{1}' overwrites its buffer before '{2}' has run",
            depth, name(edge.from), name(edge.to));
    return Error::success();
  }

  Error checkHandoffs() const {
    for (const Edge &edge : problem.edges)
      if (unsigned depth = schedule.handoffDepth[edge.from];
          edge.kind == Edge::Kind::Register && crosses(edge) &&
          problem.nodes[edge.from].handoffBytes != 0 &&
          (depth == 0 || isOverwritten(edge, depth)))
        return broken("depth {0} is too little to hand '{1}' off to '{2}'",
                      depth, name(edge.from), name(edge.to));
    return Error::success();
  }

  Error checkAccumulators() const {
    std::vector<bool> accumulates(count);
    for (const Edge &edge : problem.edges)
      if (edge.kind == Edge::Kind::Register && edge.from == edge.to &&
          edge.distance == 1)
        accumulates[edge.from] = true;
    for (const Edge &use : problem.edges)
      if (use.kind == Edge::Kind::Register && accumulates[use.from] &&
          std::pair(use.distance, use.to) < std::pair(1U, use.from) &&
          isOverwritten(use, 1))
        return broken("accumulator '{0}' is updated before '{1}' reads it",
                      name(use.from), name(use.to));
    return Error::success();
  }

  Error checkTrips() const {
    std::vector<int64_t> trip(count);
    std::map<unsigned, std::pair<int64_t, int64_t>> spans;
    for (auto [node, role] : llvm::enumerate(schedule.role)) {
      unsigned first = schedule.first[role];
      if (first >= count || schedule.role[first] != role)
        return broken("role '{0}' does not start over at one of its nodes",
                      problem.roles[role].name);
      trip[node] = llvm::divideFloorSigned(
          schedule.start[node] - schedule.start[first], schedule.interval);
      auto &[low, high] = spans[role];
      low = std::min(low, trip[node]);
      high = std::max(high, trip[node]);
      if (high - low >= problem.maxStages)
        return broken("role '{0}' spans more than {1} trips",
                      problem.roles[role].name, problem.maxStages);
    }
    for (auto [a, b] : problem.uncut)
      if (schedule.role[a] != schedule.role[b] || trip[a] != trip[b])
        return broken("'{0}' and '{1}' are not in one trip of one role",
                      name(a), name(b));
    return Error::success();
  }

  /// All copies of a role have the same values live, so this follows the first.
  Error checkRegisters() const {
    // By role and value: when iteration 0's is born and when it is dead.
    std::vector<std::map<unsigned, std::pair<int64_t, int64_t>>> lives(
        problem.roles.size());
    for (unsigned node = 0; node < count; ++node)
      lives[schedule.role[node]][node] = {time({node}), time({node}) + 1};
    for (const Edge &edge : problem.edges) {
      if (edge.kind != Edge::Kind::Register)
        continue;
      int64_t now = time({edge.to, edge.distance});
      auto &[birth, death] = lives[schedule.role[edge.to]]
                                 .try_emplace(edge.from, now, now)
                                 .first->second;
      birth = std::min(birth, now);
      death = std::max(death, now + crosses(edge));
    }

    for (auto [role, budget, values] :
         llvm::zip(problem.roles, schedule.registers, lives)) {
      // One interval of the steady state, from what is live just before it.
      int64_t live = 0;
      std::map<int64_t, int64_t> changes;
      for (auto [value, life] : values) {
        int64_t registers = problem.nodes[value].registers;
        auto [birth, death] = life;
        live +=
            registers * (death / schedule.interval - birth / schedule.interval);
        changes[birth % schedule.interval] += registers;
        changes[death % schedule.interval] -= registers;
      }
      for (auto [now, change] : changes)
        if (live += change; live > std::min(role.registers, budget))
          return broken(
              "{0} registers are live at cycle {1}, but role '{2}' has {3}",
              live, now, role.name, std::min(role.registers, budget));
    }
    return Error::success();
  }

  Error checkGranules() const {
    for (auto [role, budget] : llvm::zip(problem.roles, schedule.registers))
      if (budget % problem.registerGranule != 0)
        return broken("the budget of role '{0}' is no multiple of {1}",
                      role.name, problem.registerGranule);
    return Error::success();
  }

  const Problem &problem;
  const Schedule &schedule;
  unsigned count;
};

} // namespace

Error gpuc::schedule::check(const Problem &problem, const Schedule &schedule) {
  if (Error error = verify(problem))
    return error;
  return Checker(problem, schedule).run();
}
