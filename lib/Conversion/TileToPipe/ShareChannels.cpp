//===- ShareChannels.cpp - One channel for equal tiles --------------------===//
//
// A channel keeps its position from loop to loop. So if two loops in sequence
// use the same one, the second's tiles are loaded while the first is ending,
// and they need no memory of their own.
//
//===----------------------------------------------------------------------===//

#include "Rings.h"
#include "gpuc/Conversion/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace gpuc {
#define GEN_PASS_DEF_SHARECHANNELS
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;

/// Whether both carry the same tiles between the same roles.
static bool areAlike(const Buffer &a, const Buffer &b) {
  auto describe = [](const Buffer &buffer) {
    const Tenure &tenure = buffer.tenures.front();
    return std::tuple(getRunner(tenure.first), getRunner(tenure.last),
                      buffer.getDepth(),
                      buffer.channel->getDiscardableAttrDictionary());
  };
  return llvm::equal(a.channel.getRings().getTypes(),
                     b.channel.getRings().getTypes()) &&
         describe(a) == describe(b);
}

static void merge(pipe::ChannelOp kept, pipe::ChannelOp dropped) {
  auto rings = llvm::to_vector(dropped.getRings());
  dropped.replaceAllUsesWith(kept.getResult());
  dropped.erase();
  for (auto [from, to] : llvm::zip(rings, kept.getRings())) {
    pipe::RingOp old = pipe::getStorage(from), ring = pipe::getStorage(to);
    if (old->isBeforeInBlock(ring))
      ring->moveBefore(old);
    old.replaceAllUsesWith(to);
    old.erase();
  }
}

/// A tile that is held through a loop would hold up a whole deep ring.
static bool canShare(const Buffer &buffer) {
  return buffer.channel && !buffer.tenures.empty() && !buffer.spansLoop;
}

/// Fails, and changes nothing, if the launch would not fit afterwards. A shared
/// channel has one address for all its tiles, which can get in the way.
static LogicalResult shareChannels(tile::LaunchOp launch,
                                   const Machine &machine) {
  SmallVector<Buffer, 0> buffers = findBuffers(launch);
  // Inner loops choose first.
  auto order = llvm::to_vector(llvm::seq(buffers.size()));
  llvm::sort(order, [&](size_t a, size_t b) {
    return std::pair(buffers[b].nesting, a) < std::pair(buffers[a].nesting, b);
  });
  SmallVector<Buffer *> hosts;
  llvm::MapVector<pipe::ChannelOp, pipe::ChannelOp> merges;
  for (size_t index : order) {
    Buffer &buffer = buffers[index];
    if (!canShare(buffer))
      continue;
    auto *host = llvm::find_if(hosts, [&](Buffer *other) {
      return areAlike(*other, buffer) && !other->isLiveWith(buffer);
    });
    if (host == hosts.end()) {
      hosts.push_back(&buffer);
      continue;
    }
    llvm::append_range((*host)->tenures, buffer.tenures);
    merges[buffer.channel] = (*host)->channel;
  }

  llvm::erase_if(buffers, [&](const Buffer &buffer) {
    return merges.contains(buffer.channel);
  });
  if (!RingBudget(launch, machine, buffers).fits())
    return failure();
  for (auto [dropped, kept] : merges)
    merge(kept, dropped);
  return success();
}

/// Gives up pipelining the loops that have no room for a trip's tiles at once.
/// Fails if there are none.
static LogicalResult makeRoom(tile::LaunchOp launch, const Machine &machine) {
  RingBudget budget(launch, machine);
  SmallVector<Operation *> loops = budget.shared.findCrowdedLoops();
  loops.append(budget.tensor.findCrowdedLoops());
  for (Operation *loop : loops)
    loop->setAttr(pipe::kInOrderAttr, UnitAttr::get(loop->getContext()));
  return failure(loops.empty());
}

namespace {
struct ShareChannels : gpuc::impl::ShareChannelsBase<ShareChannels> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<tile::LaunchOp>()) {
      if (!launch.getOps<pipe::RoleOp>().empty())
        continue;
      const Machine *machine = tile::getMachine(launch);
      if (!machine)
        return signalPassFailure();
      // If that is not enough, the scheduler reports it.
      while (failed(shareChannels(launch, *machine)) &&
             succeeded(makeRoom(launch, *machine))) {
      }
    }
  }
};
} // namespace
