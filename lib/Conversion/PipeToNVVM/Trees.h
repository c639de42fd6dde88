//===- Trees.h - Reducing two f32 in each step ------------------*- C++ -*-===//
//
// A machine that adds and multiplies pairs of f32 also has a minimum and a
// maximum of three. Either halves the instructions of a reduction within a
// thread, if the tree has the shape for it.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_TREES_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_TREES_H

#include "Moves.h"

namespace gpuc::lowering {

/// Whether `reduceWidely` applies to `op`, whose source has `layout`.
bool hasWideSteps(tile::ReduceOp op, const Layout &layout);

/// Reduces what each thread holds, which leaves the registers of `layout`
/// without the axes of `op`. `combine` takes scalars, or vectors of two.
TileRegisters
reduceWidely(Emitter &b, tile::ReduceOp op, const Layout &layout,
             llvm::ArrayRef<mlir::Value> registers,
             llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)> combine);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_TREES_H
