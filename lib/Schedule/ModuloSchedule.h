//===- ModuloSchedule.h - Pipelines a loop without Z3 -----------*- C++ -*-===//

#ifndef GPUC_LIB_SCHEDULE_MODULOSCHEDULE_H
#define GPUC_LIB_SCHEDULE_MODULOSCHEDULE_H

#include "Analysis.h"

namespace gpuc::schedule {

/// The valid `schedule`, or one with its roles and a shorter interval. Nothing
/// below `lowerBound` is tried. Takes time near-linear in the problem.
Schedule overlapIterations(const Analysis &analysis, Schedule schedule,
                           int64_t lowerBound);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_MODULOSCHEDULE_H
