//===- MBarrier.cpp - The state of an mbarrier ----------------------------===//

#include "MBarrier.h"

#include "Machine.h"
#include "Profile/Recording.h"
#include "Report.h"

namespace gpuc::emulator {

static constexpr uint64_t kMarker = 0x7265'6972'7261'626d;

static bool holdsMarker(Place place) {
  return std::memcmp(place.getData(), &kMarker, sizeof kMarker) == 0;
}

void MBarrier::fail(const Site &site, const llvm::Twine &message) const {
  site.warp->device.fail(ErrorKind::Access, site,
                         "the mbarrier in " + describe(place) + " " + message);
}

//===----------------------------------------------------------------------===//
// Life cycle
//===----------------------------------------------------------------------===//

void MBarrier::initialize(const Site &site, Place place, uint32_t count) {
  Warp &warp = *site.warp;
  MBarrier &barrier = warp.cta.mbarriers[place.getAddress()];
  barrier.place = place;
  if (count == 0 || count > kMaxCount)
    return barrier.fail(site, "cannot expect " + countOf(count, "arrival"));
  if (barrier.isValid && warp.device.options.strict)
    return barrier.fail(site, "is initialised again without mbarrier.inval");

  Accessor writer =
      Accessor::forThread(warp, site.pc, firstLane(site.lanes), Access::Write);
  store(writer, place, &kMarker, sizeof kMarker);
  Actors agent = barrier.agent ? barrier.agent : warp.cluster.addAgent(site);
  uint32_t time = barrier.time + 1;

  barrier = MBarrier();
  barrier.place = place;
  barrier.isValid = true;
  barrier.expected = barrier.pending = count;
  barrier.initialization = writer.access;
  barrier.agent = agent;
  barrier.time = time;
  warp.noteProgress(Space::Shared);
}

MBarrier *MBarrier::find(const Site &site, Place place) {
  if (!place)
    return nullptr;
  Warp &warp = *site.warp;
  Device &device = warp.device;
  Accessor user = Accessor::forThread(warp, site.pc, firstLane(site.lanes),
                                      Access::Barrier);

  auto &barriers = place.region->cta->mbarriers;
  auto found = barriers.find(place.getAddress());
  if (found == barriers.end() || !found->second.isValid ||
      !holdsMarker(place)) {
    const char *state = "has not been initialised";
    if (found != barriers.end())
      state = found->second.isValid ? "has been overwritten"
                                    : "has been invalidated";
    // If the initialisation is merely late, it will race with this access.
    checkAccess(user, place, sizeof kMarker);
    warp.freeze(site, "the mbarrier in " + describe(place) + " " + state);
    return nullptr;
  }

  MBarrier &barrier = found->second;
  if (!device.options.checkRaces)
    return &barrier;
  Hazard hazard = findHazard(barrier.initialization, user);
  // Lanes of the initialising warp may rely on running together.
  bool isOwnWarp = barrier.initialization.warp == warp.indexInCluster;
  if (hazard == Hazard::None || (isOwnWarp && !device.options.strict) ||
      (hazard == Hazard::NotVisible &&
       (barrier.isInitializationFenced || !device.options.strict)))
    return &barrier;
  reportRace(user, *place.region,
             {hazard, barrier.initialization, place.getAddress()});
  return nullptr;
}

void MBarrier::invalidate(const Site &site) {
  isValid = false;
  if (site.warp->device.options.strict)
    checkAccess(Accessor::forThread(*site.warp, site.pc, firstLane(site.lanes),
                                    Access::Write),
                place, sizeof kMarker);
}

void MBarrier::fenceInitialization(const Site &site) {
  isInitializationFenced |=
      initialization.warp == site.warp->indexInCluster ||
      site.warp->order.getLatest(
          site.lanes, {initialization.block, initialization.lanes}) >=
          initialization.time;
}

/// Records a use, which must precede any reuse of the memory.
void MBarrier::touch(const Site &site) const {
  Accessor user = Accessor::forThread(*site.warp, site.pc,
                                      firstLane(site.lanes), Access::Barrier);
  user.access.lanes = site.lanes;
  checkAccess(user, place, sizeof kMarker);
}

//===----------------------------------------------------------------------===//
// Phases
//===----------------------------------------------------------------------===//

/// A wait can tell only two phases apart, so it must precede the completion of
/// the phase after the one it waits for.
void MBarrier::checkWaitersKeepUp(const Site &site) {
  Device &device = site.warp->device;
  for (const Access &wait : waiters) {
    if (gathering.anyScope.getLatest({wait.block, wait.lanes}) >= wait.time)
      continue;
    device.fail(ErrorKind::Deadlock, wait.pc,
                "a waiter can be lapped by the mbarrier in " + describe(place) +
                    ": phase " + std::to_string(phase) +
                    " may complete before this wait has seen the one before" +
                    describe(device, wait) +
                    describe(site, " completes the phase"));
    return;
  }
}

void MBarrier::noteChange(const Site &site) {
  site.warp->noteProgress(Space::Shared);
  if (Recorder *recorder = site.warp->cluster.recorder)
    recorder->noteSignal(*this, time, place.region->cta->rank);
  if (pending != 0 || transactions != 0)
    return;
  if (site.warp->device.options.checkRaces) {
    checkWaitersKeepUp(site);
    gathering.anyScope.advance(agent, time);
    completed = gathering;
  }
  waiters.clear();
  pending = expected;
  ++phase;
  ++time;
}

void MBarrier::release(const Site &site, Ordering ordering) {
  Warp &warp = *site.warp;
  touch(site);
  bool needsClusterScope =
      place.region->cta != &warp.cta && warp.device.options.strict;
  if (!needsClusterScope && ordering.releases)
    return warp.order.release(site.lanes, gathering.anyScope);

  warp.order.release(site.lanes, gathering.anyScope, Conveys::Execution);
  if (needsClusterScope && ordering.scope == Scope::Cta)
    return;
  Clock &into = needsClusterScope ? gathering.clusterScope : gathering.anyScope;
  if (ordering.releases)
    warp.order.release(site.lanes, into);
  else
    into.join(warp.order.fenced);
}

void MBarrier::arrive(const Site &site, uint32_t count) {
  if (count == 0 || count > pending)
    return fail(site, "gets " + countOf(count, "arrival") + " but expects " +
                          llvm::Twine(pending) + " more in phase " +
                          llvm::Twine(phase));
  if (site.warp->device.options.strict &&
      site.warp->device.options.checkRaces && phase != 0 && waiters.empty())
    return fail(site, "gets an arrival in phase " + llvm::Twine(phase) +
                          " before any wait has seen the previous phase");
  pending -= count;
  noteChange(site);
}

void MBarrier::drop(const Site &site, uint32_t count) {
  if (count > expected)
    return fail(site, "would expect a negative number of arrivals");
  expected -= count;
}

void MBarrier::addPending(const Site &site, uint32_t count) {
  pending += count;
  if (pending > kMaxCount)
    fail(site, "has too many pending arrivals");
}

void MBarrier::addTransactions(const Site &site, int64_t bytes) {
  transactions += bytes;
  if (std::abs(transactions) > kMaxCount)
    return fail(site, "cannot count " + llvm::Twine(transactions) + " bytes");
  if (bytes != 0)
    noteChange(site);
}

//===----------------------------------------------------------------------===//
// Waiting
//===----------------------------------------------------------------------===//

/// Had the wait run before the last phase but one completed, it would have
/// passed at once, taking an older phase for the one it wants.
void MBarrier::checkWaitIsNotEarly(const Site &site) const {
  if (phase < 2 || site.warp->order.getLatest(site.lanes, agent) + 2 >= time)
    return;
  site.warp->device.fail(ErrorKind::Race, site,
                         "a wait for phase " + llvm::Twine(phase - 1) +
                             " of the mbarrier in " + describe(place) +
                             " may pass early: nothing orders it after phase " +
                             llvm::Twine(phase - 2));
}

bool MBarrier::test(const Site &site, unsigned parity, Ordering ordering) {
  Warp &warp = *site.warp;
  Recorder *recorder = warp.cluster.recorder;
  if (phase % 2 == parity) {
    if (recorder)
      recorder->noteFailedWait();
    warp.notePoll(site, place, this, parity);
    return false;
  }
  if (recorder && phase != 0)
    recorder->noteWait(*this, time - 1);
  if (!warp.device.options.checkRaces)
    return true;
  if (warp.device.options.strict)
    checkWaitIsNotEarly(site);

  touch(site);
  Access wait =
      Accessor::forThread(warp, site.pc, firstLane(site.lanes), Access::Barrier)
          .access;
  wait.lanes = site.lanes;
  llvm::erase_if(waiters,
                 [&](const Access &other) { return other.warp == wait.warp; });
  waiters.push_back(wait);

  warp.order.acquire(site.lanes, completed.anyScope,
                     ordering.acquires ? Conveys::Visibility
                                       : Conveys::Execution);
  if (!ordering.acquires)
    warp.order.observed.join(completed.anyScope);
  if (ordering.acquires && ordering.scope != Scope::Cta)
    warp.order.acquire(site.lanes, completed.clusterScope);
  else
    warp.order.observed.join(completed.clusterScope);
  return true;
}

std::string MBarrier::describeWait(const Site &site, unsigned parity) const {
  std::string text =
      "phase " + std::to_string(phase) + " (parity " + std::to_string(parity) +
      ") of the mbarrier at " + toHex(place.getAddress()) + ", which lacks " +
      std::to_string(pending) + " of " + countOf(expected, "arrival");
  if (transactions > 0)
    text += " and " + countOf(transactions, "byte");
  else if (transactions < 0)
    text += " and has " + countOf(-transactions, "byte") + " too many";
  uint32_t known = site.warp->order.getLatest(site.lanes, agent);
  if (site.warp->device.options.checkRaces && phase >= 2 && known + 2 < time)
    text += "; it has been lapped, as two phases completed unseen";
  return text;
}

//===----------------------------------------------------------------------===//
// Asynchronous operations
//===----------------------------------------------------------------------===//

Accessor MBarrier::getAccessor(const Site &site, const Clock &issued,
                               unsigned flags) const {
  return Accessor::forAgent(*site.warp, site.pc, issued, agent, time, flags);
}

void MBarrier::complete(const Site &site, const Clock &known, uint32_t bytes,
                        uint32_t arrivals) {
  bool strict = site.warp->device.options.strict;
  if (!isValid) {
    if (strict)
      fail(site, "is invalidated before this operation signals it");
    return;
  }
  if (strict || bytes != 0)
    checkAccess(getAccessor(site, known, Access::Barrier), place,
                sizeof kMarker);
  gathering.anyScope.join(known);
  addTransactions(site, -int64_t{bytes});
  if (arrivals != 0)
    arrive(site, arrivals);
}

} // namespace gpuc::emulator
