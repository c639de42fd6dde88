//===- Cost.cpp - What a schedule consumes --------------------------------===//

#include "Cost.h"

#include "gpuc/Schedule/Checker.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

namespace gpuc::schedule {

std::vector<int64_t> peakRegisters(const Analysis &analysis,
                                   const Schedule &schedule) {
  const Problem &problem = analysis.problem;
  int64_t interval = schedule.interval;
  // What is live as an interval ends, and the changes within one by role and
  // time.
  std::vector<int64_t> live(problem.roles.size());
  llvm::SmallVector<std::tuple<unsigned, int64_t, int64_t>, 64> changes;
  for (auto [value, facts] : llvm::enumerate(analysis.nodes)) {
    int64_t registers = problem.nodes[value].registers;
    unsigned home = schedule.role[value];
    if (registers == 0 || home == unassigned)
      continue;
    struct Life {
      unsigned role;
      int64_t birth, death;
    };
    llvm::SmallVector<Life, 2> lives{
        {home, schedule.start[value], schedule.start[value] + 1}};
    for (const Edge &use : facts.registerUses) {
      unsigned role = schedule.role[use.to];
      if (role == unassigned)
        continue;
      int64_t time = schedule.start[use.to] + use.distance * interval;
      Life *life =
          llvm::find_if(lives, [&](Life life) { return life.role == role; });
      if (life == lives.end())
        life = &lives.emplace_back(Life{role, time, time});
      life->birth = std::min(life->birth, time);
      life->death = std::max(life->death, time + (role != home));
    }
    for (auto [role, birth, death] : lives) {
      live[role] += (death / interval - birth / interval) * registers;
      changes.emplace_back(role, birth % interval, registers);
      changes.emplace_back(role, death % interval, -registers);
    }
  }
  llvm::sort(changes);
  std::vector<int64_t> peaks = live;
  for (auto [role, time, change] : changes)
    peaks[role] = std::max(peaks[role], live[role] += change);
  return peaks;
}

bool fitsRegisters(const Problem &problem, llvm::ArrayRef<int64_t> peaks) {
  return llvm::all_of_zip(
      problem.roles, peaks,
      [](const Role &role, int64_t peak) { return peak <= role.registers; });
}

std::vector<unsigned> measureLeads(const Analysis &analysis,
                                   const Schedule &schedule) {
  std::vector<unsigned> leads(analysis.size());
  llvm::ArrayRef<unsigned> feeders = analysis.feedersAt(schedule.interval);
  if (feeders.empty())
    return leads;
  // By role: the phases at which other work ends, over two intervals.
  std::vector<std::vector<int64_t>> ends(analysis.problem.roles.size());
  for (auto [index, issue] : llvm::enumerate(analysis.issues(schedule.role))) {
    int64_t end = (schedule.start[index] + issue) % schedule.interval;
    if (!analysis.nodes[index].feeds)
      llvm::append_values(ends[schedule.role[index]], end,
                          end - schedule.interval);
  }
  for (std::vector<int64_t> &phases : ends)
    llvm::sort(phases);
  for (unsigned feeder : feeders) {
    llvm::ArrayRef<int64_t> phases = ends[schedule.role[feeder]];
    int64_t phase = schedule.start[feeder] % schedule.interval;
    leads[feeder] =
        phases.empty()
            ? leadLevels
            : std::min<int64_t>(leadLevels,
                                (phase - llvm::upper_bound(phases, phase)[-1]) /
                                    analysis.leadStep);
  }
  return leads;
}

namespace {
/// The earliest and the latest node of a role.
struct Span {
  unsigned earliest = 0;
  unsigned latest = 0;

  /// The trip of `latest`, if the loop starts over at `first`.
  int64_t lastTrip(const Schedule &schedule, unsigned first) const {
    return lap(schedule, first, latest) - lap(schedule, first, earliest);
  }

  static int64_t lap(const Schedule &schedule, unsigned first, unsigned node) {
    return llvm::divideFloorSigned(schedule.start[node] - schedule.start[first],
                                   schedule.interval);
  }
};
} // namespace

/// By role; nothing for one that is unused.
static std::vector<std::optional<Span>> findSpans(const Problem &problem,
                                                  const Schedule &schedule) {
  std::vector<std::optional<Span>> spans(problem.roles.size());
  for (unsigned node = 0; node < problem.nodes.size(); ++node) {
    std::optional<Span> &span = spans[schedule.role[node]];
    if (!span)
      span = Span{node, node};
    else if (schedule.start[node] < schedule.start[span->earliest])
      span->earliest = node;
    else if (schedule.start[node] > schedule.start[span->latest])
      span->latest = node;
  }
  return spans;
}

/// The node to start over at that cuts no pair and gives the fewest trips. A
/// back edge loses nothing by moving on up to the next pair or to the role's
/// earliest node, so only those places are tried.
static unsigned chooseFirst(const Problem &problem, const Schedule &schedule,
                            Span span) {
  auto pairs = llvm::make_filter_range(problem.uncut, [&](auto pair) {
    return schedule.role[pair.first] == schedule.role[span.earliest];
  });
  auto cuts = [&](unsigned first) {
    return llvm::any_of(pairs, [&](auto pair) {
      return Span::lap(schedule, first, pair.first) !=
             Span::lap(schedule, first, pair.second);
    });
  };
  if (!cuts(span.earliest))
    return span.earliest;
  std::optional<unsigned> best;
  for (auto [a, b] : pairs) {
    unsigned first = schedule.start[a] < schedule.start[b] ? a : b;
    if ((!best ||
         span.lastTrip(schedule, first) < span.lastTrip(schedule, *best)) &&
        !cuts(first))
      best = first;
  }
  return best.value_or(span.earliest);
}

int64_t measure(const Analysis &analysis, const Schedule &schedule,
                Objective objective) {
  const Problem &problem = analysis.problem;
  int64_t sum = 0;
  switch (objective) {
  case Objective::Handoffs:
    return llvm::count_if(problem.edges, [&](const Edge &edge) {
      return edge.kind == Edge::Kind::Register &&
             schedule.role[edge.from] != schedule.role[edge.to];
    });
  case Objective::Roles:
    return llvm::count_if(
        llvm::seq<unsigned>(problem.roles.size()),
        [&](unsigned role) { return llvm::is_contained(schedule.role, role); });
  case Objective::Exposure:
    return leadLevels * analysis.feedersAt(schedule.interval).size() -
           llvm::sum_of(measureLeads(analysis, schedule));
  case Objective::Stages:
    for (auto [role, span] : llvm::enumerate(findSpans(problem, schedule)))
      sum += span ? span->lastTrip(schedule, schedule.first[role]) : 0;
    return sum;
  case Objective::Registers:
    return *llvm::max_element(peakRegisters(analysis, schedule));
  case Objective::Memory:
    for (auto [node, depth, handoffDepth] :
         llvm::zip(problem.nodes, schedule.depth, schedule.handoffDepth))
      sum +=
          node.bufferBytes * depth +
          std::min(node.handoffBytes, problem.sharedBytes + 1) * handoffDepth;
    return sum;
  }
  llvm_unreachable("unknown objective");
}

void normalize(const Analysis &analysis, Schedule &schedule) {
  const Problem &problem = analysis.problem;
  int64_t earliest = *llvm::min_element(schedule.start);
  for (int64_t &start : schedule.start)
    start -= earliest;

  auto deepen = [&](const Edge &use, unsigned &depth) {
    depth = std::max(depth, 1U);
    while (schedule.start[use.from] - schedule.start[use.to] <
           analysis.reuseAfter(use, depth).gap(schedule.interval))
      ++depth;
  };
  schedule.depth.assign(analysis.size(), 0);
  schedule.handoffDepth.assign(analysis.size(), 0);
  for (auto [node, facts] : llvm::enumerate(analysis.nodes)) {
    schedule.depth[node] = std::min(facts.maxDepth, 1U);
    for (const Edge &use : facts.bufferUses)
      deepen(use, schedule.depth[node]);
    for (const Edge &use : facts.looseUses)
      if (problem.nodes[node].handoffBytes != 0 &&
          schedule.role[node] != schedule.role[use.to])
        deepen(use, schedule.handoffDepth[node]);
  }

  schedule.first.clear();
  for (std::optional<Span> span : findSpans(problem, schedule))
    schedule.first.push_back(span ? chooseFirst(problem, schedule, *span) : 0);
  schedule.registers.clear();
  for (int64_t peak : peakRegisters(analysis, schedule))
    schedule.registers.push_back(llvm::alignTo(peak, problem.registerGranule));
}

bool isValid(const Problem &problem, const Schedule &schedule) {
  return !llvm::errorToBool(check(problem, schedule));
}

} // namespace gpuc::schedule
