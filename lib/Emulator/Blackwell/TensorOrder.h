//===- TensorOrder.h - Races on tensor memory -------------------*- C++ -*-===//
//
// Every access to tensor memory is asynchronous, so program order alone orders
// nothing. One access follows another if its thread knows that the other has
// completed, or if the two are among the pairs that the manual pipelines.
//
// An access is checked when it is issued, under the time that its agent will
// have when it completes. Waits and commits are what reveal that time.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_BLACKWELL_TENSORORDER_H
#define GPUC_LIB_EMULATOR_BLACKWELL_TENSORORDER_H

#include "Memory.h"

#include <bitset>

namespace gpuc::emulator {

inline constexpr unsigned kTensorLanes = 128;
inline constexpr unsigned kTensorColumns = 512;
/// No access that can race is narrower than a band of this many lanes.
inline constexpr unsigned kBandLanes = 16;
inline constexpr unsigned kBands = kTensorLanes / kBandLanes;

/// A range of columns in some bands of lanes.
struct TensorArea {
  static constexpr unsigned kAllBands = (1U << kBands) - 1;
  /// The first half of each quarter.
  static constexpr unsigned kEvenBands = 0x55;

  /// Bit i stands for the lanes from `i * kBandLanes`.
  unsigned bands = kAllBands;
  unsigned column = 0;
  unsigned columns = 0;
};

/// A series of operations that one kind of wait covers. Time counts them.
struct TensorStream {
  /// Whoever knows a time of `agent` knows that so many have completed.
  Actors agent;
  /// Likewise that `tcgen05.fence::before_thread_sync` has followed so many.
  /// Absent where `tcgen05.commit` implies the fence.
  Actors fence;
  uint32_t time = 0;
};

enum class TensorUse : uint8_t {
  Load,
  ReadA,
  ReadScales,
  // The rest write.
  Store,
  Accumulate,
  Copy,
  /// `tcgen05.cp.4x256b`
  Refresh,
  Shift,
  Free,
};

/// One use of tensor memory by an instruction.
struct TensorAccess {
  Site site;
  TensorStream stream;
  /// The time of the site's threads just after they issued it.
  uint32_t issuedAt = 0;
  TensorUse use = TensorUse::Load;
  /// The address that the instruction gave and, for an accumulator, its shape.
  uint32_t address = 0;
  uint32_t shape = 0;

  bool isWrite() const { return use >= TensorUse::Store; }
};

/// What the threads that issue an access know.
struct TensorKnowledge {
  const Clock &now;
  /// At their last `tcgen05.fence::after_thread_sync`.
  const Clock &atFence;
};

/// The accesses to one CTA's tensor memory that later ones could race with.
class TensorShadow {
public:
  explicit TensorShadow(const Cta &cta) : cta(cta) {}

  /// Reports a race with an earlier access, if there is one.
  void check(const TensorAccess &access, TensorKnowledge known,
             TensorArea area) const;
  void record(const TensorAccess &access, TensorArea area);

private:
  using Columns = std::bitset<kTensorColumns>;
  struct Record {
    TensorAccess access;
    Columns columns;
  };

  static Columns getColumns(TensorArea area);

  const Cta &cta;
  /// Each column has one write at most, and the reads since.
  std::array<std::vector<Record>, kBands> records;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_BLACKWELL_TENSORORDER_H
