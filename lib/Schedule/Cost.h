//===- Cost.h - What a schedule consumes ------------------------*- C++ -*-===//

#ifndef GPUC_LIB_SCHEDULE_COST_H
#define GPUC_LIB_SCHEDULE_COST_H

#include "Analysis.h"

#include <array>

namespace gpuc::schedule {

/// What decides between schedules of one interval, most important first.
enum class Objective : uint8_t {
  /// `Register` edges between two roles.
  Handoffs,
  /// Roles in use.
  Roles,
  /// The sum over roles of the last stage less the first.
  Stages,
  /// The highest register pressure in any role.
  Registers,
  /// The bytes of all buffers. This keeps loads, and roles that read the same
  /// buffer, from running whole iterations apart for no gain.
  Memory,
};

constexpr std::array objectives{Objective::Handoffs, Objective::Roles,
                                Objective::Stages, Objective::Registers,
                                Objective::Memory};

int64_t measure(const Analysis &analysis, const Schedule &schedule,
                Objective objective);

/// The registers that copies of `value` take when `at` starts.
int64_t liveRegisters(const Analysis &analysis, const Schedule &schedule,
                      unsigned value, unsigned at);

/// Moves the earliest start to 0, and sets each depth to the least that works.
void normalize(const Analysis &analysis, Schedule &schedule);

/// Whether `check` accepts `schedule`.
bool isValid(const Problem &problem, const Schedule &schedule);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_COST_H
