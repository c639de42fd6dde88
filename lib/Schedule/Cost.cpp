//===- Cost.cpp - What a schedule consumes --------------------------------===//

#include "Cost.h"

#include "gpuc/Schedule/Checker.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

namespace gpuc::schedule {

int64_t liveRegisters(const Analysis &analysis, const Schedule &schedule,
                      unsigned value, unsigned at) {
  int64_t birth = schedule.start[value];
  int64_t death = birth + 1;
  for (const Edge &use : analysis.nodes[value].registerUses)
    death = std::max(death,
                     schedule.start[use.to] + use.distance * schedule.interval);
  auto periodsSince = [&](int64_t time) {
    return llvm::divideFloorSigned(schedule.start[at] - time,
                                   schedule.interval);
  };
  return (periodsSince(birth) - periodsSince(death)) *
         analysis.problem.nodes[value].registers;
}

static int64_t stageSpans(const Problem &problem, const Schedule &schedule) {
  int64_t sum = 0;
  for (unsigned role = 0; role < problem.roles.size(); ++role) {
    unsigned first = problem.maxStages;
    unsigned last = 0;
    for (unsigned node = 0; node < problem.nodes.size(); ++node) {
      if (schedule.role[node] != role)
        continue;
      first = std::min(first, schedule.stage(node));
      last = std::max(last, schedule.stage(node));
    }
    sum += last - std::min(first, last);
  }
  return sum;
}

static int64_t peakRegisters(const Analysis &analysis,
                             const Schedule &schedule) {
  auto values =
      llvm::make_filter_range(llvm::seq(analysis.size()), [&](unsigned node) {
        return analysis.problem.nodes[node].registers != 0;
      });
  int64_t peak = 0;
  for (unsigned at : values) {
    int64_t live = 0;
    for (unsigned value : values)
      if (schedule.role[value] == schedule.role[at])
        live += liveRegisters(analysis, schedule, value, at);
    peak = std::max(peak, live);
  }
  return peak;
}

static int64_t bufferBytes(const Problem &problem, const Schedule &schedule) {
  int64_t bytes = 0;
  for (auto [node, depth] : llvm::zip(problem.nodes, schedule.depth))
    bytes += node.bufferBytes * depth;
  return bytes;
}

int64_t measure(const Analysis &analysis, const Schedule &schedule,
                Objective objective) {
  const Problem &problem = analysis.problem;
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
  case Objective::Stages:
    return stageSpans(problem, schedule);
  case Objective::Registers:
    return peakRegisters(analysis, schedule);
  case Objective::Memory:
    return bufferBytes(problem, schedule);
  }
  llvm_unreachable("unknown objective");
}

void normalize(const Analysis &analysis, Schedule &schedule) {
  int64_t earliest = *llvm::min_element(schedule.start);
  for (int64_t &start : schedule.start)
    start -= earliest;

  schedule.depth.assign(analysis.size(), 0);
  for (auto [facts, depth] : llvm::zip(analysis.nodes, schedule.depth)) {
    depth = std::min(facts.maxDepth, 1U);
    for (const Edge &use : facts.bufferUses)
      while (schedule.start[use.from] - schedule.start[use.to] <
             reuseAfter(use, depth).gap(schedule.interval))
        ++depth;
  }
}

bool isValid(const Problem &problem, const Schedule &schedule) {
  return !llvm::errorToBool(check(problem, schedule));
}

} // namespace gpuc::schedule
