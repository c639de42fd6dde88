//===- Replay.cpp - Runs recordings on modelled SMs -----------------------===//
//
// In each cycle, each sub-core issues for the warp that can issue and has gone
// longest without. A warp that issues a wait stands still until the time of
// what it waits for is known, and has come.
//
//===----------------------------------------------------------------------===//

#include "Profile/Replay.h"

#include "Machine.h"
#include "Profile/Cursor.h"
#include "Profile/Observer.h"

#include "llvm/Support/MathExtras.h"

namespace gpuc::emulator {

using Kind = Operation::Kind;

static constexpr Cycle kNever = UINT64_MAX;

namespace {

struct Event {
  unsigned missingSignals = 0;
  Cycle time = 0;
};

/// Copies that complete in groups, in order.
struct CopyGroups {
  void add(Cycle done) { latest = std::max(latest, done); }
  void commit() { commits.push_back(latest); }
  Cycle getCompletion(uint64_t pending) const {
    return pending < commits.size() ? commits[commits.size() - 1 - pending] : 0;
  }

  Cycle latest = 0;
  std::vector<Cycle> commits;
};

/// A warpgroup's wgmmas. Each enters the queue when its fourth warp issues it.
struct MmaStream {
  std::array<uint32_t, kWarpsPerWarpgroup> issued = {};
  /// When each leaves the tensor cores.
  std::vector<Cycle> ends;
};

/// What keeps a warp at an instruction that it has issued.
struct Blockage {
  uint32_t pc = 0;
  Cycle since = 0;
  Cycle until = 0;
  /// Those that wait are for events.
  llvm::ArrayRef<Link> links;
  /// So many of the warpgroup's wgmmas must have ended, so long ago.
  uint32_t mmas = 0;
  unsigned mmaLatency = 0;
};

struct TimedCluster;

struct TimedWarp {
  TimedCluster *cluster;
  Cursor cursor;
  unsigned rank;
  /// Within the CTA, and within the SM.
  unsigned index;
  unsigned seat;
  MmaStream *mmas;

  Cycle lastIssue = 0;
  Cycle resumesAt = 0;
  std::optional<Blockage> blockage;
  /// When its accesses to shared memory have had their wavefronts.
  Cycle sharedDone = 0;
  CopyGroups copies;
  CopyGroups bulkStores;
  CommitQueue mmaCommits;
  /// The first wgmma of the open group, which is blamed for a full queue.
  std::optional<uint32_t> firstMma;
  /// When each of its tcgen05 MMAs and copies ends, and its last load or store
  /// of tensor memory.
  std::vector<Cycle> tensorEnds;
  Cycle tensorMemoryDone = 0;
};

struct TimedCluster {
  const Recording *recording = nullptr;
  std::vector<Event> events;
  std::vector<MmaStream> warpgroups;
  std::vector<TimedWarp> warps;
  unsigned liveWarps = 0;
};

class Replay {
public:
  Replay(const Device &device, llvm::ArrayRef<Operation> operations,
         llvm::ArrayRef<Recording> clusters, unsigned residents);

  Timing run();

private:
  void admit(unsigned slot);
  Cycle runSubcore(std::vector<TimedWarp *> &warps);
  Cycle getIssueTime(TimedWarp &warp);
  bool unblock(TimedWarp &warp);
  void breakCycleOfWaits();

  void issue(TimedWarp &warp);
  Cycle perform(TimedWarp &warp, const Step &step);
  Cycle access(TimedWarp &warp, const Step &step, Kind kind);
  Cycle transfer(TimedWarp &warp, const Step &step, Unit direction,
                 unsigned rank);
  void deliver(TimedWarp &warp, const Step &step);
  void issueMma(TimedWarp &warp, const Step &step);
  void issueTensor(TimedWarp &warp, const Step &step);
  Cycle compute(TimedWarp &warp, const Operation &operation);
  void synchronize(TimedWarp &warp, Cycle time);
  Blockage &block(TimedWarp &warp);

  const Geometry &geometry;
  Code code;
  const llvm::ArrayRef<Recording> clusters;
  size_t admitted = 0;

  /// By rank.
  std::vector<Sm> sms;
  std::vector<TimedCluster> slots;
  /// The live warps of each sub-core of each SM.
  std::vector<std::vector<TimedWarp *>> subcores;
  Observer observer;
  Cycle now = 0;
};

} // namespace

Replay::Replay(const Device &device, llvm::ArrayRef<Operation> operations,
               llvm::ArrayRef<Recording> clusters, unsigned residents)
    : geometry(device.geometry), code(device.kernel, operations),
      clusters(clusters), sms(geometry.ctasPerCluster), slots(residents),
      subcores(sms.size() * kSubcores),
      observer(device, sms.front(), residents,
               findSteadyState(llvm::ArrayRef(clusters.front().paths)
                                   .take_front(geometry.warpsPerCta),
                               operations)) {}

//===----------------------------------------------------------------------===//
// Instructions
//===----------------------------------------------------------------------===//

static void signal(TimedWarp &warp, const Link &link, Cycle time) {
  Event &event = warp.cluster->events[link.event];
  --event.missingSignals;
  event.time = std::max(event.time, time + h100::kBarrierLatency);
}

Blockage &Replay::block(TimedWarp &warp) {
  return warp.blockage.emplace(Blockage{warp.cursor.getStep().pc, now + 1});
}

/// Makes the instruction's arrivals at `time`, and begins its waits.
void Replay::synchronize(TimedWarp &warp, Cycle time) {
  llvm::ArrayRef<Link> links = warp.cursor.getLinks();
  for (const Link &link : links) {
    if (link.waits)
      block(warp).links = links;
    else
      signal(warp, link,
             time + (link.rank == warp.rank ? 0 : h100::kRemoteLatency));
  }
}

/// Returns when a load's data has arrived.
Cycle Replay::access(TimedWarp &warp, const Step &step, Kind kind) {
  Sm &sm = sms[warp.rank];
  Cycle done = sm.bookShared(now, std::max<unsigned>(step.wavefronts, 1)).end;
  warp.sharedDone = done;
  if (step.amount == 0)
    return done + h100::kSharedLatency - 1;
  Unit direction =
      kind == Kind::Load || kind == Kind::Copy ? Unit::Inbound : Unit::Outbound;
  return sm.bookGlobal(direction, now, step.amount).end + h100::kGlobalLatency;
}

/// Sends a bulk copy over a link of the SM of `rank`. Returns when it is done.
Cycle Replay::transfer(TimedWarp &warp, const Step &step, Unit direction,
                       unsigned rank) {
  Booking time = sms[rank].bookGlobal(direction, now, step.amount);
  if (rank == 0)
    observer.noteAsynchronous(direction, warp.seat, step.pc, time);
  return time.end + h100::kBulkLatency;
}

/// A multicast copy takes the link of each SM that receives it.
void Replay::deliver(TimedWarp &warp, const Step &step) {
  llvm::SmallDenseMap<unsigned, Cycle> arrivals;
  for (const Link &link : warp.cursor.getLinks()) {
    unsigned rank = code.operations[step.pc].isPaired ? warp.rank : link.rank;
    auto [arrival, isNew] = arrivals.try_emplace(rank);
    if (isNew)
      arrival->second = transfer(warp, step, Unit::Inbound, rank);
    signal(warp, link, arrival->second);
  }
}

void Replay::issueMma(TimedWarp &warp, const Step &step) {
  MmaStream &stream = *warp.mmas;
  uint32_t issued = ++stream.issued[warp.index % kWarpsPerWarpgroup];
  uint32_t first = warp.firstMma.value_or(step.pc);
  warp.firstMma = first;
  if (issued >= h100::kMmaQueueDepth)
    warp.blockage = {.pc = first,
                     .since = now + 1,
                     .mmas = issued - h100::kMmaQueueDepth + 1};
  if (*llvm::min_element(stream.issued) == stream.ends.size())
    return;
  Booking time = sms[warp.rank].bookMma(code.operations[step.pc], now);
  stream.ends.push_back(time.end);
  if (warp.rank == 0)
    observer.noteAsynchronous(Unit::Tensor, warp.seat, step.pc, time);
}

void Replay::issueTensor(TimedWarp &warp, const Step &step) {
  Operation operation = code.operations[step.pc];
  if (operation.kind == Kind::TensorMma) {
    operation.cycles = step.amount;
    operation.wavefronts = step.wavefronts;
  }
  Cycle end = 0;
  for (unsigned member = 0; member <= unsigned{operation.isPaired}; ++member) {
    unsigned rank = warp.rank ^ member;
    Booking time = sms[rank].bookMma(operation, now);
    end = std::max(end, time.end);
    if (rank == 0)
      observer.noteAsynchronous(Unit::Tensor, warp.seat, step.pc, time);
  }
  std::vector<Cycle> &ends = warp.tensorEnds;
  ends.push_back(end);
  if (ends.size() >= h100::kMmaQueueDepth)
    block(warp).until = ends[ends.size() - h100::kMmaQueueDepth];
}

Cycle Replay::compute(TimedWarp &warp, const Operation &operation) {
  Cycle done =
      sms[warp.rank]
          .book(operation.unit, warp.seat % kSubcores, now, operation.cycles)
          .begin +
      operation.latency;
  if (operation.unit == Unit::TensorMemory)
    warp.tensorMemoryDone = std::max(warp.tensorMemoryDone, done);
  return done;
}

/// Returns when the instruction's results can be used.
Cycle Replay::perform(TimedWarp &warp, const Step &step) {
  const Operation &operation = code.operations[step.pc];
  uint64_t pending = code.kernel.instructions[step.pc].constant;
  switch (operation.kind) {
  case Kind::Folded:
    llvm_unreachable("a folded instruction is no node of its region");
  case Kind::Compute:
    if (operation.unit == Unit::Issue)
      break;
    return compute(warp, operation);
  case Kind::Load:
  case Kind::Store:
  case Kind::Atomic:
    return access(warp, step, operation.kind);
  case Kind::Branch:
    if (warp.cursor.jumps())
      warp.resumesAt = now + h100::kTakenBranchCycles;
    break;
  case Kind::Synchronize:
  case Kind::ClusterWait:
    synchronize(warp, std::max(now, warp.sharedDone));
    break;
  case Kind::ClusterArrive:
    synchronize(warp, std::max(now, warp.sharedDone) +
                          (sms.size() > 1 ? h100::kRemoteLatency : 0));
    break;

  case Kind::Copy:
    warp.copies.add(access(warp, step, operation.kind));
    break;
  case Kind::CopyCommit:
    warp.copies.commit();
    break;
  case Kind::CopyWait:
    block(warp).until = warp.copies.getCompletion(pending);
    break;
  case Kind::CopyWaitAll:
    warp.copies.commit();
    block(warp).until = warp.copies.latest;
    break;
  case Kind::CopyArrive:
    synchronize(warp, std::max(now, warp.copies.latest));
    break;

  case Kind::BulkLoad:
    deliver(warp, step);
    break;
  case Kind::BulkStore:
    warp.bulkStores.add(transfer(warp, step, Unit::Outbound, warp.rank));
    break;
  case Kind::BulkCommit:
    warp.bulkStores.commit();
    break;
  case Kind::BulkWait:
    block(warp).until = warp.bulkStores.getCompletion(pending);
    break;
  case Kind::BulkWaitRead:
    // The source has been read before the data's trip to L2.
    block(warp).until = std::max<Cycle>(warp.bulkStores.getCompletion(pending),
                                        h100::kGlobalLatency) -
                        h100::kGlobalLatency;
    break;

  case Kind::Mma:
    issueMma(warp, step);
    break;
  case Kind::MmaCommit:
    warp.firstMma.reset();
    warp.mmaCommits.commit(warp.mmas->issued[warp.index % kWarpsPerWarpgroup]);
    break;
  case Kind::MmaWait:
    warp.blockage = {.pc = step.pc,
                     .since = now + 1,
                     .mmas = warp.mmaCommits.getCompleted(pending),
                     .mmaLatency = h100::kMmaLatency};
    break;

  case Kind::TensorMma:
  case Kind::TensorCopy:
    issueTensor(warp, step);
    break;
  case Kind::TensorCommit:
    synchronize(
        warp, warp.tensorEnds.empty()
                  ? now
                  : std::max(now, warp.tensorEnds.back() + h100::kMmaLatency));
    break;
  case Kind::TensorWait:
    block(warp).until = warp.tensorMemoryDone;
    break;
  }
  return now + operation.latency;
}

void Replay::issue(TimedWarp &warp) {
  const Step &step = warp.cursor.getStep();
  unsigned cycles = step.isSkipped ? 1 : code.operations[step.pc].slots;
  sms[warp.rank].book(Unit::Issue, warp.seat % kSubcores, now, cycles);
  warp.lastIssue = now;
  if (warp.rank == 0 && !step.isSkipped)
    observer.noteIssue(warp.seat, step.pc, now,
                       warp.cluster->recording == &clusters.front());
  warp.cursor.advance(step.isSkipped ? now : perform(warp, step));
}

//===----------------------------------------------------------------------===//
// Scheduling
//===----------------------------------------------------------------------===//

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
  if (llvm::any_of(device.kernel.forms, [](llvm::StringRef form) {
        return form.starts_with("setmaxnreg");
      }))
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
