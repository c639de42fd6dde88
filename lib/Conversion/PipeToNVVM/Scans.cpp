//===- Scans.cpp - Scans, one digit of an axis at a time ------------------===//

#include "Collectives.h"

#include "Tuples.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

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
