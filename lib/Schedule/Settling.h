//===- Settling.h - Chooses among equally good schedules --------*- C++ -*-===//

#ifndef GPUC_LIB_SCHEDULE_SETTLING_H
#define GPUC_LIB_SCHEDULE_SETTLING_H

#include "Analysis.h"

namespace gpuc::schedule {

/// Keeps the interval of the valid `schedule` and worsens no objective. Moves
/// streaming loads and their waits late, everything else early, and work to the
/// smallest and lowest-numbered roles. Slack before the waits for asynchronous
/// work counts first, then buffers' lifetimes.
Schedule settle(const Analysis &analysis, Schedule schedule);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_SETTLING_H
