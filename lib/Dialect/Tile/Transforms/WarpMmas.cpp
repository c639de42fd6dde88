//===- WarpMmas.cpp - The MMAs that wgmma leaves --------------------------===//

#include "WarpMmas.h"

#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/WarpMma.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// Up to this many elements of an accumulator in each thread, any padding is
/// affordable. Beyond, padding may double them.
static constexpr int64_t affordableElements = 64;
/// The most registers that an operand's fragments keep throughout a loop.
static constexpr unsigned maxHoistedRegisters = 32;

bool tile::mayUseWarpMmas(LaunchOp launch) {
  return containsOp<MmaOp>(launch, hasWarpMmaTypes);
}

llvm::MapVector<Value, Layout> tile::placeWarpMmas(LaunchOp launch,
                                                   unsigned warps,
                                                   const MmaPlacement &wgmmas) {
  // A row that one warp holds is reduced, or becomes the left operand of the
  // next MMA, without shared memory.
  SmallVector<MmaOp> mmas;
  bool keepsRows = false;
  launch.walk([&](Operation *op) {
    if (auto mma = dyn_cast<MmaOp>(op))
      mmas.push_back(mma);
    keepsRows |= isa<ReduceOp, ScanOp>(op) || mmas.size() > 1;
  });

  llvm::MapVector<Value, Layout> accumulators;
  for (MmaOp mma : mmas) {
    if (!hasWarpMmaTypes(mma) || wgmmas.accumulators.contains(mma))
      continue;
    RankedTensorType type = mma.getType();
    Layout layout = warpAccumulatorLayout(type.getShape(), warps, keepsRows);
    int64_t share = type.getNumElements() / (warps * threadsPerWarp);
    if (layout.size(Input::Register) <= std::max(affordableElements, 2 * share))
      accumulators.insert({mma, layout});
  }
  // Of two layouts for one class the later wins, and mma.sync can use either.
  for (const auto &entry : wgmmas.accumulators)
    accumulators.insert(entry);
  return accumulators;
}

static std::optional<WarpMmaPlan> planOnWarps(MmaOp mma) {
  if (!hasWarpMmaTypes(mma) || runsOnTensorCores(mma))
    return std::nullopt;
  RankedTensorType a = mma.getA().getType();
  return planWarpMma(*getLayout(mma.getType()), a.getShape().back(),
                     getStorageBits(a) / 8);
}

void tile::hoistFragments(LaunchOp launch) {
  launch.walk([](MmaOp mma) {
    auto loop = mma->getParentOfType<LoopLikeOpInterface>();
    std::optional<WarpMmaPlan> plan = loop ? planOnWarps(mma) : std::nullopt;
    if (!plan)
      return;
    auto hoist = [&](OpOperand &operand, const Layout &fragments) {
      Type type = withLayout(operand.get().getType(), fragments);
      if (!loop.isDefinedOutsideOfLoop(operand.get()) ||
          countRegisters(type) > maxHoistedRegisters)
        return;
      ImplicitLocOpBuilder b(mma.getLoc(), loop);
      operand.set(b.createOrFold<ConvertOp>(type, operand.get()));
    };
    hoist(mma.getAMutable(), plan->a.whole);
    hoist(mma.getBMutable(), plan->b.whole);
  });
}

static StringRef explainWarpMma(MmaOp mma, const MmaPlacement &wgmmas) {
  if (mma.getType().getRank() > 2)
    return "wgmma takes no batches";
  if (!suitsTensorCores(mma))
    return "wgmma does not take its types";
  if (wgmmas.obstacles.contains(mma))
    return wgmmas.obstacles.lookup(mma);
  return "no MMA of the launch has enough rows for wgmma";
}

void tile::recordMmaPaths(LaunchOp launch, const MmaPlacement &wgmmas) {
  launch.walk([&](MmaOp mma) {
    if (runsOnTensorCores(mma))
      return;
    if (planOnWarps(mma))
      recordFallback(mma, "the MMA runs as mma.sync: " +
                              explainWarpMma(mma, wgmmas));
    else if (hasWarpMmaTypes(mma))
      recordFallback(mma, "the MMA runs as FMAs: padded to multiples of 16 x "
                          "8, its accumulator would take too many registers");
    else
      recordFallback(
          mma, "the MMA runs as FMAs: the tensor cores do not take its types");
  });
}
