//===- Lowering.h - Choices that several passes share -----------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_LOWERING_H
#define GPUC_DIALECT_TILE_LOWERING_H

#include "gpuc/Dialect/Tile/Tile.h"
#include "gpuc/Target/Wgmma.h"

namespace gpuc::tile {

/// On a launch: an array that says where it takes a slow path, and why.
inline constexpr llvm::StringLiteral kFallbacksAttr = "gpuc.fallbacks";

/// Notes for the report that `op` takes a slow path.
void recordFallback(mlir::Operation *op, const llvm::Twine &reason);

/// Whether wgmma takes tiles of these element types and ranks.
bool areTensorCoreTypes(mlir::ShapedType a, mlir::ShapedType b,
                        mlir::ShapedType acc);
/// An MMA keeps its scales only if they do.
inline bool suitsTensorCores(MmaOp mma) {
  return mma.isScaled() ||
         areTensorCoreTypes(mma.getA().getType(), mma.getB().getType(),
                            mma.getType());
}

/// Whether wgmma takes `mma` as it is, and its operands are 8-bit floats.
bool isNativeFp8(MmaOp mma);

/// Whether `mma.sync` takes the element types of `mma`.
bool hasWarpMmaTypes(MmaOp mma);

/// Whether `launch` is built around wgmma, with one CTA on each SM. If padding
/// to 64 rows would at least double all its MMAs, more CTAs serve it better,
/// unless an MMA has scales or a loop streams a large right operand into one.
bool isWorthWgmma(LaunchOp launch);

/// What `tile` is before any transpositions.
inline mlir::Value skipTransposes(mlir::Value tile) {
  while (auto transpose = tile.getDefiningOp<TransposeOp>())
    tile = transpose.getSource();
  return tile;
}

/// Whether a tile of `type` is in shared or tensor memory, where it has a slot.
inline bool isInSlot(mlir::Type type) {
  return isInSharedMemory(type) || isInTensorMemory(type);
}

/// Whether `op` is an MMA whose layouts make it a wgmma or a `tcgen05.mma`.
bool runsOnTensorCores(mlir::Operation *op);

/// Plans an MMA on padded tiles. The accumulator's padding is its dead slots;
/// the operands' is the zeros by which their layouts exceed their shapes.
std::optional<WgmmaPlan> planMma(mlir::RankedTensorType acc,
                                 mlir::RankedTensorType a,
                                 mlir::RankedTensorType b);

/// The layout with the same modes, for a tile of another shape.
Layout withShape(const Layout &layout, llvm::ArrayRef<int64_t> shape);

/// The longest run of neighbours along `axis`, a power of two, into which all
/// registers group. Runs start at multiples of it, and are live or dead whole.
int64_t getRunLength(const Layout &registers, unsigned axis);

/// The layout that the index tiles and the mask of an access must have.
Layout getIndexLayout(const Layout &accessed, unsigned indexRank);

/// A smaller tile is not worth a ring and a role to move it.
inline constexpr int64_t kMinStreamedBytes = 2048;

/// The bytes of a tile's elements.
int64_t countBytes(mlir::Type tile);

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_LOWERING_H
