//===- CheapTiles.h - Tiles that are made anew for each use -----*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_CHEAPTILES_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_CHEAPTILES_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// Masks, indices and constants can be made in any layout. Each use gets its
/// own copy of them, so that they tie no layouts together; equal copies merge
/// again later.
void copyCheapTiles(LaunchOp launch);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_CHEAPTILES_H
