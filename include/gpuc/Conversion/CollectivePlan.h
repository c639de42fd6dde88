//===- CollectivePlan.h - How an op's elements change threads ---*- C++ -*-===//
//
// A collective is an op on tiles in registers whose result elements may depend
// on those of other threads. Its operands first move to the slots that need
// them. For an op that only rearranges, that is nearly all; one that combines
// then runs its own plan, and its results move to their layouts.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_CONVERSION_COLLECTIVEPLAN_H
#define GPUC_CONVERSION_COLLECTIVEPLAN_H

#include "gpuc/Target/Collectives.h"

namespace mlir {
class Operation;
} // namespace mlir

namespace gpuc {

struct CollectivePlan {
  /// One for each operand that is a tile; a product has only its accumulator's.
  llvm::SmallVector<Move, 0> operands;
  /// One for each result of a reduction or a scan.
  llvm::SmallVector<Move, 0> results;

  std::optional<Move> warpGather;
  llvm::SmallVector<ScanStep, 0> scanSteps;
  std::optional<ProductPlan> product;
};

/// None unless `op` is a collective whose tiles are all in registers, each
/// covered exactly by the same number of whole warps.
std::optional<CollectivePlan> planCollective(mlir::Operation *op);

} // namespace gpuc

#endif // GPUC_CONVERSION_COLLECTIVEPLAN_H
