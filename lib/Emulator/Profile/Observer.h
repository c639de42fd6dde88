//===- Observer.h - Takes the figures of a replay ---------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_OBSERVER_H
#define GPUC_LIB_EMULATOR_PROFILE_OBSERVER_H

#include "Profile/Paths.h"
#include "Profile/Sm.h"

#include "gpuc/Emulator/Profile.h"

#include "llvm/ADT/StringMap.h"

#include <map>

namespace gpuc::emulator {

struct Device;

/// Watches the first SM. A warp is known by its seat there: its index in the
/// CTA, plus the warps of the resident CTAs before that one.
class Observer {
public:
  /// `steadyState` refers to the first CTA.
  Observer(const Device &device, const Sm &sm, unsigned residentCtas,
           std::optional<SteadyState> steadyState);

  /// Call before anything issues at a new time.
  void advance(Cycle now);
  void noteIssue(unsigned seat, uint32_t pc, Cycle now, bool isFirstCta);
  /// The warp stood at the instruction for this long.
  void noteWait(unsigned seat, uint32_t pc, Booking time);
  void noteExit(unsigned seat, Cycle now);
  /// The warp's instruction takes the tensor cores, or a link to L2.
  void noteAsynchronous(Unit unit, unsigned seat, uint32_t pc, Booking time);

  Timing finish(Cycle end);

private:
  /// Totals since the launch began.
  struct Snapshot {
    Cycle time = 0;
    Work work = {};
    /// By instruction and seat.
    std::map<std::pair<uint32_t, unsigned>, uint64_t> waits;
  };

  Snapshot takeSnapshot(Cycle now) const;
  Period getPeriod(const Snapshot &begin, const Snapshot &end) const;
  std::string describeSeat(unsigned seat) const;
  uint32_t getLabel(const std::string &text);
  void addSpan(unsigned track, uint32_t label, Booking time);
  void endRun(unsigned seat, Cycle now);

  const Device &device;
  const Sm &sm;
  const unsigned residentCtas;
  const std::optional<SteadyState> steadyState;

  Snapshot totals;
  uint64_t mmaExecutions = 0;
  Snapshot steadyBegin;
  Snapshot steadyEnd;

  /// Its first tracks are the units', and then come the seats'.
  Timeline timeline;
  llvm::StringMap<uint32_t> labels;
  llvm::DenseMap<uint32_t, uint32_t> waitLabels;
  /// By seat: since when the warp has run without waiting.
  std::vector<std::optional<Cycle>> runningSince;
  Snapshot lastSample;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_OBSERVER_H
