//===- Mma.h - MMAs as wgmma ------------------------------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_MMA_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_MMA_H

#include "Kernel.h"

namespace gpuc::lowering {

/// The hardware waits for all but the newest n MMAs, so each `pipe.await` needs
/// the number of MMAs that are sure to have started after the one it names.
class PendingMmas {
public:
  explicit PendingMmas(tile::LaunchOp launch);

  /// None if the MMA is known to have ended already.
  std::optional<unsigned> get(pipe::AwaitOp await) const;
  /// Whether ptxas must not move `op`, an MMA or an await, above the arithmetic
  /// before it.
  bool followsWork(mlir::Operation *op) const { return afterWork.contains(op); }

private:
  unsigned countSince(mlir::Value tile, mlir::Operation *point,
                      unsigned unfinished,
                      llvm::SmallVectorImpl<mlir::Value> &path) const;

  llvm::DenseMap<mlir::Operation *, unsigned> counts;
  llvm::DenseSet<mlir::Operation *> afterWork;
};

/// The low word of `descriptor`, made to point at a slot of `ring`. `address`
/// is an i32 in the ring's first buffer.
mlir::Value describeSlot(Emitter &b, uint64_t descriptor, mlir::Value ring,
                         mlir::Value address, mlir::Value slot);

void populateMmaPatterns(const mlir::TypeConverter &converter,
                         mlir::RewritePatternSet &patterns,
                         const Kernel &kernel, const PendingMmas &pending);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_MMA_H
