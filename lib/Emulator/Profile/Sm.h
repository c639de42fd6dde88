//===- Sm.h - The units of a modelled SM ------------------------*- C++ -*-===//
//
// Every unit serves its requests in order, so the time at which one will be
// done is known as soon as it is made.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_SM_H
#define GPUC_LIB_EMULATOR_PROFILE_SM_H

#include "Profile/Operation.h"

#include "llvm/ADT/ArrayRef.h"

#include <algorithm>
#include <array>

namespace gpuc::emulator {

using Cycle = uint64_t;

/// When a unit works on a request.
struct Booking {
  Cycle begin = 0;
  Cycle end = 0;
};

/// For each unit, the cycles that it has worked; the mean over the sub-cores.
using Work = std::array<double, kNumUnits>;

class Sm {
public:
  /// The first cycle at which the sub-core can issue the operation.
  Cycle getIssueTime(const Operation &operation, unsigned subcore) const;

  /// `subcore` is ignored for a unit that the SM has only one of.
  Booking book(Unit unit, unsigned subcore, Cycle now, uint64_t cycles);
  /// A wgmma, which takes the tensor cores of all four sub-cores.
  Booking bookMma(const Operation &operation, Cycle now);
  /// Threads get the wavefronts that a running wgmma leaves.
  Booking bookShared(Cycle now, unsigned wavefronts);
  /// `direction` is Unit::Inbound or Unit::Outbound.
  Booking bookGlobal(Unit direction, Cycle now, uint64_t bytes);

  Work getWork(Cycle now) const;
  /// When the last unit falls idle.
  Cycle getEnd() const;

private:
  struct Pipe {
    Cycle freeAt = 0;
    /// Including what is booked for the future.
    uint64_t worked = 0;
  };

  static unsigned getIndex(Unit unit, unsigned subcore) {
    return static_cast<unsigned>(unit) * kSubcores +
           (isPerSubcore(unit) ? subcore : 0);
  }

  std::array<Pipe, kNumUnits * kSubcores> pipes;
  /// The end of the last wgmma, and the share of the wavefronts that it takes.
  Cycle mmaEnd = 0;
  double mmaShare = 0;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_SM_H
