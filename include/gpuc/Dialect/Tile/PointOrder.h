//===- PointOrder.h - Marks of the order of points --------------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_POINTORDER_H
#define GPUC_DIALECT_TILE_POINTORDER_H

#include "llvm/ADT/StringRef.h"

namespace gpuc::tile {

/// On a launch: its order in words, for the report.
inline constexpr llvm::StringLiteral kPointOrderAttr = "gpuc.point_order";
/// On a launch whose points do not all take equally long.
inline constexpr llvm::StringLiteral kUnevenAttr = "gpuc.uneven";

// If a certain extent of the grid is even, points 2n and 2n + 1 are a *pair*
// that differs in one coordinate only. Losing either of these marks loses an
// opportunity, and is never wrong.

/// On a cast of that extent.
inline constexpr llvm::StringLiteral kPairedExtentAttr = "gpuc.paired_extent";
/// On an op whose result is the same in both points of a pair.
inline constexpr llvm::StringLiteral kSameInPairAttr = "gpuc.same_in_pair";

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_POINTORDER_H
