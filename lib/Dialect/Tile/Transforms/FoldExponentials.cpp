//===- FoldExponentials.cpp - One FMA before each exp2 --------------------===//
//
// The hardware has only exp2, so exp(x * c - m) takes an FMA, a product with
// k = log2(e), and the power. Where many elements share c and m,
//
//   exp2(x * (c * k) - m * k)
//
// saves the product. The price is that m * k is rounded, so that the exponent
// is off by up to |m| / 2^24 even where x * c = m. For an m such as -1e30,
// which programs use for "masked", the power would overflow. But floats of that
// size differ by nothing or by so much that the base hardly matters, and so k
// is 1 there, which rounds nothing. Dot products hold no such filler, and are
// spared the test. For them alone, c and a factor outside the difference join
// k: a filler times c equals m only once it is rounded.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Layout/Distribution.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

namespace gpuc::tile {
#define GEN_PASS_DEF_FOLDEXPONENTIALS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;
using arith::FastMathFlags;

/// Below this m, rounding moves the exponent by at most 64. From it on, k = 1
/// moves it by less, or leaves a power that is out of range either way.
static constexpr double hugeShift = 0x1p30;

/// The instructions that each m takes: a comparison, a select and two products.
static constexpr unsigned costPerShift = 4;

/// Whether `shifts` repeats so few values in each thread that the rewrite pays.
static bool isWorthFolding(Value shifts) {
  Value shift = getRepeated(shifts);
  if (!shift || !isInRegisters(shifts.getType()))
    return false;
  unsigned count = 1;
  if (auto broadcast = shifts.getDefiningOp<BroadcastOp>()) {
    // A broadcast that moves data would be paid twice.
    if (*getLayout(shift.getType()) !=
        dropAxes(*getLayout(shifts.getType()),
                 llvm::to_vector_of<unsigned>(broadcast.getDims())))
      return false;
    count = countRegisters(shift.getType());
  }
  return countRegisters(shifts.getType()) > costPerShift * count;
}

/// `factors` in the form of what `shifts` repeats, or null if it has none.
static Value getFactorPerShift(ImplicitLocOpBuilder &b, Value factors,
                               Value shifts) {
  Type type = getRepeated(shifts).getType();
  if (isSplat(factors.getDefiningOp())) {
    Value factor = getSplatScalar(b, factors);
    return isTile(type) ? tensor::SplatOp::create(b, type, factor) : factor;
  }
  auto own = factors.getDefiningOp<BroadcastOp>(),
       model = shifts.getDefiningOp<BroadcastOp>();
  return own && model && own.getDims() == model.getDims() &&
                 own.getSource().getType() == type
             ? own.getSource()
             : Value();
}

template <typename Op>
static Op matchRegroupable(Value value) {
  auto op = value.getDefiningOp<Op>();
  return op && op->hasOneUse() && allows(op, FastMathFlags::reassoc) ? op
                                                                     : nullptr;
}

/// Writes `tile` as x * c, with a c for each shift; that is null for 1.
static std::pair<Value, Value> factorize(ImplicitLocOpBuilder &b, Value tile,
                                         Value shifts) {
  if (auto product = matchRegroupable<arith::MulFOp>(tile))
    for (unsigned side : {1, 0})
      if (Value factor =
              getFactorPerShift(b, product->getOperand(side), shifts))
        return {product->getOperand(1 - side), factor};
  return {tile, Value()};
}

/// Whether `tile` is made of dot products, bounded values and infinities alone.
static bool holdsNoFiller(Value tile) {
  SetVector<Value> sources;
  sources.insert(tile);
  for (size_t next = 0; next < sources.size(); ++next) {
    Value source = sources[next];
    if (auto mma = source.getDefiningOp<MmaOp>()) {
      sources.insert(mma.getAcc());
    } else if (auto loop = source.getDefiningOp<scf::ForOp>()) {
      sources.insert(loop.getTiedLoopRegionIterArg(cast<OpResult>(source)));
    } else if (auto argument = dyn_cast<BlockArgument>(source)) {
      auto owner = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
      if (!owner)
        return false;
      sources.insert(owner.getTiedLoopInit(argument)->get());
      sources.insert(owner.getTiedLoopYieldedValue(argument)->get());
    } else if (auto select = source.getDefiningOp<arith::SelectOp>();
               select && getUnmasked(select)) {
      sources.insert(getUnmasked(select)->get());
    } else if (!source.getDefiningOp<math::TanhOp>() &&
               !matchPattern(source, m_AnyZeroFloat())) {
      return false;
    }
  }
  return true;
}

/// `shift * k`, rounded towards zero so that a finite shift stays finite, and
/// does not make NaN of an infinite x.
static Value multiplyFinitely(ImplicitLocOpBuilder &b, Value shift, Value k) {
  return InlinePtxOp::create(b, shift.getType(), "mul.rz.f32 $0, $1, $2;",
                             "=f,f,f", ValueRange{shift, k})
      .getResult(0);
}

/// log2(e), or 1 for a huge `shift`.
static Value chooseBase(ImplicitLocOpBuilder &b, Value shift) {
  Type type = shift.getType();
  Value size = math::AbsFOp::create(b, shift);
  Value isModest = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, size,
                                         createFloat(b, type, hugeShift));
  Value one = createFloat(b, type, 1);
  return arith::SelectOp::create(
      b, isModest, createFloat(b, type, std::numbers::log2e), one);
}

/// Replaces `power` by the `exp2` of `exponent`.
static void replacePower(ImplicitLocOpBuilder &b, Operation *power,
                         Value exponent, StringRef effect) {
  auto folded = math::Exp2Op::create(b, exponent, FastMathFlags::afn);
  folded->setDiscardableAttrs(power->getDiscardableAttrDictionary());
  power->replaceAllUsesWith(folded);
  recordRewrite(power, effect);
  power->erase();
}

/// Rewrites an `exp` or `exp2` of `difference`, or of its product with `outer`.
static LogicalResult foldPower(Operation *power, arith::SubFOp difference,
                               Value outer) {
  bool isNatural = isa<math::ExpOp>(power);
  if (!difference || !isWorthFolding(difference.getRhs()))
    return failure();
  ImplicitLocOpBuilder b(power->getLoc(), power);
  Value shifts = difference.getRhs(), shift = getRepeated(shifts);
  auto [x, inner] = factorize(b, difference.getLhs(), shifts);

  Value k, offset;
  if (holdsNoFiller(x)) {
    k = createFloat(b, shift.getType(), isNatural ? std::numbers::log2e : 1);
    if (outer) {
      Value factor = getFactorPerShift(b, outer, shifts);
      if (!factor)
        return failure();
      k = b.createOrFold<arith::MulFOp>(factor, k);
    }
    offset = multiplyFinitely(b, shift, k);
  } else if (!outer) {
    x = difference.getLhs();
    inner = nullptr;
    k = chooseBase(b, shift);
    offset = arith::MulFOp::create(b, shift, k);
  } else {
    return failure();
  }

  Value slopes =
      repeatLike(b, shifts, inner ? arith::MulFOp::create(b, inner, k) : k);
  Value offsets = repeatLike(b, shifts, arith::NegFOp::create(b, offset));
  replacePower(b, power, math::FmaOp::create(b, x, slopes, offsets),
               "the exponential is one FMA and an exp2");
  return success();
}

/// exp(x * c) becomes exp2(x * (c * k)), also through selects of infinities.
static LogicalResult foldFactor(math::ExpOp power) {
  Value exponent = power.getOperand();
  while (auto select = exponent.getDefiningOp<arith::SelectOp>()) {
    if (!select->hasOneUse() || !getUnmasked(select))
      return failure();
    exponent = getUnmasked(select)->get();
  }
  auto product = matchRegroupable<arith::MulFOp>(exponent);
  if (!product || !isTile(product.getType()))
    return failure();
  for (OpOperand &factors : product->getOpOperands()) {
    if (!isSplat(factors.get().getDefiningOp()))
      continue;
    ImplicitLocOpBuilder b(power.getLoc(), product);
    Value factor = getSplatScalar(b, factors.get());
    factor = b.createOrFold<arith::MulFOp>(
        factor, createFloat(b, factor.getType(), std::numbers::log2e));
    factors.set(tensor::SplatOp::create(b, product.getType(), factor));
    b.setInsertionPoint(power);
    replacePower(b, power, power.getOperand(),
                 "the exponential is one product and an exp2");
    return success();
  }
  return failure();
}

static void foldExponential(Operation *power) {
  if (!isApproximatePower(power))
    return;
  Value exponent = power->getOperand(0);
  if (auto product = matchRegroupable<arith::MulFOp>(exponent)) {
    for (unsigned side : {0, 1})
      if (succeeded(foldPower(
              power, matchRegroupable<arith::SubFOp>(product->getOperand(side)),
              product->getOperand(1 - side))))
        return;
  }
  // Before an exp2, a difference or a product is one instruction as it stands.
  if (auto natural = dyn_cast<math::ExpOp>(power);
      natural && failed(foldFactor(natural)))
    (void)foldPower(power, matchRegroupable<arith::SubFOp>(exponent), Value());
}

namespace {
struct FoldExponentials : tile::impl::FoldExponentialsBase<FoldExponentials> {
  void runOnOperation() override {
    for (LaunchOp launch : getUnscheduledLaunches(getOperation())) {
      launch.walk(foldExponential);
      eraseDeadOps(launch);
    }
  }
};
} // namespace
