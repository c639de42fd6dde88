//===- Frame.h - A kernel's function and roles ------------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_FRAME_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_FRAME_H

#include "Channels.h"
#include "gpuc/Target/Machine.h"

namespace gpuc::lowering {

/// The type that a kernel takes a launch's argument as, or null if it cannot.
mlir::Type getParameterType(mlir::Type type);

/// Moves the body of `launch` into a new kernel in `kernels`, and leaves a
/// dispatch in its place. The kernel sets up the barriers, and then each warp
/// branches to its role. The roles' ops are still to be lowered.
mlir::LLVM::LLVMFuncOp buildFrame(tile::LaunchOp launch, mlir::ModuleOp kernels,
                                  const Machine &machine, Channels &channels,
                                  Kernel &kernel, bool isDependent);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_FRAME_H
