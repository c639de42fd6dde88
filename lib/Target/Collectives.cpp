//===- Collectives.cpp - Plans for reductions, scans and products ---------===//

#include "gpuc/Target/Collectives.h"

#include "gpuc/Layout/Algebra.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace llvm;

namespace gpuc {

namespace {
/// The modes of a register layout, open to change.
struct Levels {
  explicit Levels(const Layout &layout)
      : registers(layout.modes(Input::Register)),
        lanes(layout.modes(Input::Lane)), warps(layout.modes(Input::Warp)) {}

  Modes &of(Input input) {
    if (input == Input::Register)
      return registers;
    return input == Input::Lane ? lanes : warps;
  }
  MoveSide toSide(ArrayRef<int64_t> shape) const {
    return MoveSide(Layout({{Input::Register, registers},
                            {Input::Lane, lanes},
                            {Input::Warp, warps}},
                           shape));
  }

  Modes registers, lanes, warps;
};
} // namespace

static bool movesAlong(const Mode &mode, ArrayRef<unsigned> axes) {
  return mode.stride != 0 && is_contained(axes, mode.axis);
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// Renumbers the warps along `axis` from 0 in the order of their coordinates,
/// and returns how many start below `extent`.
static int64_t numberWarps(Modes &warps, unsigned axis, int64_t extent) {
  SmallVector<Mode *> along;
  for (Mode &mode : warps)
    if (movesAlong(mode, axis))
      along.push_back(&mode);
  sort(along, [](Mode *a, Mode *b) { return a->stride < b->stride; });
  Modes sorted;
  for (Mode *mode : along) {
    int64_t stride = domainSize(sorted);
    sorted.push_back(*mode);
    mode->stride = stride;
  }
  return count_if(seq(domainSize(sorted)), [&](int64_t index) {
    return evaluate(sorted, index, axis) < extent;
  });
}

/// Gives replicating `lanes` to the first digits of `mode`, and leaves the rest
/// of it.
static void spreadOverLanes(Mode &mode, Modes &lanes) {
  Modes spread;
  for (Mode lane : lanes) {
    if (lane.stride == 0) {
      int64_t taken = std::min<int64_t>(lane.extent, PowerOf2Ceil(mode.extent));
      spread.push_back({taken, mode.stride, mode.axis});
      lane.extent /= taken;
      mode.extent = divideCeilSigned(mode.extent, taken);
      mode.stride *= taken;
    }
    spread.push_back(lane);
  }
  lanes = spread;
}

/// Makes the replicating warps of `levels` divide its registers among them.
static void shareAmongWarps(Levels &levels) {
  Modes shared;
  for (Mode warp : levels.warps) {
    for (Mode &reg : reverse(levels.registers)) {
      int64_t taken = warp.stride == 0 ? std::gcd(warp.extent, reg.extent) : 1;
      reg.extent /= taken;
      warp.extent /= taken;
      shared.push_back({taken, reg.extent * reg.stride, reg.axis});
    }
    shared.push_back(warp);
  }
  levels.warps = shared;
}

std::optional<Move> planWarpGather(const Layout &layout,
                                   ArrayRef<unsigned> axes,
                                   unsigned elementBytes, unsigned planes) {
  auto isReduced = [&](const Mode &mode) { return movesAlong(mode, axes); };
  auto replicate = [&](Modes &modes) {
    for (Mode &mode : make_filter_range(modes, isReduced))
      mode.stride = mode.axis = 0;
  };
  Levels from(layout);
  if (none_of(from.warps, isReduced))
    return std::nullopt;
  erase_if(from.registers, isReduced);
  replicate(from.lanes);
  Coordinates shape(layout.shape());
  Modes partials;
  for (unsigned axis : axes) {
    shape[axis] = numberWarps(from.warps, axis, shape[axis]);
    partials.push_back({shape[axis], 1, axis});
  }

  // A thread reads a few partial results faster than a warp shuffles them.
  constexpr int64_t fewPerResult = 8, fewInAll = 32, manyInAll = 64;
  Levels to = from;
  replicate(to.warps);
  if (int64_t count = domainSize(partials);
      count > fewPerResult || count * domainSize(to.registers) > fewInAll)
    for (Mode &mode : partials)
      spreadOverLanes(mode, to.lanes);
  // Rather than all repeat much work, warps then exchange their results.
  if (domainSize(partials) * domainSize(to.registers) > manyInAll)
    shareAmongWarps(to);
  to.registers.insert(to.registers.begin(), partials.begin(), partials.end());
  return Move{from.toSide(shape), to.toSide(shape), elementBytes, planes};
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

/// The move that gives all warps the values of all that differ in digit
/// `index`. Each mode gets an axis of its own, which makes the space dense.
static Move gatherDigit(Levels from, size_t index, unsigned elementBytes,
                        unsigned planes) {
  Coordinates shape;
  for (Mode &mode : concat<Mode>(from.registers, from.lanes, from.warps)) {
    if (mode.stride == 0)
      continue;
    mode = {mode.extent, 1, static_cast<unsigned>(shape.size())};
    shape.push_back(mode.extent);
  }
  Levels to = from;
  to.registers.insert(to.registers.begin(), to.warps[index]);
  to.warps[index] = {to.warps[index].extent, 0};
  return {from.toSide(shape), to.toSide(shape), elementBytes, planes};
}

static ScanPlan planScanIn(const Layout &layout, unsigned axis,
                           unsigned elementBytes, unsigned planes) {
  struct Digit {
    int64_t stride;
    Input input;
    size_t index;
  };
  SmallVector<Digit> digits;
  for (Input input : layout.inputs())
    for (auto [index, mode] : enumerate(layout.modes(input)))
      if (movesAlong(mode, axis) && mode.stride < layout.shape()[axis])
        digits.push_back({mode.stride, input, index});
  sort(digits,
       [](const Digit &a, const Digit &b) { return a.stride < b.stride; });

  ScanPlan plan{layout, {}};
  Levels left(layout);
  for (const Digit &digit : digits) {
    Modes &modes = left.of(digit.input);
    Mode &mode = modes[digit.index];
    ScanStep step{digit.input, mode.extent,
                  domainSize(ArrayRef(modes).take_front(digit.index))};
    if (digit.input == Input::Warp)
      step.gather = gatherDigit(left, digit.index, elementBytes, planes);
    mode = {digit.input == Input::Register ? 1 : mode.extent, 0};
    plan.steps.push_back(std::move(step));
  }
  return plan;
}

ScanPlan planScan(const Layout &layout, unsigned axis, unsigned elementBytes,
                  unsigned planes) {
  constexpr int64_t mostGathered = 64;
  ScanPlan plan = planScanIn(layout, axis, elementBytes, planes);
  if (none_of(plan.steps, [](const ScanStep &step) {
        return step.gather &&
               step.gather->to.layout.size(Input::Register) > mostGathered;
      }))
    return plan;

  // Give each thread one run along the axis, as long as its share allows.
  ArrayRef<int64_t> shape = layout.shape();
  SmallVector<unsigned> order = {axis};
  for (unsigned other : reverse(seq<unsigned>(shape.size())))
    if (other != axis)
      order.push_back(other);
  int64_t warps = layout.size(Input::Warp);
  int64_t share = divideCeilSigned(product_of(shape), warps * lanesPerWarp);
  return planScanIn(blockedLayout(shape, order, PowerOf2Ceil(share), warps),
                    axis, elementBytes, planes);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

Coordinates ProductPlan::selectA(ArrayRef<int64_t> point) {
  Coordinates part(point.drop_back(2));
  part.push_back(point.back());
  return part;
}

Coordinates ProductPlan::selectB(ArrayRef<int64_t> point) {
  Coordinates part(point.drop_back(3));
  part.append({point.back(), point.drop_back().back()});
  return part;
}

static int64_t getStagedBytes(const ProductPlan::Operand &operand,
                              ArrayRef<int64_t> box) {
  return operand.isStaged ? product_of(box) * operand.move.elementBytes : 0;
}

int64_t ProductPlan::getOffsetOfB() const {
  constexpr int64_t alignment = 16;
  return alignTo(getStagedBytes(a, selectA(box)), alignment);
}

int64_t ProductPlan::getScratchBytes() const {
  return getOffsetOfB() + getStagedBytes(b, selectB(box));
}

/// The accumulators' view of an operand, in which k takes the place of `axis`.
static MoveSide viewOperand(const Layout &acc, ArrayRef<int64_t> shape,
                            unsigned axis, int64_t unroll, int64_t boxK) {
  Levels view(acc);
  for (Mode &mode : concat<Mode>(view.registers, view.lanes, view.warps))
    if (movesAlong(mode, axis))
      mode = {mode.extent, 0};
  view.registers.push_back({unroll, 1, axis});
  MoveSide side = view.toSide(shape);
  side.sweep = {boxK / unroll, unroll, axis};
  return side;
}

static void leadToFragments(ProductPlan::Operand &operand,
                            const WarpMmaPlan::Operand &fragments) {
  operand.move.to = MoveSide(fragments.whole);
  operand.isStaged = !planRoute(operand.move);
  if (operand.isStaged)
    operand.move.to = MoveSide(fragments.step);
}

/// Halves the box until it fits, and keeps at least `leastK` elements of k.
static void fitBox(ProductPlan &plan, const Layout &acc, int64_t leastK) {
  unsigned n = acc.shape().size() - 1, m = n - 1, k = n + 1;
  Coordinates &box = plan.box;
  ThreadReach threads{MoveSide(acc)};
  // Cutting k stages nothing twice, and neither does cutting the batch. That
  // leaves rows whole, and comes first as long as it leaves no thread idle.
  auto chooseAxis = [&]() -> unsigned {
    for (unsigned axis : seq(m))
      if (box[axis] >= 2 * threads.span(axis))
        return axis;
    if (box[k] > leastK)
      return k;
    for (unsigned axis : seq(m))
      if (box[axis] > 1)
        return axis;
    return 2 * plan.getOffsetOfB() > plan.getScratchBytes() ? m : n;
  };
  while (plan.getScratchBytes() > maxScratchBytes)
    box[chooseAxis()] /= 2;
}

ProductPlan planProduct(const Layout &a, const Layout &b, const Layout &acc,
                        unsigned aBytes, unsigned bBytes, bool hasMmaTypes) {
  constexpr int64_t longestUnroll = 4, mostOperandRegisters = 48;
  unsigned n = acc.shape().size() - 1, m = n - 1, k = n + 1;
  ProductPlan plan;
  plan.a.move = {MoveSide(a), {}, aBytes};
  plan.b.move = {MoveSide(b), {}, bBytes};
  plan.shape.assign(acc.shape());
  plan.shape.push_back(a.shape().back());
  for (int64_t extent : plan.shape)
    plan.box.push_back(PowerOf2Ceil(extent));

  if (hasMmaTypes)
    plan.mma = planWarpMma(acc, plan.shape[k], aBytes);
  if (plan.mma) {
    leadToFragments(plan.a, plan.mma->a);
    leadToFragments(plan.b, plan.mma->b);
    fitBox(plan, acc, plan.mma->k);
    return plan;
  }

  fitBox(plan, acc, longestUnroll);
  int64_t perStep = dropAxes(acc, m).size(Input::Register) +
                    dropAxes(acc, n).size(Input::Register);
  plan.unroll = std::gcd(plan.shape[k], longestUnroll);
  while (plan.unroll > 1 && plan.unroll * perStep > mostOperandRegisters)
    plan.unroll /= 2;
  plan.a.move.to = viewOperand(acc, a.shape(), n, plan.unroll, plan.box[k]);
  plan.b.move.to = viewOperand(acc, b.shape(), m, plan.unroll, plan.box[k]);
  return plan;
}

} // namespace gpuc
