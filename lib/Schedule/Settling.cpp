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

#include <limits>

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

/// The edges from asynchronous work to the nodes that only wait for its end.
static std::vector<Edge> findAwaits(const Analysis &analysis) {
  const Problem &problem = analysis.problem;
  std::vector<Edge> awaits;
  for (const Edge &edge : problem.edges)
    if (const Node &from = problem.nodes[edge.from];
        edge.latency > from.issue && !from.uses.empty() && edge.distance == 0 &&
        problem.nodes[edge.to].uses.empty() &&
        analysis.nodes[edge.from].group == analysis.nodes[edge.to].group)
      awaits.push_back(edge);
  return awaits;
}

namespace {

class Settler {
public:
  Settler(const Analysis &analysis, Schedule schedule)
      : analysis(analysis), late(findLateNodes(analysis)),
        awaits(findAwaits(analysis)), leads(measureLeads(analysis, schedule)),
        best(std::move(schedule)) {}

  Schedule run() {
    // Idle time in the given schedule must not pass for slack.
    bestScore = score(best);
    bestScore[objectives.size()] = std::numeric_limits<int64_t>::max();
    tryOrder(best);
    for (bool moved = true; moved;) {
      moved = lengthenLeads();
      for (unsigned node = 0; node < analysis.size(); ++node)
        moved |= improveNode(node);
    }
    relabelRoles();
    return best;
  }

private:
  /// Lower is better: the objectives, the slack that awaits lack, buffers'
  /// lifetimes, then all starts.
  using Score = llvm::SmallVector<int64_t, objectives.size() + 3>;

  Score score(const Schedule &schedule) const {
    Score result;
    for (Objective objective : objectives)
      result.push_back(measure(analysis, schedule, objective));
    int64_t haste = 0;
    for (const Edge &edge : awaits)
      haste += std::max<int64_t>(
          0, edge.latency + edge.latency / 4 -
                 (schedule.start[edge.to] - schedule.start[edge.from]));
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
    result.append({haste, lifetimes, starts});
    return result;
  }

  /// Moves the late nodes up against the others.
  void delay(llvm::ArrayRef<Precedence> precedences, Schedule &schedule) const {
    for (unsigned node : late.set_bits())
      schedule.start[node] = analysis.horizon(schedule.interval) - 1;
    // This ends, since the times it started from satisfy every precedence.
    for (bool changed = true; changed;) {
      changed = false;
      for (const Precedence &precedence : llvm::reverse(precedences)) {
        int64_t limit =
            schedule.start[precedence.to] - precedence.gap(schedule.interval);
        if (schedule.start[precedence.from] > limit) {
          schedule.start[precedence.from] = limit;
          changed = true;
        }
      }
    }
  }

  bool spendMove() { return movesLeft-- > 0; }

  /// Times `order` anew, and keeps the result if it is better.
  bool tryOrder(const Schedule &order, Nudge nudge = {}) {
    if (!spendMove())
      return false;
    std::vector<Precedence> precedences =
        keepOrder(analysis, order, leads, nudge);
    auto start = earliestStarts(precedences, best.interval,
                                std::vector<int64_t>(analysis.size()),
                                analysis.horizon(best.interval));
    if (!start)
      return false;
    Schedule candidate{best.interval, std::move(*start), best.role};
    delay(precedences, candidate);
    normalize(analysis, candidate);

    Score candidateScore = score(candidate);
    if (candidateScore >= bestScore || !isValid(analysis.problem, candidate))
      return false;
    best = std::move(candidate);
    bestScore = std::move(candidateScore);
    leads = measureLeads(analysis, best);
    return true;
  }

  /// Gives each feeder one more step of lead, if the order allows it.
  bool lengthenLeads() {
    bool improved = false;
    for (unsigned feeder : analysis.feedersAt(best.interval)) {
      if (leads[feeder] == leadLevels)
        continue;
      ++leads[feeder];
      if (tryOrder(best))
        improved = true;
      else
        --leads[feeder];
    }
    return improved;
  }

  bool improveNode(unsigned node) {
    Nudge move{node, late[node] ? 1 : -1};
    return spendMove() &&
           tryMoves(analysis, best, move, [&](const Schedule &order) {
             return tryOrder(order, move);
           });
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
        normalize(analysis, swapped);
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
  std::vector<Edge> awaits;
  /// Those of `best`, which no move may shorten.
  std::vector<unsigned> leads;
  Schedule best;
  Score bestScore;
  int64_t movesLeft = moveLimit(analysis);
};

} // namespace

Schedule settle(const Analysis &analysis, Schedule schedule) {
  return Settler(analysis, std::move(schedule)).run();
}

} // namespace gpuc::schedule
