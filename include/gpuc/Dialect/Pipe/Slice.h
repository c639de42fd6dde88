//===- Slice.h - The part of a program that some ops need -------*- C++ -*-===//

#ifndef GPUC_DIALECT_PIPE_SLICE_H
#define GPUC_DIALECT_PIPE_SLICE_H

#include "mlir/IR/Block.h"
#include "llvm/ADT/SetVector.h"

namespace gpuc::pipe {

/// The values that `op` or its regions use, and do not define.
llvm::SetVector<mlir::Value> getInputs(mlir::Operation *op);

/// The ops of `body` but its terminator, in the order that their marks give.
llvm::SmallVector<mlir::Operation *> getIssueOrder(mlir::Block &body);

/// Erases the ops in `block` that no root needs for its operands or for the
/// control flow that leads to it. What is still passed on becomes poison.
void slice(mlir::Block &block,
           llvm::function_ref<bool(mlir::Operation *)> isRoot);

} // namespace gpuc::pipe

#endif // GPUC_DIALECT_PIPE_SLICE_H
