//===- Solver.h - Finds a loop's schedule -----------------------*- C++ -*-===//
//
// Chooses the initiation interval, start times and warp roles together.
// docs/scheduling.md describes the method and its limits.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_SCHEDULE_SOLVER_H
#define GPUC_SCHEDULE_SOLVER_H

#include "gpuc/Schedule/Problem.h"

#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>

namespace gpuc::schedule {

struct SolverOptions {
  /// The work that Z3 may do in all, in its own resource units. Unlike a
  /// timeout, this ends the search at the same point on every run.
  uint64_t budget = 1'500'000;
  /// Only a shorter interval than this is of use. `solve` fails if it finds
  /// none, and at once if the lower bound rules one out.
  std::optional<int64_t> beat;
};

struct Solution {
  enum class Quality : uint8_t {
    /// It is proved that no schedule of the problem has a smaller interval.
    Optimal,
    /// The best that the search found; a smaller interval may exist.
    Feasible,
    /// A heuristic's, whose interval Z3 did not shorten within its budget.
    Fallback,
  };

  Schedule schedule;
  /// No schedule has a smaller interval.
  int64_t lowerBound = 0;
  /// The unit, role or recurrence that sets `lowerBound`, in words.
  std::string limit;
  Quality quality = Quality::Fallback;
};

/// Returns a schedule that has passed `check`, or why `problem` is malformed or
/// has none. Equal arguments give equal results, on any number of threads.
llvm::Expected<Solution> solve(const Problem &problem,
                               const SolverOptions &options = {});

} // namespace gpuc::schedule

#endif // GPUC_SCHEDULE_SOLVER_H
