//===- Banks.cpp - The banks of shared memory -----------------------------===//
//
// A wavefront serves one word from each bank. Wide accesses are split into
// phases of consecutive lanes that ask for 128 bytes together, and only the
// lanes of one phase can conflict.
//
//===----------------------------------------------------------------------===//

#include "Profile/Banks.h"

#include "llvm/Support/MathExtras.h"

namespace gpuc::emulator {

static constexpr unsigned kBanks = 32;
static constexpr unsigned kWordBytes = 4;

/// Accesses are aligned to their size, so two of them meet in all their banks
/// or in none, and the first word can stand for the rest.
static Wavefronts countPhase(const SharedAccess &access, LaneMask lanes) {
  Wavefronts result;
  for (unsigned lane : lanesOf(lanes)) {
    Place place = access.places[lane];
    uint64_t word = place.getAddress() / kWordBytes;
    llvm::SmallVector<uint64_t, kWarpSize> inBank;
    for (unsigned other : lanesOf(lanes)) {
      uint64_t otherWord = access.places[other].getAddress() / kWordBytes;
      if (access.places[other].region == place.region &&
          otherWord % kBanks == word % kBanks &&
          (access.isAtomic || !llvm::is_contained(inBank, otherWord)))
        inBank.push_back(otherWord);
    }
    result.needed = std::max<uint64_t>(result.needed, inBank.size());
    result.ideal = std::max<uint64_t>(result.ideal, llvm::count(inBank, word));
  }
  return result;
}

Wavefronts countWavefronts(const SharedAccess &access) {
  unsigned lanesPerPhase =
      kBanks * kWordBytes / std::max(access.bytes, kWordBytes);
  auto phase = llvm::maskTrailingOnes<LaneMask>(lanesPerPhase);
  Wavefronts result;
  for (unsigned first = 0; first < kWarpSize; first += lanesPerPhase)
    result += countPhase(access, access.lanes & phase << first);
  return result;
}

} // namespace gpuc::emulator
