//===- MemoryOrder.h - Accesses that must stay ordered ----------*- C++ -*-===//
//
// Within one iteration of a launch, memory effects happen in program order.
// Loads and stores run asynchronously and in different roles, so wherever two
// may touch the same element, that order has to be built.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_MEMORYORDER_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_MEMORYORDER_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc {

struct MemoryOrder {
  explicit MemoryOrder(tile::LaunchOp launch);

  /// Loads whose elements a later store may overwrite.
  llvm::DenseSet<mlir::Operation *> loadsBeforeStores;
  /// Stores whose elements a later load may read.
  llvm::DenseSet<mlir::Operation *> storesBeforeLoads;
  /// Stores whose elements a later store may overwrite.
  llvm::DenseSet<mlir::Operation *> storesBeforeStores;
  /// Stores that have an order to keep with any other op.
  llvm::DenseSet<mlir::Operation *> orderedStores;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_MEMORYORDER_H
