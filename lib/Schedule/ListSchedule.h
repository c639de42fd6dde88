//===- ListSchedule.h - A schedule without search ---------------*- C++ -*-===//

#ifndef GPUC_LIB_SCHEDULE_LISTSCHEDULE_H
#define GPUC_LIB_SCHEDULE_LISTSCHEDULE_H

#include "Analysis.h"

namespace gpuc::schedule {

/// Runs each role's nodes in program order, as early as they can. Gives nothing
/// if that order fits neither registers nor shared memory.
std::optional<Schedule> listSchedule(const Analysis &analysis);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_LISTSCHEDULE_H
