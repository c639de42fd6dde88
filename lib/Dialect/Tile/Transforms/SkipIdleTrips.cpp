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
// A test that loads takes longer than a trip, so several are made at once.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

#include <utility>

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

namespace {
/// Tests the trips of a loop, which it counts from zero so that their indices
/// are plainly as aligned as before.
class Trips {
public:
  Trips(ImplicitLocOpBuilder &b, scf::ForOp loop, const Guard &guard);

  Value getIndex(Value trip);
  Value countWanted();
  /// The first wanted trip from `trip` on, and what is then `known`: a bit for
  /// each trip from there on that has been tested, and a 1 above those.
  std::pair<Value, Value> findWanted(Value trip, Value known);

private:
  Value constant(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  /// Whether each trip of the batch from `first` on exists and is wanted.
  SmallVector<Value> test(Value first);

  ImplicitLocOpBuilder &b;
  scf::ForOp loop;
  const Guard &guard;
  Value count;
  /// The loads of so many tests are on their way together.
  int64_t batch = 1;
};
} // namespace

Trips::Trips(ImplicitLocOpBuilder &b, scf::ForOp loop, const Guard &guard)
    : b(b), loop(loop), guard(guard) {
  constexpr size_t longestBatchedTest = 24;
  constexpr int64_t batchedTests = 8;
  if (guard.test.size() <= longestBatchedTest &&
      llvm::any_of(guard.test, llvm::IsaPred<LoadOp>))
    batch = batchedTests;
  Value low = loop.getLowerBound(), high = loop.getUpperBound();
  high = loop.getUnsignedCmp() ? Value(arith::MaxUIOp::create(b, low, high))
                               : arith::MaxSIOp::create(b, low, high);
  count = arith::CeilDivUIOp::create(b, arith::SubIOp::create(b, high, low),
                                     loop.getStep());
  if (!count.getType().isIndex())
    count = arith::IndexCastUIOp::create(b, b.getIndexType(), count);
}

Value Trips::getIndex(Value trip) {
  if (Type type = loop.getStep().getType(); !type.isIndex())
    trip = arith::IndexCastOp::create(b, type, trip);
  return b.createOrFold<arith::AddIOp>(
      arith::MulIOp::create(b, trip, loop.getStep()), loop.getLowerBound());
}

SmallVector<Value> Trips::test(Value first) {
  SmallVector<Value> results;
  for (int64_t offset : llvm::seq(batch)) {
    Value trip = b.createOrFold<arith::AddIOp>(first, constant(offset));
    Value exists =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ult, trip, count);
    // A test may make sense only for the trips of the loop.
    IRMapping mapping;
    mapping.map(loop.getInductionVar(),
                getIndex(b.createOrFold<arith::SelectOp>(exists, trip, first)));
    for (Operation *op : guard.test)
      b.clone(*op, mapping);
    Value isWanted = b.createOrFold<arith::XOrIOp>(
        mapping.lookupOrDefault(guard.branch->getOperand(0)),
        arith::ConstantIntOp::create(b, b.getI1Type(), !guard.wanted));
    results.push_back(arith::AndIOp::create(b, exists, isWanted));
  }
  return results;
}

Value Trips::countWanted() {
  Value zero = constant(0);
  auto counting = scf::ForOp::create(b, zero, count, constant(batch), zero);
  OpBuilder::InsertionGuard restore(b);
  b.setInsertionPointToStart(counting.getBody());
  Value total = counting.getRegionIterArg(0);
  for (Value isWanted : test(counting.getInductionVar()))
    total = arith::AddIOp::create(
        b, total, arith::IndexCastUIOp::create(b, b.getIndexType(), isWanted));
  scf::YieldOp::create(b, total);
  return counting.getResult(0);
}

/// Goes on to the trip after `trip`.
static SmallVector<Value, 2> advance(ImplicitLocOpBuilder &b, Value trip,
                                     Value known) {
  return {
      arith::AddIOp::create(b, trip, arith::ConstantIndexOp::create(b, 1)),
      arith::ShRUIOp::create(b, known, arith::ConstantIntOp::create(b, 1, 32))};
}

std::pair<Value, Value> Trips::findWanted(Value trip, Value known) {
  auto word = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, 32);
  };
  auto equals = [&](Value x, int64_t y) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x, word(y));
  };
  SmallVector<Type> types = {trip.getType(), known.getType()};
  SmallVector<Location> locations(types.size(), b.getLoc());
  auto search = scf::WhileOp::create(b, types, ValueRange{trip, known});
  OpBuilder::InsertionGuard restore(b);
  Block *before = b.createBlock(&search.getBefore(), {}, types, locations);
  trip = before->getArgument(0);
  known = before->getArgument(1);
  auto refill = scf::IfOp::create(b, known.getType(), equals(known, 1),
                                  /*withElseRegion=*/true);
  scf::ConditionOp::create(
      b, equals(arith::AndIOp::create(b, refill.getResult(0), word(1)), 0),
      ValueRange{trip, refill.getResult(0)});

  b.setInsertionPointToStart(refill.thenBlock());
  Value bits = word(int64_t{1} << batch);
  for (auto [place, isWanted] : llvm::enumerate(test(trip)))
    bits = arith::OrIOp::create(
        b, bits,
        arith::SelectOp::create(b, isWanted, word(1 << place), word(0)));
  scf::YieldOp::create(b, bits);
  b.setInsertionPointToStart(refill.elseBlock());
  scf::YieldOp::create(b, known);

  Block *after = b.createBlock(&search.getAfter(), {}, types, locations);
  scf::YieldOp::create(
      b, advance(b, after->getArgument(0), after->getArgument(1)));
  return {search.getResult(0), search.getResult(1)};
}

static void skipIdleTrips(scf::ForOp loop, Guard &guard) {
  recordRewrite(guard.branch, "the loop visits only the trips that do work");
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Trips trips(b, loop, guard);
  Value zero = arith::ConstantIndexOp::create(b, 0),
        one = arith::ConstantIndexOp::create(b, 1);
  SmallVector<Value> initial = loop.getInitArgs();
  initial.append({zero, arith::ConstantIntOp::create(b, 1, 32)});
  auto working = scf::ForOp::create(b, zero, trips.countWanted(), one, initial,
                                    [](auto &&...) {});
  b.setInsertionPointToStart(working.getBody());
  auto state = working.getRegionIterArgs().take_back(2);
  auto [trip, known] = trips.findWanted(state.front(), state.back());
  SmallVector<Value, 2> next = advance(b, trip, known);
  SmallVector<Value> arguments = {trips.getIndex(trip)};
  llvm::append_range(arguments, working.getRegionIterArgs().drop_back(2));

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
  rewriter.replaceOp(loop, working.getResults().drop_back(2));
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
