//===- Extrema.cpp - The place of a minimum or maximum --------------------===//
//
// The first place of a minimum is written as
//
//   least = reduce min x
//   place = reduce min select(x == least, iota, filler)
//
// or as one reduction of pairs, which takes four instructions for each element.
// But the minimum is a tree, whose inner nodes tell where to look. A thread
// puts its n elements in about sqrt(n) groups, selects the elements of the
// first group that holds its minimum, and searches only those: little more than
// two instructions in all.
//
//===----------------------------------------------------------------------===//

#include "Extrema.h"
#include "Rewriting.h"
#include "gpuc/Layout/Distribution.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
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

/// A search for an extremum and its first place.
struct Search {
  ReduceOp extremum, place;
  /// Chooses between the places and the filler.
  arith::SelectOp choice;
  /// Whether every element counts as the extremum if that is NaN.
  bool findsNan = false;
  Halves halves;
  /// `halves.expanded` with its register digits first, and then with those as
  /// two axes: the group, and the element in it.
  SmallVector<int64_t> permutation;
  RankedTensorType grouped;
  /// How far each of a thread's elements lies behind its first.
  SmallVector<int64_t> offsets;

  CombiningKind getKind() { return *extremum.getKind(); }
};

} // namespace

/// What `tile` repeats along the axes that `reduce` drops, or null.
static Value getRepeatedAlong(Value tile, ReduceOp reduce) {
  if (auto broadcast = tile.getDefiningOp<BroadcastOp>())
    return broadcast.getDims() == reduce.getDims() ? broadcast.getSource()
                                                   : Value();
  return getRepeated(tile);
}

/// The minimum or maximum of a tile that `hits` compares that tile with.
static ReduceOp matchHits(Value hits, ReduceOp place) {
  auto floats = hits.getDefiningOp<arith::CmpFOp>();
  auto integers = hits.getDefiningOp<arith::CmpIOp>();
  if (!(floats && floats.getPredicate() == FloatPredicate::OEQ) &&
      !(integers && integers.getPredicate() == IntPredicate::eq))
    return {};
  using enum CombiningKind;
  OperandRange sides = hits.getDefiningOp()->getOperands();
  for (unsigned side : {0, 1})
    if (Value best = getRepeatedAlong(sides[side], place))
      if (auto reduce = skipExtraction(best).getDefiningOp<ReduceOp>();
          reduce && reduce.getDims() == place.getDims() &&
          reduce.getSources().front() == sides[1 - side] &&
          llvm::is_contained({MinNumF, MaxNumF, MinSI, MaxSI, MinUI, MaxUI},
                             reduce.getKind()))
        return reduce;
  return {};
}

static bool testsForNan(Value mask, ReduceOp extremum) {
  Value repeated = getRepeatedAlong(mask, extremum);
  auto test = repeated ? repeated.getDefiningOp<arith::CmpFOp>() : nullptr;
  return test && test.getLhs() == test.getRhs() &&
         skipExtraction(test.getLhs()) == extremum.getResult(0) &&
         llvm::is_contained({FloatPredicate::UNE, FloatPredicate::UNO},
                            test.getPredicate());
}

/// Whether `places` counts along `axis` and is the same along the others.
static bool countsAlong(Value places, int64_t axis) {
  if (auto broadcast = places.getDefiningOp<BroadcastOp>();
      broadcast && !llvm::is_contained(broadcast.getDims(), axis))
    places = broadcast.getSource();
  return places.getDefiningOp<IotaOp>();
}

/// Chooses the groups for which the search has the fewest steps.
static LogicalResult chooseGroups(Search &search) {
  const Halves &halves = search.halves;
  ArrayRef<int64_t> shape = halves.expanded.getShape();
  size_t digits = halves.registerDims.size() + halves.threadDims.size();
  SmallVector<int64_t> strides =
      computeStrides(shape.take_front(search.place.getDims().front() + digits));
  search.offsets = {0};
  for (int64_t dim : llvm::reverse(halves.registerDims))
    for (size_t at : llvm::seq((shape[dim] - 1) * search.offsets.size()))
      search.offsets.push_back(search.offsets[at] + strides[dim]);

  search.permutation = halves.registerDims;
  for (int64_t dim : llvm::seq(std::ssize(shape)))
    if (!llvm::is_contained(halves.registerDims, dim))
      search.permutation.push_back(dim);
  RankedTensorType ordered =
      getTransposedType(halves.expanded, search.permutation);

  ArrayRef<int64_t> offsets = search.offsets;
  int64_t count = std::ssize(offsets), fewest = INT64_MAX;
  for (int64_t size = 1; size <= count; ++size) {
    if (count % size != 0 || size + count / size >= fewest ||
        llvm::any_of(llvm::seq(count), [&](int64_t at) {
          return offsets[at] != offsets[at - at % size] + offsets[at % size];
        }))
      continue;
    SmallVector<int64_t> grouped = {count / size, size};
    llvm::append_range(grouped, halves.partial.getShape());
    std::optional<Layout> layout = reshapeLayout(*getLayout(ordered), grouped);
    if (!layout || dropAxes(*layout, {0, 1}) != *getLayout(halves.partial))
      continue;
    fewest = size + count / size;
    search.grouped = withLayout(ordered.clone(grouped), *layout);
  }
  return success(search.grouped != nullptr);
}

static std::optional<Search> matchSearch(ReduceOp place) {
  Value source = place.getSources().front();
  Search search{.place = place,
                .choice = source.getDefiningOp<arith::SelectOp>()};
  APInt filler;
  if (place.getKind() != CombiningKind::MinSI || place.getDims().size() != 1 ||
      !search.choice ||
      !countsAlong(search.choice.getTrueValue(), place.getDims().front()) ||
      !matchPattern(search.choice.getFalseValue(), m_ConstantInt(&filler)) ||
      filler.slt(getShape(source.getType())[place.getDims().front()] - 1))
    return std::nullopt;

  Value hits = search.choice.getCondition();
  auto either = hits.getDefiningOp<arith::OrIOp>();
  search.findsNan = either != nullptr;
  search.extremum = matchHits(either ? either.getLhs() : hits, place);
  if (!search.extremum ||
      (either && !testsForNan(either.getRhs(), search.extremum)))
    return std::nullopt;
  std::optional<Halves> halves = halve(search.extremum);
  if (!halves || !halve(place))
    return std::nullopt;
  search.halves = *halves;
  return succeeded(chooseGroups(search)) ? std::optional(search) : std::nullopt;
}

/// `tile` has the layout of the searched one.
static Value group(ImplicitLocOpBuilder &b, Value tile, const Search &search) {
  Type element = getElementTypeOrSelf(tile);
  RankedTensorType expanded =
      RankedTensorType(search.halves.expanded).clone(element);
  tile = ReshapeOp::create(b, expanded, tile);
  tile = TransposeOp::create(b, getTransposedType(expanded, search.permutation),
                             tile, search.permutation);
  return ReshapeOp::create(b, RankedTensorType(search.grouped).clone(element),
                           tile);
}

/// `tile[index]`, for a first axis that only counts registers.
static Value pick(ImplicitLocOpBuilder &b, Value tile, int64_t index) {
  auto type = cast<RankedTensorType>(tile.getType());
  SmallVector<int64_t> shape(type.getShape()), origin(type.getRank());
  shape.front() = 1;
  origin.front() = index;
  Modes steps;
  for (unsigned axis : llvm::seq<unsigned>(1, shape.size()))
    steps.push_back({1, 1, axis});
  Layout rest = dropAxes(*getLayout(type), {0}),
         slice = mapAxes(rest, steps, shape);
  tile = SliceOp::create(b, withLayout(type.clone(shape), slice), tile,
                         getAsIndexOpFoldResult(b.getContext(), origin));
  return ReshapeOp::create(b, withLayout(type.clone(rest.shape()), rest), tile);
}

/// Replaces the two reductions of `search`.
static void locate(Search &search) {
  recordRewrite(search.place,
                "each thread searches only the group that holds its extremum");
  const Halves &halves = search.halves;
  ImplicitLocOpBuilder b(search.extremum.getLoc(), search.extremum);
  Value groups = group(b, search.extremum.getSources().front(), search);
  Value bests = reduceAlong(b, search.getKind(), groups, 1);
  Value own = reduceAlong(b, search.getKind(), bests, 0);
  Value best = reduceAlong(b, search.getKind(), own, halves.threadDims);

  b.setInsertionPoint(search.place);
  b.setLoc(search.place.getLoc());
  Value first =
      pick(b, pick(b, group(b, search.choice.getTrueValue(), search), 0), 0);
  auto type = cast<RankedTensorType>(first.getType());
  // The offset of the first of `candidates` that is the extremum. The last one
  // need not be looked at.
  auto findOffset = [&](Value candidates, int64_t step,
                        function_ref<void(Value, int64_t)> onHit) {
    int64_t last = getShape(candidates.getType()).front() - 1;
    Value offset = createInteger(b, type, search.offsets[last * step]);
    for (int64_t at : llvm::reverse(llvm::seq(last))) {
      Value hit = isEqual(b, pick(b, candidates, at), own);
      offset = arith::SelectOp::create(
          b, hit, createInteger(b, type, search.offsets[at * step]), offset);
      onHit(hit, at);
    }
    return offset;
  };
  Value members = pick(b, groups, search.grouped.getDimSize(0) - 1);
  Type mask = cast<RankedTensorType>(members.getType()).clone(b.getI1Type());
  Value outer = findOffset(
      bests, search.grouped.getDimSize(1), [&](Value hit, int64_t at) {
        Value hits = BroadcastOp::create(b, mask, hit, ArrayRef<int64_t>{0});
        members =
            arith::SelectOp::create(b, hits, pick(b, groups, at), members);
      });
  Value inner = findOffset(members, 1, [](Value, int64_t) {});
  Value ownPlace =
      arith::AddIOp::create(b, arith::AddIOp::create(b, first, outer), inner);

  Value bestOfAll = spread(b, best, halves);
  Value places = spread(b, search.choice.getFalseValue(), halves);
  if (search.findsNan)
    places = arith::SelectOp::create(
        b, arith::CmpFOp::create(b, FloatPredicate::UNO, bestOfAll, bestOfAll),
        first, places);
  places =
      arith::SelectOp::create(b, isEqual(b, own, bestOfAll), ownPlace, places);
  Value place = reduceAlong(b, CombiningKind::MinSI, places, halves.threadDims);
  deferRecord({search.extremum, search.place, halves, own, ownPlace});
  search.extremum.getResult(0).replaceAllUsesWith(best);
  search.place.getResult(0).replaceAllUsesWith(place);
}

/// The arguments that `combiner` yields for two pairs of a float and a place,
/// if it does nothing but compare them and choose.
static SmallVector<Value, 2> evaluate(Block &combiner, float left, float right,
                                      bool isLeftFirst) {
  IRMapping chosen;
  DenseMap<Value, APFloat> floats = {{combiner.getArgument(0), APFloat(left)},
                                     {combiner.getArgument(2), APFloat(right)}};
  DenseMap<Value, APInt> integers = {
      {combiner.getArgument(1), APInt(2, !isLeftFirst)},
      {combiner.getArgument(3), APInt(2, isLeftFirst)}};
  DenseMap<Value, bool> truths;
  for (Operation &op : combiner.without_terminator()) {
    auto knows = [&](const auto &map, size_t count) {
      return op.getNumOperands() >= count &&
             llvm::all_of(op.getOperands().take_front(count),
                          [&](Value value) { return map.contains(value); });
    };
    auto get = [&](const auto &map, unsigned index) {
      return map.at(op.getOperand(index));
    };
    // Any other predicate would give NaN a rank.
    using enum arith::CmpFPredicate;
    if (auto test = dyn_cast<arith::CmpFOp>(op);
        test && knows(floats, 2) && test.getLhs() != test.getRhs() &&
        llvm::is_contained({OEQ, OLT, OLE, OGT, OGE}, test.getPredicate()))
      truths[test] = arith::applyCmpPredicate(test.getPredicate(),
                                              get(floats, 0), get(floats, 1));
    else if (auto order = dyn_cast<arith::CmpIOp>(op);
             order && knows(integers, 2))
      truths[order] = arith::applyCmpPredicate(
          order.getPredicate(), get(integers, 0), get(integers, 1));
    else if (isa<arith::AndIOp, arith::OrIOp>(op) && knows(truths, 2))
      truths[op.getResult(0)] =
          get(truths, get(truths, 0) == isa<arith::AndIOp>(op));
    else if (isa<arith::SelectOp>(op) && knows(truths, 1))
      chosen.map(op.getResult(0),
                 chosen.lookupOrDefault(op.getOperand(get(truths, 0) ? 1 : 2)));
    else
      return {};
  }
  return llvm::map_to_vector<2>(
      combiner.getTerminator()->getOperands(),
      [&](Value value) { return chosen.lookupOrDefault(value); });
}

/// The kind of extremum whose first place the region of `reduce` finds.
static std::optional<CombiningKind> matchPairs(ReduceOp reduce) {
  if (reduce.getSources().size() != 2 || reduce.getDims().size() != 1 ||
      !isa<FloatType>(getElementTypeOrSelf(reduce.getSources()[0])) ||
      !countsAlong(reduce.getSources()[1], reduce.getDims().front()) ||
      getStorageBits(reduce.getSources()[1].getType()) < 32)
    return std::nullopt;
  Block &combiner = reduce.getCombiner().front();
  auto takes = [&](bool takesLeft, float left, float right, bool isLeftFirst) {
    return llvm::equal(evaluate(combiner, left, right, isLeftFirst),
                       combiner.getArguments().slice(takesLeft ? 0 : 2, 2));
  };
  for (bool isMinimum : {true, false})
    if (llvm::all_of(ArrayRef({true, false}), [&](bool isLeftFirst) {
          return takes(isMinimum, 0, 1, isLeftFirst) &&
                 takes(!isMinimum, 1, 0, isLeftFirst) &&
                 takes(isLeftFirst, 0, 0, isLeftFirst);
        }))
      return isMinimum ? CombiningKind::MinNumF : CombiningKind::MaxNumF;
  return std::nullopt;
}

/// Such a region is not commutative on NaN, so any element is right for a row
/// that has one. The search replaces what is made here.
static void spellOut(ReduceOp pairs, CombiningKind kind) {
  ImplicitLocOpBuilder b(pairs.getLoc(), pairs);
  Value values = pairs.getSources()[0], places = pairs.getSources()[1];
  auto type = cast<ShapedType>(places.getType());
  ArrayRef<int64_t> dims = pairs.getDims();
  Value best = reduceAlong(b, kind, values, dims);
  Value hits =
      isEqual(b, values, BroadcastOp::create(b, values.getType(), best, dims));
  Value last = createInteger(b, type, type.getDimSize(dims.front()) - 1);
  Value place =
      reduceAlong(b, CombiningKind::MinSI,
                  arith::SelectOp::create(b, hits, places, last), dims);
  pairs->replaceAllUsesWith(ValueRange{best, place});
}

void tile::locateExtrema(LaunchOp launch) {
  launch.walk([](ReduceOp reduce) {
    if (std::optional<CombiningKind> kind = matchPairs(reduce);
        kind && halve(reduce))
      spellOut(reduce, *kind);
  });
  SmallVector<ReduceOp> reductions;
  launch.walk([&](ReduceOp reduce) { reductions.push_back(reduce); });
  for (ReduceOp reduce : reductions)
    if (std::optional<Search> search = matchSearch(reduce))
      locate(*search);
  eraseDeadOps(launch);
}
