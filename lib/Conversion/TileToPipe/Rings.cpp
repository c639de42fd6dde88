//===- Rings.cpp - The depths and addresses of rings ----------------------===//

#include "Rings.h"
#include "gpuc/Dialect/Pipe/Storage.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/PointOrder.h"
#include "gpuc/Target/TensorMemory.h"

using namespace mlir;
using namespace gpuc;

/// The address of tensor memory is kept in shared memory, with room to align
/// it.
static constexpr int64_t tensorBaseBytes = 64;

static SmallVector<Buffer, 0> select(ArrayRef<Buffer> buffers, Memory memory) {
  return llvm::filter_to_vector<0>(
      buffers, [&](const Buffer &buffer) { return buffer.memory == memory; });
}

/// What is left of shared memory for its own buffers and their barriers.
static int64_t getSharedLimit(tile::LaunchOp launch, const Machine &machine,
                              ArrayRef<Buffer> buffers, const Arena &tensor) {
  int64_t limit = machine.sharedBytesPerCTA;
  if (launch->hasAttr(tile::kUnevenAttr) ||
      (machine.cancelsClusters && launch->hasAttr(tile::kPointOrderAttr)))
    limit -= pipe::kHandOutBytes;
  if (tensor.countBarrierPairs() == 0)
    return limit;
  // Roles that take trips in turn need two tokens, and perhaps a second pair of
  // barriers on any channel.
  return limit - tensorBaseBytes -
         kBarrierPairBytes *
             (tensor.countBarrierPairs() + 2 + std::ssize(buffers));
}

RingBudget::RingBudget(tile::LaunchOp launch, const Machine &machine,
                       ArrayRef<Buffer> buffers, bool mayShare)
    : tensor(launch, Memory::Tensor,
             machine.tensorMemoryColumns * tensorColumnBytes,
             select(buffers, Memory::Tensor), mayShare),
      shared(launch, Memory::Shared,
             getSharedLimit(launch, machine, buffers, tensor),
             select(buffers, Memory::Shared), mayShare) {}

void gpuc::lowerPinnedDepths(tile::LaunchOp launch, const Machine &machine) {
  auto pinned = llvm::filter_to_vector(
      launch.getOps<pipe::ChannelOp>(), [](pipe::ChannelOp channel) {
        return channel->hasAttr(kPinnedAttr) && channel.getDepth() > 1;
      });
  if (pinned.empty())
    return;
  RingBudget budget(launch, machine);
  SetVector<pipe::ChannelOp> lowered;
  while (!budget.shared.fits()) {
    pipe::ChannelOp deepest =
        *llvm::max_element(pinned, [](pipe::ChannelOp a, pipe::ChannelOp b) {
          return a.getDepth() < b.getDepth();
        });
    if (deepest.getDepth() == 1)
      break;
    deepest.resize(deepest.getDepth() - 1);
    lowered.insert(deepest);
  }
  for (pipe::ChannelOp channel : lowered)
    tile::recordFallback(channel, "shared memory has room for a depth of " +
                                      Twine(channel.getDepth()) +
                                      ", less than is pinned");
}

LogicalResult gpuc::placeRings(tile::LaunchOp launch, const Machine &machine,
                               bool mayShare) {
  RingBudget budget(launch, machine, mayShare);
  if (failed(budget.check()))
    return failure();
  budget.tensor.place();
  budget.shared.place();
  return success();
}

ArrayAttr gpuc::describeRings(tile::LaunchOp launch) {
  Builder b(launch);
  SmallVector<Attribute> entries;
  for (auto ring : launch.getOps<pipe::RingOp>()) {
    SmallVector<Attribute> sharers;
    for (auto other : launch.getOps<pipe::RingOp>())
      if (pipe::shareMemory(ring, other))
        sharers.push_back(LocationAttr(other.getLoc()));
    if (pipe::sharesScratch(ring))
      sharers.push_back(b.getStringAttr("scratch"));
    NamedAttrList entry;
    entry.append("location", LocationAttr(ring.getLoc()));
    entry.append("depth", b.getI64IntegerAttr(ring.getDepth()));
    int64_t bytes = ring.getType().getSlotBytes();
    entry.append("slot_bytes", b.getI64IntegerAttr(bytes));
    if (ring.getType().isInTensorMemory()) {
      entry.append("memory", b.getStringAttr("tensor"));
      entry.append("columns", b.getI64IntegerAttr(bytes / tensorColumnBytes));
    }
    if (!sharers.empty())
      entry.append("shares_memory_with", b.getArrayAttr(sharers));
    entries.push_back(entry.getDictionary(b.getContext()));
  }
  return b.getArrayAttr(entries);
}
