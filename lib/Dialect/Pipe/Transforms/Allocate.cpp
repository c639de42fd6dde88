//===- Allocate.cpp - Addresses and warps ---------------------------------===//

#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Pipe/Storage.h"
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

/// The end of what has an address already.
static FailureOr<int64_t> checkGivenAddresses(tile::LaunchOp launch) {
  int64_t end = 0;
  for (auto ring : launch.getOps<RingOp>()) {
    std::optional<uint32_t> offset = ring.getOffset();
    if (!offset)
      continue;
    if (int64_t alignment = ring.getType().getAlignment(); *offset % alignment)
      return ring.emitOpError() << "must lie at a multiple of " << alignment;
    end = std::max(end, *offset + countBytes(ring));
  }
  if (std::optional<int64_t> offset = getMark(launch, kScratchOffsetAttr)) {
    if (*offset % kScratchAlignment)
      return launch.emitOpError()
             << "must have its scratch at a multiple of " << kScratchAlignment;
    end =
        std::max(end, *offset + getMark(launch, kScratchBytesAttr).value_or(0));
  }
  return end;
}

/// Every size is a multiple of its alignment, so in this order nothing is lost
/// to padding, and the scheduler's sum of sizes is exact.
static LogicalResult allocateMemory(tile::LaunchOp launch,
                                    const Machine &machine) {
  FailureOr<int64_t> given = checkGivenAddresses(launch);
  if (failed(given))
    return failure();
  int64_t bytes = *given;
  auto allocate = [&](int64_t size, int64_t alignment) {
    int64_t offset = llvm::alignTo(bytes, alignment);
    bytes = offset + size;
    return offset;
  };
  for (RingOp ring : sortDescending<RingOp>(
           launch, [](RingOp ring) { return ring.getType().getAlignment(); }))
    if (!ring.getOffset())
      ring.setOffset(allocate(countBytes(ring), ring.getType().getAlignment()));
  if (!getMark(launch, kScratchOffsetAttr))
    setMark(launch, kScratchOffsetAttr,
            allocate(getMark(launch, kScratchBytesAttr).value_or(0),
                     kScratchAlignment));
  for (auto channel : launch.getOps<ChannelOp>())
    channel.setOffset(
        allocate(2 * ChannelOp::kBarrierBytes * channel.getDepth(),
                 ChannelOp::kBarrierBytes));
  if (bytes > machine.sharedBytesPerCTA)
    return emitSharedMemoryError(launch, bytes, machine.sharedBytesPerCTA);
  setMark(launch, kSharedBytesAttr, bytes);
  return success();
}

/// Larger roles come first, which keeps those of whole warpgroups aligned.
static LogicalResult allocateWarps(tile::LaunchOp launch,
                                   const Machine &machine) {
  auto roles = sortDescending<RoleOp>(
      launch, [](RoleOp role) { return role.getAllWarps(); });
  int64_t warps = 0;
  for (RoleOp role : roles) {
    role.setFirstWarp(warps);
    warps += role.getAllWarps();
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
