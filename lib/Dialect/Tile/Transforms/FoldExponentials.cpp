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
// is 1 there, which rounds nothing.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Layout/Distribution.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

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

/// Writes `tile` as x * c, with a c for each shift; that is null for 1.
static std::pair<Value, Value> factorize(ImplicitLocOpBuilder &b, Value tile,
                                         Value shifts) {
  auto product = tile.getDefiningOp<arith::MulFOp>();
  if (product && product->hasOneUse() &&
      allows(product, FastMathFlags::reassoc))
    for (unsigned side : {1, 0})
      if (Value factor =
              getFactorPerShift(b, product->getOperand(side), shifts))
        return {product->getOperand(1 - side), factor};
  return {tile, Value()};
}

static void foldExponential(math::ExpOp power) {
  auto difference = power.getOperand().getDefiningOp<arith::SubFOp>();
  if (!getElementTypeOrSelf(power.getType()).isF32() ||
      !allows(power, FastMathFlags::afn) || !difference ||
      !difference->hasOneUse() || !allows(difference, FastMathFlags::reassoc) ||
      !isWorthFolding(difference.getRhs()))
    return;

  ImplicitLocOpBuilder b(power.getLoc(), power);
  Value shifts = difference.getRhs(), shift = getRepeated(shifts);
  auto constant = [&](double value) {
    return createFloat(b, shift.getType(), value);
  };
  Value size = math::AbsFOp::create(b, shift);
  Value isModest = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, size,
                                         constant(hugeShift));
  Value one = constant(1);
  Value k =
      arith::SelectOp::create(b, isModest, constant(std::numbers::log2e), one);

  auto [x, factor] = factorize(b, difference.getLhs(), shifts);
  Value slopes =
      repeatLike(b, shifts, factor ? arith::MulFOp::create(b, factor, k) : k);
  Value offsets = repeatLike(
      b, shifts, arith::NegFOp::create(b, arith::MulFOp::create(b, shift, k)));
  power.replaceAllUsesWith(
      math::Exp2Op::create(b, math::FmaOp::create(b, x, slopes, offsets),
                           power.getFastmath())
          .getResult());
  recordRewrite(power, "the exponential is one FMA and an exp2");
  power.erase();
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
