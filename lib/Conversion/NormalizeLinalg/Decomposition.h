//===- Decomposition.h - Tensor ops as generics -----------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_NORMALIZELINALG_DECOMPOSITION_H
#define GPUC_LIB_CONVERSION_NORMALIZELINALG_DECOMPOSITION_H

#include "Normalizer.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace gpuc::normalize {

/// Rewrites one op that has a tensor result, but no indexing maps.
class Decomposition {
public:
  Decomposition(mlir::Operation *op, State &state)
      : op(op), state(state), b(op->getLoc(), op),
        type(llvm::cast<mlir::RankedTensorType>(op->getResultTypes().front())) {
  }

  Step rewrite(mlir::arith::ConstantOp constant);
  Step rewrite(mlir::linalg::PackOp pack);
  Step rewrite(mlir::linalg::SoftmaxOp softmax);
  Step rewrite(mlir::linalg::UnPackOp unpack);
  Step rewrite(mlir::tensor::BitcastOp bitcast);
  Step rewrite(mlir::tensor::ConcatOp concat);
  Step rewrite(mlir::tensor::ExtractSliceOp slice);
  Step rewrite(mlir::tensor::FromElementsOp list);
  Step rewrite(mlir::tensor::GatherOp gather);
  Step rewrite(mlir::tensor::GenerateOp generator);
  Step rewrite(mlir::tensor::InsertOp insert);
  Step rewrite(mlir::tensor::InsertSliceOp insert);
  Step rewrite(mlir::tensor::PadOp pad);
  Step rewrite(mlir::tensor::ReshapeOp reshape);
  Step rewrite(mlir::tensor::SplatOp splat);
  Step rewriteElementwise();

private:
  using Sizes = llvm::SmallVector<mlir::OpFoldResult>;
  /// Builds with `b` the element at some indices.
  using Element = llvm::function_ref<mlir::Value(mlir::ValueRange)>;

  mlir::Value get(mlir::OpFoldResult size) {
    return mlir::getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  }
  mlir::Value get(int64_t number) {
    return mlir::arith::ConstantIndexOp::create(b, number);
  }
  Sizes getSizes(mlir::Value tensor) {
    return mlir::tensor::getMixedSizes(b, b.getLoc(), tensor);
  }
  template <typename Op>
  mlir::Value make(mlir::Value left, mlir::Value right) {
    return b.createOrFold<Op>(left, right);
  }
  mlir::Value compare(mlir::arith::CmpIPredicate predicate, mlir::Value left,
                      mlir::Value right) {
    return b.createOrFold<mlir::arith::CmpIOp>(predicate, left, right);
  }
  mlir::Value select(mlir::Value condition, mlir::Value ifTrue,
                     mlir::Value ifFalse) {
    return b.createOrFold<mlir::arith::SelectOp>(condition, ifTrue, ifFalse);
  }
  mlir::Value getTrue() {
    return mlir::arith::ConstantOp::create(b, b.getBoolAttr(true));
  }
  mlir::Value extract(mlir::Value tensor, mlir::ValueRange indices) {
    return mlir::tensor::ExtractOp::create(b, tensor, indices);
  }
  mlir::Value castTo(mlir::Type wanted, mlir::Value tensor) {
    return b.createOrFold<mlir::tensor::CastOp>(wanted, tensor);
  }
  bool isData(mlir::OpFoldResult size) const {
    return llvm::isa<mlir::Value>(size) &&
           state.data.contains(llvm::cast<mlir::Value>(size));
  }
  void require(mlir::Value condition, const llvm::Twine &what);
  void requireEqual(mlir::OpFoldResult left, mlir::OpFoldResult right,
                    const llvm::Twine &what) {
    require(compare(mlir::arith::CmpIPredicate::eq, get(left), get(right)),
            what);
  }
  /// Checks the shapes of a `pack` or an `unpack`.
  template <typename Op>
  void requirePacked(Op packing, mlir::Value plain, mlir::Value packed);
  /// The sizes of `tensor`, which must be those of `other` too.
  Sizes getCommonSizes(mlir::Value tensor, mlir::Value other);
  mlir::Value inlineBody(mlir::Region &region, mlir::ValueRange indices);

  /// A generic with the op's shape, whose dynamic extents are in `sizes`.
  mlir::Value generate(llvm::ArrayRef<mlir::OpFoldResult> sizes,
                       mlir::Type element, Element build);
  Step replaceBy(llvm::ArrayRef<mlir::OpFoldResult> sizes, Element build) {
    return replace(op, generate(sizes, type.getElementType(), build));
  }
  /// Combines the elements of `source` along `dim`, starting from `initial`.
  template <typename Op>
  mlir::Value reduce(mlir::Value source, unsigned dim, mlir::TypedAttr initial);
  mlir::Value regroup(mlir::Value source,
                      llvm::ArrayRef<mlir::OpFoldResult> sizes);

  mlir::Operation *op;
  State &state;
  mlir::ImplicitLocOpBuilder b;
  mlir::RankedTensorType type;
};

} // namespace gpuc::normalize

#endif // GPUC_LIB_CONVERSION_NORMALIZELINALG_DECOMPOSITION_H
