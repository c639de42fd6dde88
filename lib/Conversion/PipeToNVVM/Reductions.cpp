//===- Reductions.cpp - Reductions and scans ------------------------------===//
//
// Dead slots need no identity element. They lie at the end of an axis, so
// whether a partial result exists follows from the coordinates of its first
// slot, and a select keeps it out where it does not.
//
//===----------------------------------------------------------------------===//

#include "Collectives.h"

#include "Trees.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

/// One scalar for each source of the op.
using Tuple = SmallVector<Value, 2>;
/// One tuple for each register.
using Tuples = SmallVector<Tuple, 0>;
using Combiner = function_ref<Tuple(const Tuple &, const Tuple &)>;

static Value combineByKind(Emitter &b, tile::CombiningKind kind, Value lhs,
                           Value rhs) {
  using enum tile::CombiningKind;
  bool isFloat = isa<FloatType>(getElementTypeOrSelf(lhs));
  switch (kind) {
  case Add:
    if (isFloat)
      return arith::AddFOp::create(b, lhs, rhs, arith::FastMathFlags::contract);
    return arith::AddIOp::create(b, lhs, rhs);
  case Mul:
    if (isFloat)
      return arith::MulFOp::create(b, lhs, rhs);
    return arith::MulIOp::create(b, lhs, rhs);
  case MinUI:
    return arith::MinUIOp::create(b, lhs, rhs);
  case MinSI:
    return arith::MinSIOp::create(b, lhs, rhs);
  case MinNumF:
    return arith::MinNumFOp::create(b, lhs, rhs);
  case MaxUI:
    return arith::MaxUIOp::create(b, lhs, rhs);
  case MaxSI:
    return arith::MaxSIOp::create(b, lhs, rhs);
  case MaxNumF:
    return arith::MaxNumFOp::create(b, lhs, rhs);
  case And:
    return arith::AndIOp::create(b, lhs, rhs);
  case Or:
    return arith::OrIOp::create(b, lhs, rhs);
  case Xor:
    return arith::XOrIOp::create(b, lhs, rhs);
  case MinimumF:
    return arith::MinimumFOp::create(b, lhs, rhs);
  case MaximumF:
    return arith::MaximumFOp::create(b, lhs, rhs);
  }
  llvm_unreachable("unknown combining kind");
}

static Tuple combine(Emitter &b, std::optional<tile::CombiningKind> kind,
                     Region &region, ValueRange lhs, ValueRange rhs) {
  if (kind)
    return {combineByKind(b, *kind, lhs.front(), rhs.front())};
  Block &body = region.front();
  IRMapping mapping;
  mapping.map(body.getArguments().take_front(lhs.size()), lhs);
  mapping.map(body.getArguments().drop_front(lhs.size()), rhs);
  for (Operation &op : body.without_terminator())
    b.clone(op, mapping);
  return llvm::map_to_vector<2>(
      body.getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

static Tuple chooseTuple(Emitter &b, Value condition, const Tuple &yes,
                         const Tuple &no) {
  Tuple result;
  for (auto [x, y] : llvm::zip_equal(yes, no))
    result.push_back(choose(b, condition, x, y));
  return result;
}

static Tuple shuffle(Collective &c, const Tuple &tuple, NVVM::ShflKind kind,
                     Value lane) {
  return llvm::map_to_vector<2>(
      tuple, [&](Value value) { return c.mover.shuffle(value, kind, lane); });
}

/// Turns a list of tiles into tuples by register, or back.
template <typename To, typename From>
static To transpose(const From &rows) {
  To columns(rows.front().size());
  for (const auto &row : rows)
    for (auto [column, value] : llvm::zip_equal(columns, row))
      column.push_back(value);
  return columns;
}

static Tuples moveTuples(Collective &c, const Move &move,
                         const Tuples &tuples) {
  return transpose<Tuples>(
      c.mover.moveAll(move, transpose<SmallVector<TileRegisters>>(tuples)));
}

static Tuples takeSources(Collective &c) {
  return transpose<Tuples>(
      llvm::map_to_vector(llvm::seq(c.operands.size()),
                          [&](size_t index) { return c.moveOperand(index); }));
}

static SmallVector<TileRegisters> giveResults(Collective &c,
                                              const Tuples &tuples) {
  auto results = transpose<SmallVector<TileRegisters>>(tuples);
  for (auto [tile, move] : llvm::zip_equal(results, c.plan.results))
    tile = c.mover.move(move, tile);
  return results;
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

namespace {

/// Reduces what one warp holds of some axes of a layout.
class WarpReduction {
public:
  WarpReduction(Collective &c, const Layout &layout, ArrayRef<unsigned> axes,
                Combiner combiner)
      : c(c), layout(layout), axes(axes), combiner(combiner),
        origin(c.b, c.role, MoveSide(layout)) {}

  /// Leaves one tuple for each register of `dropAxes(layout, axes)`.
  Tuples inThreads(const Tuples &tuples);
  /// Leaves the result in the first of the lanes that share it.
  void acrossLanes(Tuples &tuples);
  /// Copies it to the others.
  void spread(Tuples &tuples);
  /// Whether some lanes have nothing to add. Only the first keeps them all out.
  bool hasDeadLanes() const {
    return llvm::any_of(axes, [&](unsigned axis) {
      return !origin.getReach().all(axis, 0, layout.shape()[axis]);
    });
  }

private:
  bool isReduced(const Mode &mode) const {
    return mode.stride != 0 && llvm::is_contained(axes, mode.axis);
  }
  /// `lhs` and then `rhs`, whose first slot is at `offsets` from the origin.
  Tuple append(const Tuple &lhs, function_ref<Tuple()> rhs,
               ArrayRef<int64_t> offsets);

  Collective &c;
  const Layout &layout;
  ArrayRef<unsigned> axes;
  Combiner combiner;
  ThreadOrigin origin;
  /// The bits of a lane's index that were reduced.
  int64_t laneBits = 0;
};

} // namespace

Tuple WarpReduction::append(const Tuple &lhs, function_ref<Tuple()> rhs,
                            ArrayRef<int64_t> offsets) {
  Value exists = origin.isInside(offsets, layout.shape(), axes);
  if (matchPattern(exists, m_Zero()))
    return lhs;
  return chooseTuple(c.b, exists, combiner(lhs, rhs()), lhs);
}

Tuples WarpReduction::inThreads(const Tuples &tuples) {
  // One digit at a time, in a tree. The left side of each step has the lower
  // coordinates, so it exists wherever the right side does.
  Tuples partial = tuples;
  SmallVector<int64_t> left = llvm::to_vector(llvm::seq(std::ssize(tuples)));
  int64_t weight = 1;
  for (const Mode &mode : layout.modes(Input::Register)) {
    auto digitOf = [&](int64_t reg) { return reg / weight % mode.extent; };
    for (int64_t step = 1; isReduced(mode) && step < mode.extent; step *= 2) {
      auto isAbsorbed = [&](int64_t reg) { return digitOf(reg) & step; };
      for (int64_t reg : llvm::make_filter_range(left, isAbsorbed)) {
        Tuple &lhs = partial[reg - step * weight];
        lhs = append(
            lhs, [&] { return partial[reg]; },
            layout.contribution(Input::Register, reg));
      }
      llvm::erase_if(left, isAbsorbed);
    }
    weight *= mode.extent;
  }
  return llvm::map_to_vector<0>(left,
                                [&](int64_t reg) { return partial[reg]; });
}

void WarpReduction::acrossLanes(Tuples &tuples) {
  for (int64_t bit = 1; bit < lanesPerWarp; bit *= 2) {
    Coordinates offsets = layout.contribution(Input::Lane, bit);
    if (llvm::all_of(axes, [&](unsigned axis) { return offsets[axis] == 0; }))
      continue;
    laneBits |= bit;
    Value distance = c.b.i32(bit);
    for (Tuple &tuple : tuples) {
      auto getOther = [&] {
        return shuffle(c, tuple, NVVM::ShflKind::bfly, distance);
      };
      tuple = hasDeadLanes() ? append(tuple, getOther, offsets)
                             : combiner(tuple, getOther());
    }
  }
}

void WarpReduction::spread(Tuples &tuples) {
  if (laneBits == 0)
    return;
  Value first = arith::AndIOp::create(c.b, c.role.lane, c.b.i32(~laneBits));
  for (Tuple &tuple : tuples)
    tuple = shuffle(c, tuple, NVVM::ShflKind::idx, first);
}

SmallVector<TileRegisters> lowering::lowerReduce(tile::ReduceOp op,
                                                 Collective &c) {
  auto axes = llvm::to_vector_of<unsigned>(op.getDims());
  auto combiner = [&](const Tuple &lhs, const Tuple &rhs) {
    return combine(c.b, op.getKind(), op.getCombiner(), lhs, rhs);
  };
  Tuples tuples = takeSources(c);
  const Layout *layout = &c.plan.operands.front().to.layout;
  auto reduceInThreads = [&](WarpReduction &reduction) {
    auto sources = transpose<SmallVector<TileRegisters>>(tuples);
    if (!hasWideSteps(op, *layout))
      return reduction.inThreads(tuples);
    sources.front() = reduceWidely(
        c.b, op, *layout, sources.front(), [&](Value lhs, Value rhs) {
          return combineByKind(c.b, *op.getKind(), lhs, rhs);
        });
    return transpose<Tuples>(sources);
  };
  if (const std::optional<Move> &gather = c.plan.warpGather) {
    WarpReduction first(c, *layout, axes, combiner);
    tuples = reduceInThreads(first);
    first.acrossLanes(tuples);
    tuples = moveTuples(c, *gather, tuples);
    layout = &gather->to.layout;
  }

  WarpReduction last(c, *layout, axes, combiner);
  Value element = tuples.front().front();
  tuples = reduceInThreads(last);
  bool isUncombined = tuples.front().front() == element;
  last.acrossLanes(tuples);
  // A butterfly gives all lanes the same bits only if swapping the sides of a
  // step changes none. A region need not round alike, and a sum may fuse with
  // the product that made a thread's only element.
  bool mayFuse = op.getKind() == tile::CombiningKind::Add &&
                 isa<FloatType>(tuples.front().front().getType()) &&
                 !c.plan.warpGather && isUncombined;
  if (!op.getKind() || mayFuse || last.hasDeadLanes())
    last.spread(tuples);
  return giveResults(c, tuples);
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

namespace {

/// A combination of earlier elements, for the threads that have any.
struct Prefix {
  Tuple value;
  Value exists;
};

/// A scan along one digit.
struct DigitScan {
  /// By register: the combination up to and including its element, that up to
  /// the one before, and which total covers it.
  Tuples inclusive;
  SmallVector<Prefix, 0> exclusive;
  SmallVector<size_t> group;
  Tuples totals;
};

class Scanner {
public:
  Scanner(Collective &c, bool reverse, Combiner combiner)
      : c(c), b(c.b), reverse(reverse), combiner(combiner) {}

  Tuples scan(const Tuples &tuples);

private:
  /// For each of `tuples`, the combination of all that come before it.
  SmallVector<Prefix, 0> scanExclusive(ArrayRef<ScanStep> steps,
                                       const Tuples &tuples);
  DigitScan scanDigit(ArrayRef<ScanStep> steps, const Tuples &tuples);
  DigitScan scanRegisters(int64_t extent, int64_t weight, const Tuples &tuples);
  DigitScan scanLanes(const ScanStep &step, const Tuples &tuples,
                      bool needsExclusive, bool needsTotals);
  DigitScan scanWarps(const ScanStep &step, const Move &gather,
                      const Tuples &tuples);
  /// How many threads come before this one along the digit of `step`.
  Value getRank(const ScanStep &step);
  Value isAtLeast(Value rank, int64_t least);
  Tuple prepend(const Prefix &prefix, const Tuple &tuple);

  Collective &c;
  Emitter &b;
  bool reverse;
  Combiner combiner;
};

} // namespace

Value Scanner::getRank(const ScanStep &step) {
  Value index = step.input == Input::Lane ? c.role.lane : c.role.warp;
  Value digit = arith::RemUIOp::create(
      b, arith::DivUIOp::create(b, index, b.i32(step.weight)),
      b.i32(step.extent));
  return reverse ? arith::SubIOp::create(b, b.i32(step.extent - 1), digit)
                 : digit;
}

Value Scanner::isAtLeast(Value rank, int64_t least) {
  return arith::CmpIOp::create(b, arith::CmpIPredicate::uge, rank,
                               b.i32(least));
}

Tuple Scanner::prepend(const Prefix &prefix, const Tuple &tuple) {
  if (matchPattern(prefix.exists, m_Zero()))
    return tuple;
  return chooseTuple(b, prefix.exists, combiner(prefix.value, tuple), tuple);
}

DigitScan Scanner::scanRegisters(int64_t extent, int64_t weight,
                                 const Tuples &tuples) {
  Value yes = b.boolean(true), no = b.boolean(false);
  DigitScan result;
  result.inclusive.resize(tuples.size());
  result.exclusive.resize(tuples.size());
  result.group.resize(tuples.size());
  for (int64_t group : llvm::seq(std::ssize(tuples) / extent)) {
    Prefix running{{}, no};
    for (int64_t rank : llvm::seq(extent)) {
      int64_t digit = reverse ? extent - 1 - rank : rank;
      int64_t reg = group % weight + weight * (digit + group / weight * extent);
      result.group[reg] = group;
      result.exclusive[reg] = running;
      running = {prepend(running, tuples[reg]), yes};
      result.inclusive[reg] = running.value;
    }
    result.totals.push_back(running.value);
  }
  return result;
}

DigitScan Scanner::scanLanes(const ScanStep &step, const Tuples &tuples,
                             bool needsExclusive, bool needsTotals) {
  Value rank = getRank(step);
  auto lookBack = [&](const Tuple &tuple, int64_t distance) {
    return Prefix{shuffle(c, tuple,
                          reverse ? NVVM::ShflKind::down : NVVM::ShflKind::up,
                          b.i32(distance * step.weight)),
                  isAtLeast(rank, distance)};
  };
  int64_t field = (step.extent - 1) * step.weight;
  Value last = b.add(arith::AndIOp::create(b, c.role.lane, b.i32(~field)),
                     reverse ? 0 : field);

  DigitScan result;
  result.inclusive = tuples;
  for (int64_t distance = 1; distance < step.extent; distance *= 2)
    for (Tuple &tuple : result.inclusive)
      tuple = prepend(lookBack(tuple, distance), tuple);
  // Nothing would remove a shuffle that is not used.
  for (auto [reg, tuple] : llvm::enumerate(result.inclusive)) {
    result.group.push_back(reg);
    if (needsExclusive)
      result.exclusive.push_back(lookBack(tuple, 1));
    if (needsTotals)
      result.totals.push_back(shuffle(c, tuple, NVVM::ShflKind::idx, last));
  }
  return result;
}

DigitScan Scanner::scanWarps(const ScanStep &step, const Move &gather,
                             const Tuples &tuples) {
  DigitScan all = scanRegisters(step.extent, 1, moveTuples(c, gather, tuples));
  Value rank = getRank(step);
  DigitScan result;
  result.totals = std::move(all.totals);
  for (int64_t reg : llvm::seq(std::ssize(tuples))) {
    auto through = [&](int64_t warp) {
      return all.inclusive[reg * step.extent +
                           (reverse ? step.extent - 1 - warp : warp)];
    };
    Prefix before{through(0), isAtLeast(rank, 1)};
    for (int64_t warp : llvm::seq<int64_t>(2, step.extent))
      before.value = chooseTuple(b, isAtLeast(rank, warp), through(warp - 1),
                                 before.value);
    result.group.push_back(reg);
    result.inclusive.push_back(prepend(before, tuples[reg]));
    result.exclusive.push_back(before);
  }
  return result;
}

DigitScan Scanner::scanDigit(ArrayRef<ScanStep> steps, const Tuples &tuples) {
  const ScanStep &step = steps.front();
  if (step.gather)
    return scanWarps(step, *step.gather, tuples);
  if (step.input == Input::Register)
    return scanRegisters(step.extent, step.weight, tuples);
  return scanLanes(step, tuples, steps.size() < c.plan.scanSteps.size(),
                   steps.size() > 1);
}

SmallVector<Prefix, 0> Scanner::scanExclusive(ArrayRef<ScanStep> steps,
                                              const Tuples &tuples) {
  DigitScan digit = scanDigit(steps, tuples);
  if (steps.size() == 1)
    return digit.exclusive;
  SmallVector<Prefix, 0> outer =
      scanExclusive(steps.drop_front(), digit.totals);
  for (auto [inner, group] : llvm::zip_equal(digit.exclusive, digit.group)) {
    const Prefix &carry = outer[group];
    if (matchPattern(inner.exists, m_Zero()))
      inner = carry;
    else if (!matchPattern(carry.exists, m_Zero()))
      inner = {chooseTuple(b, inner.exists, prepend(carry, inner.value),
                           carry.value),
               choose(b, inner.exists, inner.exists, carry.exists)};
  }
  return digit.exclusive;
}

Tuples Scanner::scan(const Tuples &tuples) {
  ArrayRef<ScanStep> steps = c.plan.scanSteps;
  if (steps.empty())
    return tuples;
  DigitScan digit = scanDigit(steps, tuples);
  if (steps.size() == 1)
    return digit.inclusive;
  SmallVector<Prefix, 0> outer =
      scanExclusive(steps.drop_front(), digit.totals);
  for (auto [tuple, group] : llvm::zip_equal(digit.inclusive, digit.group))
    tuple = prepend(outer[group], tuple);
  return digit.inclusive;
}

SmallVector<TileRegisters> lowering::lowerScan(tile::ScanOp op, Collective &c) {
  const Layout &layout = c.plan.operands.front().to.layout;
  unsigned axis = op.getDim();
  Tuples tuples = takeSources(c);

  // A forward scan meets dead slots last, where they spoil only each other. A
  // reverse one meets them first, so each tuple then says whether it is live.
  bool flagged = op.getReverse() && layout.span(axis) > layout.shape()[axis];
  if (flagged) {
    ThreadOrigin origin(c.b, c.role, MoveSide(layout));
    for (auto [reg, tuple] : llvm::enumerate(tuples))
      tuple.push_back(origin.isInside(layout.contribution(Input::Register, reg),
                                      layout.shape(), axis));
  }
  auto combiner = [&](const Tuple &lhs, const Tuple &rhs) {
    Tuple result = combine(c.b, op.getKind(), op.getCombiner(),
                           ArrayRef(lhs).drop_back(flagged),
                           ArrayRef(rhs).drop_back(flagged));
    if (!flagged)
      return result;
    for (auto [value, alone] : llvm::zip(result, rhs))
      value = choose(c.b, lhs.back(), value, alone);
    result.push_back(rhs.back());
    return result;
  };
  tuples = Scanner(c, op.getReverse(), combiner).scan(tuples);
  for (Tuple &tuple : tuples)
    tuple.pop_back_n(flagged);
  return giveResults(c, tuples);
}
