//===- Parts.h - Parts of tiles, taken at their source ----------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_PARTS_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_PARTS_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// `extent` elements of `tile` along `axis`, from `first`. Part of a tile that
/// is loaded, and perhaps rearranged, is loaded by itself, so that it can still
/// go straight to shared memory.
mlir::Value takePart(mlir::ImplicitLocOpBuilder &b, mlir::Value tile,
                     unsigned axis, int64_t first, int64_t extent);

/// Erases the loads and rearrangements that their parts have replaced.
void eraseUnusedWholes(LaunchOp launch);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_PARTS_H
