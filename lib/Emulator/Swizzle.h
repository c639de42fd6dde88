//===- Swizzle.h - Permutations of shared memory ----------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_SWIZZLE_H
#define GPUC_LIB_EMULATOR_SWIZZLE_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace gpuc::emulator {

/// Numbered as cuda.h numbers them; descriptors have their own numbers.
enum class Swizzle : uint8_t {
  None,
  Bytes32,
  Bytes64,
  Bytes128,
  Bytes128Atom32,
  Bytes128Atom32Flip8,
  Bytes128Atom64,
};

/// The width of a row, within which chunks are permuted.
constexpr unsigned getSpan(Swizzle swizzle) {
  return swizzle < Swizzle::Bytes128 ? 16U << static_cast<unsigned>(swizzle)
                                     : 128;
}

/// Permutes an absolute shared address. `baseOffset` is the 128-byte line at
/// which the pattern starts.
constexpr uint32_t applySwizzle(Swizzle swizzle, uint32_t address,
                                uint32_t baseOffset = 0) {
  uint32_t line = (address >> 7) - baseOffset;
  switch (swizzle) {
  case Swizzle::Bytes128Atom32:
    return address ^ (line & 3) << 5;
  case Swizzle::Bytes128Atom32Flip8:
    return address ^ (line & 3) << 5 ^ (line & 1) << 3;
  case Swizzle::Bytes128Atom64:
    return address ^ (line & 1) << 6;
  default:
    return address ^ (line << 4 & (getSpan(swizzle) - 16));
  }
}

inline llvm::StringRef getSpelling(Swizzle swizzle) {
  constexpr llvm::StringLiteral kNames[] = {
      "none",        "32B",          "64B",
      "128B",        "128B_atom32B", "128B_atom32B_flip8B",
      "128B_atom64B"};
  return kNames[static_cast<unsigned>(swizzle)];
}

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_SWIZZLE_H
