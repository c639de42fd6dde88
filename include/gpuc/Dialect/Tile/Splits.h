//===- Splits.h - How warpgroups can share MMAs -----------------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_SPLITS_H
#define GPUC_DIALECT_TILE_SPLITS_H

#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// The shape of an MMA, rounded up to whole instructions.
struct PaddedShape {
  PaddedShape(MmaOp mma, Split split, const Machine &machine);

  int64_t m, n, k;
  /// Of the accumulator, per thread.
  int64_t registers;
};

struct SplitOption {
  Split split;
  /// Whether two such sets of warpgroups take the points of the grid in turn.
  bool isInterleaved = false;
  /// For tiles, in each thread.
  int64_t registers = 0;
  /// The tensor-core work with its padding. Inner loops weigh more.
  double work = 0;
};

/// The ways to split `launch` that its pins allow and that suit the registers
/// best, by rising work. There is at least one.
llvm::SmallVector<SplitOption> listSplits(LaunchOp launch,
                                          const Machine &machine);

/// The one of those to take without a trial, which interleaving would need.
inline SplitOption getUntriedChoice(llvm::ArrayRef<SplitOption> options) {
  return options[options.size() > 1 && options.front().isInterleaved];
}

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_SPLITS_H
