//===- Records.cpp - The best of all trips, kept in each thread -----------===//
//
// A loop that keeps the best extremum so far, and something that goes with it,
// need not compare threads in each trip. Each thread keeps a record of its own,
// with the trip and the place at which it was set. After the loop those two
// decide between equal records, as the order of the trips would have.
//
//===----------------------------------------------------------------------===//

#include "Extrema.h"
#include "Rewriting.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <optional>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;
using FloatPredicate = arith::CmpFPredicate;
using IntPredicate = arith::CmpIPredicate;

namespace {
struct Record {
  /// The loop's arguments: the best value, and then what goes with it.
  SmallVector<unsigned, 4> indices;
  /// What the latter become when a trip is strictly better.
  SmallVector<Value, 1> news;
};
} // namespace

/// Whether `x` is strictly better than `y` for a reduction of `kind`.
static Value beats(ImplicitLocOpBuilder &b, CombiningKind kind, Value x,
                   Value y) {
  using enum CombiningKind;
  if (kind == MaxNumF || kind == MaxSI || kind == MaxUI)
    std::swap(x, y);
  if (kind == MinNumF || kind == MaxNumF)
    return arith::CmpFOp::create(b, FloatPredicate::OLT, x, y);
  bool isSigned = kind == MinSI || kind == MaxSI;
  return arith::CmpIOp::create(
      b, isSigned ? IntPredicate::slt : IntPredicate::ult, x, y);
}

/// The kind of reduction for which `op` asks whether its operand `side` is
/// strictly better than the other.
static std::optional<CombiningKind> getContest(Operation *op, unsigned side) {
  using enum CombiningKind;
  auto choose = [&](auto predicate, auto less, auto greater, CombiningKind min,
                    CombiningKind max) -> std::optional<CombiningKind> {
    if (predicate != less && predicate != greater)
      return std::nullopt;
    return (predicate == less) == (side == 0) ? min : max;
  };
  if (auto test = dyn_cast<arith::CmpFOp>(op))
    return choose(test.getPredicate(), FloatPredicate::OLT, FloatPredicate::OGT,
                  MinNumF, MaxNumF);
  auto test = dyn_cast<arith::CmpIOp>(op);
  if (!test)
    return std::nullopt;
  using enum IntPredicate;
  std::optional kind = choose(test.getPredicate(), slt, sgt, MinSI, MaxSI);
  return kind ? kind : choose(test.getPredicate(), ult, ugt, MinUI, MaxUI);
}

/// Matches, with no other use of what the loop carries,
///
///   better = value < best
///   best' = min(best, value), or select(better, value, best)
///   other' = select(better, new, other)
static std::optional<Record> matchRecord(scf::ForOp loop, BlockArgument best,
                                         Finding &found) {
  CombiningKind kind = *found.extremum.getKind();
  auto isValue = [&](Value value) {
    return skipExtraction(value) == found.extremum.getResult(0);
  };
  Value next = loop.getTiedLoopYieldedValue(best)->get();
  Operation *update = next.getDefiningOp();
  if (!update || !best.hasNUses(2))
    return std::nullopt;
  OpOperand *compared = nullptr;
  for (OpOperand &use : best.getUses())
    compared = use.getOwner() == update ? compared : &use;
  if (!compared)
    return std::nullopt;
  Operation *test = compared->getOwner();
  unsigned side = 1 - compared->getOperandNumber();
  if (getContest(test, side) != kind ||
      !(isValue(test->getOperand(side)) || test->getOperand(side) == next) ||
      !next.hasNUses(test->getOperand(side) == next ? 2 : 1))
    return std::nullopt;

  Value better = test->getResult(0);
  if (auto select = dyn_cast<arith::SelectOp>(update)) {
    if (select.getCondition() != better || !isValue(select.getTrueValue()) ||
        select.getFalseValue() != best)
      return std::nullopt;
  } else {
    // From NaN, a minimum would move although no trip is better.
    APFloat start(0.0);
    if (getExtremeKind(update) != kind ||
        !llvm::is_contained(update->getOperands(), best) ||
        llvm::none_of(update->getOperands(), isValue) ||
        (isa<arith::CmpFOp>(test) &&
         (!matchPattern(loop.getTiedLoopInit(best)->get(),
                        m_ConstantFloat(&start)) ||
          start.isNaN())))
      return std::nullopt;
  }

  Record record{{best.getArgNumber() - 1}};
  for (Operation *user : better.getUsers()) {
    if (user == update)
      continue;
    auto select = dyn_cast<arith::SelectOp>(user);
    auto other =
        select ? dyn_cast<BlockArgument>(select.getFalseValue()) : nullptr;
    if (!other || !llvm::is_contained(loop.getRegionIterArgs(), other) ||
        !other.hasOneUse() || !select->hasOneUse() ||
        select.getTrueValue() == better || select.getCondition() != better ||
        isTile(other.getType()) != isTile(best.getType()) ||
        loop.getTiedLoopYieldedValue(other)->get() != select)
      return std::nullopt;
    record.indices.push_back(other.getArgNumber() - 1);
    record.news.push_back(select.getTrueValue());
  }
  return record;
}

/// What `value` would be if a thread's own finding were that of all.
static Value localise(ImplicitLocOpBuilder &b, Value value, IRMapping &own,
                      const Halves &halves) {
  if (Value known = own.lookupOrNull(skipExtraction(value)))
    return known;
  Operation *op = value.getDefiningOp();
  Value result;
  if (op && op->getBlock() == b.getBlock() && op->getNumResults() == 1 &&
      isa<arith::ArithDialect>(op->getDialect()) &&
      op->hasTrait<OpTrait::Elementwise>() && isPure(op)) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return localise(b, operand, own, halves);
    });
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    result = copy->getResult(0);
    result.setType(
        RankedTensorType(halves.partial).clone(getElementTypeOrSelf(value)));
  } else {
    result = spread(b, value, halves);
  }
  own.map(skipExtraction(value), result);
  return result;
}

/// Of the threads' `records`, takes that with the best first element. Between
/// equal ones, the lower of the last two elements decide.
static ValueRange compareThreads(ImplicitLocOpBuilder &b, ValueRange records,
                                 Finding &found) {
  SmallVector<Type> scalars, totals;
  for (Value record : records) {
    scalars.push_back(getElementTypeOrSelf(record));
    totals.push_back(found.halves.total.clone(scalars.back()));
  }
  auto reduce = ReduceOp::create(b, totals, records, found.halves.threadDims,
                                 CombiningKindAttr());
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&reduce.getCombiner());
  for (Type type : llvm::concat<Type>(scalars, scalars))
    body->addArgument(type, b.getLoc());
  ValueRange left = body->getArguments().take_front(records.size()),
             right = body->getArguments().take_back(records.size());

  Value wins = beats(b, CombiningKind::MinSI, left.back(), right.back());
  for (auto [at, order] : {std::pair(records.size() - 2, CombiningKind::MinUI),
                           std::pair(size_t{0}, *found.extremum.getKind())})
    wins = arith::SelectOp::create(b, isEqual(b, left[at], right[at]), wins,
                                   beats(b, order, left[at], right[at]));
  SmallVector<Value> winner;
  for (auto [x, y] : llvm::zip_equal(left, right))
    winner.push_back(arith::SelectOp::create(b, wins, x, y));
  YieldOp::create(b, winner);
  return reduce.getResults();
}

static void defer(scf::ForOp loop, Record record, Finding &found) {
  recordRewrite(found.extremum, "threads combine their parts after the loop");
  const Halves &halves = found.halves;
  Operation *yield = loop.getBody()->getTerminator();
  ImplicitLocOpBuilder b(found.place.getLoc(), yield);
  IRMapping own;
  own.map(found.extremum.getResult(0), found.ownExtremum);
  own.map(found.place.getResult(0), found.ownPlace);
  SmallVector<Value> news = {found.ownExtremum};
  for (Value value : record.news)
    news.push_back(localise(b, value, own, halves));
  Value trip = arith::DivUIOp::create(
      b, arith::SubIOp::create(b, loop.getInductionVar(), loop.getLowerBound()),
      loop.getStep());
  if (trip.getType().isIndex())
    trip = arith::IndexCastOp::create(b, b.getI32Type(), trip);
  news.append({spread(b, trip, halves), found.ownPlace});

  b.setInsertionPoint(loop);
  for (unsigned index : record.indices) {
    OpOperand &start = loop.getInitArgsMutable()[index];
    start.set(spread(b, start.get(), halves));
  }
  size_t written = record.indices.size();
  SmallVector<Value, 2> zeros;
  for (Value order : ArrayRef(news).drop_front(written)) {
    record.indices.push_back(loop.getNumResults() + zeros.size());
    zeros.push_back(createInteger(b, cast<ShapedType>(order.getType()), 0));
  }
  auto results = llvm::map_to_vector(
      ArrayRef(record.indices).take_front(written), [&](unsigned index) {
        return llvm::to_vector(
            llvm::make_pointer_range(loop.getResult(index).getUses()));
      });
  bool isScalar = !isTile(loop.getResult(record.indices.front()).getType());
  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(**loop.replaceWithAdditionalIterOperands(
      rewriter, zeros, /*replaceInitOperandUsesInLoop=*/false));

  b.setInsertionPoint(yield);
  Value better;
  SmallVector<Value> records;
  for (auto [index, fresh] : llvm::zip_equal(record.indices, news)) {
    Value old = loop.getRegionIterArg(index);
    old.setType(fresh.getType());
    records.emplace_back(loop.getResult(index)).setType(fresh.getType());
    if (!better)
      better = beats(b, *found.extremum.getKind(), fresh, old);
    yield->setOperand(index, arith::SelectOp::create(b, better, fresh, old));
  }

  b.setInsertionPointAfter(loop);
  for (auto [uses, total] :
       llvm::zip(results, compareThreads(b, records, found))) {
    Value result = isScalar ? tensor::ExtractOp::create(b, total, ValueRange())
                            : Value(total);
    for (OpOperand *use : uses)
      use->set(result);
  }
}

void tile::deferRecord(Finding found) {
  auto loop = dyn_cast<scf::ForOp>(found.place->getParentOp());
  if (!loop || found.halves.threadDims.empty())
    return;
  for (BlockArgument best : loop.getRegionIterArgs())
    if (std::optional<Record> record = matchRecord(loop, best, found))
      return defer(loop, std::move(*record), found);
}
