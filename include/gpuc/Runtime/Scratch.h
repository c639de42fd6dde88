//===- Scratch.h - The scratch memory of a call -----------------*- C++ -*-===//
//
// All of a call's scratch buffers lie in one block of memory, its workspace.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_RUNTIME_SCRATCH_H
#define GPUC_RUNTIME_SCRATCH_H

#include "gpuc/Runtime/HostArithmetic.h"

namespace gpuc::runtime {

/// Of a workspace, and of each buffer in it.
inline constexpr uint64_t kScratchAlignment = 256;

struct WorkspacePlan {
  struct Buffer {
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };
  /// One for each of `Function::scratch`.
  llvm::SmallVector<Buffer, 4> buffers;
  uint64_t bytes = 0;
  /// Zeroed buffers come first, so that one fill serves them all.
  uint64_t zeroedBytes = 0;
};

/// Fails on a check that does not hold, since it may be what guards an extent,
/// and on an extent that is negative or too large.
llvm::Expected<WorkspacePlan> planWorkspace(const Function &function,
                                            const HostResults &values);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_SCRATCH_H
