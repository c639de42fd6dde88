//===- Allocate.cpp - Addresses and warps ---------------------------------===//

#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Pipe/Storage.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/TensorMemory.h"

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

namespace {
/// Hands out the addresses of one memory, from the bottom up.
struct Arena {
  int64_t allocate(int64_t size, int64_t alignment) {
    int64_t offset = llvm::alignTo(end, alignment);
    end = offset + size;
    return offset;
  }

  int64_t end = 0;
};
} // namespace

/// Every size is a multiple of its alignment, so in this order nothing is lost
/// to padding, and the scheduler's sum of sizes is exact.
static LogicalResult allocateRings(tile::LaunchOp launch, Arena &shared,
                                   Arena &tensor) {
  auto getArena = [&](RingOp ring) -> Arena & {
    return ring.getType().isInTensorMemory() ? tensor : shared;
  };
  for (auto ring : launch.getOps<RingOp>()) {
    std::optional<uint32_t> offset = ring.getOffset();
    if (!offset)
      continue;
    if (int64_t alignment = ring.getType().getAlignment(); *offset % alignment)
      return ring.emitOpError() << "must lie at a multiple of " << alignment;
    getArena(ring).end =
        std::max(getArena(ring).end, *offset + countBytes(ring));
  }
  for (RingOp ring : sortDescending<RingOp>(
           launch, [](RingOp ring) { return ring.getType().getAlignment(); }))
    if (!ring.getOffset())
      ring.setOffset(getArena(ring).allocate(countBytes(ring),
                                             ring.getType().getAlignment()));
  return success();
}

/// The hardware allocates a power of two of columns.
static LogicalResult allocateColumns(tile::LaunchOp launch,
                                     const Machine &machine, int64_t bytes) {
  constexpr int64_t leastColumns = 32;
  int64_t columns = bytes / tensorColumnBytes;
  if (columns <= machine.tensorMemoryColumns) {
    setMark(launch, kTensorColumnsAttr,
            llvm::PowerOf2Ceil(std::max(columns, leastColumns)));
    return success();
  }
  InFlightDiagnostic error = emitError(launch.getLoc())
                             << "the tiles of this launch take " << columns
                             << " columns of tensor memory, and a CTA on "
                             << machine.name << " has "
                             << machine.tensorMemoryColumns;
  for (auto ring : launch.getOps<RingOp>())
    if (ring.getType().isInTensorMemory())
      error.attachNote(ring.getLoc())
          << countBytes(ring) / tensorColumnBytes << " columns for "
          << Type(ring.getType().getTile().dropEncoding());
  return error;
}

static LogicalResult allocateMemory(tile::LaunchOp launch,
                                    const Machine &machine) {
  Arena shared, tensor;
  int64_t scratchBytes = getMark(launch, kScratchBytesAttr).value_or(0);
  std::optional<int64_t> scratch = getMark(launch, kScratchOffsetAttr);
  if (scratch) {
    if (*scratch % kScratchAlignment)
      return launch.emitOpError()
             << "must have its scratch at a multiple of " << kScratchAlignment;
    shared.end = *scratch + scratchBytes;
  }
  if (failed(allocateRings(launch, shared, tensor)))
    return failure();
  if (!scratch)
    setMark(launch, kScratchOffsetAttr,
            shared.allocate(scratchBytes, kScratchAlignment));

  constexpr int64_t barrierBytes = ChannelOp::kBarrierBytes;
  for (auto channel : launch.getOps<ChannelOp>())
    channel.setOffset(shared.allocate(
        2 * barrierBytes * channel.getBarrierPairs(), barrierBytes));
  if (tensor.end > 0) {
    if (failed(allocateColumns(launch, machine, tensor.end)))
      return failure();
    setMark(launch, kTensorBaseOffsetAttr,
            shared.allocate(sizeof(uint32_t), 2 * barrierBytes));
  }
  if (shared.end > machine.sharedBytesPerCTA)
    return emitSharedMemoryError(launch, shared.end, machine.sharedBytesPerCTA);
  setMark(launch, kSharedBytesAttr, shared.end);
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
