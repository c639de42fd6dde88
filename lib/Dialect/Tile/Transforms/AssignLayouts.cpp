//===- AssignLayouts.cpp - Place every tile -------------------------------===//

#include "RegisterLayouts.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedAccess.h"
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
/// Shared memory that is kept for the ops that move data between threads.
static constexpr int64_t scratchBytes = 32 * 1024;
/// Likewise for barriers and alignment.
static constexpr int64_t slackBytes = 2 * 1024;

/// The warps of a launch that does not use the tensor cores.
static unsigned chooseWarps(LaunchOp launch, const Machine &machine) {
  int64_t bytes = 0;
  launch.walk([&](Operation *op) {
    for (Type type : llvm::make_filter_range(op->getResultTypes(), isTile))
      bytes = std::max(bytes, countBytes(type));
  });
  int64_t warps = llvm::PowerOf2Ceil(
      llvm::divideCeil(bytes, preferredThreadBytes * threadsPerWarp));
  return std::clamp<int64_t>(warps, warpsPerGroup, machine.maxWarpsPerCTA);
}

static bool mayNeedScratch(LaunchOp launch) {
  return launch.getRegion()
      .walk([](Operation *op) {
        if (isa<LoadOp, StoreOp>(op) || op->hasTrait<OpTrait::Elementwise>() ||
            isa<scf::SCFDialect>(op->getDialect()) ||
            llvm::none_of(op->getOperandTypes(), isTile))
          return WalkResult::advance();
        auto mma = dyn_cast<MmaOp>(op);
        bool feedsMma = isa<TransposeOp>(op) &&
                        llvm::all_of(op->getUsers(), llvm::IsaPred<MmaOp>);
        return feedsMma || (mma && suitsTensorCores(mma))
                   ? WalkResult::advance()
                   : WalkResult::interrupt();
      })
      .wasInterrupted();
}

/// With one CTA on an SM, nothing hides the latency of a load into registers.
/// So, within `spareBytes`, loads go ahead into shared memory instead.
static void prefetchLoads(LaunchOp launch, int64_t spareBytes) {
  LaunchAnalysis analysis(launch);
  SmallVector<LoadOp> loads;
  launch.walk([&](LoadOp load) {
    if (isInRegisters(load.getType()) && !load->use_empty() &&
        analysis.canStream(load) &&
        countBytes(load.getType()) >= kMinStreamedBytes)
      loads.push_back(load);
  });

  for (LoadOp load : loads) {
    Type type = load.getType();
    unsigned bits = getStorageBits(type);
    std::optional<unsigned> axis = getContiguousAxis(load);
    auto layout =
        axis ? swizzledLayout(getShape(type), *axis, bits) : std::nullopt;
    if (!layout || sharedBytes(*layout, bits) > spareBytes ||
        !planSharedAccess(*getLayout(type), *layout, bits))
      continue;
    spareBytes -= sharedBytes(*layout, bits);

    auto users = llvm::map_range(load->getUsers(), [&](Operation *user) {
      return load->getBlock()->findAncestorOpInBlock(*user);
    });
    ImplicitLocOpBuilder b(
        load.getLoc(),
        *llvm::min_element(users, std::mem_fn(&Operation::isBeforeInBlock)));
    auto read = ConvertOp::create(b, type, load);
    load.getResult().replaceAllUsesExcept(read, read);
    load.getResult().setType(withLayout(type, *layout));
  }
}

static void assignLayouts(LaunchOp launch, const Machine &machine) {
  int64_t bytes = machine.sharedBytesPerCTA - slackBytes -
                  (mayNeedScratch(launch) ? scratchBytes : 0);
  MmaPlacement mmas = placeMmas(launch, machine, bytes);
  unsigned warps = mmas.warps ? mmas.warps : chooseWarps(launch, machine);
  // Unaligned accesses coalesce best if neighbouring lanes hold neighbours.
  unsigned vectorBytes = launch.getFallback() && !mmas.warps ? 1 : chunkBytes;
  assignRegisterLayouts(launch, warps, vectorBytes, mmas.accumulators);
  // Three steps of operands come first, and one part of a store.
  if (mmas.warps)
    prefetchLoads(launch, bytes - 3 * mmas.operandBytes - 16 * 1024);
  launch.setTileWarps(warps);
}

namespace {
struct AssignLayouts : tile::impl::AssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>()) {
      const Machine *machine = getMachine(launch);
      if (!machine)
        return signalPassFailure();
      if (!launch.getTileWarps())
        assignLayouts(launch, *machine);
    }
  }
};
} // namespace
