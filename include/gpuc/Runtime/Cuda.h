//===- Cuda.h - Launch on a GPU ---------------------------------*- C++ -*-===//
//
// The NVIDIA driver is opened by the first launch, so a program that links this
// library also starts on a machine that has none.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_RUNTIME_CUDA_H
#define GPUC_RUNTIME_CUDA_H

#include "gpuc/Runtime/Arguments.h"
#include "gpuc/Runtime/Module.h"

namespace gpuc::runtime {

struct LaunchOptions {
  /// A CUstream. Null is the legacy default stream.
  void *stream = nullptr;
  /// The most SMs that the call may plan for; zero allows all.
  uint32_t smLimit = 0;
  /// Device memory for the call's scratch buffers. If null, the call allocates
  /// and frees them in the order of its stream.
  void *workspace = nullptr;
  uint64_t workspaceBytes = 0;
  /// If set, this provides the workspace in place of that allocation.
  llvm::function_ref<void *(uint64_t bytes)> allocate;
};

/// Enqueues a call of one of `module`'s functions on arrays in device memory.
///
/// It runs in the thread's current context if that is on the arrays' device,
/// and else in that device's primary context; the current context is left as it
/// was. The first call in a context loads the cubin there, for good: a kernel
/// in flight or in a captured graph may outlive `module`. No call waits for the
/// device.
llvm::Error launch(const Module &module, const Function &function,
                   llvm::ArrayRef<Argument> arguments,
                   const LaunchOptions &options = {});

/// The size of the workspace that `launch` needs for these arguments.
llvm::Expected<uint64_t> getWorkspaceBytes(const Module &module,
                                           const Function &function,
                                           llvm::ArrayRef<Argument> arguments,
                                           const LaunchOptions &options = {});

/// Calls a function on separate arrays in host memory: copies them to a device,
/// launches, waits, and copies back those that are written.
llvm::Error runOnCopies(const Module &module, const Function &function,
                        llvm::ArrayRef<Argument> arguments);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_CUDA_H
