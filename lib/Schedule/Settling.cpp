//===- Settling.cpp - Chooses among equally good schedules ----------------===//
//
// A local search. A move puts one node elsewhere in its role's order, and the
// whole schedule is then timed anew.
//
//===----------------------------------------------------------------------===//

#include "Settling.h"

#include "Cost.h"
#include "Retiming.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/STLExtras.h"

namespace gpuc::schedule {

/// The streaming loads, and the nodes that do nothing but wait for them.
static llvm::BitVector findLateNodes(const Analysis &analysis) {
  const Problem &problem = analysis.problem;
  llvm::BitVector feeds(analysis.size());
  llvm::BitVector releases(analysis.size());
  llvm::BitVector followsStream(analysis.size());
  llvm::BitVector followsOther(analysis.size());
  for (const Edge &edge : problem.edges) {
    if (edge.kind == Edge::Kind::Buffer)
      releases.set(edge.to);
    if (edge.distance != 0)
      continue;
    feeds.set(edge.from);
    (problem.nodes[edge.from].stream ? followsStream : followsOther)
        .set(edge.to);
  }
  llvm::BitVector late(analysis.size());
  for (auto [index, node] : llvm::enumerate(problem.nodes)) {
    bool waits = followsStream[index] && !followsOther[index] &&
                 node.uses.empty() && node.registers == 0;
    late[index] = (node.stream || waits) && feeds[index] && !releases[index];
  }
  return late;
}

namespace {

class Settler {
public:
  Settler(const Analysis &analysis, Schedule schedule)
      : analysis(analysis), late(findLateNodes(analysis)),
        best(std::move(schedule)), bestScore(score(best)) {}

  Schedule run() {
    Schedule given = best;
    tryOrder(given);
    for (bool moved = true; moved;) {
      moved = false;
      for (unsigned node = 0; node < analysis.size(); ++node)
        moved |= tryMoves(node);
    }
    relabelRoles();
    return best;
  }

private:
  /// Lower is better: the objectives, buffers' lifetimes, then all starts.
  using Score = llvm::SmallVector<int64_t, objectives.size() + 2>;

  Score score(const Schedule &schedule) const {
    Score result;
    for (Objective objective : objectives)
      result.push_back(measure(analysis, schedule, objective));
    int64_t lifetimes = 0;
    int64_t starts = 0;
    for (auto [node, facts] : llvm::enumerate(analysis.nodes)) {
      for (const Edge &use : facts.bufferUses)
        lifetimes += schedule.start[use.to] - schedule.start[node];
      if (!late[node])
        starts += schedule.start[node];
    }
    for (const Edge &edge : analysis.problem.edges)
      if (late[edge.from] && edge.distance == 0)
        starts += schedule.start[edge.to] - schedule.start[edge.from];
    result.append({lifetimes, starts});
    return result;
  }

  /// Moves the late nodes up against the others, but not past `latest`.
  void delay(llvm::ArrayRef<Precedence> precedences,
             llvm::ArrayRef<int64_t> latest, Schedule &schedule) const {
    for (unsigned node : late.set_bits())
      schedule.start[node] = latest[node];
    // This ends, since the times it started from satisfy every precedence.
    for (bool changed = true; changed;) {
      changed = false;
      for (const Precedence &precedence : precedences) {
        int64_t limit =
            schedule.start[precedence.to] - precedence.gap(schedule.interval);
        if (schedule.start[precedence.from] > limit) {
          schedule.start[precedence.from] = limit;
          changed = true;
        }
      }
    }
  }

  bool tryTimes(const Schedule &order, llvm::ArrayRef<Precedence> precedences,
                bool keepStages) {
    int64_t interval = best.interval;
    int64_t horizon = analysis.horizon(interval);
    std::vector<int64_t> earliest(analysis.size());
    if (keepStages)
      for (auto [node, time] : llvm::enumerate(earliest))
        time = order.stage(node) * interval;
    auto start = earliestStarts(precedences, interval, earliest, horizon);
    if (!start)
      return false;

    // Stages are counted from the earliest start, so that must stay too.
    std::vector<int64_t> latest(analysis.size(), horizon - 1);
    if (keepStages) {
      for (auto [time, limit] : llvm::zip(*start, latest))
        limit = (time / interval + 1) * interval - 1;
      auto first = llvm::min_element(*start);
      latest[first - start->begin()] = *first;
    }
    Schedule candidate{interval, std::move(*start), best.role};
    delay(precedences, latest, candidate);
    normalize(analysis, candidate);

    Score candidateScore = score(candidate);
    if (candidateScore >= bestScore || !isValid(analysis.problem, candidate))
      return false;
    best = std::move(candidate);
    bestScore = std::move(candidateScore);
    return true;
  }

  bool tryOrder(const Schedule &order) {
    std::vector<Precedence> precedences = keepOrder(analysis, order);
    bool improved = tryTimes(order, precedences, /*keepStages=*/false);
    return tryTimes(order, precedences, /*keepStages=*/true) || improved;
  }

  /// Tries `node` beyond each node of its role that its dependences let it
  /// pass, the farthest first.
  bool tryMoves(unsigned node) {
    int64_t interval = best.interval;
    int64_t direction = late[node] ? 1 : -1;
    int64_t room = late[node] ? analysis.horizon(interval) - best.start[node]
                              : best.start[node];
    for (const Precedence &edge : analysis.dependences)
      if (edge.from != edge.to && (late[node] ? edge.from : edge.to) == node)
        room = std::min(room, best.start[edge.to] + edge.distance * interval -
                                  best.start[edge.from]);

    llvm::SmallVector<int64_t> steps;
    for (unsigned other = 0; other < analysis.size(); ++other)
      if (best.role[other] == best.role[node])
        for (int64_t step = llvm::mod(
                 direction * (best.start[other] - best.start[node]), interval);
             step < room; step += interval)
          if (step != 0)
            steps.push_back(step);
    llvm::sort(steps, std::greater<>());

    // Doubling all times leaves a place between any two nodes.
    Schedule order = best;
    order.interval *= 2;
    for (int64_t &start : order.start)
      start *= 2;
    int64_t origin = order.start[node];
    for (int64_t step : steps) {
      if (movesLeft == 0)
        return false;
      --movesLeft;
      order.start[node] = origin + direction * (2 * step + 1);
      if (tryOrder(order))
        return true;
    }
    return false;
  }

  /// Swaps whole roles while that gives an earlier node a preferable one.
  void relabelRoles() {
    const Problem &problem = analysis.problem;
    llvm::BitVector taken(problem.roles.size());
    for (unsigned node = 0; node < analysis.size(); ++node) {
      unsigned current = best.role[node];
      if (taken[current])
        continue;
      for (unsigned wanted : analysis.groupOf(node).roles) {
        if (taken[wanted])
          continue;
        Schedule swapped = best;
        for (unsigned &role : swapped.role)
          if (role == current || role == wanted)
            role = current + wanted - role;
        if (isValid(problem, swapped)) {
          best = std::move(swapped);
          break;
        }
      }
      taken.set(best.role[node]);
    }
  }

  const Analysis &analysis;
  llvm::BitVector late;
  Schedule best;
  Score bestScore;
  /// A move takes time quadratic in the size of the problem.
  size_t movesLeft =
      (size_t{1} << 21) / (size_t{analysis.size()} * analysis.size());
};

} // namespace

Schedule settle(const Analysis &analysis, Schedule schedule) {
  return Settler(analysis, std::move(schedule)).run();
}

} // namespace gpuc::schedule
