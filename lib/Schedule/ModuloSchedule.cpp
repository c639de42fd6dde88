//===- ModuloSchedule.cpp - Pipelines a loop without Z3 -------------------===//
//
// Iterative modulo scheduling in exact cycles. Only the order of its result is
// kept, and then retimed, so an attempt that runs out of effort with some nodes
// overlapping is still of use.
//
//===----------------------------------------------------------------------===//

#include "ModuloSchedule.h"

#include "Cost.h"
#include "Retiming.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <map>
#include <set>

namespace gpuc::schedule {
namespace {

/// Which node holds one role or unit at each phase of the interval.
class Timetable {
public:
  struct Holder {
    unsigned node = 0;
    /// The cycles from the time asked about to the end of its span.
    int64_t left = 0;
  };

  explicit Timetable(int64_t interval) : interval(interval) {}

  /// The first holder within `cycles` from `time`.
  std::optional<Holder> find(int64_t time, int64_t cycles) const {
    if (spans.empty())
      return std::nullopt;
    // Spans are keyed by their last cycle.
    int64_t phase = time % interval;
    auto next = spans.lower_bound(phase);
    if (next == spans.end()) {
      next = spans.begin();
      phase -= interval;
    }
    int64_t left = next->first + 1 - phase;
    if (left - next->second.cycles >= cycles)
      return std::nullopt;
    return Holder{next->second.node, left};
  }

  void take(int64_t time, int64_t cycles, unsigned node) {
    spans[(time + cycles - 1) % interval] = {cycles, node};
  }
  void free(int64_t time, int64_t cycles) {
    spans.erase((time + cycles - 1) % interval);
  }

private:
  struct Span {
    int64_t cycles = 0;
    unsigned node = 0;
  };

  int64_t interval;
  std::map<int64_t, Span> spans;
};

/// One attempt at one interval. It places the most urgent node at its first
/// free time, or else evicts the nodes that are in its way.
class Placer {
public:
  Placer(const Analysis &analysis, llvm::ArrayRef<Precedence> precedences,
         const Schedule &roles, int64_t interval)
      : analysis(analysis), precedences(precedences), roles(roles),
        interval(interval),
        tables(analysis.problem.units.size() + analysis.problem.roles.size(),
               Timetable(interval)),
        nodes(analysis.size()), effort(8192 + 32 * analysis.size()) {
    std::vector<int64_t> issues = analysis.issues(roles.role);
    for (auto [index, node] : llvm::enumerate(analysis.problem.nodes)) {
      unsigned copies = analysis.nodes[index].copies;
      for (const UnitUse &use : node.uses)
        for (unsigned copy = 0; copy < copies && use.cycles > 0; ++copy)
          nodes[index].claims.push_back(
              {use.unit, use.offset + copy * interval / copies, use.cycles});
      nodes[index].claims.push_back(
          {analysis.problem.units.size() + roles.role[index], 0,
           std::min(issues[index], interval)});
    }
    for (const Precedence &precedence : precedences) {
      nodes[precedence.from].after.push_back(&precedence);
      nodes[precedence.to].before.push_back(&precedence);
    }
  }

  /// Times that satisfy the precedences, and that overlap as little as it can
  /// manage.
  std::optional<Schedule> run() {
    std::vector<Precedence> reversed;
    for (Precedence precedence : llvm::reverse(precedences)) {
      std::swap(precedence.from, precedence.to);
      reversed.push_back(precedence);
    }
    int64_t horizon = analysis.horizon(interval);
    std::vector<int64_t> zeros(analysis.size());
    auto earliest = earliestStarts(precedences, interval, zeros, horizon);
    auto heights = earliestStarts(reversed, interval, zeros, horizon);
    if (!earliest || !heights)
      return std::nullopt;
    start = *earliest;
    for (auto [index, state] : llvm::enumerate(nodes)) {
      state.earliest = start[index];
      state.height = (*heights)[index];
      waiting.emplace(-state.height, index);
    }

    while (!waiting.empty() && effort > 0)
      place(waiting.extract(waiting.begin()).value().second);

    // Retiming may yet bring a late node back within the stages.
    auto times = earliestStarts(precedences, interval, start, 2 * horizon);
    if (!times)
      return std::nullopt;
    Schedule order{interval, std::move(*times), roles.role};
    normalize(analysis, order);
    return order;
  }

private:
  struct Claim {
    size_t table = 0;
    int64_t offset = 0;
    int64_t cycles = 0;
  };

  struct State {
    /// The claim on the role is the last.
    llvm::SmallVector<Claim, 3> claims;
    llvm::SmallVector<const Precedence *, 4> before, after;
    int64_t earliest = 0;
    /// The longest path that starts at the node.
    int64_t height = 0;
    bool isPlaced = false;
    /// Where it last evicted others. It moves on each time, so that two nodes
    /// do not take one place from each other for ever.
    int64_t forcedAt = -1;
  };

  std::optional<Timetable::Holder> findHolder(llvm::ArrayRef<Claim> claims,
                                              int64_t time) {
    for (const Claim &claim : claims) {
      --effort;
      if (auto holder =
              tables[claim.table].find(time + claim.offset, claim.cycles))
        return holder;
    }
    return std::nullopt;
  }

  std::optional<int64_t> findRoom(llvm::ArrayRef<Claim> claims, int64_t from) {
    for (int64_t time = from; time < from + interval;) {
      auto holder = findHolder(claims, time);
      if (!holder)
        return time;
      time += holder->left;
    }
    return std::nullopt;
  }

  void place(unsigned node) {
    State &state = nodes[node];
    effort -= state.before.size() + state.after.size();
    int64_t ready = state.earliest;
    for (const Precedence *edge : state.before)
      if (nodes[edge->from].isPlaced)
        ready = std::max(ready, start[edge->from] + edge->gap(interval));

    std::optional<int64_t> time = findRoom(state.claims, ready);
    if (!time) {
      // Room on the units is the harder to come by.
      llvm::ArrayRef<Claim> claims = state.claims;
      if (state.forcedAt >= ready)
        if (auto holder = findHolder(claims, state.forcedAt))
          ready = state.forcedAt + holder->left;
      time = state.forcedAt =
          findRoom(claims.drop_back(), ready).value_or(ready);
      while (auto holder = findHolder(claims, *time))
        evict(holder->node);
    }

    for (const Precedence *edge : state.after)
      if (nodes[edge->to].isPlaced &&
          start[edge->to] < *time + edge->gap(interval))
        evict(edge->to);
    start[node] = *time;
    state.isPlaced = true;
    for (const Claim &claim : state.claims)
      tables[claim.table].take(*time + claim.offset, claim.cycles, node);
  }

  void evict(unsigned node) {
    State &state = nodes[node];
    for (const Claim &claim : state.claims)
      tables[claim.table].free(start[node] + claim.offset, claim.cycles);
    state.isPlaced = false;
    waiting.emplace(-state.height, node);
  }

  const Analysis &analysis;
  llvm::ArrayRef<Precedence> precedences;
  const Schedule &roles;
  int64_t interval;
  /// The units, then the roles.
  std::vector<Timetable> tables;
  std::vector<State> nodes;
  std::vector<int64_t> start;
  /// The nodes that have no place, highest first.
  std::set<std::pair<int64_t, unsigned>> waiting;
  /// What is left, in looks at a timetable or a precedence.
  int64_t effort;
};

} // namespace

/// What must hold with the roles of `schedule`. If `inOrder`, one iteration
/// also runs in program order, which keeps its values short-lived.
static std::vector<Precedence> collectPrecedences(const Analysis &analysis,
                                                  const Schedule &schedule,
                                                  bool inOrder) {
  std::vector<Precedence> precedences = analysis.dependences;
  llvm::append_range(precedences, analysis.reuses);
  std::vector<std::optional<unsigned>> previous(analysis.problem.roles.size());
  for (unsigned node = 0; node < analysis.size(); ++node) {
    for (const Edge &use : analysis.nodes[node].looseUses)
      if (schedule.role[use.to] != schedule.role[node])
        precedences.push_back(analysis.handoff(use));
    if (auto last = std::exchange(previous[schedule.role[node]], node);
        last && inOrder)
      precedences.push_back({*last, node, analysis.problem.nodes[*last].issue});
  }
  sortForSweeps(precedences);
  return precedences;
}

/// Cuts an iteration into stages of `interval` cycles, and runs them side by
/// side, always starting the node that can start first. This leaves no gaps to
/// fill, so unlike the `Placer` it does not suffer from long loops. The
/// `precedences` must keep program order.
static std::optional<Schedule>
interleave(const Analysis &analysis, llvm::ArrayRef<Precedence> precedences,
           const Schedule &roles, int64_t interval) {
  const Problem &problem = analysis.problem;
  auto alone = earliestStarts(precedences, interval,
                              std::vector<int64_t>(analysis.size()),
                              analysis.horizon(interval));
  if (!alone)
    return std::nullopt;
  auto stage = [&](unsigned node) { return (*alone)[node] / interval; };

  std::vector<llvm::SmallVector<const Precedence *, 4>> after(analysis.size());
  std::vector<unsigned> blockers(analysis.size());
  for (const Precedence &edge : precedences) {
    if (edge.distance <= (stage(edge.from) - stage(edge.to)) * edge.parts) {
      after[edge.from].push_back(&edge);
      ++blockers[edge.to];
    }
  }

  Schedule order{analysis.step, std::vector<int64_t>(analysis.size()),
                 roles.role};
  std::vector<int64_t> issues = analysis.issues(roles.role);
  std::vector<int64_t> roleFree(problem.roles.size());
  std::vector<int64_t> unitFree(problem.units.size());
  // At most one for each role and stage.
  auto ready =
      llvm::filter_to_vector(llvm::seq(analysis.size()), [&](unsigned node) {
        return blockers[node] == 0;
      });
  while (!ready.empty()) {
    for (unsigned node : ready) {
      int64_t &time = order.start[node];
      time = std::max(time, roleFree[order.role[node]]);
      for (const UnitUse &use : problem.nodes[node].uses)
        time = std::max(time, unitFree[use.unit] - use.offset);
    }
    unsigned node = *llvm::min_element(ready, [&](unsigned a, unsigned b) {
      return std::pair(order.start[a], (*alone)[a] % interval) <
             std::pair(order.start[b], (*alone)[b] % interval);
    });
    llvm::erase(ready, node);
    int64_t time = order.start[node];
    roleFree[order.role[node]] = time + issues[node];
    for (const UnitUse &use : problem.nodes[node].uses)
      unitFree[use.unit] = time + use.offset + use.cycles;
    order.interval = std::max<int64_t>(
        order.interval,
        llvm::alignTo(time + analysis.nodes[node].reach, analysis.step));
    for (const Precedence *edge : after[node]) {
      order.start[edge->to] =
          std::max(order.start[edge->to], time + edge->latency);
      if (--blockers[edge->to] == 0)
        ready.push_back(edge->to);
    }
  }
  for (auto [node, start] : llvm::enumerate(order.start))
    start += stage(node) * order.interval;
  normalize(analysis, order);
  return order;
}

Schedule overlapIterations(const Analysis &analysis, Schedule schedule,
                           int64_t lowerBound) {
  auto consider = [&](const std::optional<Schedule> &order) {
    if (order)
      if (std::optional<Schedule> shorter =
              shorten(analysis, *order, schedule.interval))
        schedule = std::move(*shorter);
  };
  if (schedule.interval == lowerBound)
    return schedule;
  std::vector<Precedence> inOrder =
      collectPrecedences(analysis, schedule, /*inOrder=*/true);
  std::vector<Precedence> anyOrder =
      collectPrecedences(analysis, schedule, /*inOrder=*/false);

  // Success does not grow steadily with the interval, so bisection would not
  // do.
  constexpr int64_t attempts = 8;
  int64_t range = (schedule.interval - lowerBound) / analysis.step;
  for (int64_t attempt = 0; attempt < attempts; ++attempt) {
    int64_t interval = lowerBound + range * attempt / attempts * attempt /
                                        attempts * analysis.step;
    if (interval < schedule.interval)
      consider(Placer(analysis, inOrder, schedule, interval).run());
    if (interval < schedule.interval)
      consider(interleave(analysis, inOrder, schedule, interval));
    if (interval < schedule.interval)
      consider(Placer(analysis, anyOrder, schedule, interval).run());
  }
  return schedule;
}

} // namespace gpuc::schedule
