//===- Splits.cpp - How warpgroups can share MMAs -------------------------===//

#include "gpuc/Dialect/Tile/Splits.h"
#include "gpuc/Dialect/Tile/Chains.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/PointOrder.h"
#include "gpuc/Target/BlockScales.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numeric>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// In order of preference. A second or third warpgroup hides the latencies of
/// the first; more leave too few registers. Splitting columns comes last, as it
/// makes each warpgroup read all of the left operand.
static constexpr Split splits[] = {{2, 1}, {3, 1}, {1, 1}, {4, 1},
                                   {1, 2}, {2, 2}, {1, 3}, {1, 4}};

/// The same where accumulators are in tensor memory. There, splitting columns
/// costs nothing unless rows are reduced.
static constexpr Split rowSplits[] = {{2, 1}, {1, 1}, {3, 1}, {1, 2},
                                      {2, 2}, {4, 1}, {1, 3}, {1, 4}};
static constexpr Split elementSplits[] = {{2, 1}, {1, 2}, {1, 1}, {3, 1},
                                          {2, 2}, {1, 3}, {4, 1}, {1, 4}};

/// What a loop is taken to repeat its body.
static constexpr double nominalTrips = 16;

/// Whether an MMA of `launch` has block scales, and a result of `shape` if that
/// is given. The MMAs of a chain must all be padded alike.
static bool hasBlockScales(LaunchOp launch, ArrayRef<int64_t> shape = {}) {
  return containsOp<MmaOp>(launch, [&](MmaOp mma) {
    return mma.isScaled() &&
           (shape.empty() || shape == mma.getType().getShape());
  });
}

PaddedShape::PaddedShape(MmaOp mma, Split split, const Machine &machine) {
  bool isWgmma = machine.tensorMemoryColumns == 0;
  ArrayRef<int64_t> a = mma.getA().getType().getShape();
  auto launch = mma->getParentOfType<LaunchOp>();
  // An MMA with scales needs all 128 rows.
  bool isShort =
      a[0] <= shortRows && split.rows == 1 && !hasBlockScales(launch);
  m = llvm::alignTo(a[0], (isWgmma || isShort ? 64 : tensorLanes) * split.rows);
  k = llvm::alignTo(a[1], 256 / getStorageBits(mma.getA().getType()));
  // Beyond the widest instruction, a warpgroup's columns must halve evenly.
  int64_t columns =
      llvm::divideCeil(mma.getType().getDimSize(1), split.columns);
  n = llvm::alignTo(columns, isWgmma && columns <= 256 ? 8 : 16) *
      split.columns;
  // Each half is whole runs of every warpgroup.
  if (!isWgmma && isFolded(m, n))
    n = llvm::alignTo(n, 64 * split.columns);
  // Only the MMA that reads a scale orders its copy before the next one, and a
  // copy moves a whole group.
  if (hasBlockScales(launch, mma.getType().getShape()))
    n = llvm::alignTo(n, std::lcm(scaleGroupRows, 16 * split.columns));
  registers = m * n / (int64_t{split.groups()} * threadsPerGroup);
}

namespace {
/// What a launch asks of the registers.
struct Demand {
  Demand(LaunchOp launch, const Machine &machine);

  SmallVector<std::pair<MmaOp, double>> mmas;
  /// The most that a loop carries, and that one of its MMAs adds to that.
  int64_t carriedBytes = 0;
  bool hasAssistant = false, combines = false;
  /// The results of the MMAs whose accumulators are never in registers whole.
  DenseSet<Value> readInParts;
};
} // namespace

Demand::Demand(LaunchOp launch, const Machine &machine) {
  // In tensor memory, only the end of a chain takes registers.
  DenseSet<Value> passed, ends;
  if (machine.tensorMemoryColumns > 0) {
    for (const Chain &chain : findChains(launch, suitsTensorCores)) {
      bool isOnlyStored = chain.isOnlyStored();
      chain.walk([&](const Chain::Step &step) {
        passed.insert(step.getResult());
        if (isOnlyStored)
          readInParts.insert(step.getResult());
      });
      ends.insert(chain.getResult());
    }
  }

  launch.walk([&](Operation *op) {
    combines |= isa<ReduceOp, ScanOp>(op);
    if (auto role = op->getAttrOfType<IntegerAttr>(kRoleAttr))
      hasAssistant |= !role.getValue().isZero();
    if (auto mma = dyn_cast<MmaOp>(op); mma && suitsTensorCores(mma)) {
      double weight = 1;
      while ((op = op->getParentOfType<LoopLikeOpInterface>()))
        weight *= nominalTrips;
      mmas.emplace_back(mma, weight);
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      int64_t carried = 0, fresh = 0;
      for (Value value : loop.getResults())
        if (isTile(value.getType()) && !passed.contains(value))
          carried += countBytes(value.getType());
      for (auto inner : loop.getOps<MmaOp>())
        if (passed.contains(inner) ? ends.contains(inner)
                                   : isSplat(inner.getAcc().getDefiningOp()))
          fresh = std::max(fresh, countBytes(inner.getType()));
      carriedBytes = std::max(carriedBytes, carried + fresh);
    }
  });
}

/// Whether each warpgroup has a row of some accumulator in tensor memory. A
/// split that suits wgmma may leave one with nothing but padding.
static bool hasRowsForAll(const Demand &demand, Split split) {
  return llvm::any_of(llvm::make_first_range(demand.mmas), [&](MmaOp mma) {
    return mma.getType().getDimSize(0) > (split.rows - 1) * tensorLanes;
  });
}

SmallVector<SplitOption> tile::listSplits(LaunchOp launch,
                                          const Machine &machine) {
  Demand demand(launch, machine);
  bool isWgmma = machine.tensorMemoryColumns == 0;
  std::optional<Overlap> overlap = getPinnedOverlap(launch);
  SmallVector<SplitOption> options;
  if (std::optional<Split> pinned = getPinnedSplit(launch);
      pinned && (isWgmma || hasRowsForAll(demand, *pinned))) {
    options.push_back({*pinned, isWgmma && overlap == Overlap::Interleaved});
  } else {
    // Interleaved points cannot be handed out on demand.
    if ((overlap ? overlap == Overlap::Interleaved
                 : !launch->hasAttr(kUnevenAttr)) &&
        !demand.hasAssistant && isWgmma)
      options.push_back({Split(), /*isInterleaved=*/true});
    for (Split split : isWgmma           ? splits
                       : demand.combines ? rowSplits
                                         : elementSplits)
      if (!demand.hasAssistant || split.groups() <= 2)
        options.push_back({split});
  }

  // A split must hold the accumulators, and should hold what loops carry.
  SmallVector<std::pair<int64_t, int64_t>> strains;
  for (SplitOption &option : options) {
    int64_t groups = option.split.groups(), misfits = 0;
    bool isDoubled = (option.isInterleaved && groups == 1) ||
                     (demand.hasAssistant && groups <= 2);
    option.registers = splitRegisters(machine, groups << isDoubled).tiles;
    for (auto [mma, weight] : demand.mmas) {
      PaddedShape shape(mma, option.split, machine);
      misfits += shape.registers > option.registers &&
                 !demand.readInParts.contains(mma);
      misfits += !isWgmma &&
                 tensorBytes(tensorAccumulatorLayout(shape.m, shape.n), 32) >
                     machine.tensorMemoryColumns * tensorColumnBytes;
      option.work += weight * static_cast<double>(shape.m * shape.n * shape.k);
    }
    int64_t excess =
        demand.carriedBytes / (4 * groups * threadsPerGroup) - option.registers;
    strains.emplace_back(misfits, std::max<int64_t>(excess, 0));
  }

  SmallVector<SplitOption> best;
  for (auto [option, strain] : llvm::zip(options, strains)) {
    if (strain != *llvm::min_element(strains))
      continue;
    if (option.isInterleaved && overlap)
      return {option};
    best.insert(llvm::upper_bound(best, option,
                                  [](const auto &a, const auto &b) {
                                    return a.work < b.work;
                                  }),
                option);
  }
  return best;
}
