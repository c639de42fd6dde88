//===- Warp.h - Thirty-two threads that share instructions ------*- C++ -*-===//
//
// Lanes at the same instruction form a fragment, and run together. A branch
// may split a fragment; the one at the lowest address runs first, so the parts
// usually meet again where the paths join. Nothing relies on that: an
// instruction that needs several lanes gathers them, and a lane that polls
// gives way to the others.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_WARP_H
#define GPUC_LIB_EMULATOR_WARP_H

#include "AsyncGroups.h"
#include "Context.h"
#include "Memory.h"

namespace gpuc::emulator {

class MBarrier;
struct Cluster;
struct Device;

/// Why lanes are blocked, and how they go on.
struct Wait {
  /// Tried for each blocked fragment until it returns true, having finished the
  /// instruction.
  std::function<bool(Context &)> resume;
  /// Completes "waits for ...".
  std::function<std::string()> describe;
};

struct Fragment {
  enum class State : uint8_t {
    Ready,
    /// Ready again in the warp's next turn.
    Yielded,
    /// At a convergent instruction that other lanes have yet to reach.
    Gathering,
    Waiting,
  };

  uint32_t pc = 0;
  LaneMask lanes = 0;
  State state = State::Ready;
  std::shared_ptr<const Wait> wait;
};

/// What each lane has of its own, besides registers.
struct Thread {
  struct Frame {
    const Function *function = nullptr;
    /// Null for the kernel itself.
    const CallSite *site = nullptr;
    uint32_t returnPc = 0;
    /// The local address of the frame, and the stack's size before it.
    uint32_t base = 0;
    uint32_t previousSize = 0;
    /// The registers of an outer call of the same function.
    std::vector<std::pair<uint32_t, bool>> savedRows;
  };

  /// Returns the local address of `bytes` new bytes, or 0 if they do not fit.
  uint32_t grow(uint64_t bytes, uint32_t alignment);
  void shrink(uint32_t size);

  Region stack{Space::Local, kLocalBase, 0, false};
  std::vector<Frame> frames;
};

/// Tells a warp that spins in vain from one that works.
struct Polling {
  /// The count of progress that the other fields refer to.
  uint64_t progress = 0;
  LaneMask lanes = 0;
  uint64_t count = 0;
  /// Set once it is certain that only another warp can end the loop.
  bool isSpinning = false;
  bool pollsGlobalMemory = false;
  uint64_t registerHash = 0;
  /// The latest distinct polls: hashes of an instruction and an address.
  std::array<uint64_t, 16> recent = {};
  unsigned nextRecent = 0;

  /// The last poll that failed.
  Site site;
  Place place;
  const MBarrier *barrier = nullptr;
  unsigned parity = 0;
};

struct Warp {
  Warp(Cta &cta, unsigned index);

  /// Executes up to `budget` instructions, and returns how many.
  unsigned run(unsigned budget);

  //===--------------------------------------------------------------------===//
  // For actions
  //===--------------------------------------------------------------------===//

  /// The lanes at the current instruction, whatever their predicate.
  LaneMask getRunning() const { return running; }
  void jump(LaneMask lanes, uint32_t target);
  void exit(LaneMask lanes);
  /// Blocks the active lanes, unless `wait` lets them go on at once.
  void block(Context &context, Wait wait);
  /// Ends the turn of the running lanes after this instruction.
  void yield();
  /// Notes a look at `place` that changed nothing. If `barrier` is given, the
  /// look is known to have failed.
  void notePoll(const Site &site, Place place,
                const MBarrier *barrier = nullptr, unsigned parity = 0);
  /// Notes a change to `space` that a polling warp may be waiting for.
  void noteProgress(Space space);
  /// Reports a use of something uninitialised, and stops this warp. The others
  /// go on for a while: a race that they reveal is the better report.
  void freeze(const Site &site, const llvm::Twine &message,
              const llvm::Twine &note = "");

  /// The instructions at which the active lanes of `context` met.
  llvm::SmallVector<Fragment, 1> getMeeting(const Context &context) const;
  Thread &getThread(unsigned lane);

  //===--------------------------------------------------------------------===//
  // For the scheduler
  //===--------------------------------------------------------------------===//

  /// Lets blocked lanes go on if they can.
  void resumeWaiters();
  /// Whether each lane is blocked or has been polling in vain.
  bool isIdle() const;
  /// Whether each lane is blocked or is certain to poll forever.
  bool isStuck() const;
  bool waitsOnGlobalMemory() const;
  /// A paragraph for each fragment.
  std::string describeState();

  Cta &cta;
  Cluster &cluster;
  Device &device;
  /// Within the CTA.
  const unsigned index;
  const uint16_t indexInCluster;
  /// The lanes that exist and have not exited.
  LaneMask live;
  bool isFrozen = false;
  RegisterFile registers;
  WarpOrder order;

  AsyncGroups copies;
  /// For each lane that has issued a bulk store.
  std::vector<std::unique_ptr<BulkGroups>> bulkGroups;
  MmaGroups mmas;
  /// The lanes that have arrived at the cluster's barrier but not yet waited,
  /// and those among them whose phase is not complete.
  LaneMask clusterArrived = 0;
  LaneMask clusterPending = 0;
  /// Registers per thread, and how often `setmaxnreg` has run.
  uint32_t registerLimit = 0;
  unsigned registerChanges = 0;

private:
  bool runGathered();
  uint32_t pickFragment();
  void step();
  bool gather(const Instruction &instruction, LaneMask active);
  void execute(uint32_t at, LaneMask active);
  uint64_t getProgress() const;
  bool arePollersAlone() const;

  /// The fragment being run, which is not in `fragments`.
  uint32_t pc = 0;
  LaneMask running = 0;
  Fragment::State runningState = Fragment::State::Ready;
  /// Set when the choice of fragment must be made again.
  bool mustReschedule = false;
  bool mayGather = false;
  llvm::SmallVector<Fragment, 2> fragments;
  /// The gathered fragments whose instruction is being executed.
  llvm::SmallVector<Fragment, 1> meeting;
  /// For each gathering lane, the lanes that it waits for.
  Lanes<LaneMask> awaited = {};
  std::vector<Thread> threads;
  Polling polling;
};

inline Site getSite(const Context &context) {
  return {&context.warp, context.pc, context.active};
}
inline Site getSite(const Context &context, unsigned lane) {
  return {&context.warp, context.pc, laneBit(lane)};
}

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_WARP_H
