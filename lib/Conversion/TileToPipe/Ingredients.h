//===- Ingredients.h - Loads that are needed together -----------*- C++ -*-===//
//
// Packed weights, their scales and their zero points are needed at the same
// time. In one channel they cost a trip one wait, one fence and one release.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_INGREDIENTS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_INGREDIENTS_H

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"

#include "llvm/ADT/DenseMap.h"

namespace gpuc {

/// Finds the loads into shared memory that threads read only to compute one
/// operand of an MMA beside them, and moves those of each operand together.
/// Likewise for a loop's other small side inputs, and for the operands of MMAs
/// that share some. Gives the first of them for each.
llvm::DenseMap<mlir::Operation *, mlir::Operation *>
gatherIngredients(tile::LaunchOp launch, const tile::LaunchAnalysis &analysis);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_INGREDIENTS_H
