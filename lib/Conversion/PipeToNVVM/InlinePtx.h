//===- InlinePtx.h - What the NVVM dialect lacks ----------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_INLINEPTX_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_INLINEPTX_H

#include "gpuc/Target/Wgmma.h"

#include "mlir/IR/Builders.h"

namespace gpuc::lowering {

/// One `wgmma` of `plan` on operands of type `element`, found through two
/// descriptors. With an empty `acc` the product is not added to anything.
llvm::SmallVector<mlir::Value>
emitWgmma(mlir::ImplicitLocOpBuilder &b, const WgmmaPlan &plan,
          mlir::Type element, mlir::Value aDescriptor, mlir::Value bDescriptor,
          mlir::ValueRange acc);

/// The same f32 values, but defined here. LLVM does not know that fences and
/// waits concern registers; it can neither move a use of the results above this
/// point nor the making of the operands below it.
llvm::SmallVector<mlir::Value> pinRegisters(mlir::ImplicitLocOpBuilder &b,
                                            mlir::ValueRange values);

// The next two hold their own control flow. As branches in LLVM, they would
// split every loop body into blocks whose merges ptxas takes to be divergent,
// and ring positions and descriptors would leave the uniform registers.

/// Blocks until the phase of `barrier` with that `parity` has completed. Traps
/// after `limitMs`, unless that is 0.
void emitBarrierWait(mlir::ImplicitLocOpBuilder &b, mlir::Value barrier,
                     mlir::Value parity, uint32_t limitMs);

/// One thread of the warp, which must be converged, arrives on `barrier`.
void emitElectedArrive(mlir::ImplicitLocOpBuilder &b, mlir::Value barrier);

/// LLVM emits its own form of this twice when the map is a kernel parameter.
void emitTensorMapPrefetch(mlir::ImplicitLocOpBuilder &b, mlir::Value map);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_INLINEPTX_H
