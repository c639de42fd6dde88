//===- LagMaxima.cpp - Rescale only when it is needed ---------------------===//
//
// Rescaling an accumulator in tensor memory takes it through the registers and
// back, and one that is much wider than the weights takes longer than they do.
// But a running maximum only keeps exponentials in range, and any shift
// near it does as well. So the loop carries a second value, which catches up
// with the maximum only once it is too far behind; in all other trips the
// factor is exactly 1. After the loop, one more rescaling moves the sums to the
// true maximum, so that nothing outside the loop can tell.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "RunningMaximum.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Target/Machine.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

namespace gpuc::tile {
#define GEN_PASS_DEF_LAGMAXIMA
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;
using arith::CmpFPredicate;
using arith::FastMathFlags;
using Sum = RunningMaximum::Sum;

/// The most powers of two by which terms exceed what they would have been.
static constexpr int maxLag = 8;

/// Whether `sum` is rescaled and then added to by the tensor cores.
static bool isAccumulator(const Sum &sum) {
  Operation *op = sum.rescaling;
  auto mma = op->hasOneUse() ? dyn_cast<MmaOp>(*op->user_begin()) : nullptr;
  return isa<arith::MulFOp>(op) && mma && suitsTensorCores(mma) &&
         mma.getAcc() == op->getResult(0);
}

/// In registers, a branch around the rescaling pays only if it is most of the
/// arithmetic.
static bool isWorthLagging(const Sum &sum, const Machine &machine) {
  constexpr int64_t leastSumsPerWeight = 8;
  if (!isAccumulator(sum))
    return false;
  auto mma = cast<MmaOp>(*sum.rescaling->user_begin());
  return machine.tensorMemoryColumns > 0 ||
         mma.getType().getDimSize(1) >=
             leastSumsPerWeight * mma.getA().getType().getDimSize(1);
}

/// Moves the ops that compute the invariant `value` in front of `loop`.
static void hoist(scf::ForOp loop, Value value) {
  if (loop.isDefinedOutsideOfLoop(value))
    return;
  Operation *op = value.getDefiningOp();
  for (Value operand : op->getOperands())
    hoist(loop, operand);
  op->moveBefore(loop);
}

static Value materialize(ImplicitLocOpBuilder &b, OpFoldResult scalar) {
  if (auto value = dyn_cast<Value>(scalar))
    return value;
  return arith::ConstantOp::create(b, cast<TypedAttr>(cast<Attribute>(scalar)));
}

static Value fill(ImplicitLocOpBuilder &b, Type type, Value scalar) {
  return isTile(type) ? tensor::SplatOp::create(b, type, scalar) : scalar;
}

/// The exponent of the factor that moves sums from one shift to another.
static Value emitExponent(ImplicitLocOpBuilder &b,
                          const RunningMaximum &maximum, Value from, Value to) {
  Value drop = arith::SubFOp::create(b, from, to);
  if (!maximum.scale)
    return drop;
  return arith::MulFOp::create(
      b, drop, fill(b, drop.getType(), materialize(b, maximum.scale)));
}

/// Whether `shift` may stay. It may not if anything is infinite or NaN.
static Value emitIsNear(ImplicitLocOpBuilder &b, const RunningMaximum &maximum,
                        Value shift, Value top) {
  Type f32 = b.getF32Type();
  double lag = std::min(maxLag, maximum.headroom);
  Value limit =
      createFloat(b, f32, maximum.isNatural ? lag * std::numbers::ln2 : lag);
  for (OpFoldResult factor : maximum.positive) {
    Value value = materialize(b, factor), zero = createFloat(b, f32, 0);
    limit = b.createOrFold<arith::SelectOp>(
        b.createOrFold<arith::CmpFOp>(CmpFPredicate::OGT, value, zero), limit,
        zero);
  }
  Value distance =
      math::AbsFOp::create(b, emitExponent(b, maximum, shift, top));
  return arith::CmpFOp::create(b, CmpFPredicate::OLT, distance,
                               fill(b, shift.getType(), limit));
}

/// Multiplies `total` by `repair`. Where `total` is only multiplied or divided
/// by as few values, those take the factor.
static void applyRepair(ImplicitLocOpBuilder &b, const Sum &sum, Value total,
                        Value repair) {
  Operation *user = total.hasOneUse() ? *total.user_begin() : nullptr;
  if (isa_and_present<arith::MulFOp, arith::DivFOp>(user) &&
      user->getOperand(0) == total && sum.spreading.size() == 1) {
    Value others = user->getOperand(1), other = getRepeated(others);
    Operation *model = sum.spreading.front();
    if (other && other.getType() == repair.getType() &&
        others.getDefiningOp()->getName() == model->getName() &&
        others.getDefiningOp()->getAttrDictionary() ==
            model->getAttrDictionary()) {
      ImplicitLocOpBuilder late(b.getLoc(), user);
      Value merged =
          isa<arith::MulFOp>(user)
              ? arith::MulFOp::create(late, other, repair).getResult()
              : arith::DivFOp::create(late, other, repair, FastMathFlags::afn);
      user->setOperand(1, repeatLike(late, others, merged));
      return;
    }
  }
  for (Operation *step : sum.spreading)
    repair = repeatLike(b, step->getResult(0), repair);
  auto repaired = arith::MulFOp::create(b, total, repair);
  total.replaceAllUsesExcept(repaired, repaired);
}

/// Returns the new loop. Its ops are those of the old one.
static scf::ForOp lag(scf::ForOp loop, unsigned index,
                      const RunningMaximum &maximum) {
  for (OpFoldResult scalar : llvm::concat<const OpFoldResult>(
           maximum.positive, ArrayRef(maximum.scale)))
    if (auto value = dyn_cast_if_present<Value>(scalar))
      hoist(loop, value);
  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(**loop.replaceWithAdditionalIterOperands(
      rewriter, loop.getInitArgs()[index],
      /*replaceInitOperandUsesInLoop=*/false));

  Operation *update = maximum.update, *yield = loop.getBody()->getTerminator();
  Value shift = loop.getRegionIterArgs().back(), top = update->getResult(0);
  loop.getRegionIterArg(index).replaceAllUsesExcept(shift, update);
  auto uses = llvm::to_vector(llvm::make_pointer_range(top.getUses()));
  ImplicitLocOpBuilder b(update->getLoc(), update->getNextNode());
  Value isNear = emitIsNear(b, maximum, shift, top);
  Value next = arith::SelectOp::create(b, isNear, shift, top);
  for (OpOperand *use : uses)
    if (use->getOwner() != yield)
      use->set(next);
  yield->setOperand(yield->getNumOperands() - 1, next);

  // A fused product could leave a drop that is not quite 0.
  Type type = shift.getType();
  bool startsEmpty = llvm::all_of(maximum.sums, [&](const Sum &sum) {
    return matchPattern(loop.getInitArgs()[sum.index], m_AnyZeroFloat());
  });
  for (Operation *decay : maximum.decays) {
    b.setInsertionPointAfter(decay);
    Value power = decay->getResult(0), one = createFloat(b, type, 1);
    auto users = llvm::to_vector(llvm::make_pointer_range(power.getUses()));
    Value stays = isNear;
    // Zeros are the same after a finite factor.
    if (startsEmpty) {
      Value isFirst =
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                loop.getInductionVar(), loop.getLowerBound());
      Value limit =
          arith::SelectOp::create(b, isFirst, createFloat(b, b.getF32Type(), 1),
                                  createFloat(b, b.getF32Type(), -1));
      stays = arith::OrIOp::create(b, stays,
                                   arith::CmpFOp::create(b, CmpFPredicate::OLE,
                                                         power,
                                                         fill(b, type, limit)));
    }
    Value factor = arith::SelectOp::create(b, stays, one, power);
    for (OpOperand *use : users)
      use->set(factor);
  }

  b.setInsertionPointAfter(loop);
  shift = loop.getResults().back();
  top = loop.getResult(index);
  Value exponent = emitExponent(b, maximum, shift, top);
  Value power =
      maximum.isNatural
          ? math::ExpOp::create(b, exponent, FastMathFlags::afn).getResult()
          : math::Exp2Op::create(b, exponent, FastMathFlags::afn);
  Value differs = arith::CmpFOp::create(b, CmpFPredicate::ONE, shift, top);
  Value repair =
      arith::SelectOp::create(b, differs, power, createFloat(b, type, 1));
  for (const Sum &sum : maximum.sums) {
    applyRepair(b, sum, loop.getResult(sum.index), repair);
    if (!isAccumulator(sum))
      continue;
    sum.rescaling->setAttr(kMostlyIdentityAttr, b.getUnitAttr());
    recordRewrite(sum.rescaling,
                  "rescaling is skipped while the maximum has hardly moved");
  }
  return loop;
}

namespace {
struct LagMaxima : tile::impl::LagMaximaBase<LagMaxima> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>()) {
      const Machine *machine = getMachine(launch);
      if (!machine)
        return signalPassFailure();
      if (launch.getTileWarps() || !isWorthWgmma(launch))
        continue;
      launch.walk([&](scf::ForOp loop) {
        for (unsigned index : llvm::seq(loop.getNumRegionIterArgs()))
          if (auto maximum =
                  RunningMaximum::match(loop, loop.getRegionIterArg(index));
              maximum && llvm::any_of(maximum->sums, [&](const Sum &sum) {
                return isWorthLagging(sum, *machine);
              }))
            loop = lag(loop, index, *maximum);
      });
    }
  }
};
} // namespace
