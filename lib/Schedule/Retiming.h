//===- Retiming.h - Exact times for a given order ---------------*- C++ -*-===//

#ifndef GPUC_LIB_SCHEDULE_RETIMING_H
#define GPUC_LIB_SCHEDULE_RETIMING_H

#include "Analysis.h"

namespace gpuc::schedule {

/// Puts `node` before (-1) or after (1) whatever starts in the same cycle.
struct Nudge {
  unsigned node = 0;
  int direction = 0;
};

/// What keeps the roles of `order`, the depth of its buffers and the sequence
/// of nodes on each role and unit, and so its registers and trips. Its times
/// only give that sequence, and need not leave room for anything. `leads`, if
/// given, holds the steps of lead that each node must have.
std::vector<Precedence> keepOrder(const Analysis &analysis,
                                  const Schedule &order,
                                  llvm::ArrayRef<unsigned> leads = {},
                                  Nudge nudge = {});

/// The valid `schedule` with its order and roles, at the least interval that
/// they allow and with every node as early as it can be.
Schedule retime(const Analysis &analysis, const Schedule &schedule);

/// The same for any `order`, if the result is valid with an interval below
/// `beat`.
std::optional<Schedule> shorten(const Analysis &analysis, const Schedule &order,
                                int64_t beat, Nudge nudge = {});

/// Calls `tryOrder` with `move.node` beyond each node of its role that its
/// dependences let it pass, the farthest first, until one call succeeds.
bool tryMoves(const Analysis &analysis, Schedule order, Nudge move,
              llvm::function_ref<bool(const Schedule &)> tryOrder);

/// How many moves a local search may try. Each takes time near-linear in the
/// problem.
inline int64_t moveLimit(const Analysis &analysis) {
  return (int64_t{1} << 16) / analysis.size();
}

/// Shortens the interval of the valid `schedule` by moving, one at a time, the
/// nodes of the cycle that sets it.
Schedule tighten(const Analysis &analysis, Schedule schedule,
                 int64_t lowerBound);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_RETIMING_H
