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
  /// The steps of lead that the feeders lack.
  Exposure,
  /// The sum over roles of the last trip.
  Stages,
  /// The highest register pressure in any role.
  Registers,
  /// The bytes of all buffers. This keeps loads, and roles that read the same
  /// buffer, from running whole iterations apart for no gain.
  Memory,
};

constexpr std::array objectives{Objective::Handoffs,  Objective::Roles,
                                Objective::Exposure,  Objective::Stages,
                                Objective::Registers, Objective::Memory};

int64_t measure(const Analysis &analysis, const Schedule &schedule,
                Objective objective);

/// Stands for the role of a node that has none yet.
constexpr unsigned unassigned = ~0U;

/// By role: the most registers that are live at once.
std::vector<int64_t> peakRegisters(const Analysis &analysis,
                                   const Schedule &schedule);

/// Whether the roles, and the register file, hold that many.
bool fitsRegisters(const Problem &problem, llvm::ArrayRef<int64_t> peaks);

/// By node: its steps of lead if it is a feeder, or 0.
std::vector<unsigned> measureLeads(const Analysis &analysis,
                                   const Schedule &schedule);

/// Moves the earliest start to 0, and derives all that follows from the starts
/// and roles: the least depths and budgets, and the best back edges.
void normalize(const Analysis &analysis, Schedule &schedule);

/// Whether `check` accepts `schedule`.
bool isValid(const Problem &problem, const Schedule &schedule);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_COST_H
