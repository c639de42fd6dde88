//===- Bounds.h - Lower bounds on the interval ------------------*- C++ -*-===//

#ifndef GPUC_LIB_SCHEDULE_BOUNDS_H
#define GPUC_LIB_SCHEDULE_BOUNDS_H

#include "Analysis.h"

namespace gpuc::schedule {

struct Bound {
  int64_t interval = 1;
  /// What sets it, in words.
  std::string limit;
};

/// The largest of the bounds set by units, roles, recurrences, the number of
/// stages and the reuse of buffers. Fails if no interval is long enough.
llvm::Expected<Bound> findLowerBound(const Analysis &analysis);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_BOUNDS_H
