//===- SkipIdleTrips.cpp - Loops that skip some trips ---------------------===//
//
// MMAs under a branch cannot be pipelined. If the trips that do not take the
// branch do nothing at all, a loop over the others needs no branch:
//
//   for i { if wanted(i) { work(i) } }
//
// becomes
//
//   count = the number of i with wanted(i)
//   repeat count times { i = the next with wanted(i); work(i) }
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_SKIPIDLETRIPS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

namespace {
/// A branch that decides whether a trip of its loop does anything.
struct Guard {
  scf::IfOp branch;
  /// The condition under which it does.
  bool wanted = true;
  /// The ops of the loop that lead to the condition, in order.
  SmallVector<Operation *> test;
};
} // namespace

static bool holdsMma(Operation &op) {
  return containsOp<MmaOp>(&op, suitsTensorCores);
}

static bool onlyReads(Operation &op) {
  return isMemoryEffectFree(&op) || isa<LoadOp, GatherOp>(op);
}

/// Whether a trip of `loop` that takes `side` of a branch changes nothing. The
/// side is null if the branch has none.
static bool isIdle(scf::ForOp loop, scf::IfOp branch, Block *side) {
  if (side && !llvm::all_of(*side, onlyReads))
    return false;
  for (auto [argument, yielded] :
       llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues())) {
    Value next = yielded;
    if (next.getDefiningOp() == branch)
      next = side->getTerminator()->getOperand(
          cast<OpResult>(next).getResultNumber());
    if (next != argument)
      return false;
  }
  return llvm::all_of(*loop.getBody(), [&](Operation &op) {
    return &op == branch || onlyReads(op);
  });
}

/// Fails unless every role can tell the condition, at any time, from the
/// induction variable.
static LogicalResult findTest(scf::ForOp loop, const LaunchAnalysis &analysis,
                              Guard &guard) {
  SetVector<Value> inputs;
  inputs.insert(guard.branch.getCondition());
  for (Operation *op = guard.branch->getPrevNode(); op;
       op = op->getPrevNode()) {
    if (llvm::none_of(op->getResults(),
                      [&](Value value) { return inputs.contains(value); }))
      continue;
    if (llvm::any_of(op->getResultTypes(), isTile) ||
        containsOp(op, [&](Operation *nested) {
          return analysis.needsComputeRole(nested);
        }))
      return failure();
    inputs.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), inputs);
    guard.test.push_back(op);
  }
  std::ranges::reverse(guard.test);
  return success(llvm::none_of(loop.getRegionIterArgs(), [&](Value argument) {
    return inputs.contains(argument);
  }));
}

static std::optional<Guard> findGuard(scf::ForOp loop,
                                      const LaunchAnalysis &analysis) {
  auto multiplies = llvm::make_filter_range(*loop.getBody(), holdsMma);
  if (loop->hasAttr(kIndependentAttr) || analysis.needsComputeRole(loop) ||
      !llvm::hasSingleElement(multiplies))
    return std::nullopt;
  auto branch = dyn_cast<scf::IfOp>(*multiplies.begin());
  if (!branch || analysis.needsComputeRole(branch))
    return std::nullopt;
  Guard guard{branch, isIdle(loop, branch, branch.elseBlock())};
  if (!guard.wanted &&
      !(branch.elseBlock() && isIdle(loop, branch, branch.thenBlock())))
    return std::nullopt;
  // Only an innermost loop would be pipelined.
  auto nestsMma = [](Operation &op) {
    return op.getNumRegions() > 0 && holdsMma(op);
  };
  if (llvm::any_of(branch.getThenRegion().getOps(), nestsMma) ||
      llvm::any_of(branch.getElseRegion().getOps(), nestsMma) ||
      failed(findTest(loop, analysis, guard)))
    return std::nullopt;
  return guard;
}

/// Whether the trip with the induction variable `index` is idle.
static Value emitIsIdle(OpBuilder &b, scf::ForOp loop, Guard &guard,
                        Value index) {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), index);
  for (Operation *op : guard.test)
    b.clone(*op, mapping);
  Location loc = guard.branch.getLoc();
  return b.createOrFold<arith::XOrIOp>(
      loc, mapping.lookupOrDefault(guard.branch.getCondition()),
      arith::ConstantIntOp::create(b, loc, b.getI1Type(), guard.wanted));
}

static void skipIdleTrips(scf::ForOp loop, Guard &guard) {
  recordRewrite(guard.branch, "the loop visits only the trips that do work");
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value zero = arith::ConstantIndexOp::create(b, 0),
        one = arith::ConstantIndexOp::create(b, 1);
  auto counting = scf::ForOp::create(
      b, loop.getLowerBound(), loop.getUpperBound(), loop.getStep(), zero,
      [&](OpBuilder &inner, Location loc, Value index, ValueRange count) {
        Value more = arith::SelectOp::create(
            inner, loc, emitIsIdle(inner, loop, guard, index), zero, one);
        scf::YieldOp::create(
            inner, loc,
            arith::AddIOp::create(inner, loc, count.front(), more).getResult());
      },
      loop.getUnsignedCmp());

  // Trips are counted, so that the index is plainly as aligned as before.
  auto emitIndex = [&](OpBuilder &inner, Location loc, Value trip) -> Value {
    if (Type type = loop.getStep().getType(); !type.isIndex())
      trip = arith::IndexCastOp::create(inner, loc, type, trip);
    Value offset = arith::MulIOp::create(inner, loc, trip, loop.getStep());
    return inner.createOrFold<arith::AddIOp>(loc, offset, loop.getLowerBound());
  };
  SmallVector<Value> initial = loop.getInitArgs();
  initial.push_back(zero);
  auto working = scf::ForOp::create(b, zero, counting.getResult(0), one,
                                    initial, [](auto &&...) {});
  b.setInsertionPointToStart(working.getBody());
  auto search = scf::WhileOp::create(
      b, b.getIndexType(), working.getRegionIterArgs().back(),
      [&](OpBuilder &inner, Location loc, ValueRange trip) {
        Value index = emitIndex(inner, loc, trip.front());
        scf::ConditionOp::create(inner, loc,
                                 emitIsIdle(inner, loop, guard, index), trip);
      },
      [&](OpBuilder &inner, Location loc, ValueRange trip) {
        scf::YieldOp::create(
            inner, loc,
            arith::AddIOp::create(inner, loc, trip.front(), one).getResult());
      });
  Value trip = search.getResult(0), next = arith::AddIOp::create(b, trip, one);
  SmallVector<Value> arguments = {emitIndex(b, b.getLoc(), trip)};
  llvm::append_range(arguments, working.getRegionIterArgs().drop_back());

  IRRewriter rewriter(loop);
  Block *work =
      guard.wanted ? guard.branch.thenBlock() : guard.branch.elseBlock();
  Operation *end = work->getTerminator();
  rewriter.inlineBlockBefore(work, guard.branch);
  rewriter.replaceOp(guard.branch, end->getOperands());
  rewriter.eraseOp(end);
  rewriter.mergeBlocks(loop.getBody(), working.getBody(), arguments);
  Operation *yield = working.getBody()->getTerminator();
  yield->insertOperands(yield->getNumOperands(), next);
  rewriter.replaceOp(loop, working.getResults().drop_back());
}

namespace {
struct SkipIdleTrips : tile::impl::SkipIdleTripsBase<SkipIdleTrips> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>()) {
      if (launch.getTileWarps() || !isWorthWgmma(launch))
        continue;
      // No loop with a guard holds another.
      LaunchAnalysis analysis(launch);
      SmallVector<std::pair<scf::ForOp, Guard>, 1> guarded;
      launch.walk([&](scf::ForOp loop) {
        if (std::optional<Guard> guard = findGuard(loop, analysis))
          guarded.emplace_back(loop, std::move(*guard));
      });
      for (auto &[loop, guard] : guarded)
        skipIdleTrips(loop, guard);
      if (!guarded.empty())
        eraseDeadOps(launch);
    }
  }
};
} // namespace
