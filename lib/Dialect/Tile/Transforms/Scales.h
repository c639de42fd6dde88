//===- Scales.h - Operands with block scales --------------------*- C++ -*-===//
//
// After `tile-apply-scales`, an MMA has scales only if an instruction takes
// them. From its placement on, 4-bit operands of such an MMA are *packed*: they
// are tiles of `i8`, with two neighbours along K in each byte.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_SCALES_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_SCALES_H

#include "gpuc/Dialect/Tile/Splits.h"

namespace gpuc::tile {

/// Multiplies the operands of `mma`, packed or not, by their scales, which it
/// then no longer has. The report gives `reason`, if there is one.
void applyScales(MmaOp mma, llvm::StringRef reason);

/// Packs the operands of every scaled MMA.
void packOperands(LaunchOp launch);

/// The layouts in shared memory of the scales of both operands, with K last.
std::array<Layout, 2> getScaleLayouts(MmaOp mma, const PaddedShape &shape);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_SCALES_H
