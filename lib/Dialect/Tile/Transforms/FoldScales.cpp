//===- FoldScales.cpp - Move factors to where they are free ---------------===//
//
// A product costs nothing where the sum that uses it can be an FMA. A maximum
// of the product stands in the way, but for a positive c,
//
//   max(select(mask, x * c, -inf)) = max(select(mask, x, -inf)) * c
//
// and the select times c is what the other users need.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "gpuc/Dialect/Tile/Assumptions.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

namespace gpuc::tile {
#define GEN_PASS_DEF_FOLDSCALES
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;
using arith::FastMathFlags;

//===----------------------------------------------------------------------===//
// Positive factors
//===----------------------------------------------------------------------===//

/// An argument is assumed to lie between the inverse of this power of two and
/// itself, which leaves room for a few products.
static constexpr int assumedExponent = 40;
/// Up to this power of two, and down to its inverse, f32 is normal.
static constexpr int normalExponent = 120;
static constexpr unsigned maxDepth = 8;

/// If `value` is positive, a bound on the magnitude of its binary logarithm.
/// That holds provided that the function's `arguments` are as assumed.
static std::optional<double> boundExponent(Value value, LaunchOp launch,
                                           SetVector<Value> &arguments,
                                           unsigned depth = 0) {
  if (!isa<Float32Type, Float64Type>(value.getType()) || depth > maxDepth)
    return std::nullopt;
  if (Value argument = launch.getHostValue(value)) {
    arguments.insert(argument);
    return assumedExponent;
  }

  double bound = 0;
  Operation *op = value.getDefiningOp();
  if (APFloat constant(0.0); matchPattern(value, m_ConstantFloat(&constant))) {
    bound = std::abs(std::log2(constant.convertToDouble()));
  } else if (isa_and_present<arith::MulFOp, arith::DivFOp, arith::ExtFOp,
                             arith::TruncFOp, math::SqrtOp, math::RsqrtOp>(
                 op)) {
    for (Value operand : op->getOperands())
      bound += boundExponent(operand, launch, arguments, depth + 1)
                   .value_or(INFINITY);
  } else {
    return std::nullopt;
  }
  // The logarithm of a negative constant is NaN, and fails this too.
  return bound <= normalExponent ? std::optional(bound) : std::nullopt;
}

/// Positive floats are ordered as their bits are, which the host can compare.
static void assumePositive(LaunchOp launch, Value argument) {
  ImplicitLocOpBuilder b(argument.getLoc(), launch);
  auto type = cast<FloatType>(argument.getType());
  Type integer = b.getIntegerType(type.getWidth());
  Value bits = arith::BitcastOp::create(b, integer, argument);
  auto compare = [&](arith::CmpIPredicate predicate, int exponent) -> Value {
    APFloat limit = scalbn(APFloat::getOne(type.getFloatSemantics()), exponent,
                           APFloat::rmNearestTiesToEven);
    return arith::CmpIOp::create(
        b, predicate, bits,
        arith::ConstantIntOp::create(b, integer, limit.bitcastToAPInt()));
  };
  Value isAbove = compare(arith::CmpIPredicate::sge, -assumedExponent);
  Value isBelow = compare(arith::CmpIPredicate::sle, assumedExponent);
  auto check = cf::AssertOp::create(
      b, arith::AndIOp::create(b, isAbove, isBelow),
      ("argument '" + getArgumentName(cast<BlockArgument>(argument)) +
       "' must lie between 2^-" + Twine(assumedExponent) + " and 2^" +
       Twine(assumedExponent))
          .str());
  check->setAttr(kAssumptionAttr, b.getUnitAttr());
}

/// The general variant is much slower, so only a launch that arithmetic bounds
/// gains enough to risk it.
static bool mayAssume(LaunchOp launch) {
  auto next = dyn_cast_if_present<LaunchOp>(launch->getNextNode());
  return next && next.getFallback() &&
         containsOp<MmaOp>(launch, suitsTensorCores);
}

//===----------------------------------------------------------------------===//
// Rewrites
//===----------------------------------------------------------------------===//

/// The reciprocal of a narrower float would lose too much.
static bool isWideTile(Type type) {
  return isTile(type) &&
         isa<Float32Type, Float64Type>(getElementTypeOrSelf(type));
}

/// x / repeat(d) becomes x * repeat(1 / d).
static void multiplyByReciprocal(arith::DivFOp division) {
  Value divisors = division.getRhs();
  bool isUniform = isSplat(divisors.getDefiningOp());
  if (!isWideTile(division.getType()) ||
      !allows(division, FastMathFlags::arcp) ||
      !(isUniform || getRepeated(divisors)))
    return;
  ImplicitLocOpBuilder b(division.getLoc(), division);
  Value divisor =
      isUniform ? getSplatScalar(b, divisors) : getRepeated(divisors);
  Value reciprocal = b.createOrFold<arith::DivFOp>(
      createFloat(b, divisor.getType(), 1), divisor, division.getFastmath());
  Value factors =
      isUniform ? tensor::SplatOp::create(b, divisors.getType(), reciprocal)
                : repeatLike(b, divisors, reciprocal);
  auto product = arith::MulFOp::create(b, division.getLhs(), factors,
                                       division.getFastmath());
  product->setDiscardableAttrs(division->getDiscardableAttrDictionary());
  division->replaceAllUsesWith(product);
  recordRewrite(division, "the division is a product with the reciprocal");
  division.erase();
}

/// Whether `value` is a tile times a splat that may be regrouped. If so, the
/// splat is its second operand afterwards.
static arith::MulFOp matchScaling(Value value) {
  auto product = value.getDefiningOp<arith::MulFOp>();
  if (!product || !isWideTile(product.getType()) ||
      !allows(product, FastMathFlags::reassoc))
    return nullptr;
  if (isSplat(product.getLhs().getDefiningOp()))
    product->setOperands({product.getRhs(), product.getLhs()});
  return isSplat(product.getRhs().getDefiningOp()) ? product : nullptr;
}

/// (x * c) * d becomes x * (c * d).
static void mergeScalings(arith::MulFOp outer) {
  arith::MulFOp inner =
      matchScaling(outer) ? matchScaling(outer.getLhs()) : nullptr;
  if (!inner || !inner->hasOneUse())
    return;
  recordRewrite(outer, "two factors are applied as one");
  ImplicitLocOpBuilder b(outer.getLoc(), outer);
  Value first = getSplatScalar(b, inner.getRhs());
  Value factor =
      b.createOrFold<arith::MulFOp>(first, getSplatScalar(b, outer.getRhs()));
  outer->setOperands(
      {inner.getLhs(), tensor::SplatOp::create(b, outer.getType(), factor)});
}

/// Takes a positive factor out of the source of `reduce`. Function arguments on
/// which its sign depends join `assumed`; if that is null there must be none.
static void hoistScaling(ReduceOp reduce, SetVector<Value> *assumed) {
  using enum CombiningKind;
  if (!llvm::is_contained({MaxNumF, MaximumF, MinNumF, MinimumF},
                          reduce.getKind().value_or(Add)))
    return;
  Value source = reduce.getSources().front();
  if (!llvm::all_of(source.getUsers(), [&](Operation *user) {
        return user == reduce || isa<arith::AddFOp, arith::SubFOp>(user);
      }))
    return;

  // An infinity is the same before the product as after it.
  OpOperand *use = &reduce->getOpOperand(0);
  while (auto select = use->get().getDefiningOp<arith::SelectOp>()) {
    use = getUnmasked(select);
    if (!use || !use->get().hasOneUse())
      return;
  }
  arith::MulFOp product = matchScaling(use->get());
  if (!product)
    return;
  ImplicitLocOpBuilder b(product.getLoc(), product);
  Value factor = getSplatScalar(b, product.getRhs());
  SetVector<Value> arguments;
  if (!boundExponent(factor, reduce->getParentOfType<LaunchOp>(), arguments) ||
      (!assumed && !arguments.empty()))
    return;
  if (assumed)
    assumed->set_union(arguments);

  auto scaleAfter = [&](Value tile, Operation *except) {
    b.setInsertionPointAfterValue(tile);
    auto scaled = arith::MulFOp::create(
        b, tile, tensor::SplatOp::create(b, tile.getType(), factor),
        product.getFastmath());
    tile.replaceUsesWithIf(scaled, [&](OpOperand &operand) {
      return operand.getOwner() != scaled && operand.getOwner() != except;
    });
  };
  recordRewrite(reduce, "the factor is applied after the reduction");
  use->set(product.getLhs());
  if (source != product)
    scaleAfter(source, reduce);
  scaleAfter(reduce.getResult(0), nullptr);
}

namespace {
struct FoldScales : gpuc::tile::impl::FoldScalesBase<FoldScales> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>()) {
      if (launch.getTileWarps())
        continue;
      launch.walk(multiplyByReciprocal);
      launch.walk(mergeScalings);
      eraseDeadOps(launch);

      SetVector<Value> assumed;
      SetVector<Value> *assumable = mayAssume(launch) ? &assumed : nullptr;
      launch.walk([&](ReduceOp reduce) { hoistScaling(reduce, assumable); });
      for (Value argument : assumed)
        assumePositive(launch, argument);
      eraseDeadOps(launch);
    }
  }
};
} // namespace
