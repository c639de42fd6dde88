//===- Banks.h - The banks of shared memory ---------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_BANKS_H
#define GPUC_LIB_EMULATOR_PROFILE_BANKS_H

#include "Memory.h"

#include "gpuc/Emulator/Profile.h"

namespace gpuc::emulator {

/// What one instruction of a warp touches in shared memory.
struct SharedAccess {
  LaneMask lanes = 0;
  /// For each lane. A row of a matrix counts for the lane that addresses it.
  unsigned bytes = 0;
  /// Atomics on one word take turns, where loads and stores share a wavefront.
  bool isAtomic = false;
  Lanes<Place> places;
};

Wavefronts countWavefronts(const SharedAccess &access);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_BANKS_H
