//===- Replay.cpp - Runs recordings on modelled SMs -----------------------===//
//
// In each cycle, each sub-core issues for the warp that can issue and has gone
// longest without. A warp that issues a wait stands still until the time of
// what it waits for is known, and has come.
//
//===----------------------------------------------------------------------===//

#include "Profile/Replay.h"

#include "Profile/ReplayState.h"

#include "llvm/Support/MathExtras.h"

namespace gpuc::emulator {

static constexpr Cycle kNever = UINT64_MAX;

Replay::Replay(const Device &device, llvm::ArrayRef<Operation> operations,
               llvm::ArrayRef<Recording> clusters, unsigned residents)
    : geometry(device.geometry), code(device.kernel, operations),
      clusters(clusters), sms(geometry.ctasPerCluster), slots(residents),
      subcores(sms.size() * kSubcores),
      observer(device, sms.front(), residents,
               findSteadyState(llvm::ArrayRef(clusters.front().paths)
                                   .take_front(geometry.warpsPerCta),
                               operations)) {}

/// Ends the warp's blockage, if it is known when that will be.
bool Replay::unblock(TimedWarp &warp) {
  if (!warp.blockage)
    return true;
  const Blockage &blockage = *warp.blockage;
  if (blockage.mmas > warp.mmas->ends.size())
    return false;
  Cycle until = blockage.until;
  if (blockage.mmas != 0)
    until = warp.mmas->ends[blockage.mmas - 1] + blockage.mmaLatency;
  for (const Link &link : blockage.links) {
    const Event &event = warp.cluster->events[link.event];
    if (link.waits && event.missingSignals != 0)
      return false;
    if (link.waits)
      until = std::max(until, event.time);
  }
  if (warp.rank == 0)
    observer.noteWait(warp.seat, blockage.pc, {blockage.since, until});
  warp.resumesAt = until;
  warp.blockage.reset();
  return true;
}

Cycle Replay::getIssueTime(TimedWarp &warp) {
  if (!unblock(warp))
    return kNever;
  const Operation &operation = code.operations[warp.cursor.getStep().pc];
  return std::max(
      {warp.resumesAt, warp.cursor.getInputsTime(),
       sms[warp.rank].getIssueTime(operation, warp.seat % kSubcores)});
}

/// Returns the next cycle at which the sub-core may have something to issue.
Cycle Replay::runSubcore(std::vector<TimedWarp *> &warps) {
  Cycle next = kNever;
  TimedWarp *chosen = nullptr;
  for (TimedWarp *warp : warps) {
    Cycle time = getIssueTime(*warp);
    next = std::min(next, time);
    if (time <= now && (!chosen || warp->lastIssue < chosen->lastIssue))
      chosen = warp;
  }
  if (!chosen)
    return next;
  issue(*chosen);
  if (chosen->cursor.isAtEnd()) {
    if (chosen->rank == 0)
      observer.noteExit(chosen->seat, now + 1);
    --chosen->cluster->liveWarps;
    llvm::erase(warps, chosen);
  }
  return now + 1;
}

/// A path has one thread of control, so where some lanes of a warp wait for
/// others, the warp seems to wait for itself. The oldest wait then gives way.
void Replay::breakCycleOfWaits() {
  TimedWarp *oldest = nullptr;
  Cycle since = kNever;
  for (const std::vector<TimedWarp *> &warps : subcores) {
    for (TimedWarp *warp : warps) {
      if (warp->blockage && warp->blockage->since < since) {
        oldest = warp;
        since = warp->blockage->since;
      }
    }
  }
  if (oldest)
    oldest->blockage.reset();
}

void Replay::admit(unsigned slot) {
  const Recording &recording = clusters[admitted++];
  unsigned groupsPerCta =
      llvm::divideCeil(geometry.warpsPerCta, kWarpsPerWarpgroup);
  TimedCluster &cluster = slots[slot] = {.recording = &recording};
  cluster.events.resize(recording.numEvents);
  cluster.warpgroups.resize(sms.size() * groupsPerCta);
  for (auto [number, path] : llvm::enumerate(recording.paths)) {
    for (const Link &link : path.links)
      cluster.events[link.event].missingSignals += link.waits ? 0 : 1;
    unsigned rank = number / geometry.warpsPerCta;
    unsigned index = number % geometry.warpsPerCta;
    cluster.warps.push_back({&cluster, Cursor(code, path), rank, index,
                             slot * geometry.warpsPerCta + index,
                             &cluster.warpgroups[rank * groupsPerCta +
                                                 index / kWarpsPerWarpgroup]});
  }
  // Every path ends in an exit, so none is at its end yet.
  for (TimedWarp &warp : cluster.warps)
    subcores[warp.rank * kSubcores + warp.seat % kSubcores].push_back(&warp);
  cluster.liveWarps = cluster.warps.size();
}

Timing Replay::run() {
  while (true) {
    bool isFinished = true;
    for (auto [slot, cluster] : llvm::enumerate(slots)) {
      if (cluster.liveWarps == 0 && admitted < clusters.size())
        admit(slot);
      isFinished &= cluster.liveWarps == 0;
    }
    if (isFinished)
      break;
    observer.advance(now);
    Cycle next = kNever;
    for (std::vector<TimedWarp *> &warps : subcores)
      next = std::min(next, runSubcore(warps));
    if (next == kNever)
      breakCycleOfWaits();
    else
      now = next;
  }
  Timing timing = observer.finish(std::max(now, sms.front().getEnd()));
  timing.blocks = clusters.size();
  return timing;
}

/// Only ptxas knows the registers, unless the kernel divides them up itself.
static uint32_t estimateRegisters(const Device &device,
                                  const Recording &recording) {
  constexpr unsigned kGranule = 8;
  if (device.kernel.dividesRegisters())
    return std::max(device.entryRegisters, kGranule);
  unsigned live = countLiveRegisters(device.kernel, recording.paths.front());
  return std::max<uint32_t>(
      std::min<uint32_t>(llvm::alignTo(live, kGranule), device.entryRegisters),
      kGranule);
}

Timing replay(const Device &device, llvm::ArrayRef<Operation> operations,
              llvm::ArrayRef<Recording> clusters) {
  uint64_t residents = std::clamp<uint64_t>(
      device.getCtasPerSm(estimateRegisters(device, clusters.front())), 1,
      clusters.size());
  return Replay(device, operations, clusters, residents).run();
}

} // namespace gpuc::emulator
