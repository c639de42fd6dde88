//===- WarpMmas.h - The MMAs that wgmma leaves ------------------*- C++ -*-===//
//
// Such an MMA has all its tiles in registers. It runs as `mma.sync` if its
// types allow and its accumulator is laid out in fragments, and otherwise as
// FMAs.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_WARPMMAS_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_WARPMMAS_H

#include "TensorCores.h"

namespace gpuc::tile {

/// Whether some MMA of `launch` has types that `mma.sync` takes.
bool mayUseWarpMmas(LaunchOp launch);

/// The accumulators of `wgmmas`, and those of the other MMAs that are worth
/// running as `mma.sync` on `warps` warps.
llvm::MapVector<mlir::Value, Layout>
placeWarpMmas(LaunchOp launch, unsigned warps, const MmaPlacement &wgmmas);

/// Once all tiles have layouts, makes the fragments of small operands outside
/// the loops in which they do not change.
void hoistFragments(LaunchOp launch);

/// Once all tiles have layouts, records for the report how each MMA runs that
/// is not a wgmma, and why.
void recordMmaPaths(LaunchOp launch, const MmaPlacement &wgmmas);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_WARPMMAS_H
