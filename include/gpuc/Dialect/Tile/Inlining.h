//===- Inlining.h - Functions without calls ---------------------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_INLINING_H
#define GPUC_DIALECT_TILE_INLINING_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace gpuc::tile {

/// Inlines all calls into `roots`. Reports an error and changes nothing if that
/// would not end, or would break a limit of the language. With `hasTiles`,
/// their tensors are tiles, whose size is limited too.
mlir::LogicalResult inlineCalls(mlir::ModuleOp module,
                                llvm::ArrayRef<mlir::func::FuncOp> roots,
                                bool hasTiles);

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_INLINING_H
