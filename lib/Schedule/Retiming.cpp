//===- Retiming.cpp - Exact times for a given order -----------------------===//

#include "Retiming.h"

#include "Cost.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace gpuc::schedule {
namespace {

/// The claims on one role or unit, which form a ring that takes one interval.
class Ring {
public:
  Ring(const Analysis &analysis, const Schedule &order, Nudge nudge)
      : analysis(analysis), order(order), nudge(nudge) {}

  void claim(unsigned node, unsigned copy, int64_t offset, int64_t cycles) {
    int64_t turn = copy * analysis.step / analysis.nodes[node].copies;
    // Half cycles leave a place between any two nodes.
    int64_t time = 2 * (order.start[node] + offset +
                        turn * (order.interval / analysis.step)) +
                   (node == nudge.node ? nudge.direction : 0);
    int64_t laps = llvm::divideFloorSigned(time, 2 * order.interval);
    claims.push_back({time - laps * 2 * order.interval, node,
                      turn - laps * analysis.step, offset, cycles});
  }

  /// Makes each claim follow the one before it.
  void chain(std::vector<Precedence> &precedences) {
    llvm::sort(claims, [](const Claim &a, const Claim &b) {
      return std::tie(a.phase, a.node, a.turn) <
             std::tie(b.phase, b.node, b.turn);
    });
    for (size_t index = 0; index < claims.size(); ++index)
      precedences.push_back(follow(index, (index + 1) % claims.size(), 0));
  }

  /// Keeps each feeder its lead away from the last claim that is no feeder.
  void lead(llvm::ArrayRef<unsigned> leads,
            std::vector<Precedence> &precedences) const {
    std::optional<size_t> last;
    for (auto [index, claim] : llvm::enumerate(claims))
      if (!analysis.nodes[claim.node].feeds)
        last = index;
    for (auto [index, claim] : llvm::enumerate(claims)) {
      if (!analysis.nodes[claim.node].feeds)
        last = index;
      else if (last)
        precedences.push_back(
            follow(*last, index, leads[claim.node] * analysis.leadStep));
    }
  }

private:
  /// Begins, within the ring, at `start[node] + offset + turn * II / step`.
  struct Claim {
    int64_t phase = 0;
    unsigned node = 0;
    int64_t turn = 0;
    int64_t offset = 0;
    int64_t cycles = 0;
  };

  Precedence follow(size_t from, size_t to, int64_t idle) const {
    const Claim &a = claims[from];
    const Claim &b = claims[to];
    return {a.node, b.node, a.offset + a.cycles + idle - b.offset,
            b.turn - a.turn + (to <= from ? analysis.step : 0), analysis.step};
  }

  const Analysis &analysis;
  const Schedule &order;
  Nudge nudge;
  std::vector<Claim> claims;
};

} // namespace

std::vector<Precedence> keepOrder(const Analysis &analysis,
                                  const Schedule &order,
                                  llvm::ArrayRef<unsigned> leads, Nudge nudge) {
  const Problem &problem = analysis.problem;
  std::vector<Precedence> precedences = analysis.dependences;

  std::vector<Ring> roles(problem.roles.size(), {analysis, order, nudge});
  std::vector<Ring> units(problem.units.size(), {analysis, order, nudge});
  for (auto [index, node] : llvm::enumerate(problem.nodes)) {
    roles[order.role[index]].claim(index, 0, 0, node.issue);
    for (const UnitUse &use : node.uses)
      if (use.cycles > 0)
        for (unsigned copy = 0; copy < analysis.nodes[index].copies; ++copy)
          units[use.unit].claim(index, copy, use.offset, use.cycles);
  }
  for (Ring &ring : llvm::concat<Ring>(roles, units))
    ring.chain(precedences);
  if (!leads.empty())
    for (const Ring &ring : roles)
      ring.lead(leads, precedences);

  for (const NodeFacts &facts : analysis.nodes) {
    for (const Edge &use : facts.bufferUses)
      precedences.push_back(analysis.reuseAfter(use, order.depth[use.from]));
    for (const Edge &use : facts.looseUses) {
      if (order.role[use.from] == order.role[use.to])
        continue;
      precedences.push_back(analysis.handoff(use));
      if (unsigned depth = order.handoffDepth[use.from])
        precedences.push_back(analysis.reuseAfter(use, depth));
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
  fits(leastInterval(analysis.step, schedule.interval, analysis.step, fits));
  normalize(analysis, result);
  return result;
}

} // namespace gpuc::schedule
