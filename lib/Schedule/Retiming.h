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

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_RETIMING_H
