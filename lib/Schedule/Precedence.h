//===- Precedence.h - Periodic difference constraints -----------*- C++ -*-===//

#ifndef GPUC_LIB_SCHEDULE_PRECEDENCE_H
#define GPUC_LIB_SCHEDULE_PRECEDENCE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace gpuc::schedule {

/// start[to] + distance * II / parts >= start[from] + latency.
struct Precedence {
  unsigned from = 0;
  unsigned to = 0;
  int64_t latency = 0;
  int64_t distance = 0;
  /// Divides every interval.
  int64_t parts = 1;

  int64_t gap(int64_t interval) const {
    return latency - distance * (parts == 1 ? interval : interval / parts);
  }
};

/// Sorts by the `time` of each source, if given, and then by its number. The
/// functions below then need few sweeps, since paths run mostly that way.
void sortForSweeps(std::vector<Precedence> &precedences,
                   llvm::ArrayRef<int64_t> time = {});

/// The least times from `start` upward that satisfy `precedences`, if there are
/// any below `horizon`.
std::optional<std::vector<int64_t>>
earliestStarts(llvm::ArrayRef<Precedence> precedences, int64_t interval,
               std::vector<int64_t> start, int64_t horizon);

/// The nodes of a cycle that does not fit in `interval`, or none.
std::vector<unsigned> findRecurrence(llvm::ArrayRef<Precedence> precedences,
                                     unsigned nodes, int64_t interval);

/// The least multiple of `step` in [low, high] that `fits`, given that `high`
/// does. Bisection is sound for precedences, which are linear in the interval.
int64_t leastInterval(int64_t low, int64_t high, int64_t step,
                      llvm::function_ref<bool(int64_t)> fits);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_PRECEDENCE_H
