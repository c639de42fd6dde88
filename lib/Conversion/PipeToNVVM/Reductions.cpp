//===- Reductions.cpp - Reductions in threads, warps and roles ------------===//
//
// Dead slots need no identity element. They lie at the end of an axis, so
// whether a partial result exists follows from the coordinates of its first
// slot, and a select keeps it out where it does not.
//
//===----------------------------------------------------------------------===//

#include "Collectives.h"

#include "Trees.h"
#include "Tuples.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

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
