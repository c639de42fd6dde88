//===- RegisterLayouts.h - Spreading tiles over threads ---------*- C++ -*-===//
//
// Tiles that meet element by element form a class, which has one layout. Ops
// that change the shape link classes: from the layout on one side they derive
// the one that keeps all elements in their threads. Layouts spread along links,
// first from the accumulators, and then from the largest class that is left,
// which gets a layout for coalesced accesses. Where two spreads meet, the op
// between them moves data, so no conversion needs to be placed.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_REGISTERLAYOUTS_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_REGISTERLAYOUTS_H

#include "TensorCores.h"

namespace gpuc::tile {

/// Gives every tile of `launch` that has no layout one in the registers of
/// `warps` warps. A thread holds runs of up to `vectorBytes` neighbours.
void assignRegisterLayouts(
    LaunchOp launch, unsigned warps, unsigned vectorBytes,
    const llvm::MapVector<mlir::Value, Layout> &accumulators);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_REGISTERLAYOUTS_H
