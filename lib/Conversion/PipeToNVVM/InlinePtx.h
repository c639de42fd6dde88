//===- InlinePtx.h - What the NVVM dialect lacks ----------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_INLINEPTX_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_INLINEPTX_H

#include "gpuc/Target/Wgmma.h"

#include "mlir/IR/Builders.h"

namespace gpuc::lowering {

/// Descriptors count addresses in this many bytes.
inline constexpr int64_t descriptorUnit = 16;

/// `text`, which LLVM neither drops nor moves past anything else with effects.
mlir::Value emitAssembly(mlir::ImplicitLocOpBuilder &b, llvm::StringRef text,
                         mlir::TypeRange results, mlir::ValueRange operands,
                         llvm::StringRef constraints);

struct WgmmaTypes {
  mlir::Type a, b;
  bool aUnsigned = false, bUnsigned = false;
};

/// The `steps` of `plan`, which sum into the same registers; from zero if `acc`
/// is empty. An operand in shared memory is the low word of its descriptor, and
/// `a` may instead be all its 32-bit registers. One statement for all the steps
/// spares LLVM the values in between, and keeps it from hoisting descriptors.
llvm::SmallVector<mlir::Value>
emitWgmmas(mlir::ImplicitLocOpBuilder &b, const WgmmaPlan &plan,
           llvm::ArrayRef<WgmmaPlan::Instruction> steps,
           const WgmmaTypes &types, mlir::ValueRange a, mlir::Value bDescriptor,
           mlir::ValueRange acc);

/// ptxas moves a wait for MMAs above the arithmetic that is meant to overlap
/// them, but not out of its basic block. This ends the block.
void emitBlockEnd(mlir::ImplicitLocOpBuilder &b);

/// The same 32-bit values, but defined here. LLVM does not know that fences and
/// waits concern registers; it can neither move a use of the results above this
/// point nor the making of the operands below it.
llvm::SmallVector<mlir::Value> pinRegisters(mlir::ImplicitLocOpBuilder &b,
                                            mlir::ValueRange values);

/// Reads `values` here, so that they are made before and kept until then.
void touchRegisters(mlir::ImplicitLocOpBuilder &b, mlir::ValueRange values);

// The next two hold their own control flow. As branches in LLVM, they would
// split every loop body into blocks whose merges ptxas takes to be divergent,
// and ring positions and descriptors would leave the uniform registers.

/// Blocks until the phase of `barrier` with that `parity` has completed. Traps
/// after `limitMs`, unless that is 0. With `inCluster`, the thread then sees
/// what other CTAs have published there.
void emitBarrierWait(mlir::ImplicitLocOpBuilder &b, mlir::Value barrier,
                     mlir::Value parity, uint32_t limitMs,
                     bool inCluster = false);

/// One thread of the warp, which must be converged, arrives on `barrier`.
void emitElectedArrive(mlir::ImplicitLocOpBuilder &b, mlir::Value barrier);

/// Each lane below `count` arrives on the barrier at an i32 address in the
/// cluster's shared memory.
void emitRemoteArrive(mlir::ImplicitLocOpBuilder &b, mlir::Value barrier,
                      mlir::Value lane, mlir::Value count);

// LLVM would branch around each guarded access, which keeps a tile's accesses
// from being in flight together. Addresses are i64; a word is an i32, or an i16
// if the access is narrower.

/// Loads `bytes` from global memory if `guard` holds, and else gives `words`.
llvm::SmallVector<mlir::Value>
emitGuardedLoad(mlir::ImplicitLocOpBuilder &b, mlir::Value address,
                mlir::Value guard, mlir::ValueRange words, unsigned bytes,
                bool isInvariant);
/// With `mayCollide`, other threads may store to the same address.
void emitGuardedStore(mlir::ImplicitLocOpBuilder &b, mlir::Value address,
                      mlir::Value guard, mlir::ValueRange words, unsigned bytes,
                      bool mayCollide);
/// A relaxed atomic on integer `operands`; `suffix` is its operation and type.
/// With `returnsOld`, gives the old bits, or 0 if `guard` fails.
mlir::Value emitGuardedAtomic(mlir::ImplicitLocOpBuilder &b,
                              llvm::StringRef scope, llvm::StringRef suffix,
                              mlir::Value address, mlir::Value guard,
                              mlir::ValueRange operands, bool returnsOld);
void emitFence(mlir::ImplicitLocOpBuilder &b, llvm::StringRef scope);

/// LLVM emits its own form of this twice when the map is a kernel parameter.
void emitTensorMapPrefetch(mlir::ImplicitLocOpBuilder &b, mlir::Value map);

/// Waits for the grid that this one depends on, if there is one, and then lets
/// the next one start. LLVM would move loads across its own form of the wait.
void emitGridHandover(mlir::ImplicitLocOpBuilder &b);

/// One run of the program's own `text`, which must be pure. It writes registers
/// of the types `results` from `operands`.
llvm::SmallVector<mlir::Value> emitPureText(mlir::ImplicitLocOpBuilder &b,
                                            llvm::StringRef text,
                                            mlir::TypeRange results,
                                            mlir::ValueRange operands);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_INLINEPTX_H
