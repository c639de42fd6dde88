//===- Rewriting.h - What the rewriting passes share ------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_REWRITING_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_REWRITING_H

#include "gpuc/Dialect/Tile/Rewrites.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gpuc::tile {

/// Whether `op` has all of the fastmath `flags`.
bool allows(mlir::Operation *op, mlir::arith::FastMathFlags flags);

/// A scalar or a tile of `type` whose elements are all `value`.
mlir::Value createFloat(mlir::ImplicitLocOpBuilder &b, mlir::Type type,
                        double value);

/// A tile whose elements are all `value`.
mlir::Value createInteger(mlir::ImplicitLocOpBuilder &b, mlir::ShapedType type,
                          int64_t value);

/// For floats, an ordered comparison.
mlir::Value isEqual(mlir::ImplicitLocOpBuilder &b, mlir::Value x,
                    mlir::Value y);

/// The scalar that fills `tile`, for which `isSplat` holds.
mlir::Value getSplatScalar(mlir::ImplicitLocOpBuilder &b, mlir::Value tile);

/// The scalar or smaller tile that a splat or a broadcast repeats, or null if
/// `tile` is neither.
mlir::Value getRepeated(mlir::Value tile);

/// Repeats `value` as the splat or broadcast that defines `model` does.
mlir::Value repeatLike(mlir::ImplicitLocOpBuilder &b, mlir::Value model,
                       mlir::Value value);

/// If one choice of `select` is an infinity, the other; else null.
mlir::OpOperand *getUnmasked(mlir::arith::SelectOp select);

/// Rewrites each launch of `function` that has no layouts yet. Reports an error
/// if the module names no target.
mlir::LogicalResult rewriteSourceLaunches(
    mlir::func::FuncOp function,
    llvm::function_ref<void(LaunchOp, const Machine &)> rewrite);

/// The launches of `function` that have layouts, and no roles yet.
llvm::SmallVector<LaunchOp> getUnscheduledLaunches(mlir::func::FuncOp function);

/// Erases the ops in `launch` that have no effect and no use.
void eraseDeadOps(LaunchOp launch);

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_REWRITING_H
