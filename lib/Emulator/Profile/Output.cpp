//===- Output.cpp - Profiles as text and as JSON --------------------------===//

#include "gpuc/Emulator/Profile.h"

#include "Report.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace gpuc::emulator {

//===----------------------------------------------------------------------===//
// Text
//===----------------------------------------------------------------------===//

static std::string describe(const Profile &profile, const ProfiledLine &line) {
  return profile.ptxName + ":" + std::to_string(line.ptxLine) +
         (line.source.empty() ? "" : " (" + line.source + ")") + ": " +
         line.instruction;
}

/// Waits are given for each of `trips`.
static void print(const Profile &profile, const Period &period, uint64_t trips,
                  llvm::raw_ostream &os) {
  constexpr size_t kMostWaits = 6;
  constexpr double kLeastShown = 0.005;
  os << "    modelled occupancy:";
  llvm::ListSeparator comma(",");
  for (const auto &[unit, fraction] : period.occupancy)
    if (fraction >= kLeastShown)
      os << comma << llvm::formatv(" {0} {1:P1}", unit, fraction);
  os << '\n';
  for (const Period::Wait &wait :
       llvm::ArrayRef(period.waits).take_front(kMostWaits))
    os << "    modelled wait of " << countOf(wait.cycles / trips, "cycle")
       << " at " << describe(profile, wait.line) << '\n';
}

static void print(const Profile &profile, llvm::raw_ostream &os) {
  constexpr size_t kMostConflicts = 10;
  os << "kernel " << profile.kernel
     << "\n  shared memory: " << countOf(profile.wavefronts.needed, "wavefront")
     << ", " << profile.wavefronts.getExcess() << " from bank conflicts\n";
  for (const BankConflict &conflict :
       llvm::ArrayRef(profile.bankConflicts).take_front(kMostConflicts))
    os << "    " << conflict.wavefronts.needed << " for an ideal "
       << conflict.wavefronts.ideal << " at "
       << describe(profile, conflict.line) << '\n';
  if (profile.bankConflicts.size() > kMostConflicts)
    os << "    and "
       << countOf(profile.bankConflicts.size() - kMostConflicts, "more line")
       << '\n';

  const Timing &timing = profile.timing;
  os << "  modelled time: " << countOf(timing.whole.cycles, "cycle")
     << " for the first SM's " << countOf(timing.blocks, "block") << ", "
     << timing.residentBlocks << " at a time\n";
  print(profile, timing.whole, 1, os);
  if (const std::optional<MainLoop> &loop = timing.mainLoop) {
    os << "  modelled main loop: "
       << countOf(loop->period.cycles / loop->trips, "cycle")
       << " a trip, over " << countOf(loop->trips, "trip") << '\n';
    print(profile, loop->period, loop->trips, os);
  }
}

void printProfiles(llvm::ArrayRef<Profile> launches, llvm::raw_ostream &os) {
  for (const Profile &profile : launches)
    print(profile, os);
}

//===----------------------------------------------------------------------===//
// JSON
//===----------------------------------------------------------------------===//

using llvm::json::OStream;

/// File names come from the PTX, in any encoding.
static std::string toUtf8(llvm::StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

static void write(OStream &json, const ProfiledLine &line) {
  json.attribute("ptx_line", line.ptxLine);
  json.attribute("instruction", line.instruction);
  if (line.source.empty())
    json.attribute("source", nullptr);
  else
    json.attribute("source", toUtf8(line.source));
}

static void write(OStream &json, const Wavefronts &wavefronts) {
  json.attribute("wavefronts", wavefronts.needed);
  json.attribute("excess_wavefronts", wavefronts.getExcess());
}

static void write(OStream &json, const Period &period) {
  json.attribute("cycles", period.cycles);
  json.attributeObject("occupancy", [&] {
    for (const auto &[unit, fraction] : period.occupancy)
      json.attribute(unit, fraction);
  });
  json.attributeArray("waits", [&] {
    for (const Period::Wait &wait : period.waits)
      json.object([&] {
        write(json, wait.line);
        json.attribute("cycles", wait.cycles);
      });
  });
}

static void write(OStream &json, const Timing &timing) {
  json.attribute("blocks", timing.blocks);
  json.attribute("resident_blocks", timing.residentBlocks);
  write(json, timing.whole);
  if (!timing.mainLoop)
    return json.attribute("main_loop", nullptr);
  const MainLoop &loop = *timing.mainLoop;
  json.attributeObject("main_loop", [&] {
    write(json, loop.mma);
    json.attribute("trips", loop.trips);
    json.attribute("interval", static_cast<double>(loop.period.cycles) /
                                   static_cast<double>(loop.trips));
    write(json, loop.period);
  });
}

static void write(OStream &json, const Profile &profile) {
  json.attribute("kernel", toUtf8(profile.kernel));
  write(json, profile.wavefronts);
  json.attributeArray("bank_conflicts", [&] {
    for (const BankConflict &conflict : profile.bankConflicts)
      json.object([&] {
        write(json, conflict.line);
        write(json, conflict.wavefronts);
      });
  });
  json.attributeObject("modelled", [&] { write(json, profile.timing); });
}

/// A launch is a process, which starts at `start`, and a track is a thread.
static void writeEvents(OStream &json, llvm::StringRef kernel,
                        const Timeline &timeline, size_t process,
                        uint64_t start) {
  auto event = [&](llvm::StringRef phase, llvm::StringRef name, size_t track,
                   llvm::function_ref<void()> writeRest) {
    json.object([&] {
      json.attribute("ph", phase);
      json.attribute("name", toUtf8(name));
      json.attribute("pid", process);
      json.attribute("tid", track);
      writeRest();
    });
  };
  auto setName = [&](llvm::StringRef what, size_t track, llvm::StringRef name) {
    event("M", what, track, [&] {
      json.attribute("args", llvm::json::Object{{"name", toUtf8(name)}});
    });
  };

  setName("process_name", 0,
          kernel.str() + " (modelled; a microsecond stands for a cycle)");
  for (auto [index, track] : llvm::enumerate(timeline.tracks)) {
    setName("thread_name", index + 1, track.name);
    for (const Timeline::Span &span : track.spans)
      event("X", timeline.labels[span.label], index + 1, [&] {
        json.attribute("ts", start + span.begin);
        json.attribute("dur", span.end - span.begin);
      });
  }
  for (const Timeline::Curve &curve : timeline.curves)
    for (size_t i = 0; i < curve.samples.size(); ++i)
      if (i == 0 || curve.samples[i] != curve.samples[i - 1])
        event("C", curve.name, 0, [&] {
          json.attribute("ts", start + i * Timeline::kSampleCycles);
          json.attribute("args",
                         llvm::json::Object{
                             {"percent", std::lround(100 * curve.samples[i])}});
        });
}

void writeProfiles(llvm::ArrayRef<Profile> launches, llvm::raw_ostream &os) {
  std::string summary;
  llvm::raw_string_ostream text(summary);
  printProfiles(launches, text);

  OStream json(os);
  json.object([&] {
    json.attribute("summary", toUtf8(summary));
    json.attributeArray("launches", [&] {
      for (const Profile &profile : launches)
        json.object([&] { write(json, profile); });
    });
    json.attributeArray("traceEvents", [&] {
      uint64_t start = 0;
      for (auto [index, profile] : llvm::enumerate(launches)) {
        writeEvents(json, profile.kernel, profile.timing.timeline, index + 1,
                    start);
        start += profile.timing.whole.cycles;
      }
    });
  });
  os << '\n';
}

} // namespace gpuc::emulator
