//===- MBarrier.h - The state of an mbarrier --------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_MBARRIER_H
#define GPUC_LIB_EMULATOR_MBARRIER_H

#include "Handoff.h"
#include "Memory.h"

namespace gpuc::emulator {

/// An mbarrier lives beside shared memory, which holds only a marker that shows
/// whether it has been overwritten. It is also the agent of the asynchronous
/// operations that signal it: their time is that of the phase they land in.
class MBarrier {
public:
  static constexpr uint32_t kMaxCount = (1U << 20) - 1;

  /// `mbarrier.init`, by the site's first lane.
  static void initialize(const Site &site, Place place, uint32_t count);
  /// The barrier at `place`. Reports, and returns null, unless there is one
  /// whose initialisation the site's first lane knows of.
  static MBarrier *find(const Site &site, Place place);

  void invalidate(const Site &site);
  /// `fence.mbarrier_init`
  void fenceInitialization(const Site &site);

  //===--------------------------------------------------------------------===//
  // Threads
  //===--------------------------------------------------------------------===//

  /// Adds what the site's lanes know to the current phase. Call before arrive.
  void release(const Site &site, Ordering ordering);
  void arrive(const Site &site, uint32_t count);
  /// Lowers the count that later phases expect.
  void drop(const Site &site, uint32_t count);
  /// Adds to the pending count, for arrivals that will be made later.
  void addPending(const Site &site, uint32_t count);
  /// Expect-tx if positive, complete-tx if negative.
  void addTransactions(const Site &site, int64_t bytes);

  /// Whether the phase of this parity is complete. If so, the lanes acquire it.
  bool test(const Site &site, unsigned parity, Ordering ordering);
  uint32_t getPhase() const { return phase; }
  uint32_t getPending() const { return pending; }
  /// What lanes that poll for `parity` are waiting for.
  std::string describeWait(const Site &site, unsigned parity) const;

  //===--------------------------------------------------------------------===//
  // Asynchronous operations, at the moment they complete
  //===--------------------------------------------------------------------===//

  /// An access that waiting for the current phase will cover.
  Accessor getAccessor(const Site &site, const Clock &issued,
                       unsigned flags) const;
  /// Completes `bytes` transactions and makes `arrivals` arrivals. Whoever
  /// waits for the phase learns `known`.
  void complete(const Site &site, const Clock &known, uint32_t bytes,
                uint32_t arrivals);

private:
  void fail(const Site &site, const llvm::Twine &message) const;
  void touch(const Site &site) const;
  void noteChange(const Site &site);
  void checkWaitersKeepUp(const Site &site);
  void checkWaitIsNotEarly(const Site &site) const;

  Place place;
  bool isValid = false;
  uint32_t phase = 0;
  uint32_t expected = 0;
  uint32_t pending = 0;
  int64_t transactions = 0;

  Access initialization;
  bool isInitializationFenced = false;
  Actors agent;
  /// The agent's time during the current phase. It survives reinitialisation.
  uint32_t time = 0;

  struct Clocks {
    Clock anyScope;
    /// What other CTAs released, if only `.cluster` scope may acquire it.
    Clock clusterScope;
  };
  Clocks gathering;
  Clocks completed;
  /// The last wait of each warp that has seen the previous phase complete.
  llvm::SmallVector<Access, 4> waiters;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_MBARRIER_H
