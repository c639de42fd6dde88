//===- ReplayState.h - The warps of a replay --------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_REPLAYSTATE_H
#define GPUC_LIB_EMULATOR_PROFILE_REPLAYSTATE_H

#include "Machine.h"
#include "Profile/Cursor.h"
#include "Profile/Observer.h"

namespace gpuc::emulator {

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
  // Replay.cpp: which warp issues when.
  void admit(unsigned slot);
  Cycle runSubcore(std::vector<TimedWarp *> &warps);
  Cycle getIssueTime(TimedWarp &warp);
  bool unblock(TimedWarp &warp);
  void breakCycleOfWaits();

  // ReplayInstructions.cpp: what that does.
  void issue(TimedWarp &warp);
  Cycle perform(TimedWarp &warp, const Step &step);
  Cycle access(TimedWarp &warp, const Step &step, Operation::Kind kind);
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

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_REPLAYSTATE_H
