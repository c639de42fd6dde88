//===- TensorMemory.h - Rings in tensor memory ------------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_TENSORMEMORY_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_TENSORMEMORY_H

#include "Kernel.h"

namespace gpuc::lowering {

/// A kernel's columns, from before its roles start until the last one that
/// uses them has ended. If none does, this emits nothing.
class TensorAllocation {
public:
  explicit TensorAllocation(tile::LaunchOp launch);

  /// For all threads, before the CTA's first barrier.
  void allocate(Emitter &b, mlir::Value warp, const Kernel &kernel) const;
  /// For all threads, after that barrier.
  mlir::Value getAddress(Emitter &b, const Kernel &kernel) const;
  /// For the whole warps of `role`, once it and its MMAs have ended.
  void leave(Emitter &b, pipe::RoleOp role, const Kernel &kernel) const;

private:
  /// The first warp of the last user allocates and frees.
  llvm::SmallVector<pipe::RoleOp> users;
  unsigned columns, offset;
};

/// Program order does not cover tensor memory. These order a thread's accesses
/// to it with a barrier that comes after them, and with one that comes before.
void fenceBeforeSync(Emitter &b);
void fenceAfterSync(Emitter &b);

/// Whether any thread of the warp has a factor other than 1, in `f32`.
mlir::Value isAnyNotOne(Emitter &b, mlir::ValueRange factors);

/// Reports an error if `op`, which is in a role, cannot use tensor memory as it
/// does.
mlir::LogicalResult checkTensorMemoryUse(mlir::Operation *op);

void populateTensorMemoryPatterns(const mlir::TypeConverter &converter,
                                  mlir::RewritePatternSet &patterns,
                                  const Kernel &kernel);
void populateAccumulatePatterns(const mlir::TypeConverter &converter,
                                mlir::RewritePatternSet &patterns,
                                const Kernel &kernel);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_TENSORMEMORY_H
