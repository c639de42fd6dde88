//===- ScalarCode.cpp - Straight-line arithmetic --------------------------===//

#include "Normalizer.h"

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::normalize;

bool normalize::isArithmetic(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) ||
         isa<tile::CastOp>(op);
}

/// Upstream's expansion hides a rounded quotient in selects, where `Extents`
/// cannot see it.
static Value expand(ImplicitLocOpBuilder &b, AffineExpr expr, ValueRange dims,
                    ValueRange symbols) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return arith::ConstantIndexOp::create(b, constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dims[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return symbols[symbol.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Value left = expand(b, binary.getLHS(), dims, symbols);
  Value right = expand(b, binary.getRHS(), dims, symbols);
  if (expr.getKind() == AffineExprKind::Add)
    return arith::AddIOp::create(b, left, right);
  if (expr.getKind() == AffineExprKind::Mul)
    return arith::MulIOp::create(b, left, right);
  if (expr.getKind() == AffineExprKind::CeilDiv)
    return arith::CeilDivSIOp::create(b, left, right);
  Value quotient = arith::FloorDivSIOp::create(b, left, right);
  if (expr.getKind() == AffineExprKind::FloorDiv)
    return quotient;
  return arith::SubIOp::create(b, left,
                               arith::MulIOp::create(b, quotient, right));
}

static Step expandMap(ImplicitLocOpBuilder &b, Operation *op, AffineMap map) {
  ValueRange operands = op->getOperands();
  Value result;
  for (AffineExpr expr : map.getResults()) {
    Value next = expand(b, expr, operands.take_front(map.getNumDims()),
                        operands.drop_front(map.getNumDims()));
    if (!result)
      result = next;
    else if (isa<affine::AffineMinOp>(op))
      result = arith::MinSIOp::create(b, result, next);
    else
      result = arith::MaxSIOp::create(b, result, next);
  }
  return result ? replace(op, result) : refuse(op);
}

/// Moves the ops of `block` in front of `op`, and gives what it yields.
static SmallVector<Value> hoist(Block &block, Operation *op) {
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         block.getOperations(), block.begin(),
                                         std::prev(block.end()));
  return block.back().getOperands();
}

/// Moves the slices in `side` to the origin unless it is taken, so that their
/// checks pass.
static void guardSlices(Region &side, Value condition, bool isThen) {
  side.walk([&](OffsetSizeAndStrideOpInterface slice) {
    ImplicitLocOpBuilder b(slice.getLoc(), slice);
    auto guard = [&](OperandRange values, int64_t otherwise) {
      for (unsigned next = 0; next < values.size(); ++next) {
        Value given = values[next],
              safe = arith::ConstantIndexOp::create(b, otherwise);
        slice->setOperand(values.getBeginOperandIndex() + next,
                          arith::SelectOp::create(b, condition,
                                                  isThen ? given : safe,
                                                  isThen ? safe : given));
      }
    };
    guard(slice.getOffsets(), 0);
    guard(slice.getStrides(), 1);
  });
}

/// Both sides are computed. Neither can fault, and their assertions hold only
/// under the condition.
static Step flatten(ImplicitLocOpBuilder &b, scf::IfOp op) {
  Value condition = op.getCondition();
  if (std::optional<int64_t> known = getConstantIntValue(condition)) {
    Region &side = *known ? op.getThenRegion() : op.getElseRegion();
    return replace(op, side.empty() ? SmallVector<Value>()
                                    : hoist(side.front(), op));
  }
  auto isDynamic = [](Type type) {
    return isa<TensorType>(type) && !cast<TensorType>(type).hasStaticShape();
  };
  // The checks of their extents would refuse calls that do not take that side.
  if (op->walk([&](Operation *nested) -> WalkResult {
          return failure(llvm::any_of(nested->getResultTypes(), isDynamic));
        }).wasInterrupted())
    return refuse(op, "it computes tensors of dynamic shape");

  Value holds = arith::ConstantOp::create(b, b.getBoolAttr(true));
  SmallVector<SmallVector<Value>, 2> sides;
  for (Region &side : op->getRegions()) {
    bool isThen = &side == &op.getThenRegion();
    guardSlices(side, condition, isThen);
    side.walk([&](cf::AssertOp check) {
      ImplicitLocOpBuilder inner(check.getLoc(), check);
      check.getArgMutable().set(arith::SelectOp::create(
          inner, condition, isThen ? check.getArg() : holds,
          isThen ? holds : check.getArg()));
    });
    if (!side.empty())
      sides.push_back(hoist(side.front(), op));
  }
  SmallVector<Value> results;
  for (unsigned i = 0; i < op.getNumResults(); ++i)
    results.push_back(
        arith::SelectOp::create(b, condition, sides[0][i], sides[1][i]));
  return replace(op, results);
}

static Step unroll(ImplicitLocOpBuilder &b, scf::ForOp op, State &state) {
  std::optional<APInt> count = op.getStaticTripCount();
  if (!count)
    return refuse(op, "loops are unrolled, so their bounds must be constants");
  uint64_t ops = 0, trips = count->getLimitedValue();
  op.walk([&](Operation *) { ++ops; });
  ops = llvm::SaturatingMultiply(ops, trips);
  if (ops > state.budget)
    return refuse(op, "loops are unrolled, and this one is too long");
  state.budget -= ops;

  Value index = op.getLowerBound();
  SmallVector<Value> carried = op.getInitArgs();
  for (uint64_t trip = 0; trip < trips; ++trip) {
    IRMapping mapping;
    mapping.map(op.getInductionVar(), index);
    mapping.map(op.getRegionIterArgs(), carried);
    for (Operation &nested : op.getBody()->without_terminator())
      b.clone(nested, mapping);
    carried = llvm::map_to_vector(op.getYieldedValues(), [&](Value value) {
      return mapping.lookupOrDefault(value);
    });
    index = arith::AddIOp::create(b, index, op.getStep());
  }
  return replace(op, carried);
}

static Step checkDim(tensor::DimOp op) {
  std::optional<int64_t> dim = op.getConstantIndex();
  if (!dim || *dim < 0 || *dim >= op.getSource().getType().getRank())
    return refuse(op, "it must name a dimension of the tensor by a constant");
  return Step::Kept;
}

static Step fold(ImplicitLocOpBuilder &b, Operation *op) {
  if (op->getNumResults() == 0 || op->getNumRegions() != 0 ||
      op->hasTrait<OpTrait::ConstantLike>() ||
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>))
    return Step::Kept;
  SmallVector<Value> results;
  if (failed(b.tryFold(op, results)) || results.empty())
    return Step::Kept;
  return replace(op, results);
}

Step normalize::rewriteScalarCode(Operation *op, State &state) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  return TypeSwitch<Operation *, Step>(op)
      .Case<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
          [&](auto affine) { return expandMap(b, op, affine.getMap()); })
      .Case([&](scf::IfOp branch) { return flatten(b, branch); })
      .Case([&](scf::ForOp loop) { return unroll(b, loop, state); })
      .Case([&](scf::ExecuteRegionOp region) {
        return region.getRegion().hasOneBlock()
                   ? replace(op, hoist(region.getRegion().front(), op))
                   : refuse(op, "it has several blocks");
      })
      .Case([&](ub::PoisonOp poison) {
        auto tensor = dyn_cast<ShapedType>(poison.getType());
        TypedAttr zero = !tensor || tensor.hasStaticShape()
                             ? b.getZeroAttr(poison.getType())
                             : nullptr;
        return zero ? replace(op,
                              arith::ConstantOp::create(b, zero)->getResults())
                    : refuse(op);
      })
      .Case([&](cf::AssertOp check) {
        return matchPattern(check.getArg(), m_One()) ? replace(op, {})
                                                     : Step::Kept;
      })
      .Case([](tensor::DimOp dim) { return checkDim(dim); })
      .Default([&](Operation *) { return fold(b, op); });
}
