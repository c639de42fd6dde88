//===- Retiming.h - Exact times for a given order ---------------*- C++ -*-===//

#ifndef GPUC_LIB_SCHEDULE_RETIMING_H
#define GPUC_LIB_SCHEDULE_RETIMING_H

#include "Analysis.h"

namespace gpuc::schedule {

/// What keeps the roles of `order`, the depth of its buffers, the lifetimes of
/// its registers and the sequence of nodes on each role and unit. Its times
/// only give that sequence, and need not leave room for anything.
std::vector<Precedence> keepOrder(const Analysis &analysis,
                                  const Schedule &order);

/// The valid `schedule` with its order and roles, at the least interval that
/// they allow and with every node as early as it can be.
Schedule retime(const Analysis &analysis, const Schedule &schedule);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_RETIMING_H
