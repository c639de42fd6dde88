//===- Padding.cpp - Sixteen 4-bit or 6-bit elements in 16 bytes ----------===//

#include "Padding.h"

#include "Report.h"

namespace gpuc::emulator {

Chunk Chunk::unpack(Place place, unsigned bits) {
  Chunk chunk;
  const uint8_t *bytes = place.getData();
  bool hasGarbage = place.hasGarbage(kChunkBytes * bits / 8);
  for (unsigned i = 0; i < kChunkBytes; ++i) {
    unsigned first = i * bits / 8;
    unsigned last = (i * bits + bits - 1) / 8;
    chunk.elements[i] =
        (bytes[first] | bytes[last] << 8) >> i * bits % 8 & ((1U << bits) - 1);
    chunk.garbage[i] = static_cast<uint8_t>(
        hasGarbage && (place + first).hasGarbage(last - first + 1));
  }
  return chunk;
}

void storeSixBits(const Accessor &writer, Place from, Place to) {
  constexpr unsigned kBits = 6;
  std::array<uint8_t, kChunkBytes * kBits / 8> packed = {};
  for (unsigned bit = 0; bit < kChunkBytes * kBits; ++bit)
    packed[bit / 8] |= (from.getData()[bit / kBits] >> bit % kBits & 1)
                       << bit % 8;
  if (from.hasGarbage(kChunkBytes))
    reportGarbageCopy(writer, from);
  llvm::copy(packed, to.getData());
  to.setGarbage(packed.size(), false);
}

unsigned takePackedBits(Decoder &d) {
  if (!d.take("b8x16"))
    return 8;
  return d.requireOneOf<unsigned>({{"b4x16_p64", 4}, {"b6x16_p32", 6}});
}

} // namespace gpuc::emulator
