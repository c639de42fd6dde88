//===- LoopSolver.h - The best schedule of one loop -------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_LOOPSOLVER_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_LOOPSOLVER_H

#include "LoopGraph.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Schedule/Solver.h"

namespace gpuc {

/// What a loop may use.
struct LoopResources {
  /// Of each role that holds tiles.
  unsigned warps = 0;
  /// By role: what is left for the loop's own tiles. There are one or two.
  llvm::SmallVector<unsigned, 2> registers;
  /// What may be missing of those: ptxas has said so.
  unsigned withheld = 0;
  /// Beyond what the loop's rings have now.
  int64_t spareBytes = 0;
  /// How many warpgroups take the compute role's trips in turn.
  unsigned turns = 1;
  /// Whether the compute role must keep each trip in one piece.
  bool keepsTripsWhole = false;
};

struct LoopSchedule {
  schedule::Problem problem;
  schedule::Solution solution;
  /// 1 if the compute role's warpgroups run in step.
  unsigned copies = 1;
  /// The trips in an interval. If there are two, each is a copy of the nodes.
  unsigned turns = 1;

  struct Place {
    unsigned stage = 0;
    int64_t phase = 0;
  };
  /// By node: where it stands in the loop of its role.
  llvm::SmallVector<Place> places;

  /// The loop's entry in the report.
  mlir::NamedAttrList describe(const LoopGraph &graph) const;
};

/// Must precede `solveLoop`, which then reuses its answers while `context`
/// lives. Trials, variants and functions often pose the same problem. Not
/// thread-safe.
void rememberSolutions(mlir::MLIRContext *context);

/// Solves with the warpgroups in step and out of step, as far as `overlap`
/// allows. An op that is marked with a role keeps it.
llvm::Expected<LoopSchedule> solveLoop(const LoopGraph &graph,
                                       const LoopResources &resources,
                                       std::optional<tile::Overlap> overlap,
                                       std::optional<int64_t> beat = {});

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_LOOPSOLVER_H
