//===- Synchronize.cpp - tcgen05.wait, tcgen05.fence and tcgen05.commit ---===//

#include "InstructionSet.h"
#include "Profile/Recording.h"
#include "TensorMemory.h"

namespace gpuc::emulator {

void retireTensorLoads(Warp &warp, uint32_t until) {
  warp.registers.retiredTensorLoad = until;
  warp.order.learn(warp.live, TensorMemory::of(warp).loads.agent, until);
}

static void waitForLoads(Context &c) {
  retireTensorLoads(c.warp, TensorMemory::of(c.warp).loads.time);
}

static void waitForStores(Context &c) {
  TensorWarp &state = TensorMemory::of(c.warp);
  TensorMemory::getStores(c.warp).flush();
  c.warp.order.learn(c.active, state.stores.agent, state.stores.time);
}

static void fenceBefore(Context &c) {
  TensorWarp &state = TensorMemory::of(c.warp);
  for (const TensorStream *stream : {&state.loads, &state.stores})
    if (stream->fence)
      c.warp.order.learn(c.active, stream->fence, stream->time);
}

static void fenceAfter(Context &c) {
  if (c.warp.device.options.strict)
    c.warp.order.release(c.active, TensorMemory::of(c.warp).atFence,
                         Conveys::Execution);
}

/// A thread's commits arrive in order, each at a random time.
static void commit(TensorIssue &issue, llvm::ArrayRef<Place> places) {
  llvm::SmallVector<MBarrier *, 2> barriers;
  for (Place place : places) {
    barriers.push_back(MBarrier::find(issue.site, place));
    if (!barriers.back())
      return;
    // Nobody need wait for an arrival, but a peer must outlive it.
    if (place.region->shadow && place.region->cta != &issue.site.warp->cta)
      place.region->cta->noteVisit(issue.getAccessor(Access::Barrier));
  }

  const TensorStream &stream = issue.issuer.stream;
  if (issue.site.warp->device.options.checkRaces)
    issue.clock.advance(stream.agent, stream.time);
  Backlog &operations = issue.group.front()->operations;
  Backlog &arrivals = issue.issuer.arrivals;
  llvm::unique_function<void()> arrive =
      [&operations, end = operations.getEnd(), barriers, site = issue.site,
       known = std::move(issue.clock)] {
        operations.flush(end);
        for (MBarrier *barrier : barriers)
          barrier->complete(site, known, /*bytes=*/0, /*arrivals=*/1);
      };
  // A later commit's turn may bring this arrival with it.
  if (Recorder *recorder = issue.site.warp->cluster.recorder)
    arrive = recorder->bind(std::move(arrive));
  arrivals.add(std::move(arrive));
  issue.site.warp->cluster.defer(
      [&arrivals, end = arrivals.getEnd()] { arrivals.flush(end); });
}

static Action decodeCommit(Decoder &d) {
  unsigned groupSize = takeGroupSize(d);
  d.require("mbarrier::arrive::one");
  bool isGeneric = !d.take("shared::cluster");
  bool isMulticast = d.take("multicast::cluster");
  d.takeType({Type::B64});
  Operand barrier = d.address();
  Operand mask = isMulticast ? d.source(Type::B16) : Operand();
  return [=](Context &c) {
    fenceBefore(c);
    Lanes<uint64_t> addresses = c.readAddress(barrier);
    TensorIssue::forEachLane(c, groupSize, [&](TensorIssue &issue) {
      // Only the low 32 bits reach the hardware, and Triton gives no more.
      uint64_t address = addresses[issue.lane];
      bool isOffset = !isGeneric ||
                      (address < kWindowSize && !c.warp.device.options.strict);
      Place place = locateShared(
          issue.site, isOffset ? Space::SharedCluster : Space::Generic, address,
          sizeof(uint64_t), sizeof(uint64_t), /*mayBeRemote=*/true);
      if (!place)
        return;
      if (!isMulticast)
        return commit(issue, place);
      llvm::SmallVector<Place> places;
      for (unsigned rank : lanesOf(issue.read(mask, "a mask of CTAs")))
        places.push_back(mapToRank(issue.site, place, rank));
      if (!issue.failed())
        commit(issue, places);
    });
  };
}

void addTensorSynchronizationInstructions(InstructionSet &set) {
  auto add = [&](const char *name, bool isAligned, void (*action)(Context &)) {
    set.add(name, [=](Decoder &d) -> Action {
      requireTensorMemory(d);
      if (isAligned)
        d.requireSyncAligned();
      return action;
    });
  };
  add("tcgen05.wait::ld", true, waitForLoads);
  add("tcgen05.wait::st", true, waitForStores);
  add("tcgen05.fence::before_thread_sync", false, fenceBefore);
  add("tcgen05.fence::after_thread_sync", false, fenceAfter);
  set.add("tcgen05.commit", decodeCommit);
}

} // namespace gpuc::emulator
