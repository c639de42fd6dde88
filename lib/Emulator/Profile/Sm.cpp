//===- Sm.cpp - The units of a modelled SM --------------------------------===//

#include "Profile/Sm.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace gpuc::emulator {

Cycle Sm::getIssueTime(const Operation &operation, unsigned subcore) const {
  // A short queue stands before shared memory; other units have none.
  constexpr Cycle kQueuedCycles = 32;
  Cycle freeAt = pipes[getIndex(operation.unit, subcore)].freeAt;
  if (operation.unit == Unit::Shared)
    freeAt -= std::min(freeAt, kQueuedCycles);
  return std::max(freeAt, pipes[getIndex(Unit::Issue, subcore)].freeAt);
}

Booking Sm::book(Unit unit, unsigned subcore, Cycle now, uint64_t cycles) {
  Pipe &pipe = pipes[getIndex(unit, subcore)];
  Cycle begin = std::max(now, pipe.freeAt);
  pipe.freeAt = begin + cycles;
  pipe.worked += cycles;
  return {begin, pipe.freeAt};
}

Booking Sm::bookMma(const Operation &operation, Cycle now) {
  constexpr double kGreatestShare = 0.75;
  llvm::MutableArrayRef cores(&pipes[getIndex(Unit::Tensor, 0)], kSubcores);
  Cycle begin = now;
  for (const Pipe &core : cores)
    begin = std::max(begin, core.freeAt);
  // A narrow wgmma cannot go faster than it reads its operands.
  unsigned cycles = std::max(operation.cycles, operation.wavefronts);
  mmaEnd = begin + cycles;
  mmaShare = std::min(static_cast<double>(operation.wavefronts) / cycles,
                      kGreatestShare);
  for (Pipe &core : cores) {
    core.freeAt = mmaEnd;
    core.worked += operation.cycles;
  }
  return {begin, mmaEnd};
}

Booking Sm::bookShared(Cycle now, unsigned wavefronts) {
  double share = now < mmaEnd ? 1 - mmaShare : 1;
  return book(Unit::Shared, 0, now, std::lround(wavefronts / share));
}

Booking Sm::bookGlobal(Unit direction, Cycle now, uint64_t bytes) {
  return book(direction, 0, now,
              llvm::divideNearest(bytes, h100::kGlobalBytesPerCycle));
}

Work Sm::getWork(Cycle now) const {
  Work work = {};
  for (auto [index, pipe] : llvm::enumerate(pipes)) {
    unsigned unit = index / kSubcores;
    uint64_t ahead = std::max(pipe.freeAt, now) - now;
    work[unit] +=
        static_cast<double>(pipe.worked - std::min(pipe.worked, ahead)) /
        (isPerSubcore(static_cast<Unit>(unit)) ? kSubcores : 1);
  }
  return work;
}

Cycle Sm::getEnd() const {
  Cycle end = 0;
  for (const Pipe &pipe : pipes)
    end = std::max(end, pipe.freeAt);
  return end;
}

} // namespace gpuc::emulator
