//===- Normalizer.h - Rewriting into the core form --------------*- C++ -*-===//
//
// The ops of a function are visited in order. A rewrite puts simpler ops in
// front of the one that it replaces or changes, and the visit goes on with the
// first of those. So each rewrite takes one step, and finds its operands in the
// core form.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_NORMALIZELINALG_NORMALIZER_H
#define GPUC_LIB_CONVERSION_NORMALIZELINALG_NORMALIZER_H

#include "Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace gpuc::normalize {

enum class Step : uint8_t {
  /// The op is as it was, and nothing was added.
  Kept,
  Rewritten,
  /// An error has been reported.
  Failed,
};

/// What is known at the op being visited.
struct State {
  Extents extents;
  /// Scalars outside the generics that depend on the elements of a tensor. The
  /// host cannot have them, so each body computes those that it uses.
  llvm::DenseSet<mlir::Value> data;
  /// How many more ops unrolling may add.
  uint64_t budget = 1 << 15;
};

/// Visits the ops of `block` as described above.
mlir::LogicalResult
rewriteInOrder(mlir::Block &block,
               llvm::function_ref<Step(mlir::Operation *)> visit);

Step replace(mlir::Operation *op, mlir::ValueRange values);
/// Reports that `op` cannot be compiled.
Step refuse(mlir::Operation *op, const llvm::Twine &reason = "");
mlir::LogicalResult checkType(mlir::Location loc, mlir::Type type);

/// Whether `op` is `arith`, `math` or a `tile.cast`.
bool isArithmetic(mlir::Operation *op);

/// Takes a step on `affine` arithmetic and `scf` control flow, and folds scalar
/// ops. It applies both to functions and to the bodies of generics.
Step rewriteScalarCode(mlir::Operation *op, State &state);

/// Takes a step on any op of the `linalg` dialect that has indexing maps.
Step rewriteStructuredOp(mlir::Operation *op, State &state);

/// Takes a step on any other op that has a tensor result.
Step rewriteTensorOp(mlir::Operation *op, State &state);

/// Drops the results of a generic that nothing needs.
void pruneResults(mlir::Operation *generic);

} // namespace gpuc::normalize

#endif // GPUC_LIB_CONVERSION_NORMALIZELINALG_NORMALIZER_H
