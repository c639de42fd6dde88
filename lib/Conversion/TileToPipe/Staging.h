//===- Staging.h - Cutting a store into parts -------------------*- C++ -*-===//
//
// A stored tile passes through shared memory. Sending it in parts lets a small
// ring serve a large tile, which leaves the memory to the loads.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_STAGING_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_STAGING_H

#include "gpuc/Dialect/Pipe/Pipe.h"

namespace gpuc {

struct StoreParts {
  struct Part {
    /// Of the part's first element within the tile.
    llvm::SmallVector<int64_t> offset;
    RegisterSlice slice;
  };

  /// Holds one part.
  pipe::RingType ring;
  llvm::SmallVector<Part, 0> parts;
};

/// Cuts a tile in registers into equal parts that need no data to change
/// thread. None if not even the whole tile has a layout that TMA can store.
std::optional<StoreParts> cutStore(mlir::RankedTensorType type,
                                   unsigned contiguousDim);

/// The indices of the part of a tile at `offset`.
llvm::SmallVector<mlir::Value> addOffset(mlir::ImplicitLocOpBuilder &b,
                                         mlir::ValueRange indices,
                                         llvm::ArrayRef<int64_t> offset);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_STAGING_H
