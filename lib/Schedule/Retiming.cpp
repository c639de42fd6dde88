//===- Retiming.cpp - Exact times for a given order -----------------------===//

#include "Retiming.h"

#include "Cost.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace gpuc::schedule {

/// A node, and for how long it holds a role or a unit.
using Claim = std::pair<unsigned, int64_t>;

/// Chains the claims on one resource into a ring that takes one interval.
static void chain(const Schedule &order, llvm::MutableArrayRef<Claim> claims,
                  std::vector<Precedence> &precedences) {
  llvm::sort(claims, [&](const Claim &a, const Claim &b) {
    return std::pair(order.start[a.first] % order.interval, a.first) <
           std::pair(order.start[b.first] % order.interval, b.first);
  });
  for (auto [index, claim] : llvm::enumerate(claims)) {
    auto [node, cycles] = claim;
    bool wraps = index + 1 == claims.size();
    unsigned next = claims[wraps ? 0 : index + 1].first;
    precedences.push_back(
        {node, next, cycles,
         int64_t{order.stage(node)} - order.stage(next) + wraps});
  }
}

std::vector<Precedence> keepOrder(const Analysis &analysis,
                                  const Schedule &order) {
  const Problem &problem = analysis.problem;
  std::vector<Precedence> precedences = analysis.dependences;

  std::vector<llvm::SmallVector<Claim>> roles(problem.roles.size());
  std::vector<llvm::SmallVector<Claim>> units(problem.units.size());
  for (auto [index, node] : llvm::enumerate(problem.nodes)) {
    roles[order.role[index]].emplace_back(index, node.issue);
    for (const UnitUse &use : node.uses)
      if (use.cycles > 0)
        units[use.unit].emplace_back(index, use.cycles);
  }
  for (auto &claims : llvm::concat<llvm::SmallVector<Claim>>(roles, units))
    chain(order, claims, precedences);

  for (const NodeFacts &facts : analysis.nodes) {
    for (const Edge &use : facts.bufferUses)
      precedences.push_back(reuseAfter(use, order.depth[use.from]));
    for (const Edge &use : facts.registerUses) {
      if (order.role[use.from] == order.role[use.to])
        continue;
      precedences.push_back({use.from, use.to,
                             use.latency + use.handoff.value_or(0),
                             use.distance});
      // The value dies in another role, and must not outlive more births here.
      for (unsigned node : llvm::make_first_range(roles[order.role[use.from]]))
        if (problem.nodes[node].registers != 0)
          precedences.push_back(
              {use.to, node, 0,
               -llvm::divideFloorSigned(order.start[node] - order.start[use.to],
                                        order.interval)});
    }
  }
  return precedences;
}

Schedule retime(const Analysis &analysis, const Schedule &schedule) {
  std::vector<Precedence> precedences = keepOrder(analysis, schedule);
  Schedule result = schedule;
  auto fits = [&](int64_t interval) {
    auto start = earliestStarts(precedences, interval,
                                std::vector<int64_t>(analysis.size()),
                                analysis.horizon(interval));
    if (start) {
      result.interval = interval;
      result.start = std::move(*start);
    }
    return start.has_value();
  };
  fits(leastInterval(1, schedule.interval, fits));
  normalize(analysis, result);
  return result;
}

} // namespace gpuc::schedule
