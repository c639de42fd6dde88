//===- ShareChannels.cpp - One channel for equal tiles --------------------===//
//
// A channel keeps its position from loop to loop. So if two loops in sequence
// use the same one, the second's tiles are loaded while the first is ending,
// and they need no memory of their own.
//
//===----------------------------------------------------------------------===//

#include "Rings.h"
#include "gpuc/Conversion/Passes.h"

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

static void merge(Buffer &kept, const Buffer &dropped) {
  auto rings = llvm::to_vector(dropped.channel.getRings());
  dropped.channel.replaceAllUsesWith(kept.channel.getResult());
  dropped.channel.erase();
  for (auto [from, to] : llvm::zip(rings, kept.channel.getRings())) {
    pipe::RingOp old = pipe::getStorage(from), ring = pipe::getStorage(to);
    if (old->isBeforeInBlock(ring))
      ring->moveBefore(old);
    old.replaceAllUsesWith(to);
    old.erase();
  }
  llvm::append_range(kept.tenures, dropped.tenures);
}

static void shareChannels(tile::LaunchOp launch) {
  // A tile that is held through a loop would hold up a whole deep ring.
  SmallVector<Buffer, 0> buffers = findBuffers(launch);
  llvm::erase_if(buffers, [](const Buffer &buffer) {
    return !buffer.channel || buffer.tenures.empty() || buffer.spansLoop;
  });
  // Inner loops choose first.
  llvm::sort(buffers, [](const Buffer &a, const Buffer &b) {
    return a.nesting != b.nesting ? a.nesting > b.nesting
                                  : a.channel->isBeforeInBlock(b.channel);
  });
  SmallVector<Buffer *> kept;
  for (Buffer &buffer : buffers) {
    auto *host = llvm::find_if(kept, [&](Buffer *other) {
      return areAlike(*other, buffer) && !other->isLiveWith(buffer);
    });
    if (host == kept.end())
      kept.push_back(&buffer);
    else
      merge(**host, buffer);
  }
}

/// Gives up pipelining the loops that have no room for a trip's tiles at once.
static void makeRoom(tile::LaunchOp launch, const Machine &machine) {
  while (countSharedBytes(launch) > machine.sharedBytesPerCTA) {
    SmallVector<Operation *> loops =
        RingBudget(launch, machine).findCrowdedLoops();
    if (loops.empty())
      return;
    for (Operation *loop : loops)
      loop->setAttr(pipe::kInOrderAttr, UnitAttr::get(loop->getContext()));
    shareChannels(launch);
  }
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
      shareChannels(launch);
      makeRoom(launch, *machine);
    }
  }
};
} // namespace
