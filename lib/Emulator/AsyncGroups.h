//===- AsyncGroups.h - Operations that complete in groups -------*- C++ -*-===//
//
// `cp.async`, bulk stores and wgmma are committed in groups, which complete in
// order. Copies are performed as late as they can be: when something waits.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_ASYNCGROUPS_H
#define GPUC_LIB_EMULATOR_ASYNCGROUPS_H

#include "Clock.h"

#include "llvm/ADT/FunctionExtras.h"

#include <deque>

namespace gpuc::emulator {

/// Beyond this many, the oldest copy is performed without a wait, to bound the
/// memory. It still counts as in flight.
inline constexpr size_t kMaxInFlight = 256;

/// The times at which groups were committed, oldest first.
class CommitQueue {
public:
  void commit(uint32_t time) {
    // No wait leaves this many groups pending, so the oldest can go.
    constexpr size_t kMaxGroups = 256;
    if (times.size() == 2 * kMaxGroups)
      times.erase(times.begin(), times.begin() + kMaxGroups);
    times.push_back(time);
  }

  /// The time up to which all is complete once at most `pending` groups are
  /// not.
  uint32_t getCompleted(uint64_t pending) const {
    return pending < times.size() ? times[times.size() - 1 - pending] : 0;
  }

private:
  std::vector<uint32_t> times;
};

/// A warp's `cp.async` operations. Each lane has an agent, whose time counts
/// the warp's copy instructions.
struct AsyncGroups {
  struct Copy {
    uint32_t time;
    /// The lanes that have yet to perform it.
    LaneMask lanes;
    llvm::unique_function<void(LaneMask)> perform;
  };

  /// Performs the lanes' copies up to `until`.
  void flush(LaneMask lanes, uint32_t until) {
    for (Copy &copy : pending) {
      if (copy.time > until)
        break;
      if (LaneMask due = copy.lanes & lanes)
        copy.perform(due);
      copy.lanes &= ~lanes;
    }
    std::erase_if(pending, [](const Copy &copy) { return copy.lanes == 0; });
  }

  /// Block 0 until the first copy.
  uint16_t block = 0;
  uint32_t time = 0;
  std::vector<Copy> pending;
  /// One for each lane, or none before the first commit.
  std::vector<CommitQueue> commits;
};

/// One thread's bulk stores. Their reads and writes have separate agents, as
/// `wait_group.read` covers only the reads. Time counts operations.
struct BulkGroups {
  void flush(uint32_t until) {
    for (; time - pending.size() < until; pending.pop_front())
      pending.front()();
  }

  Actors reader;
  Actors writer;
  uint32_t time = 0;
  std::deque<llvm::unique_function<void()>> pending;
  CommitQueue commits;
  /// Whether the last wait asked to leave some groups in flight.
  bool leavesPending = false;
};

/// A warp's wgmmas. Time counts them, alike in all four warps of a warpgroup.
struct MmaGroups {
  struct Issue {
    uint32_t time;
    uint32_t pc;
    /// The time of each warp of the warpgroup when it issued this wgmma.
    std::array<uint32_t, 4> warpTimes;
  };

  uint32_t time = 0;
  CommitQueue commits;
  /// Those in flight, oldest first.
  std::vector<Issue> pending;
  /// Whether `wgmma.fence` has run since the last commit.
  bool isFenced = false;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_ASYNCGROUPS_H
