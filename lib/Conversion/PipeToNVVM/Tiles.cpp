//===- Tiles.cpp - Ops on registers alone ---------------------------------===//

#include "Kernel.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

static int64_t countScalars(Type tile) {
  return tile::getLayout(tile)->size(Input::Register);
}

static Value getScalar(OpBuilder &b, arith::ConstantOp op, ValueRange) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  return splat ? arith::ConstantOp::create(b, op.getLoc(),
                                           splat.getSplatValue<TypedAttr>())
               : Value();
}

static Value getScalar(OpBuilder &, tensor::SplatOp, ValueRange operands) {
  return operands.front();
}

static Value getScalar(OpBuilder &b, ub::PoisonOp op, ValueRange) {
  return ub::PoisonOp::create(b, op.getLoc(),
                              getElementTypeOrSelf(op.getType()));
}

namespace {

template <typename Op>
struct LowerSplat : OpConversionPattern<Op> {
  using OpConversionPattern<Op>::OpConversionPattern;

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    SmallVector<Type> types;
    if (failed(this->getTypeConverter()->convertType(op.getType(), types)))
      return failure();
    // Control flow can carry a poisoned slot, too.
    Value scalar =
        tile::isTile(op.getType())
            ? getScalar(rewriter, op, adaptor.getOperands())
            : ub::PoisonOp::create(rewriter, op.getLoc(), types.front());
    if (!scalar)
      return failure();
    rewriter.replaceOpWithMultiple(op,
                                   {SmallVector<Value>(types.size(), scalar)});
    return success();
  }
};

struct LowerPick : OpConversionPattern<pipe::PickOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(pipe::PickOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    SmallVector<Value> picked;
    for (int32_t index : op.getRegisters())
      picked.push_back(adaptor.getSource()[index]);
    rewriter.replaceOpWithMultiple(op, {picked});
    return success();
  }
};

/// Repeats the op for each register, or for each pair where the hardware makes
/// two 16-bit results at once.
struct LowerElementwise : OpTraitConversionPattern<OpTrait::Elementwise> {
  using OpTraitConversionPattern::OpTraitConversionPattern;

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                  ConversionPatternRewriter &rewriter) const override {
    Type tile = op->getResultTypes().front();
    if (!tile::isInRegisters(tile) ||
        llvm::any_of(op->getOperandTypes(), [&](Type type) {
          return tile::isTile(type) &&
                 tile::getLayout(type) != tile::getLayout(tile);
        }))
      return rewriter.notifyMatchFailure(op,
                                         "needs tiles of one register layout");

    int64_t count = countScalars(tile);
    size_t width = isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(tile)) &&
                           count % 2 == 0
                       ? 2
                       : 1;
    Emitter b(op->getLoc(), rewriter);
    SmallVector<SmallVector<Value>> results(op->getNumResults());
    for (int64_t index = 0; index < count; index += width) {
      OperationState state(op->getLoc(), op->getName());
      state.addAttributes(op->getAttrs());
      for (auto [type, scalars] : llvm::zip(op->getOperandTypes(), operands)) {
        ValueRange part =
            tile::isTile(type) ? scalars.slice(index, width) : scalars;
        state.addOperands(part.size() == 1 ? part.front() : b.pack(part));
      }
      for (Type type : op->getResultTypes()) {
        Type element = getElementTypeOrSelf(type);
        state.addTypes(width == 1 ? element : VectorType::get(2, element));
      }
      for (auto [scalars, result] :
           llvm::zip(results, rewriter.create(state)->getResults()))
        llvm::append_range(scalars, b.unpack(result));
    }
    rewriter.replaceOpWithMultiple(op, std::move(results));
    return success();
  }
};

} // namespace

void lowering::populateTilePatterns(const TypeConverter &converter,
                                    RewritePatternSet &patterns) {
  patterns.add<LowerSplat<arith::ConstantOp>, LowerSplat<tensor::SplatOp>,
               LowerSplat<ub::PoisonOp>, LowerPick, LowerElementwise>(
      converter, patterns.getContext());
}
