//===- LoadLatency.h - Loads that depth cannot hide -------------*- C++ -*-===//
//
// A loop's problem takes loads to be instant, and counts on spare slots to make
// them so. A schedule that overlaps its trips holds more slots, and may leave
// none for a load to be in flight to.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_LOADLATENCY_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_LOADLATENCY_H

#include "LoopSolver.h"

#include <optional>

namespace gpuc {

/// If `result` is such a schedule, its problem with loads that take time.
std::optional<schedule::Problem> poseSlowLoads(const LoopSchedule &result,
                                               const LoopGraph &graph,
                                               const LoopResources &resources);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_LOADLATENCY_H
