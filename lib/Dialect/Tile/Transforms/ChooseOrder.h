//===- ChooseOrder.h - In which order a grid's points run -------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_CHOOSEORDER_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_CHOOSEORDER_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

struct PointOrder {
  enum class Kind : uint8_t {
    /// `dim` changes fastest, and the other dimensions are row-major.
    Along,
    /// Likewise, but after `bandHeight` steps along `dim` comes one `across`.
    Banded,
    /// Work grows or shrinks along `dim`, which is walked from its long end.
    LongestLast,
    LongestFirst,
    /// Work changes along `dim` in a way that only the data tell. Where it is
    /// not random it tends to grow, so this is walked as if it did.
    Backwards,
  };
  Kind kind = Kind::Along;
  unsigned dim = 0, across = 0;
  int64_t bandHeight = 0;
  /// The dimension that changes fastest of all, and alone between points 2n and
  /// 2n + 1 if its extent is even. The orders by length have one only to share
  /// MMAs.
  std::optional<unsigned> paired;
  /// Whether some points take longer than others.
  bool isUneven = false;
};

/// About how many points run at once. It steers the order, and nothing else.
inline constexpr int64_t kPointsInFlight = 132;

/// Whether two CTAs can share an MMA, and each hold half of its right operand.
bool pairsMmas(const Machine &machine);

/// Whether little is lost by rounding `extent` up to an even number.
inline bool suitsPairs(int64_t extent) { return extent % 2 == 0 || extent > 8; }

/// `grid` runs its body for each value of `coordinates`, of which there is at
/// least one. `extents` has how many values each takes.
PointOrder chooseOrder(mlir::Operation *grid, mlir::ValueRange coordinates,
                       llvm::ArrayRef<mlir::OpFoldResult> extents,
                       const Machine &machine);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_CHOOSEORDER_H
