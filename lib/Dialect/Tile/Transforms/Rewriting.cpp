//===- Rewriting.cpp - What the rewriting passes share --------------------===//

#include "Rewriting.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;

bool tile::allows(Operation *op, arith::FastMathFlags flags) {
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  arith::FastMathFlagsAttr own =
      flagged ? flagged.getFastMathFlagsAttr() : nullptr;
  return own && bitEnumContainsAll(own.getValue(), flags);
}

Value tile::createFloat(ImplicitLocOpBuilder &b, Type type, double value) {
  TypedAttr attr = b.getFloatAttr(getElementTypeOrSelf(type), value);
  if (auto shaped = dyn_cast<ShapedType>(type))
    attr = SplatElementsAttr::get(shaped, attr);
  return arith::ConstantOp::create(b, attr);
}

Value tile::isEqual(ImplicitLocOpBuilder &b, Value x, Value y) {
  if (isa<FloatType>(getElementTypeOrSelf(x)))
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x, y);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x, y);
}

Value tile::createInteger(ImplicitLocOpBuilder &b, ShapedType type,
                          int64_t value) {
  Attribute element = b.getIntegerAttr(type.getElementType(), value);
  return arith::ConstantOp::create(b, SplatElementsAttr::get(type, element));
}

Value tile::getSplatScalar(ImplicitLocOpBuilder &b, Value tile) {
  if (SplatElementsAttr elements; matchPattern(tile, m_Constant(&elements)))
    return arith::ConstantOp::create(b, elements.getSplatValue<TypedAttr>());
  return tile.getDefiningOp<tensor::SplatOp>().getInput();
}

Value tile::getRepeated(Value tile) {
  Operation *op = tile.getDefiningOp();
  return isa_and_present<tensor::SplatOp, BroadcastOp>(op) ? op->getOperand(0)
                                                           : Value();
}

Value tile::repeatLike(ImplicitLocOpBuilder &b, Value model, Value value) {
  Operation *copy = b.clone(*model.getDefiningOp());
  copy->setOperand(0, value);
  return copy->getResult(0);
}

OpOperand *tile::getUnmasked(arith::SelectOp select) {
  auto isInfinite = [](Value choice) {
    APFloat value(0.0);
    return matchPattern(choice, m_ConstantFloat(&value)) && value.isInfinity();
  };
  if (isInfinite(select.getFalseValue()))
    return &select.getTrueValueMutable();
  return isInfinite(select.getTrueValue()) ? &select.getFalseValueMutable()
                                           : nullptr;
}

LogicalResult tile::rewriteSourceLaunches(
    func::FuncOp function,
    function_ref<void(LaunchOp, const Machine &)> rewrite) {
  for (auto launch : function.getOps<LaunchOp>()) {
    const Machine *machine = getMachine(launch);
    if (!machine)
      return failure();
    if (!launch.getTileWarps())
      rewrite(launch, *machine);
  }
  return success();
}

SmallVector<tile::LaunchOp>
tile::getUnscheduledLaunches(func::FuncOp function) {
  auto isPipeOp = [](Operation &op) {
    return op.getName().getDialectNamespace() == "pipe";
  };
  return llvm::filter_to_vector(
      function.getOps<LaunchOp>(), [&](LaunchOp launch) {
        return launch.getTileWarps() &&
               llvm::none_of(*launch.getBody(), isPipeOp);
      });
}

void tile::eraseDeadOps(LaunchOp launch) {
  launch.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != launch && isOpTriviallyDead(op))
      op->erase();
  });
}
