//===- Paths.h - Facts about a recorded path --------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_PATHS_H
#define GPUC_LIB_EMULATOR_PROFILE_PATHS_H

#include "Profile/Recording.h"

namespace gpuc::emulator {

/// Some of a warp's executions of one MMA, numbered from 0, between which it
/// stays in the innermost loop around that MMA.
struct SteadyState {
  unsigned warp = 0;
  uint32_t pc = 0;
  uint64_t first = 0;
  uint64_t last = 0;
};

/// Takes the MMA with the most work in any one path, and the middle half of the
/// longest run of its loop. Returns nothing if no MMA is in a loop.
std::optional<SteadyState>
findSteadyState(llvm::ArrayRef<Path> paths,
                llvm::ArrayRef<Operation> operations);

/// The most 32-bit registers that are live at once along the path.
unsigned countLiveRegisters(const Kernel &kernel, const Path &path);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_PATHS_H
