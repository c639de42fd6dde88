//===- DeferReductions.cpp - Combine threads after the loop ---------------===//
//
// A loop that only scales a value and adds reductions to it,
//
//   for ... { total = total * f + reduce(x) }
//
// need not combine lanes and warps in each iteration. Each thread carries its
// own part of the total, and one reduction follows the loop.
//
//===----------------------------------------------------------------------===//

#include "Extrema.h"
#include "Halves.h"
#include "Rewriting.h"
#include "gpuc/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_DEFERREDUCTIONS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

namespace {

/// An op on the way from an iteration argument to what is yielded for it. It
/// multiplies by `factor` and then combines with `term`; either may be null.
struct Step {
  Operation *op = nullptr;
  /// Which operand comes from the step before.
  unsigned carried = 0;
  Value factor, term;
  /// Set if `term` is a reduction that can be deferred.
  ReduceOp reduce;
  Halves halves;
};

struct Chain {
  SmallVector<Step, 2> steps;
  CombiningKind kind = CombiningKind::Add;
  /// A step with a reduction. All such have the same partial tile.
  const Step *getModel() const {
    const Step *step =
        llvm::find_if(steps, [](const Step &own) { return own.reduce; });
    return step == steps.end() ? nullptr : step;
  }
};

} // namespace

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

/// The kind of reduction that `op` continues.
static std::optional<CombiningKind> getKind(Operation *op) {
  using enum CombiningKind;
  return TypeSwitch<Operation *, std::optional<CombiningKind>>(op)
      .Case<arith::AddFOp, arith::MulFOp, math::FmaOp>([&](auto) {
        return allows(op, arith::FastMathFlags::reassoc) ? std::optional(Add)
                                                         : std::nullopt;
      })
      .Case<arith::AddIOp, arith::MulIOp>([](auto) { return Add; })
      .Case([](arith::AndIOp) { return And; })
      .Case([](arith::OrIOp) { return Or; })
      .Default(getExtremeKind);
}

static Step matchStep(OpOperand &use, CombiningKind kind) {
  Step step;
  step.op = use.getOwner();
  step.carried = use.getOperandNumber();
  if (isa<arith::MulFOp, arith::MulIOp>(step.op)) {
    step.factor = step.op->getOperand(1 - step.carried);
    return step;
  }
  if (isa<math::FmaOp>(step.op)) {
    step.factor = step.op->getOperand(1 - step.carried);
    step.term = step.op->getOperand(2);
  } else {
    step.term = step.op->getOperand(1 - step.carried);
  }

  Value total = skipExtraction(step.term);
  auto reduce = total.getDefiningOp<ReduceOp>();
  if (!reduce || reduce.getKind() != kind || !total.hasOneUse() ||
      !step.term.hasOneUse() || reduce->getBlock() != step.op->getBlock())
    return step;
  if (std::optional<Halves> halves = halve(reduce);
      halves && !halves->threadDims.empty()) {
    step.reduce = reduce;
    step.halves = *halves;
  }
  return step;
}

/// Nothing but the next step may see a value of the chain.
static std::optional<Chain> matchChain(scf::ForOp loop, BlockArgument start) {
  Chain chain;
  for (Value value = start; value.hasOneUse();) {
    OpOperand &use = *value.use_begin();
    if (&use == loop.getTiedLoopYieldedValue(start))
      return chain.getModel() ? std::optional(chain) : std::nullopt;
    Operation *op = use.getOwner();
    std::optional<CombiningKind> kind = getKind(op);
    if (op->getBlock() != loop.getBody() || !kind ||
        use.getOperandNumber() > 1 ||
        (!chain.steps.empty() && kind != chain.kind))
      break;
    chain.kind = *kind;
    Step step = matchStep(use, *kind);
    if (const Step *model = chain.getModel();
        model && (step.halves.partial != model->halves.partial ||
                  step.halves.threadDims != model->halves.threadDims))
      step.reduce = nullptr;
    chain.steps.push_back(std::move(step));
    value = op->getResult(0);
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

/// An op like that of `step` on other operands. Parts of a sum of integers may
/// overflow where the whole does not.
static Value repeatOp(ImplicitLocOpBuilder &b, const Step &step,
                      ValueRange operands) {
  Operation *copy = b.clone(*step.op);
  copy->setOperands(operands);
  copy->getResult(0).setType(operands.front().getType());
  if (isa<arith::AddIOp, arith::MulIOp>(copy))
    copy->setAttr(arith::AddIOp::getIntegerOverflowAttrName(),
                  b.getAttr<arith::IntegerOverflowFlagsAttr>(
                      arith::IntegerOverflowFlags::none));
  return copy->getResult(0);
}

/// Does `step` to `value`, with the given `factor` and `term`.
static Value apply(ImplicitLocOpBuilder &b, const Step &step, Value value,
                   Value factor, Value term) {
  if (factor && term)
    return repeatOp(b, step, {value, factor, term});
  if (factor && isa<math::FmaOp>(step.op))
    return arith::MulFOp::create(b, value, factor);
  return factor || term ? repeatOp(b, step, {value, factor ? factor : term})
                        : value;
}

/// Runs `chain` on the threads' parts, which take all of its reductions, and on
/// the `rest`, which takes the other terms and may be null.
static std::pair<Value, Value> emitChain(const Chain &chain, Value parts,
                                         Value rest) {
  for (const Step &step : chain.steps) {
    ImplicitLocOpBuilder b(step.op->getLoc(), step.op);
    Value factors, terms;
    if (ReduceOp reduce = step.reduce) {
      recordRewrite(reduce, "threads combine their parts after the loop");
      // Here, the source lives no longer than before.
      ImplicitLocOpBuilder early(reduce.getLoc(), reduce);
      terms = reduceAlong(early, chain.kind,
                          ReshapeOp::create(early, step.halves.expanded,
                                            reduce.getSources().front()),
                          step.halves.registerDims);
    }
    if (step.factor)
      factors = spread(b, step.factor, chain.getModel()->halves);
    parts = apply(b, step, parts, factors, terms);
    if (rest)
      rest = apply(b, step, rest, step.factor, terms ? Value() : step.term);
  }
  return {parts, rest};
}

/// Makes argument `index` of `loop` carry the threads' parts. Returns the loop,
/// which is a new one if it had to carry the rest as well.
static scf::ForOp defer(scf::ForOp loop, unsigned index, Chain chain) {
  Value start = loop.getInitArgs()[index];
  // The start may be in every part if that does not change the total.
  bool isStartShared = chain.kind != CombiningKind::Add ||
                       matchPattern(start, m_AnyZeroFloat()) ||
                       matchPattern(start, m_Zero());
  bool hasRest =
      !isStartShared || llvm::any_of(chain.steps, [](const Step &step) {
        return step.term && !step.reduce;
      });
  if (hasRest) {
    IRRewriter rewriter(loop);
    loop = cast<scf::ForOp>(**loop.replaceWithAdditionalIterOperands(
        rewriter, start, /*replaceInitOperandUsesInLoop=*/false));
    // The steps may name arguments of the old loop.
    chain = *matchChain(loop, loop.getRegionIterArg(index));
  }
  const Step &model = *chain.getModel();
  const Halves &halves = model.halves;

  ImplicitLocOpBuilder b(model.reduce->getLoc(), loop);
  loop.getInitArgsMutable()[index].set(
      isStartShared
          ? spread(b, start, halves)
          : arith::ConstantOp::create(b, b.getZeroAttr(halves.partial)));
  Value carried = loop.getRegionIterArg(index), result = loop.getResult(index);
  carried.setType(halves.partial);
  result.setType(halves.partial);
  auto [parts, rest] = emitChain(
      chain, carried, hasRest ? loop.getRegionIterArgs().back() : Value());
  Operation *yield = loop.getBody()->getTerminator();
  yield->setOperand(index, parts);
  if (hasRest)
    yield->setOperand(yield->getNumOperands() - 1, rest);

  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  b.setInsertionPointAfter(loop);
  Value total = reduceAlong(b, chain.kind, result, halves.threadDims);
  if (!isTile(start.getType()))
    total = tensor::ExtractOp::create(b, total, ValueRange());
  if (hasRest)
    total = isa<math::FmaOp>(model.op)
                ? arith::AddFOp::create(b, total, loop.getResults().back())
                : repeatOp(b, model, {total, loop.getResults().back()});
  for (OpOperand *use : uses)
    use->set(total);
  for (const Step &step : llvm::reverse(chain.steps))
    step.op->erase();
  return loop;
}

namespace {
struct DeferReductions : tile::impl::DeferReductionsBase<DeferReductions> {
  void runOnOperation() override {
    for (LaunchOp launch : getUnscheduledLaunches(getOperation())) {
      locateExtrema(launch);
      launch.walk([](scf::ForOp loop) {
        for (unsigned index : llvm::seq(loop.getNumRegionIterArgs()))
          if (auto chain = matchChain(loop, loop.getRegionIterArg(index)))
            loop = defer(loop, index, std::move(*chain));
      });
      eraseDeadOps(launch);
    }
  }
};
} // namespace
