//===- AssignLayouts.cpp - Place every tile -------------------------------===//

#include "MaskedLoads.h"
#include "Parts.h"
#include "PrefetchLoads.h"
#include "RegisterLayouts.h"
#include "Rewriting.h"
#include "Scales.h"
#include "WarpMmas.h"
#include "WidenMmas.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Target/Move.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedLayouts.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// What a thread should hold of one tile: enough for several loads in flight,
/// and little enough for several CTAs on an SM.
static constexpr int64_t preferredThreadBytes = 128;
/// Shared memory that is kept for barriers and alignment.
static constexpr int64_t slackBytes = 2 * 1024;

/// With this many warps each can still have all the registers, and more would
/// only read the same operands of `mma.sync` again.
static constexpr int64_t mostMmaWarps = 8;

/// The warps of a launch that does not use wgmma.
static unsigned chooseWarps(LaunchOp launch, const Machine &machine) {
  int64_t bytes = 0;
  launch.walk([&](Operation *op) {
    for (Type type : llvm::make_filter_range(op->getResultTypes(), isTile))
      bytes = std::max(bytes, countBytes(type));
  });
  int64_t warps = llvm::PowerOf2Ceil(
      llvm::divideCeil(bytes, preferredThreadBytes * threadsPerWarp));
  return std::clamp<int64_t>(warps, warpsPerGroup,
                             mayUseWarpMmas(launch) ? mostMmaWarps
                                                    : machine.maxWarpsPerCTA);
}

static bool mayNeedScratch(LaunchOp launch) {
  // Any MMA but the first may find no room, and then needs it too.
  unsigned mmas = 0;
  return launch.getRegion()
      .walk([&](Operation *op) {
        if (isa<LoadOp, StoreOp>(op) || op->hasTrait<OpTrait::Elementwise>() ||
            isa<scf::SCFDialect>(op->getDialect()) ||
            llvm::none_of(op->getOperandTypes(), isTile))
          return WalkResult::advance();
        auto mma = dyn_cast<MmaOp>(op);
        bool feedsMma = isa<TransposeOp>(op) &&
                        llvm::all_of(op->getUsers(), llvm::IsaPred<MmaOp>);
        return feedsMma || (mma && suitsTensorCores(mma) && ++mmas == 1)
                   ? WalkResult::advance()
                   : WalkResult::interrupt();
      })
      .wasInterrupted();
}

static void assignLayouts(LaunchOp launch, const Machine &machine) {
  if (isWorthWgmma(launch))
    clipMaskedLoads(launch);
  int64_t bytes = machine.sharedBytesPerCTA - slackBytes -
                  (mayNeedScratch(launch) ? maxScratchBytes : 0);
  packOperands(launch);
  MmaPlacement mmas =
      isWorthWgmma(launch) ? placeMmas(launch, machine, bytes) : MmaPlacement();
  // The 8-bit floats that wgmma has left run as 16-bit ones on mma.sync.
  for (auto [result, obstacle] : mmas.obstacles) {
    auto mma = result.getDefiningOp<MmaOp>();
    if (mma.isScaled()) {
      applyScales(mma, obstacle);
      eraseUnusedWholes(launch);
    }
    widenOperands(mma);
  }
  unsigned warps = mmas.warps ? mmas.warps : chooseWarps(launch, machine);
  // Unaligned accesses coalesce best if neighbouring lanes hold neighbours.
  unsigned vectorBytes = launch.getFallback() && !mmas.warps ? 1 : chunkBytes;
  repeatSideLoads(launch);
  assignRegisterLayouts(launch, warps, vectorBytes,
                        placeWarpMmas(launch, warps, mmas));
  hoistFragments(launch);
  recordMmaPaths(launch, mmas);
  if (mmas.warps)
    prefetchLoads(launch, bytes, mmas.operandBytes);
  launch.setTileWarps(warps);
}

namespace {
struct AssignLayouts : tile::impl::AssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override {
    if (failed(rewriteSourceLaunches(getOperation(), assignLayouts)))
      signalPassFailure();
  }
};
} // namespace
