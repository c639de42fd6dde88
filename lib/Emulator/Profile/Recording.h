//===- Recording.h - What the warps of a cluster did ------------*- C++ -*-===//
//
// The emulator's order of events is random, so a recording keeps none of it:
// only each warp's path, and which steps wait for which others.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_RECORDING_H
#define GPUC_LIB_EMULATOR_PROFILE_RECORDING_H

#include "Profile/Operation.h"

#include "Instruction.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/FunctionExtras.h"

#include <optional>

namespace gpuc::emulator {

class MBarrier;
struct Warp;

/// One instruction of a warp.
struct Step {
  uint32_t pc = 0;
  /// The bytes that it moves to or from global memory, or by a bulk copy. For a
  /// tcgen05 MMA, its cycles.
  uint32_t amount : 23 = 0;
  uint32_t wavefronts : 8 = 0;
  /// No lane's predicate held.
  uint32_t isSkipped : 1 = 0;
};

/// Ties a step to an event: a phase of an mbarrier, or one use of another
/// barrier. An event happens once all the steps that signal it are complete.
struct Link {
  uint32_t step = 0;
  uint32_t event = 0;
  /// The CTA that holds the barrier.
  uint16_t rank = 0;
  bool waits = false;

  auto operator<=>(const Link &) const = default;
};

struct Path {
  std::vector<Step> steps;
  /// Sorted and distinct, once the recording is finished.
  std::vector<Link> links;
};

struct Recording {
  /// By the warp's index in the cluster.
  std::vector<Path> paths;
  uint32_t numEvents = 0;
};

class Recorder {
public:
  Recorder(llvm::ArrayRef<Operation> operations, unsigned numWarps);

  /// Adds a step, to which the calls below refer. The reference lasts until the
  /// next step.
  Step &addStep(const Warp &warp, uint32_t pc, LaneMask active);

  /// The step contributes to the barrier's phase of this time.
  void noteSignal(const MBarrier &barrier, uint32_t time, unsigned rank);
  void noteWait(const MBarrier &barrier, uint32_t time);
  void noteFailedWait();
  void noteNamedBarrier(unsigned index, bool isFirst, bool waits);
  /// Makes a deferred completion count as part of the step.
  llvm::unique_function<void()> bind(llvm::unique_function<void()> complete);

  Recording finish();

private:
  struct Cursor {
    unsigned warp = 0;
    unsigned rank = 0;
    uint32_t step = 0;
  };
  struct WarpState {
    /// The step of a wait that failed, if only its loop has run since.
    std::optional<uint32_t> failedWait;
    /// How often each lane has arrived at the cluster's barrier.
    Lanes<uint32_t> clusterArrivals = {};
  };

  uint32_t getEvent(const void *barrier, uint32_t phase);
  void link(uint32_t event, unsigned rank, bool waits);

  llvm::ArrayRef<Operation> operations;
  Recording recording;
  std::vector<WarpState> warps;
  Cursor current;
  llvm::DenseMap<std::pair<const void *, uint32_t>, uint32_t> events;
  /// The event of each named barrier's latest use, by rank and number.
  llvm::DenseMap<std::pair<unsigned, unsigned>, uint32_t> namedEvents;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_RECORDING_H
