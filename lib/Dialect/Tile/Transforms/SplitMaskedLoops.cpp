//===- SplitMaskedLoops.cpp - Mask only where needed ----------------------===//

#include "MaskRanges.h"
#include "Rewriting.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Pins.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_SPLITMASKEDLOOPS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;
using Interval = MaskRanges::Interval;

/// On a loop that came of a split, so that it is not split again.
static constexpr StringLiteral kWasSplitAttr = "gpuc.split";

/// A second copy of a loop must spare a thread the masks of so many elements.
static constexpr int64_t minSparedElements = 8;
static constexpr unsigned maxMaskDepth = 16;

namespace {

/// Finds a range in which the masks of a loop hide nothing.
class Unmasking {
public:
  Unmasking(scf::ForOp loop, const LaunchAnalysis &analysis)
      : ranges(loop, analysis) {}

  /// Narrows the range so that `mask`, or as much of it as can be, is `wanted`.
  /// Returns whether any part of it is known there.
  bool settle(Value mask, bool wanted, unsigned depth = 0);
  /// Takes the known masks out of the copy of `op`.
  void simplify(Operation *op, const IRMapping &copies);

  MaskRanges ranges;

private:
  std::optional<bool> getKnown(Value mask) const {
    auto entry = known.find(mask);
    return entry == known.end() ? std::nullopt : std::optional(entry->second);
  }

  /// What each element of these masks is, throughout the range.
  DenseMap<Value, bool> known;
  DenseSet<Value> visited;
};

} // namespace

bool Unmasking::settle(Value mask, bool wanted, unsigned depth) {
  Operation *op = mask.getDefiningOp();
  if (!op || depth > maxMaskDepth || !visited.insert(mask).second)
    return known.contains(mask);
  if (auto comparison = dyn_cast<arith::CmpIOp>(op)) {
    if (succeeded(ranges.require(comparison, wanted)))
      known[mask] = wanted;
    return known.contains(mask);
  }

  bool inverts =
      isa<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One());
  if (inverts ||
      isa<tensor::SplatOp, BroadcastOp, ReshapeOp, TransposeOp, ConvertOp>(
          op)) {
    bool helps = settle(op->getOperand(0), wanted != inverts, depth + 1);
    if (std::optional<bool> source = getKnown(op->getOperand(0)))
      known[mask] = *source != inverts;
    return helps;
  }
  if (!isa<arith::AndIOp, arith::OrIOp>(op))
    return false;

  // One operand of this value decides the result.
  bool decisive = isa<arith::OrIOp>(op), helps = false;
  for (Value operand : op->getOperands()) {
    helps |= settle(operand, wanted, depth + 1);
    if (getKnown(operand) == decisive) {
      known[mask] = decisive;
      return true;
    }
  }
  if (known.contains(op->getOperand(0)) && known.contains(op->getOperand(1)))
    known[mask] = !decisive;
  return helps;
}

void Unmasking::simplify(Operation *op, const IRMapping &copies) {
  Operation *copy = copies.lookup(op);
  auto keepOperand = [&](unsigned index) {
    copy->getResult(0).replaceAllUsesWith(copy->getOperand(index));
  };
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    if (std::optional<bool> condition = getKnown(select.getCondition()))
      keepOperand(*condition ? 1 : 2);
  } else if (isa<arith::AndIOp, arith::OrIOp>(op)) {
    for (unsigned side : {0, 1})
      if (getKnown(op->getOperand(side)) == isa<arith::AndIOp>(op))
        keepOperand(1 - side);
  } else if (auto access = dyn_cast<AccessOpInterface>(op);
             access && getKnown(access.getMask()).value_or(false)) {
    TypeSwitch<Operation *>(copy).Case<GatherOp, ScatterOp, AtomicOp>(
        [](auto masked) { masked.getMaskMutable().clear(); });
  }
}

/// Which condition lets the data through. What hides it is a filler: a splat
/// and, of two splats, a negative one.
static bool getPassingCondition(arith::SelectOp select) {
  Value yes = select.getTrueValue(), no = select.getFalseValue();
  if (!isSplat(yes.getDefiningOp()))
    return true;
  APFloat value(0.0);
  return isSplat(no.getDefiningOp()) &&
         !(matchPattern(yes, m_ConstantFloat(&value)) && value.isNegative());
}

/// Copies `loop` for `interval`, starting from `state`.
static scf::ForOp copyLoop(OpBuilder &b, scf::ForOp loop, Interval interval,
                           ValueRange state, IRMapping &copies) {
  auto copy = cast<scf::ForOp>(b.clone(*loop, copies));
  copy.setLowerBound(interval.lower);
  copy.setUpperBound(interval.upper);
  copy.getInitArgsMutable().assign(state);
  copy->setAttr(kWasSplitAttr, b.getUnitAttr());
  return copy;
}

static void split(scf::ForOp loop, Unmasking &unmasking) {
  recordRewrite(loop, "iterations that hide nothing run without masks");
  auto [before, inside, after] = unmasking.ranges.emitIntervals();
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  SmallVector<Value> state = loop.getInitArgs();
  auto run = [&](Interval interval, bool isMasked) {
    IRMapping copies;
    scf::ForOp copy = copyLoop(b, loop, interval, state, copies);
    state = copy.getResults();
    if (isMasked)
      copy->setAttr(kShortAttr, b.getUnitAttr());
    else
      loop.getBody()->walk(
          [&](Operation *op) { unmasking.simplify(op, copies); });
  };

  if (!unmasking.ranges.limitsStart()) {
    run(inside, /*isMasked=*/false);
    run(after, /*isMasked=*/true);
  } else if (!unmasking.ranges.limitsEnd()) {
    run(before, /*isMasked=*/true);
    run(inside, /*isMasked=*/false);
  } else {
    // One masked copy serves both ends, in two rounds. In the first, the other
    // copy does nothing.
    Value zero = arith::ConstantIndexOp::create(b, 0);
    Value one = arith::ConstantIndexOp::create(b, 1);
    Value two = arith::ConstantIndexOp::create(b, 2);
    auto rounds =
        scf::ForOp::create(b, zero, two, one, state, [](auto &&...) {});
    b.setInsertionPointToStart(rounds.getBody());
    Value isFirst = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                          rounds.getInductionVar(), zero);
    auto choose = [&](Value first, Value second) -> Value {
      return arith::SelectOp::create(b, isFirst, first, second);
    };
    Interval middle{inside.lower, choose(inside.lower, inside.upper)};
    Interval ends{choose(before.lower, after.lower),
                  choose(before.upper, after.upper)};
    state = ValueRange(rounds.getRegionIterArgs());
    run(middle, /*isMasked=*/false);
    run(ends, /*isMasked=*/true);
    scf::YieldOp::create(b, state);
    state = rounds.getResults();
  }
  loop.replaceAllUsesWith(state);
  loop.erase();
}

/// Copies the integer ops on tiles that make `mask`, as far as they keep to
/// the thread's own registers.
static void copyMask(OpBuilder &b, Value mask, IRMapping &copies,
                     unsigned depth = 0) {
  Operation *op = mask.getDefiningOp();
  if (!op || copies.contains(mask) || depth > maxMaskDepth ||
      !isInRegisters(mask.getType()) || !isPure(op) ||
      llvm::any_of(op->getOperandTypes(),
                   [](Type type) {
                     return !getElementTypeOrSelf(type).isIntOrIndex();
                   }) ||
      !(isSplat(op) || isa<IotaOp, BroadcastOp>(op) ||
        op->hasTrait<OpTrait::Elementwise>()))
    return;
  for (Value operand : op->getOperands())
    copyMask(b, operand, copies, depth + 1);
  b.clone(*op, copies);
}

/// Leaves one loop, in which only the trips outside the range apply the masks
/// of `selects`.
static void branch(scf::ForOp loop, Unmasking &unmasking,
                   ArrayRef<arith::SelectOp> selects) {
  using enum arith::CmpIPredicate;
  recordRewrite(loop, "iterations that hide nothing run without masks");
  loop->setAttr(kWasSplitAttr, UnitAttr::get(loop.getContext()));
  auto [before, inside, after] = unmasking.ranges.emitIntervals();
  auto b = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
  Value i = loop.getInductionVar(), isOutside;
  if (unmasking.ranges.limitsStart() || !unmasking.ranges.limitsEnd())
    isOutside = arith::CmpIOp::create(b, slt, i, before.upper);
  if (unmasking.ranges.limitsEnd()) {
    Value isAfter = arith::CmpIOp::create(b, sge, i, after.lower);
    isOutside =
        isOutside ? arith::OrIOp::create(b, isOutside, isAfter) : isAfter;
  }

  for (arith::SelectOp select : selects) {
    b.setLoc(select.getLoc());
    b.setInsertionPoint(select);
    auto choice =
        scf::IfOp::create(b, select.getType(), isOutside,
                          /*addThenBlock=*/true, /*addElseBlock=*/true);
    choice->setAttr(kSeldomAttr, b.getUnitAttr());
    for (Block *side : {choice.thenBlock(), choice.elseBlock()}) {
      IRMapping copies;
      b.setInsertionPointToStart(side);
      copyMask(b, select.getCondition(), copies);
      scf::YieldOp::create(b, b.clone(*select, copies)->getResult(0));
      if (side == choice.elseBlock())
        for (Operation *op : copies.getOperationMap().keys())
          unmasking.simplify(op, copies);
    }
    select.replaceAllUsesWith(choice.getResult(0));
  }
}

/// Whether a branch would hold a second large tile, since the one that it masks
/// is still needed. Without one, each element is masked where it is used.
static bool wouldCopy(arith::SelectOp select, Value kept) {
  constexpr unsigned mostCopiedRegisters = 64;
  return countRegisters(kept.getType()) > mostCopiedRegisters &&
         !matchPattern(kept, m_Constant()) &&
         llvm::any_of(kept.getUsers(), [&](Operation *user) {
           user = select->getBlock()->findAncestorOpInBlock(*user);
           return user && select->isBeforeInBlock(user) &&
                  !isOpTriviallyDead(user);
         });
}

static void splitIfMasked(LaunchOp launch, scf::ForOp loop) {
  // A second loop would drain the pipeline of the MMAs, and a branch does not
  // keep them from running beside the masks.
  bool branches = containsOp(loop, runsOnTensorCores);
  if (loop->hasAttr(kIndependentAttr) || loop->hasAttr(kWasSplitAttr) ||
      loop.getUnsignedCmp() ||
      (!branches && enclosesOp<LoopLikeOpInterface>(loop)))
    return;
  SmallVector<std::tuple<Operation *, Value, bool>> masks;
  loop.walk([&](Operation *op) {
    auto add = [&](Value mask, bool wanted) {
      if (mask && isInRegisters(mask.getType()) &&
          op->getParentOfType<LoopLikeOpInterface>() == loop)
        masks.emplace_back(op, mask, wanted);
    };
    if (auto select = dyn_cast<arith::SelectOp>(op))
      add(select.getCondition(), getPassingCondition(select));
    else if (auto access = dyn_cast<AccessOpInterface>(op); access && !branches)
      add(access.getMask(), true);
  });
  if (masks.empty())
    return;

  // A store is made behind the MMAs only if no other writes the same memory.
  LaunchAnalysis analysis(launch);
  if (!branches && containsOp(launch, runsOnTensorCores) &&
      containsOp<StoreOp>(
          loop, [&](StoreOp store) { return analysis.canStream(store); }))
    return;

  Unmasking unmasking(loop, analysis);
  int64_t spared = 0;
  SmallVector<arith::SelectOp> selects;
  for (auto [op, mask, wanted] : masks) {
    if (!unmasking.settle(mask, wanted))
      continue;
    int64_t elements = getLayout(mask.getType())->size(Input::Register);
    spared += elements;
    if (!branches || elements < minSparedElements)
      continue;
    auto select = cast<arith::SelectOp>(op);
    if (!wouldCopy(select,
                   wanted ? select.getTrueValue() : select.getFalseValue()))
      selects.push_back(select);
  }
  if (!selects.empty())
    branch(loop, unmasking, selects);
  else if (!branches && spared >= minSparedElements &&
           (unmasking.ranges.limitsStart() || unmasking.ranges.limitsEnd()))
    split(loop, unmasking);
}

namespace {
struct SplitMaskedLoops : tile::impl::SplitMaskedLoopsBase<SplitMaskedLoops> {
  void runOnOperation() override {
    for (LaunchOp launch : getUnscheduledLaunches(getOperation())) {
      if (launch.getFallback())
        continue;
      launch.walk([&](scf::ForOp loop) { splitIfMasked(launch, loop); });
      eraseDeadOps(launch);
    }
  }
};
} // namespace
