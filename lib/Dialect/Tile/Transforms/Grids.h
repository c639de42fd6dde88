//===- Grids.h - What a grid's points load and do ---------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_GRIDS_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_GRIDS_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// The most CTAs in a grid. Below it, point numbers also divide in 32 bits,
/// which is several times faster.
inline constexpr int64_t kPointLimit = int64_t{1} << 31;

/// The product of `grid`, or `kPointLimit` if that is less.
mlir::Value countPoints(mlir::ImplicitLocOpBuilder &b, mlir::ValueRange grid);

/// The same on the host, where it fails a call that reaches the limit.
mlir::Value countAndCheckPoints(mlir::ImplicitLocOpBuilder &b,
                                mlir::ValueRange grid);

/// Returns the remainder of `number`, which keeps the quotient.
mlir::Value splitOff(mlir::ImplicitLocOpBuilder &b, mlir::Value &number,
                     mlir::Value divisor);

/// The coordinates of the `point`-th point of `grid`, in row-major order.
llvm::SmallVector<mlir::Value> locatePoint(mlir::ImplicitLocOpBuilder &b,
                                           mlir::Value point,
                                           llvm::ArrayRef<mlir::Value> grid);

/// A host value inside `launch`. Constants stay constants, so that a static
/// grid divides by multiplying.
mlir::Value captureIndex(mlir::ImplicitLocOpBuilder &b, LaunchOp launch,
                         mlir::Value hostValue);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_GRIDS_H
