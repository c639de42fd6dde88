//===- Verifiers.h - Checks that several ops share --------------*- C++ -*-===//
//
// Verifiers compare shapes and element types, never layouts: those are for the
// passes that assign and lower them to judge.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_DIALECT_TILE_IR_VERIFIERS_H
#define GPUC_DIALECT_TILE_IR_VERIFIERS_H

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/IR/TypeUtilities.h"

namespace gpuc::tile {

/// The type without its layout.
mlir::Type getPlainType(mlir::Type type);

/// Checks that `actual` is the tile or scalar `expected`. `role` names it in
/// the message, as in "a mask".
mlir::LogicalResult verifyType(mlir::Operation *op, llvm::StringRef role,
                               mlir::Type actual, mlir::Type expected);

/// Checks that `result` has `shape` and the elements of `source`.
mlir::LogicalResult verifyResult(mlir::Value result,
                                 llvm::ArrayRef<int64_t> shape,
                                 mlir::Value source);

/// Checks that `dims` are increasing dimensions of a tile of rank `rank`.
mlir::LogicalResult verifyDims(mlir::Operation *op,
                               llvm::ArrayRef<int64_t> dims, int64_t rank);

/// `shape` without `dims`.
llvm::SmallVector<int64_t> removeDims(llvm::ArrayRef<int64_t> shape,
                                      llvm::ArrayRef<int64_t> dims);

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_IR_VERIFIERS_H
