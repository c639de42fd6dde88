//===- WidenMmas.h - Types for the tensor cores -----------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_WIDENMMAS_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_WIDENMMAS_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// Converts both operands to the narrowest type that holds them exactly and
/// that all MMA instructions take, if there is one.
void widenOperands(MmaOp mma);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_WIDENMMAS_H
