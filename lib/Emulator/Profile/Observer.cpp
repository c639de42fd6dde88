//===- Observer.cpp - Takes the figures of a replay -----------------------===//

#include "Profile/Observer.h"

#include "Machine.h"
#include "Profile/Profiler.h"

namespace gpuc::emulator {

static double getOccupancy(double worked, Cycle cycles) {
  return cycles == 0
             ? 0
             : std::clamp(worked / static_cast<double>(cycles), 0.0, 1.0);
}

Observer::Observer(const Device &device, const Sm &sm, unsigned residentCtas,
                   std::optional<SteadyState> steadyState)
    : device(device), sm(sm), residentCtas(residentCtas),
      steadyState(steadyState),
      runningSince(size_t{residentCtas} * device.geometry.warpsPerCta) {
  for (unsigned unit = 0; unit < kNumUnits; ++unit) {
    std::string name = getName(static_cast<Unit>(unit)).str();
    timeline.tracks.push_back({name});
    timeline.curves.push_back({name});
  }
  for (unsigned seat = 0; seat < runningSince.size(); ++seat)
    timeline.tracks.push_back(
        {describeSeat(seat) + ", warp " +
         std::to_string(seat % device.geometry.warpsPerCta)});
}

//===----------------------------------------------------------------------===//
// The timeline
//===----------------------------------------------------------------------===//

std::string Observer::describeSeat(unsigned seat) const {
  unsigned warps = device.geometry.warpsPerCta;
  return (residentCtas == 1 ? ""
                            : "block " + std::to_string(seat / warps) + ", ") +
         "warpgroup " + std::to_string(seat % warps / kWarpsPerWarpgroup);
}

uint32_t Observer::getLabel(const std::string &text) {
  auto [entry, isNew] = labels.try_emplace(text, timeline.labels.size());
  if (isNew)
    timeline.labels.push_back(text);
  return entry->second;
}

void Observer::addSpan(unsigned track, uint32_t label, Booking time) {
  if (time.begin >= Timeline::kMaxCycles || time.begin >= time.end)
    return;
  std::vector<Timeline::Span> &spans = timeline.tracks[track].spans;
  if (!spans.empty() && spans.back().label == label &&
      spans.back().end == time.begin)
    spans.back().end = time.end;
  else
    spans.push_back({time.begin, time.end, label});
}

void Observer::endRun(unsigned seat, Cycle now) {
  if (std::optional<Cycle> since = std::exchange(runningSince[seat], {}))
    addSpan(kNumUnits + seat, getLabel("run"), {*since, now});
}

void Observer::advance(Cycle now) {
  Cycle until = std::min(now, Timeline::kMaxCycles);
  while (lastSample.time + Timeline::kSampleCycles <= until) {
    lastSample.time += Timeline::kSampleCycles;
    Work work = sm.getWork(lastSample.time);
    for (auto [curve, after, before] :
         llvm::zip_equal(timeline.curves, work, lastSample.work))
      curve.samples.push_back(static_cast<float>(
          getOccupancy(after - before, Timeline::kSampleCycles)));
    lastSample.work = work;
  }
}

//===----------------------------------------------------------------------===//
// Events
//===----------------------------------------------------------------------===//

void Observer::noteIssue(unsigned seat, uint32_t pc, Cycle now,
                         bool isFirstCta) {
  if (!runningSince[seat])
    runningSince[seat] = now;
  if (!isFirstCta || !steadyState || seat != steadyState->warp ||
      pc != steadyState->pc)
    return;
  if (mmaExecutions == steadyState->first)
    steadyBegin = takeSnapshot(now);
  if (mmaExecutions == steadyState->last)
    steadyEnd = takeSnapshot(now);
  ++mmaExecutions;
}

void Observer::noteWait(unsigned seat, uint32_t pc, Booking time) {
  if (time.begin >= time.end)
    return;
  totals.waits[{pc, seat}] += time.end - time.begin;
  auto [label, isNew] = waitLabels.try_emplace(pc);
  if (isNew) {
    ProfiledLine line = getProfiledLine(device, pc);
    label->second = getLabel("wait at line " + std::to_string(line.ptxLine) +
                             ": " + line.instruction);
  }
  endRun(seat, time.begin);
  addSpan(kNumUnits + seat, label->second, time);
}

void Observer::noteExit(unsigned seat, Cycle now) { endRun(seat, now); }

void Observer::noteAsynchronous(Unit unit, unsigned seat, uint32_t pc,
                                Booking time) {
  const Kernel &kernel = device.kernel;
  addSpan(static_cast<unsigned>(unit),
          getLabel(describeSeat(seat) + ": " +
                   kernel.forms[kernel.instructions[pc].form]),
          time);
}

//===----------------------------------------------------------------------===//
// Figures
//===----------------------------------------------------------------------===//

Observer::Snapshot Observer::takeSnapshot(Cycle now) const {
  return {now, sm.getWork(now), totals.waits};
}

Period Observer::getPeriod(const Snapshot &begin, const Snapshot &end) const {
  Period period{.cycles = end.time - begin.time};
  for (auto [unit, after, before] : llvm::enumerate(end.work, begin.work))
    period.occupancy.emplace_back(getName(static_cast<Unit>(unit)),
                                  getOccupancy(after - before, period.cycles));

  struct Sum {
    uint64_t cycles = 0;
    unsigned warps = 0;
  };
  std::map<uint32_t, Sum> sums;
  for (auto [key, cycles] : end.waits) {
    auto earlier = begin.waits.find(key);
    cycles -= earlier == begin.waits.end() ? 0 : earlier->second;
    if (cycles != 0) {
      sums[key.first].cycles += cycles;
      ++sums[key.first].warps;
    }
  }
  for (auto [pc, sum] : sums)
    period.waits.push_back(
        {getProfiledLine(device, pc), sum.cycles / sum.warps});
  llvm::sort(period.waits, [](const Period::Wait &a, const Period::Wait &b) {
    return std::pair(b.cycles, a.line.ptxLine) <
           std::pair(a.cycles, b.line.ptxLine);
  });
  return period;
}

Timing Observer::finish(Cycle end) {
  advance(end + Timeline::kSampleCycles);
  Timing timing{.residentBlocks = residentCtas,
                .whole = getPeriod({}, takeSnapshot(end))};
  if (steadyState)
    timing.mainLoop = {getProfiledLine(device, steadyState->pc),
                       steadyState->last - steadyState->first,
                       getPeriod(steadyBegin, steadyEnd)};
  std::erase_if(timeline.tracks, [](const Timeline::Track &track) {
    return track.spans.empty();
  });
  std::erase_if(timeline.curves, [](const Timeline::Curve &curve) {
    return llvm::all_of(curve.samples, [](float x) { return x == 0; });
  });
  timing.timeline = std::move(timeline);
  return timing;
}

} // namespace gpuc::emulator
