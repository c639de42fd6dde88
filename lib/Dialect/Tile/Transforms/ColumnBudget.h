//===- ColumnBudget.h - What fits in tensor memory --------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_COLUMNBUDGET_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_COLUMNBUDGET_H

#include "gpuc/Dialect/Tile/Timeline.h"

namespace gpuc::tile {

/// Follows which tiles of a launch are in tensor memory together, if each has
/// one copy there.
class ColumnBudget {
public:
  ColumnBudget(const Timeline &timeline, const Machine &machine);

  /// Takes room for a tile from `first` to `last`, which are in one block, if
  /// there is some. An `isOptional` tile gets none where that would make the
  /// tiles of a loop's trip take turns.
  mlir::LogicalResult take(mlir::Operation *first, mlir::Operation *last,
                           int64_t bytes, bool isOptional);

private:
  const Timeline &timeline;
  int64_t capacity;
  /// As the program has them, and as they are if its loops are pipelined.
  llvm::SmallVector<Occupancy> inOrder, pipelined;
};

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_COLUMNBUDGET_H
