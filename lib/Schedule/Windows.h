//===- Windows.h - What longest paths decide at one interval ----*- C++ -*-===//

#ifndef GPUC_LIB_SCHEDULE_WINDOWS_H
#define GPUC_LIB_SCHEDULE_WINDOWS_H

#include "Cost.h"

namespace gpuc::schedule {

/// Bounds on the time between any two nodes. The node after the last stands for
/// time 0.
class Windows {
public:
  /// `interval` must be at least the lower bound. Takes cubic time.
  Windows(const Analysis &analysis, int64_t interval);

  /// start[to] - start[from] is at least this in every schedule.
  int64_t least(unsigned from, unsigned to) const { return gaps[from][to]; }
  int64_t most(unsigned from, unsigned to) const { return -gaps[to][from]; }

  /// No schedule at the interval has a lower value of `objective`.
  int64_t floor(Objective objective) const;

private:
  int64_t leastStages() const;
  int64_t leastMemory() const;

  const Analysis &analysis;
  int64_t interval;
  std::vector<std::vector<int64_t>> gaps;
};

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_WINDOWS_H
