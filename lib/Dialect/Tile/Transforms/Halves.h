//===- Halves.h - A reduction within threads, and across them ---*- C++ -*-===//
//
// The layout of a tile splits each reduced axis into digits, of which some
// count registers and the others threads. A reshape makes each digit an axis,
// so that the two kinds can be reduced at different times.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_HALVES_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_HALVES_H

#include "gpuc/Dialect/Tile/Tile.h"

#include <optional>

namespace gpuc::tile {

struct Halves {
  /// The source, with an axis for each digit of the reduced ones.
  mlir::RankedTensorType expanded;
  /// Of `expanded`; reducing them gives `partial`.
  llvm::SmallVector<int64_t> registerDims;
  mlir::RankedTensorType partial;
  /// Of `partial`; reducing them gives `total`.
  llvm::SmallVector<int64_t> threadDims;
  mlir::RankedTensorType total;
};

/// None if a reduced axis has dead slots.
std::optional<Halves> halve(ReduceOp reduce);

/// Gives each thread a copy of `total`, which may be a scalar.
mlir::Value spread(mlir::ImplicitLocOpBuilder &b, mlir::Value total,
                   const Halves &halves);

/// A reduction that moves no element to another thread afterwards. `dims` may
/// be empty.
mlir::Value reduceAlong(mlir::ImplicitLocOpBuilder &b, CombiningKind kind,
                        mlir::Value tile, llvm::ArrayRef<int64_t> dims);

/// The tile of rank 0 that `value` was extracted from, or else `value`.
mlir::Value skipExtraction(mlir::Value value);

/// The kind of reduction of which `op` is a step, if it is a minimum or a
/// maximum.
std::optional<CombiningKind> getExtremeKind(mlir::Operation *op);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_HALVES_H
