//===- Checker.h - Judges a schedule in exact cycles ------------*- C++ -*-===//
//
// The definition of a valid schedule. It shares no code with the search, so
// that it does not share its mistakes.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_SCHEDULE_CHECKER_H
#define GPUC_SCHEDULE_CHECKER_H

#include "gpuc/Schedule/Problem.h"

#include "llvm/Support/Error.h"

namespace gpuc::schedule {

/// Names the first constraint of `problem` that `schedule` breaks, if any.
llvm::Error check(const Problem &problem, const Schedule &schedule);

} // namespace gpuc::schedule

#endif // GPUC_SCHEDULE_CHECKER_H
