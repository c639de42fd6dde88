//===- PromoteSums.h - Accurate sums of 8-bit floats ------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_PROMOTESUMS_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_PROMOTESUMS_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// Whether `mma` is to be summed in runs from zero, given room for a second
/// accumulator.
bool wantsPromotion(MmaOp mma, const Machine &machine);

/// The most 32-bit elements that the tiles of a launch can keep in registers.
int64_t countTileRegisters(const Machine &machine);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_PROMOTESUMS_H
