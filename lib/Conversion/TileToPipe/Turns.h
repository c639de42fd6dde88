//===- Turns.h - Keeping warpgroups out of step -----------------*- C++ -*-===//
//
// Warpgroups that share the tensor core do best if one issues its MMAs while
// the others do the rest. Left alone they drift, so they pass a turn around.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_TURNS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_TURNS_H

#include "LoopGraph.h"

namespace gpuc {

/// Makes the compute role's `copies` warpgroups issue the MMAs of a loop in
/// turn. The loop's ops have the stages and the order of `schedule`, and every
/// other number of the order is free.
void takeTurns(const LoopGraph &graph, const schedule::Problem &problem,
               const schedule::Schedule &schedule, unsigned copies);

/// Gives turn 0 to the first of `groups` warpgroups when `launch` starts, and
/// takes it back at the end. Does nothing if no loop takes turns.
void openTurns(tile::LaunchOp launch, unsigned groups);

/// Why two warpgroups cannot take the points of `launch` in turn, if so.
std::optional<llvm::StringRef> findInterleavingObstacle(tile::LaunchOp launch);

/// Leaves only what counts the slots that `block` takes.
void reduceToSkips(mlir::Block &block);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_TURNS_H
