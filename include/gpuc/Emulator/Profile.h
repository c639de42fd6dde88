//===- Profile.h - What a launch would cost ---------------------*- C++ -*-===//
//
// Bank conflicts are counted. Every time is modelled, in cycles of one SM;
// docs/emulator-timing.md describes the model.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_EMULATOR_PROFILE_H
#define GPUC_EMULATOR_PROFILE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gpuc::emulator {

struct ProfiledLine {
  unsigned ptxLine = 0;
  /// "file:line:column" from `.loc`, or empty.
  std::string source;
  std::string instruction;
};

/// Passes through the banks of shared memory.
struct Wavefronts {
  Wavefronts &operator+=(const Wavefronts &other) {
    needed += other.needed;
    ideal += other.ideal;
    return *this;
  }
  uint64_t getExcess() const { return needed - ideal; }

  uint64_t needed = 0;
  /// What the same lanes would need at the best addresses.
  uint64_t ideal = 0;
};

struct BankConflict {
  ProfiledLine line;
  Wavefronts wavefronts;
};

/// A stretch of modelled time.
struct Period {
  struct Wait {
    ProfiledLine line;
    /// The mean over the warps that waited there.
    uint64_t cycles = 0;
  };

  uint64_t cycles = 0;
  /// For each unit, its name and the fraction of the time that it worked.
  std::vector<std::pair<std::string, double>> occupancy;
  /// Longest first.
  std::vector<Wait> waits;
};

/// The middle trips of the innermost loop around the busiest MMA.
struct MainLoop {
  ProfiledLine mma;
  uint64_t trips = 0;
  Period period;
};

/// What each warp and unit did when.
struct Timeline {
  struct Span {
    uint64_t begin = 0;
    uint64_t end = 0;
    /// An index into `labels`.
    uint32_t label = 0;
  };
  struct Track {
    std::string name;
    std::vector<Span> spans;
  };
  /// A unit's occupancy in consecutive stretches of `kSampleCycles`.
  struct Curve {
    std::string name;
    std::vector<float> samples;
  };
  static constexpr uint64_t kSampleCycles = 128;
  /// Nothing that starts later is kept.
  static constexpr uint64_t kMaxCycles = 500'000;

  std::vector<std::string> labels;
  std::vector<Track> tracks;
  std::vector<Curve> curves;
};

/// The first SM's share of a launch.
struct Timing {
  uint64_t blocks = 0;
  /// How many of them it holds at once.
  uint64_t residentBlocks = 0;
  Period whole;
  std::optional<MainLoop> mainLoop;
  Timeline timeline;
};

struct Profile {
  std::string kernel;
  std::string ptxName;
  /// Of all the threads' accesses, in all blocks.
  Wavefronts wavefronts;
  /// Greatest excess first.
  std::vector<BankConflict> bankConflicts;
  Timing timing;
};

/// Prints a summary for people.
void printProfiles(llvm::ArrayRef<Profile> launches, llvm::raw_ostream &os);

/// Writes a trace in Chrome's JSON format, which Perfetto opens. Beside its
/// events it holds the figures, as "launches", and their "summary".
void writeProfiles(llvm::ArrayRef<Profile> launches, llvm::raw_ostream &os);

} // namespace gpuc::emulator

#endif // GPUC_EMULATOR_PROFILE_H
