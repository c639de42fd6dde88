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
  std::vector<int64_t> issues = analysis.issues(order.role);
  for (auto [index, node] : llvm::enumerate(problem.nodes)) {
    roles[order.role[index]].claim(index, 0, 0, issues[index]);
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

  std::vector<int64_t> phases = order.start;
  for (int64_t &phase : phases)
    phase %= order.interval / analysis.step;
  sortForSweeps(precedences, phases);
  return precedences;
}

/// Nothing if the order needs a longer interval than `longest`.
static std::optional<Schedule> retimeUpTo(const Analysis &analysis,
                                          const Schedule &order,
                                          int64_t longest, Nudge nudge) {
  std::vector<Precedence> precedences = keepOrder(analysis, order, {}, nudge);
  Schedule result = order;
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
  if (!fits(longest))
    return std::nullopt;
  fits(leastInterval(analysis.step, longest, analysis.step, fits));
  normalize(analysis, result);
  return result;
}

Schedule retime(const Analysis &analysis, const Schedule &schedule) {
  return retimeUpTo(analysis, schedule, schedule.interval, {})
      .value_or(schedule);
}

std::optional<Schedule> shorten(const Analysis &analysis, const Schedule &order,
                                int64_t beat, Nudge nudge) {
  std::optional<Schedule> result =
      retimeUpTo(analysis, order, beat - analysis.step, nudge);
  return result && isValid(analysis.problem, *result) ? result : std::nullopt;
}

bool tryMoves(const Analysis &analysis, Schedule order, Nudge move,
              llvm::function_ref<bool(const Schedule &)> tryOrder) {
  auto [node, direction] = move;
  int64_t interval = order.interval;
  int64_t origin = order.start[node];
  int64_t room = direction > 0 ? analysis.horizon(interval) - origin : origin;
  for (const Precedence &edge : analysis.dependences)
    if (edge.from != edge.to && (direction > 0 ? edge.from : edge.to) == node)
      room = std::min(room, order.start[edge.to] - order.start[edge.from] +
                                edge.latency - edge.gap(interval));

  llvm::SmallVector<int64_t> steps;
  for (auto [role, start] : llvm::zip(order.role, order.start))
    if (role == order.role[node])
      for (int64_t step = llvm::mod(direction * (start - origin), interval);
           step < room; step += interval)
        if (step != 0)
          steps.push_back(step);
  llvm::sort(steps, std::greater<>());
  return llvm::any_of(steps, [&](int64_t step) {
    order.start[move.node] = origin + move.direction * step;
    return tryOrder(order);
  });
}

Schedule tighten(const Analysis &analysis, Schedule schedule,
                 int64_t lowerBound) {
  int64_t movesLeft = moveLimit(analysis);
  auto spendMove = [&] { return movesLeft-- > 0; };
  auto helps = [&](Nudge move) {
    return spendMove() &&
           tryMoves(analysis, schedule, move, [&](const Schedule &order) {
             std::optional<Schedule> shorter;
             if (spendMove())
               shorter = shorten(analysis, order, schedule.interval, move);
             if (shorter)
               schedule = *shorter;
             return shorter.has_value();
           });
  };
  while (schedule.interval > lowerBound) {
    std::vector<unsigned> cycle =
        findRecurrence(keepOrder(analysis, schedule), analysis.size(),
                       schedule.interval - analysis.step);
    if (llvm::none_of(cycle, [&](unsigned node) {
          return helps({node, -1}) || helps({node, 1});
        }))
      break;
  }
  return schedule;
}

} // namespace gpuc::schedule
