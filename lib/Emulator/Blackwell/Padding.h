//===- Padding.h - Sixteen 4-bit or 6-bit elements in 16 bytes --*- C++ -*-===//
//
// In shared memory the elements are packed at the start of their chunk, and the
// rest of it holds nothing. Instructions that read them give each a byte.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_BLACKWELL_PADDING_H
#define GPUC_LIB_EMULATOR_BLACKWELL_PADDING_H

#include "Decoder.h"
#include "Memory.h"

namespace gpuc::emulator {

inline constexpr unsigned kChunkBytes = 16;

/// Sixteen elements, each in the low bits of a byte.
struct Chunk {
  /// Reads elements of 4, 6 or 8 bits, without checking for races.
  static Chunk unpack(Place place, unsigned bits);

  std::array<uint8_t, kChunkBytes> elements = {};
  /// Non-zero for each element that is garbage.
  std::array<uint8_t, kChunkBytes> garbage = {};
};

/// `.b6p2x16`: packs the low six bits of 16 bytes into 12 of global memory.
void storeSixBits(const Accessor &writer, Place from, Place to);

/// Takes `.b8x16` and its source format, and returns the bits of an element:
/// 8 if there is no such qualifier.
unsigned takePackedBits(Decoder &d);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_BLACKWELL_PADDING_H
