//===- Pins.h - Choices that a user makes -----------------------*- C++ -*-===//
//
// A pin is an attribute that takes a choice from the scheduler. It never
// changes what a program means. docs/language.md describes each.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_DIALECT_TILE_PINS_H
#define GPUC_DIALECT_TILE_PINS_H

#include "mlir/IR/Operation.h"

namespace gpuc::tile {

/// On an `scf.forall`, and then on its launch.
inline constexpr llvm::StringLiteral kSplitAttr = "tile.split";
inline constexpr llvm::StringLiteral kOverlapAttr = "tile.overlap";
inline constexpr llvm::StringLiteral kPairsAttr = "tile.pairs";
/// On an `scf.forall`: it is not fused with its neighbours.
inline constexpr llvm::StringLiteral kSeparateAttr = "tile.separate";
/// On a `tile.load`.
inline constexpr llvm::StringLiteral kDepthAttr = "tile.depth";
/// On an op that computes a tile.
inline constexpr llvm::StringLiteral kRoleAttr = "tile.role";

/// Internal, on an `scf.forall`: for each variant, the registers that the
/// scheduler leaves free because ptxas has turned out to need them.
inline constexpr llvm::StringLiteral kWithheldAttr = "gpuc.withheld_registers";

/// Internal, on a loop that is expected to have too few trips to fill a
/// pipeline.
inline constexpr llvm::StringLiteral kShortAttr = "gpuc.short";

/// How many warpgroups share an accumulator's rows and columns.
struct Split {
  unsigned rows = 1, columns = 1;
  unsigned groups() const { return rows * columns; }
  bool operator==(const Split &) const = default;
};

/// What hides the time in which a warpgroup issues no MMA.
enum class Overlap : uint8_t {
  /// Nothing: loops keep their order.
  Serial,
  /// Its own MMAs of other iterations. The warpgroups run in step.
  Pipelined,
  /// Those too, and the MMAs of the other warpgroups, which take turns.
  Alternating,
  /// A second warpgroup, which has the next point of the grid to itself.
  Interleaved,
};

llvm::StringRef getName(Overlap overlap);

std::optional<Split> getPinnedSplit(mlir::Operation *launch);
std::optional<Overlap> getPinnedOverlap(mlir::Operation *launch);
/// Whether the CTAs of `launch` may work in clusters.
bool mayPair(mlir::Operation *launch);
void pin(mlir::Operation *launch, Split split);
void pin(mlir::Operation *launch, Overlap overlap);

/// None if `attr` is not a pin.
std::optional<mlir::LogicalResult> verifyPin(mlir::Operation *op,
                                             mlir::NamedAttribute attr);

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_PINS_H
