//===- Handoffs.h - Tiles that change roles ---------------------*- C++ -*-===//
//
// Beside the compute role, a launch may have an *assistant* of as many warps.
// A tile that one makes and the other uses goes through a ring.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_HANDOFFS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_HANDOFFS_H

#include "gpuc/Dialect/Pipe/Pipe.h"

namespace gpuc {

/// The cycles that a hand-off adds. None if `type` cannot be handed off.
std::optional<int64_t> estimateHandoff(mlir::Type type, const Machine &machine);

/// Marks with its role each op that a pin or its nature binds to one. Only ops
/// whose choice concerns nothing outside their own block stay unmarked. Reports
/// an error if the pins cannot be met.
mlir::LogicalResult bindOpsToRoles(tile::LaunchOp launch);

/// The acquire of the transfer that `op` is in, or else `op`.
mlir::Operation *getTransferStart(mlir::Operation *op);

/// Sends each tile to the other role, if that uses it. All ops have roles.
void insertHandoffs(tile::LaunchOp launch);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_HANDOFFS_H
