//===- Dependences.h - Which values follow from which -----------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_DEPENDENCES_H
#define GPUC_DIALECT_TILE_DEPENDENCES_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// Finds what is computed from each of a few values. It follows the indices of
/// loads, but not what is stored and loaded again.
class Dependences {
public:
  /// A bit for each source. The last bit serves all that are left.
  using Mask = uint64_t;
  static Mask getBit(size_t source) {
    return Mask{1} << std::min<size_t>(source, 63);
  }

  /// The results of ops with the attribute `stop` depend on nothing.
  Dependences(mlir::Operation *root, mlir::ValueRange sources,
              llvm::StringRef stop = {});

  Mask get(mlir::ValueRange values) const;
  /// What decides the path through a loop or a branch.
  Mask getPath(mlir::Operation *op) const { return paths.lookup(op); }

private:
  llvm::DenseMap<mlir::Value, Mask> masks;
  llvm::DenseMap<mlir::Operation *, Mask> paths;
};

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_DEPENDENCES_H
