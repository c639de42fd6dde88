//===- TensorCores.h - Placing MMAs and their operands ----------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_TENSORCORES_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_TENSORCORES_H

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Target/Machine.h"

#include "llvm/ADT/MapVector.h"

namespace gpuc::tile {

struct MmaPlacement {
  /// The warps that share the accumulators; 0 if the tensor cores go unused.
  unsigned warps = 0;
  /// The layouts of the operands that they hold in registers, and then of the
  /// result of each MMA that runs on them.
  llvm::MapVector<mlir::Value, Layout> accumulators;
  /// The shared memory that one copy of their operands takes.
  int64_t operandBytes = 0;
  /// Why each MMA that suits the tensor cores is not among them.
  llvm::MapVector<mlir::Value, llvm::StringRef> obstacles;
};

/// Chooses how warpgroups share the MMAs of `launch`, and gives those that the
/// tensor cores can run their operands in shared memory, padded with zeros. An
/// operand is loaded there directly if it can be, and else comes from
/// registers.
MmaPlacement placeMmas(LaunchOp launch, const Machine &machine,
                       int64_t sharedBytes);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_TENSORCORES_H
