//===- Bounds.cpp - Lower bounds on the interval --------------------------===//

#include "Bounds.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace gpuc::schedule {

static Bound resourceBound(const Analysis &analysis) {
  const Problem &problem = analysis.problem;
  Bound bound{0, ""};
  auto consider = [&](int64_t cycles, const llvm::Twine &limit) {
    if (cycles > bound.interval)
      bound = {cycles, limit.str()};
  };

  std::vector<int64_t> busy(problem.units.size());
  for (const Node &node : problem.nodes)
    for (const UnitUse &use : node.uses)
      busy[use.unit] += use.cycles;
  for (auto [unit, cycles] : llvm::zip(problem.units, busy))
    consider(cycles, "unit '" + unit.name + "'");

  // The groups confined to a set of roles share those roles' issue.
  for (const Group &group : analysis.groups) {
    int64_t issue = 0;
    for (const Group &other : analysis.groups)
      if (llvm::all_of(other.roles, [&](unsigned role) {
            return llvm::is_contained(group.roles, role);
          }))
        issue += other.issue;
    auto names = llvm::map_range(
        group.roles, [&](unsigned role) { return problem.roles[role].name; });
    consider(llvm::divideCeilSigned(issue, std::ssize(group.roles)),
             (group.roles.size() == 1 ? "role '" : "roles '") +
                 llvm::join(names, "', '") + "'");
  }
  for (const Group &group : analysis.groups)
    consider(group.issue,
             "the role of '" + problem.nodes[group.nodes.front()].name + "'");
  return bound;
}

llvm::Expected<Bound> findLowerBound(const Analysis &analysis) {
  const Problem &problem = analysis.problem;
  Bound bound = resourceBound(analysis);
  auto raiseUntil = [&](llvm::function_ref<bool(int64_t)> fits) {
    if (fits(bound.interval))
      return false;
    bound.interval =
        leastInterval(bound.interval, analysis.serialInterval, fits);
    return true;
  };

  std::vector<Precedence> precedences = analysis.dependences;
  auto recurrence = [&](int64_t interval) {
    return findRecurrence(precedences, analysis.size(), interval);
  };
  if (raiseUntil(
          [&](int64_t interval) { return recurrence(interval).empty(); })) {
    std::vector<unsigned> cycle = recurrence(bound.interval - 1);
    auto names = llvm::map_range(
        cycle, [&](unsigned node) { return problem.nodes[node].name; });
    bound.limit = "the recurrence through '" + llvm::join(names, "', '") + "'";
  }

  auto fitsStages = [&](int64_t interval) {
    return earliestStarts(precedences, interval,
                          std::vector<int64_t>(analysis.size()),
                          analysis.horizon(interval))
        .has_value();
  };
  if (raiseUntil(fitsStages))
    bound.limit = "the longest path through one iteration";

  llvm::append_range(precedences, analysis.reuses);
  if (!fitsStages(analysis.serialInterval))
    return sharedMemoryError(problem);
  if (raiseUntil(fitsStages))
    bound.limit = "the reuse of buffers in shared memory";
  return bound;
}

} // namespace gpuc::schedule
