//===- MaskedLoads.h - Masks that are bounds --------------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_MASKEDLOADS_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_MASKEDLOADS_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// An MMA's operand that is loaded, and zero from some row on, is loaded from a
/// view that ends there. The copy engine then makes the zeros, and the operand
/// need not pass through registers.
void clipMaskedLoads(LaunchOp launch);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_MASKEDLOADS_H
