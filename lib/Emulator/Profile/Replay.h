//===- Replay.h - Runs recordings on modelled SMs ---------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_REPLAY_H
#define GPUC_LIB_EMULATOR_PROFILE_REPLAY_H

#include "Profile/Recording.h"

#include "gpuc/Emulator/Profile.h"

namespace gpuc::emulator {

struct Device;

/// Runs the clusters in order, as many at once as fit, with one SM for each
/// rank. Returns the figures of the first SM.
Timing replay(const Device &device, llvm::ArrayRef<Operation> operations,
              llvm::ArrayRef<Recording> clusters);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_REPLAY_H
