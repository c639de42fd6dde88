//===- Extrema.h - The place of a minimum or maximum ------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_EXTREMA_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_EXTREMA_H

#include "Halves.h"

namespace gpuc::tile {

/// Lets each thread find the first place of its own extremum, before threads
/// compare theirs. A loop that only keeps the best of those leaves that
/// comparison until it has ended.
void locateExtrema(LaunchOp launch);

/// The reductions that give an extremum and its first place, and what they are
/// within each thread. The place of a NaN is arbitrary.
struct Finding {
  ReduceOp extremum, place;
  Halves halves;
  mlir::Value ownExtremum, ownPlace;
};

/// Does the second part of `locateExtrema`, if it applies. Leaves dead ops
/// whose types no longer agree.
void deferRecord(Finding found);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_EXTREMA_H
