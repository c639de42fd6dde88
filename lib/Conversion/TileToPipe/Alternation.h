//===- Alternation.h - Two roles that take trips in turn --------*- C++ -*-===//
//
// Where MMAs have a role of their own, all that ties one trip of the compute
// role to the next is its place in each channel, and the tiles that the loop
// carries. Once those go through channels too, a second warpgroup can run every
// other trip. The scheduler sees one loop, and `pipe-alternate-trips` makes the
// second role.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_ALTERNATION_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_ALTERNATION_H

#include "gpuc/Dialect/Pipe/Pipe.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace gpuc {

/// On a channel that brings a tile from one trip of a loop to the next.
inline constexpr llvm::StringLiteral kCarriesAttr = "pipe.carries";

/// Whether two warpgroups could take the trips of `loop` in turn.
bool canAlternate(mlir::scf::ForOp loop);

/// The shared memory that `carryThroughRings` takes.
int64_t countCarriedBytes(mlir::scf::ForOp loop);

/// Sends the tiles that `loop` carries through channels instead.
void carryThroughRings(mlir::scf::ForOp loop);

/// The channels of which the compute role takes a slot in each trip.
llvm::SmallVector<pipe::ChannelOp>
findAlternatingChannels(mlir::scf::ForOp loop);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_ALTERNATION_H
