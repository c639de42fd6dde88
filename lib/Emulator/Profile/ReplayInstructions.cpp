//===- ReplayInstructions.cpp - What an instruction does to time ----------===//

#include "Profile/ReplayState.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ErrorHandling.h"

namespace gpuc::emulator {

using Kind = Operation::Kind;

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

} // namespace gpuc::emulator
