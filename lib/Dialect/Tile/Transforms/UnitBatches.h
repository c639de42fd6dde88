//===- UnitBatches.h - MMAs with a batch of one -----------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_UNITBATCHES_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_UNITBATCHES_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// If its batch holds one product, makes `mma` an MMA of matrices, which wgmma
/// can run.
void dropUnitBatch(MmaOp mma);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_UNITBATCHES_H
