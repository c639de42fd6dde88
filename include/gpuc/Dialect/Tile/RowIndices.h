//===- RowIndices.h - Rows that another role can find -----------*- C++ -*-===//
//
// A role without tiles can gather or scatter the rows of a matrix if it can
// compute their indices again: element by element, from iotas, scalars and
// memory that stays the same. Each of its warps then holds all the indices, and
// a lane asks for that of its row with a shuffle.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_DIALECT_TILE_ROWINDICES_H
#define GPUC_DIALECT_TILE_ROWINDICES_H

#include "gpuc/Dialect/Tile/Tile.h"

#include <cstdint>

namespace gpuc::tile {

/// Whether `access` moves rows of a matrix, whose index tiles and mask are made
/// by few such ops. `isShared` says whether every role may have a scalar, and
/// `isInvariant` whether it may repeat a read.
bool hasRepeatableRows(AccessOpInterface access,
                       llvm::function_ref<bool(mlir::Value)> isShared,
                       llvm::function_ref<bool(AccessOpInterface)> isInvariant);

/// Whether whole warps can copy rows to or from a matrix in this shared layout.
bool canCopyRows(const Layout &shared, unsigned elementBits);

/// The layout in which each warp holds an index for each of `rows`.
Layout getRowIndexLayout(int64_t rows);

/// The indices of `count` rows of such an access from `first` on, with each
/// tile made anew in that layout. A row that is masked off gets a negative one.
llvm::SmallVector<mlir::Value> repeatRowIndices(AccessOpInterface access,
                                                int64_t first, int64_t count);

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_ROWINDICES_H
