//===- Checker.cpp - Judges a schedule in exact cycles --------------------===//

#include "gpuc/Schedule/Checker.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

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
          &Checker::checkAccumulators, &Checker::checkRegisters})
      if (Error error = (this->*rule)())
        return error;
    return Error::success();
  }

private:
  /// A node, and for how long from its start it holds some resource.
  using Claim = std::pair<unsigned, int64_t>;

  const std::string &name(unsigned node) const {
    return problem.nodes[node].name;
  }

  int64_t time(unsigned node, int64_t iteration) const {
    return schedule.start[node] + iteration * schedule.interval;
  }

  /// Sorts as a sequential run of all roles does.
  std::tuple<int64_t, int64_t, unsigned> event(unsigned node,
                                               int64_t iteration) const {
    return {time(node, iteration), iteration, node};
  }

  Error checkShape() const {
    if (schedule.start.size() != count || schedule.role.size() != count ||
        schedule.depth.size() != count)
      return broken("it does not have one entry for each of {0} nodes", count);
    if (schedule.interval < 1 || schedule.interval > int64_t{1} << 52)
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
    for (auto [index, node] : llvm::enumerate(problem.nodes)) {
      unsigned role = schedule.role[index];
      if (role >= problem.roles.size() ||
          (!node.roles.empty() && !llvm::is_contained(node.roles, role)))
        return broken("'{0}' cannot run in role {1}", node.name, role);
      if (!node.stream)
        continue;
      for (auto [otherIndex, other] : llvm::enumerate(problem.nodes))
        if ((other.stream == node.stream) !=
            (schedule.role[otherIndex] == role))
          return broken("stream {0} is not exactly one role, because of '{1}'",
                        *node.stream, other.name);
    }
    return Error::success();
  }

  Error checkEdges() const {
    for (const Edge &edge : problem.edges) {
      int64_t latency = edge.latency;
      if (schedule.role[edge.from] != schedule.role[edge.to]) {
        bool registers = edge.kind == Edge::Kind::Register;
        if (edge.kind == Edge::Kind::Local || (registers && !edge.handoff))
          return broken("'{0}' and '{1}' must share a role", name(edge.from),
                        name(edge.to));
        if (registers)
          latency += edge.handoff.value_or(0);
      }
      if (time(edge.to, edge.distance) < time(edge.from, 0) + latency)
        return broken("'{0}' starts less than {1} cycles after '{2}'",
                      name(edge.to), latency, name(edge.from));
    }
    return Error::success();
  }

  Error checkExclusive(llvm::ArrayRef<Claim> claims, const char *kind,
                       llvm::StringRef resource) const {
    int64_t interval = schedule.interval;
    for (auto [holder, cycles] : claims) {
      for (unsigned other : llvm::make_first_range(claims)) {
        int64_t apart = schedule.start[other] - schedule.start[holder];
        int64_t next = other == holder
                           ? interval
                           : (apart % interval + interval) % interval;
        if (next < cycles)
          return broken("'{0}' starts while '{1}' holds {2} '{3}'", name(other),
                        name(holder), kind, resource);
      }
    }
    return Error::success();
  }

  Error checkIssue() const {
    for (auto [index, role] : llvm::enumerate(problem.roles)) {
      llvm::SmallVector<Claim, 32> claims;
      for (unsigned node = 0; node < count; ++node)
        if (schedule.role[node] == index)
          claims.emplace_back(node, problem.nodes[node].issue);
      if (Error error = checkExclusive(claims, "role", role.name))
        return error;
    }
    return Error::success();
  }

  Error checkUnits() const {
    for (auto [index, unit] : llvm::enumerate(problem.units)) {
      llvm::SmallVector<Claim, 32> claims;
      for (unsigned node = 0; node < count; ++node)
        for (const UnitUse &use : problem.nodes[node].uses)
          if (use.unit == index && use.cycles > 0)
            claims.emplace_back(node, use.cycles);
      if (Error error = checkExclusive(claims, "unit", unit.name))
        return error;
    }
    return Error::success();
  }

  Error checkBuffers() const {
    int64_t left = problem.sharedBytes;
    for (auto [node, depth] : llvm::zip(problem.nodes, schedule.depth)) {
      if ((node.bufferBytes == 0) != (depth == 0))
        return broken("'{0}' has depth {1} for a buffer of {2} bytes",
                      node.name, depth, node.bufferBytes);
      if (depth != 0 && node.bufferBytes > left / depth)
        return broken("the buffers exceed {0} bytes of shared memory",
                      problem.sharedBytes);
      left -= depth * node.bufferBytes;
    }
    for (const Edge &edge : problem.edges) {
      unsigned depth = schedule.depth[edge.from];
      // A ring deeper than this outlasts the use wherever it is.
      if (edge.kind != Edge::Kind::Buffer || depth == 0 ||
          depth >= edge.distance + problem.maxStages)
        continue;
      if (event(edge.from, depth) <= event(edge.to, edge.distance))
        return broken(
            "with depth {0}, '{1}' overwrites its buffer before '{2}' has run",
            depth, name(edge.from), name(edge.to));
    }
    return Error::success();
  }

  Error checkAccumulators() const {
    for (const Edge &update : problem.edges) {
      if (update.kind != Edge::Kind::Register || update.from != update.to ||
          update.distance != 1)
        continue;
      for (const Edge &use : problem.edges)
        if (use.kind == Edge::Kind::Register && use.from == update.from &&
            std::pair(use.distance, use.to) < std::pair(1U, update.to) &&
            event(update.to, 1) < event(use.to, use.distance))
          return broken("accumulator '{0}' is updated before '{1}' reads it",
                        name(use.from), name(use.to));
    }
    return Error::success();
  }

  Error checkRegisters() const {
    std::vector<int64_t> death(count);
    for (unsigned node = 0; node < count; ++node)
      death[node] = time(node, 0) + 1;
    for (const Edge &edge : problem.edges)
      if (edge.kind == Edge::Kind::Register)
        death[edge.from] =
            std::max(death[edge.from], time(edge.to, edge.distance));

    // Pressure only rises when a node starts. By iteration `maxStages` every
    // node has run, so the division below rounds down.
    for (unsigned at = 0; at < count; ++at) {
      int64_t now = time(at, problem.maxStages);
      int64_t live = 0;
      for (unsigned node = 0; node < count; ++node) {
        if (schedule.role[node] != schedule.role[at] ||
            problem.nodes[node].registers == 0)
          continue;
        int64_t newest = (now - time(node, 0)) / schedule.interval;
        for (int64_t i = newest; death[node] + i * schedule.interval > now; --i)
          live += problem.nodes[node].registers;
      }
      const Role &role = problem.roles[schedule.role[at]];
      if (live > role.registers)
        return broken("{0} registers are live at '{1}', but role '{2}' has {3}",
                      live, name(at), role.name, role.registers);
    }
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
