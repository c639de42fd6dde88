//===- Clock.h - Vector clocks for happens-before ---------------*- C++ -*-===//
//
// An *actor* is anything that accesses memory: a thread, or an *agent* that
// stands for a stream of asynchronous operations. Each access is stamped with
// its actor's time, and a Clock says up to what time each actor's accesses are
// known to have happened. Synchronisation joins clocks. Waiting for an
// asynchronous operation is learning its agent's time.
//
// Clocks are dense over the actors of one cluster, in blocks of 32. Block 0
// summarises other clusters (see Handoff.h), the warps come next, and agents
// are added as they are needed.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_CLOCK_H
#define GPUC_LIB_EMULATOR_CLOCK_H

#include "Instruction.h"

#include <vector>

namespace gpuc::emulator {

/// Some of the 32 actors of one block.
struct Actors {
  uint16_t block = 0;
  LaneMask lanes = 0;

  explicit operator bool() const { return lanes != 0; }
};

/// The latest times of one actor that are known, in four senses.
struct alignas(16) Knowledge {
  /// Its accesses have been performed. Relaxed synchronisation conveys this
  /// much, which suffices to overwrite what the actor read.
  uint32_t executed = 0;
  /// Its writes are visible too.
  uint32_t visible = 0;
  /// A proxy fence has followed its accesses to shared, or to global, memory.
  uint32_t sharedFenced = 0;
  uint32_t globalFenced = 0;
};

/// What a synchronising operation conveys.
enum class Conveys : uint8_t { Execution, Visibility };

class Clock {
public:
  Knowledge get(unsigned block, unsigned lane) const {
    size_t index = size_t{block} * kWarpSize + lane;
    return index < entries.size() ? entries[index] : Knowledge();
  }
  /// The latest `executed` among the actors.
  uint32_t getLatest(Actors actors) const;
  unsigned getNumBlocks() const { return entries.size() / kWarpSize; }
  bool empty() const { return entries.empty(); }

  void advance(Actors actors, uint32_t time,
               Conveys conveys = Conveys::Visibility);
  void join(const Clock &other, Conveys conveys = Conveys::Visibility);
  /// Keeps only what both clocks know.
  void meet(const Clock &other);
  /// Marks as fenced all that this clock or `also` knows to have executed.
  void fenceProxy(const Clock &also, bool shared, bool global);

private:
  Knowledge *getBlock(unsigned block);

  std::vector<Knowledge> entries;
};

/// The clocks of a warp's threads. Lanes that have synchronised alike share
/// one. All lanes share one time, which advances whenever any of them releases.
class WarpOrder {
public:
  /// A disabled order keeps every clock empty, and costs next to nothing.
  WarpOrder(uint16_t block, bool enabled, bool strict)
      : block(block), enabled(enabled), strict(strict) {
    groups.push_back({kAllLanes, {}});
  }

  uint16_t getBlock() const { return block; }
  uint32_t getTime() const { return time; }
  /// Accesses of any lane before this time have executed.
  uint32_t getConvergenceTime() const { return convergedAt; }
  const Clock &getClock(unsigned lane) const;
  /// What any lane knows. The result may live in `scratch`.
  const Clock &getJointClock(Clock &scratch) const;
  /// The latest time of `actors` that any of the lanes knows to have executed.
  uint32_t getLatest(LaneMask lanes, Actors actors) const;

  /// Adds to `into` all that the lanes have done and know.
  void release(LaneMask lanes, Clock &into,
               Conveys conveys = Conveys::Visibility);
  /// The same into a new clock, for an asynchronous operation to carry.
  Clock snapshot(LaneMask lanes);
  void acquire(LaneMask lanes, const Clock &from,
               Conveys conveys = Conveys::Visibility);
  /// The lanes learn that `actors` have reached `until`.
  void learn(LaneMask lanes, Actors actors, uint32_t until,
             Conveys conveys = Conveys::Visibility);
  /// Each lane learns that its own agent in `agents` has reached `until`. This
  /// keeps the lanes' clocks together, which `learn` could not.
  void learnOwn(Actors agents, uint32_t until);
  /// The lanes whose own agent in `agentBlock` is known to have reached
  /// `until`.
  LaneMask getOwnKnown(uint16_t agentBlock, uint32_t until) const;
  /// `bar.warp.sync`
  void synchronize(LaneMask lanes);
  /// Each of the lanes learns what the others have acquired, but not what they
  /// have done.
  void share(LaneMask lanes);
  /// Notes that the whole warp executes one instruction together.
  void converge() { convergedAt = ++time; }
  void fenceProxy(LaneMask lanes, bool shared, bool global);

  /// What release fences have gathered for later relaxed writes to publish, at
  /// any scope and at the scope of the device.
  Clock fenced;
  Clock fencedForDevice;
  /// What relaxed reads have observed, for a later acquire fence to acquire.
  Clock observed;

private:
  struct Group {
    LaneMask lanes;
    Clock clock;
  };

  /// Applies `change` to the clocks of these lanes and no others.
  template <typename Change>
  void update(LaneMask lanes, Change change);

  /// Gives these lanes one clock.
  void assign(LaneMask lanes, Clock clock);

  void addOwn(LaneMask lanes, Clock &into, Conveys conveys) const;

  llvm::SmallVector<Group, 2> groups;
  /// What `learnOwn` was told; block 0 before that.
  uint16_t ownBlock = 0;
  Lanes<uint32_t> ownTimes = {};
  uint32_t time = 1;
  uint32_t convergedAt = 1;
  uint16_t block;
  bool enabled;
  bool strict;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_CLOCK_H
