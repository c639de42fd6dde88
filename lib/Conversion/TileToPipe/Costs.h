//===- Costs.h - What ops cost ----------------------------------*- C++ -*-===//
//
// Estimates from the machine description. They steer the schedule, and never
// affect what a program computes.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_COSTS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_COSTS_H

#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/Rewrites.h"

namespace gpuc {

/// The cycles of some ops that one role runs in a row, if it had the SM alone.
struct Cost {
  /// Until the role can start something else.
  int64_t issue = 0;
  /// For which each unit is busy.
  int64_t tensor = 0, alu = 0, special = 0, shared = 0;
};

/// With `parts`, the cost for one of that many equal sets of the role's warps.
Cost estimateCost(llvm::ArrayRef<mlir::Operation *> ops, const Machine &machine,
                  unsigned parts = 1);

/// The cycles that the tensor cores need for `op` at their full rate.
int64_t countTensorCycles(mlir::Operation *op, const Machine &machine);

/// The instructions that `polynomial` takes for two elements.
int64_t countPolynomialIssues(tile::Polynomial polynomial,
                              const Machine &machine);

/// Whether `op` makes all the warps of its role meet.
bool hasRoleBarrier(mlir::Operation *op);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_COSTS_H
