//===- Rounding.h - Loads that round ----------------------------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_ROUNDING_H
#define GPUC_DIALECT_TILE_ROUNDING_H

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/IR/TypeUtilities.h"

namespace gpuc::tile {

/// Whether a load from `memref` gives `tile` by rounding. The copy engine makes
/// the nearest `tf32` of an `f32` on its way to shared memory.
inline bool isRoundedByCopy(mlir::MemRefType memref, mlir::Type tile) {
  return memref.getElementType().isF32() && isInSharedMemory(tile) &&
         mlir::getElementTypeOrSelf(tile).isTF32();
}

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_ROUNDING_H
