//===- Bounds.cpp - Lower bounds on the interval --------------------------===//

#include "Bounds.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

namespace gpuc::schedule {

static Bound resourceBound(const Analysis &analysis) {
  const Problem &problem = analysis.problem;
  Bound bound{0, ""};
  auto consider = [&](int64_t cycles, const llvm::Twine &limit) {
    if (cycles > bound.interval)
      bound = {cycles, limit.str()};
  };

  for (auto [unit, cycles] : llvm::zip(problem.units, analysis.unitCycles))
    consider(cycles, "unit '" + unit.name + "'");

  // The groups confined to a set of roles share those roles' issue.
  std::map<llvm::SmallVector<unsigned>, int64_t> confined;
  for (const Group &group : analysis.groups)
    confined[group.roles] += group.issue;
  for (const auto &roles : llvm::make_first_range(confined)) {
    int64_t issue = 0;
    for (const auto &[others, cycles] : confined)
      if (llvm::all_of(others, [&](unsigned role) {
            return llvm::is_contained(roles, role);
          }))
        issue += cycles;
    auto names = llvm::map_range(
        roles, [&](unsigned role) { return problem.roles[role].name; });
    consider(llvm::divideCeilSigned(issue, std::ssize(roles)),
             (roles.size() == 1 ? "role '" : "roles '") +
                 llvm::join(names, "', '") + "'");
  }
  for (const Group &group : analysis.groups)
    consider(group.issue,
             "the role of '" + problem.nodes[group.nodes.front()].name + "'");
  bound.interval = llvm::alignTo(bound.interval, analysis.step);
  return bound;
}

llvm::Expected<Bound> findLowerBound(const Analysis &analysis) {
  const Problem &problem = analysis.problem;
  Bound bound = resourceBound(analysis);
  auto raiseUntil = [&](llvm::function_ref<bool(int64_t)> fits) {
    if (fits(bound.interval))
      return false;
    bound.interval = leastInterval(bound.interval, analysis.serialInterval,
                                   analysis.step, fits);
    return true;
  };

  std::vector<Precedence> precedences = analysis.dependences;
  auto recurrence = [&](int64_t interval) {
    return findRecurrence(precedences, analysis.size(), interval);
  };
  auto describe = [&](llvm::ArrayRef<unsigned> cycle) {
    auto names = llvm::map_range(
        cycle, [&](unsigned node) { return problem.nodes[node].name; });
    return "the recurrence through '" + llvm::join(names, "', '") + "'";
  };
  if (auto cycle = recurrence(analysis.serialInterval); !cycle.empty())
    return llvm::createStringError("the copies of a role cannot run staggered: "
                                   "they wait for one another too often in " +
                                   describe(cycle));
  if (raiseUntil(
          [&](int64_t interval) { return recurrence(interval).empty(); }))
    bound.limit = describe(recurrence(bound.interval - analysis.step));

  auto fitsStages = [&](int64_t interval) {
    return earliestStarts(precedences, interval,
                          std::vector<int64_t>(analysis.size()),
                          analysis.horizon(interval))
        .has_value();
  };
  if (!fitsStages(analysis.serialInterval))
    return llvm::createStringError(
        "the copies of a role cannot run staggered: waiting for one another "
        "takes too many stages");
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
