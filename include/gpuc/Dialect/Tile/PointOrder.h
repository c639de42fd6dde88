//===- PointOrder.h - The order of points, and their pairs ------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_POINTORDER_H
#define GPUC_DIALECT_TILE_POINTORDER_H

#include "gpuc/Dialect/Tile/Dependences.h"

namespace gpuc::tile {

/// On a launch: its order in words, for the report.
inline constexpr llvm::StringLiteral kPointOrderAttr = "gpuc.point_order";
/// On a launch whose points do not all take equally long.
inline constexpr llvm::StringLiteral kUnevenAttr = "gpuc.uneven";
/// On a `tile.sm_count` that stands for the call's limit on SMs alone, and is
/// as large as any grid if there is none.
inline constexpr llvm::StringLiteral kLimitOnlyAttr = "limit_only";
/// No array reaches this index.
inline constexpr int64_t kNowhere = int64_t{1} << 56;

// If a certain extent of the grid is even, points 2n and 2n + 1 are a *pair*
// that differs in one coordinate only. Losing any of these marks loses an
// opportunity, and is never wrong.

/// On an op that passes on that extent, which is its first operand.
inline constexpr llvm::StringLiteral kPairedExtentAttr = "gpuc.paired_extent";
/// On the op whose result is that coordinate.
inline constexpr llvm::StringLiteral kPairedCoordinateAttr =
    "gpuc.paired_coordinate";
/// On an op whose result is the same in both points of a pair.
inline constexpr llvm::StringLiteral kSameInPairAttr = "gpuc.same_in_pair";

/// On a launch: why its pairs cannot share their MMAs. If this is empty they
/// can, and CTAs 2n and 2n + 1 always have the two points of a pair.
inline constexpr llvm::StringLiteral kPairingObstacleAttr =
    "gpuc.pairing_obstacle";

/// What may differ between the two CTAs of a pair.
class PairDifferences : public Dependences {
public:
  /// The values in `others` differ too, though their operands may not.
  explicit PairDifferences(LaunchOp launch, mlir::ValueRange others = {});

  /// Whether `op` is in a point, and both CTAs get there equally often.
  bool runsAlike(mlir::Operation *op) const;
};

/// How many CTAs run in pairs on `sms` SMs. It is at least one pair.
mlir::Value countPairedCtas(mlir::ImplicitLocOpBuilder &b, mlir::Value sms);

/// What each CTA of a pair holds of an MMA's right operand in shared memory.
/// Null if the tensor cores do not take that, or copies of it would be narrow.
mlir::RankedTensorType halveColumns(mlir::RankedTensorType operand);

/// The dimension of a matrix in shared memory that is contiguous.
unsigned getContiguousDim(mlir::RankedTensorType matrix);

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_POINTORDER_H
