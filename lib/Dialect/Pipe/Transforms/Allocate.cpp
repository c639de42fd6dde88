//===- Allocate.cpp - Addresses and warps ---------------------------------===//

#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Target/Machine.h"

namespace gpuc::pipe {
#define GEN_PASS_DEF_ALLOCATE
#include "gpuc/Dialect/Pipe/Passes.h.inc"
} // namespace gpuc::pipe

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

/// The ops of one kind by falling `key`, and otherwise as they stand.
template <typename Op>
static SmallVector<Op> sortDescending(tile::LaunchOp launch,
                                      function_ref<int64_t(Op)> key) {
  auto ops = llvm::to_vector(launch.getOps<Op>());
  llvm::sort(ops, [&](Op a, Op b) {
    return key(a) != key(b) ? key(a) > key(b) : a->isBeforeInBlock(b);
  });
  return ops;
}

/// Every size is a multiple of its alignment, so in this order nothing is lost
/// to padding, and the scheduler's sum of sizes is exact.
static LogicalResult allocateMemory(tile::LaunchOp launch,
                                    const Machine &machine) {
  auto rings = sortDescending<RingOp>(
      launch, [](RingOp ring) { return ring.getType().getAlignment(); });
  int64_t bytes = 0;
  for (RingOp ring : rings) {
    ring.setOffset(bytes);
    bytes += ring.getDepth() * ring.getType().getSlotBytes();
  }
  setMark(launch, kScratchOffsetAttr, bytes);
  bytes += getMark(launch, kScratchBytesAttr).value_or(0);
  for (auto channel : launch.getOps<ChannelOp>()) {
    channel.setOffset(bytes);
    bytes += 2 * ChannelOp::kBarrierBytes * channel.getDepth();
  }
  if (bytes > machine.sharedBytesPerCTA)
    return emitSharedMemoryError(launch, bytes, machine.sharedBytesPerCTA);
  setMark(launch, kSharedBytesAttr, bytes);
  return success();
}

/// Larger roles come first, which keeps those of whole warpgroups aligned.
static LogicalResult allocateWarps(tile::LaunchOp launch,
                                   const Machine &machine) {
  auto roles = sortDescending<RoleOp>(
      launch, [](RoleOp role) { return role.getWarps(); });
  int64_t warps = 0;
  for (RoleOp role : roles) {
    role.setFirstWarp(warps);
    warps += role.getWarps();
  }
  if (warps > machine.maxWarpsPerCTA)
    return emitError(launch.getLoc())
           << "the roles take " << warps << " warps, and a CTA has "
           << machine.maxWarpsPerCTA;
  return success();
}

namespace {
struct Allocate : pipe::impl::AllocateBase<Allocate> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<tile::LaunchOp>()) {
      const Machine *machine = tile::getMachine(launch);
      if (!machine || failed(allocateMemory(launch, *machine)) ||
          failed(allocateWarps(launch, *machine)))
        return signalPassFailure();
    }
  }
};
} // namespace
