//===- SharedTiles.h - Operands on their way to shared memory ---*- C++ -*-===//
//
// A tile that is only loaded, rearranged and rounded to tf32 stays out of
// registers, unless memory has it the wrong way round.
// Its layout is pulled back through transpositions and reshapes to the load,
// and the pieces of a concatenation are each loaded into their part of it. A
// slice is a view of its whole, so that several MMAs can read one copy.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_SHAREDTILES_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_SHAREDTILES_H

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Target/Machine.h"

#include "llvm/ADT/DenseMap.h"

#include <utility>

namespace gpuc::tile {

class SharedTiles {
public:
  /// A tile, and a type in shared memory for it.
  using Copy = std::pair<mlir::Value, mlir::RankedTensorType>;

  SharedTiles(const LaunchAnalysis &analysis, const Machine &machine)
      : analysis(analysis), machine(machine) {}

  /// Whether `tile` is made of nothing but loads that a role can stream.
  bool isLoaded(mlir::Value tile) const;

  /// The axis along which the elements of `matrix` are neighbours in memory,
  /// or would be if it were stored as it is computed.
  unsigned getNaturalAxis(mlir::Value matrix) const;

  /// A type for `matrix` with `padded` extents and neighbours along `axis`, or
  /// null if there is none.
  mlir::RankedTensorType chooseType(mlir::Value matrix,
                                    llvm::ArrayRef<int64_t> padded,
                                    unsigned axis, unsigned maxSwizzle);

  /// The copy that takes the memory, of which `copy` is a view.
  Copy getStored(Copy copy) const;

  /// Makes what is stored where its tile is defined, once, and the views of it
  /// in front of `user`.
  mlir::Value place(Copy copy, mlir::Operation *user);

private:
  /// What `copy` is a view of in one step, if anything.
  std::optional<Copy> getViewed(Copy copy) const;
  bool canLoad(mlir::Value tile, bool isPiece) const;
  /// Null if no layouts of the loads give `layout`.
  mlir::Value load(mlir::Value tile, mlir::Type element,
                   const Layout &layout) const;

  const LaunchAnalysis &analysis;
  const Machine &machine;
  /// For the copies of slices that are views: the type of the whole.
  llvm::DenseMap<Copy, mlir::RankedTensorType> wholes;
  llvm::DenseMap<Copy, mlir::Value> stored;
};

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_SHAREDTILES_H
