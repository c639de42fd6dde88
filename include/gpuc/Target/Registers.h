//===- Registers.h - Sharing the register file ------------------*- C++ -*-===//
//
// A CTA starts with the same number of registers in every thread. Warpgroups
// that need few can then give some up to those that hold tiles.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_REGISTERS_H
#define GPUC_TARGET_REGISTERS_H

#include "gpuc/Target/Machine.h"

namespace gpuc {

inline constexpr unsigned threadsPerWarp = 32;
inline constexpr unsigned warpsPerGroup = 4;
inline constexpr unsigned threadsPerGroup = threadsPerWarp * warpsPerGroup;

/// The registers with which each thread of a CTA of `groups` warpgroups starts,
/// if the CTA has an SM to itself.
unsigned entryRegisters(const Machine &machine, unsigned groups);

/// Registers per thread.
struct RegisterBudget {
  /// In the warpgroup that drives the copy engine.
  unsigned helper = 0;
  /// In the warpgroups that hold tiles.
  unsigned compute = 0;
  /// The part of `compute` that addresses and loop state leave for tiles.
  unsigned tiles = 0;
};

/// The least registers for a helper: one that drives TMA, and one whose threads
/// compute addresses themselves, each without and with room to spare. With
/// fewer, ptxas spills their indices.
inline constexpr unsigned tightTmaRegisters = 24, tmaRegisters = 32,
                          tightCopyRegisters = 56, copyRegisters = 72;

/// Divides an SM's registers among `computeGroups` warpgroups and one helper,
/// which gets `leastHelper` or more.
RegisterBudget splitRegisters(const Machine &machine, unsigned computeGroups,
                              unsigned leastHelper = tmaRegisters);

} // namespace gpuc

#endif // GPUC_TARGET_REGISTERS_H
