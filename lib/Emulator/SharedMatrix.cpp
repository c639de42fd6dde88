//===- SharedMatrix.cpp - An MMA operand in shared memory -----------------===//

#include "SharedMatrix.h"

#include "Machine.h"
#include "Numerics.h"
#include "Report.h"

namespace gpuc::emulator {

static constexpr unsigned kChunk = 16;

SharedMatrix SharedMatrix::fromDescriptor(uint64_t descriptor, Swizzle swizzle,
                                          bool isMnMajor,
                                          unsigned elementBytes) {
  auto field = [&](unsigned bit) {
    return static_cast<uint32_t>(descriptor >> bit & 0x3fff) * kChunk;
  };
  return {.start = field(0),
          .leadingOffset = field(16),
          .strideOffset = field(32),
          .baseOffset = static_cast<uint32_t>(descriptor >> 49 & 7),
          .swizzle = swizzle,
          .isMnMajor = isMnMajor,
          .elementBytes = elementBytes};
}

uint32_t SharedMatrix::getAddress(unsigned row, unsigned byte) const {
  unsigned span = getSpan(swizzle);
  unsigned spanShift = std::countr_zero(span);
  uint32_t offset = 0;
  if (!isMnMajor) {
    offset = row % 8 * span + row / 8 * strideOffset +
             (swizzle == Swizzle::None
                  ? byte % kChunk + byte / kChunk * leadingOffset
                  : byte);
  } else {
    // An atom is one span of M or N by eight values of K, or four with the
    // 32-byte pattern. The two offsets swap roles when there is no swizzle.
    unsigned k = byte >> std::countr_zero(elementBytes);
    unsigned along = row * elementBytes + (byte & (elementBytes - 1));
    unsigned depthShift = swizzle == Swizzle::Bytes128Atom32 ? 2 : 3;
    bool isPlain = swizzle == Swizzle::None;
    offset = (along & (span - 1)) +
             (along >> spanShift) * (isPlain ? strideOffset : leadingOffset) +
             (k & ((1U << depthShift) - 1)) * span +
             (k >> depthShift) * (isPlain ? leadingOffset : strideOffset);
  }
  return applySwizzle(swizzle, start + offset, baseOffset);
}

Place SharedMatrix::readChunk(const Accessor &reader, Cta &cta, unsigned row,
                              unsigned byte) const {
  uint32_t address = getAddress(row, byte);
  if (!cta.shared.contains(address, kChunk)) {
    reader.warp->device.fail(
        ErrorKind::Access, {reader.warp, reader.access.pc, kAllLanes},
        "illegal matrix descriptor: out-of-bounds read at " + toHex(address) +
            " in shared memory, which spans [" + toHex(cta.shared.base) + ", " +
            toHex(cta.shared.base + cta.shared.size) + ")");
    return {};
  }
  Place place{&cta.shared, address - cta.shared.base};
  checkAccess(reader, place, kChunk);
  return place;
}

/// Spreads a chunk along M or N over its rows.
template <unsigned ElementBytes>
static void scatter(const uint8_t *chunk, OperandRow *rows, unsigned count,
                    unsigned byte) {
  for (unsigned i = 0; i < count; ++i)
    std::memcpy(&rows[i].bytes[byte], chunk + i * ElementBytes, ElementBytes);
}

bool SharedMatrix::read(const Accessor &reader, Cta &cta, unsigned firstRow,
                        llvm::MutableArrayRef<OperandRow> rows) const {
  unsigned rowStep = isMnMajor ? kChunk / elementBytes : 1;
  unsigned byteStep = isMnMajor ? elementBytes : kChunk;
  for (OperandRow &row : rows)
    row.hasGarbage = false;
  for (unsigned row = 0; row < rows.size(); row += rowStep) {
    unsigned count = std::min<size_t>(rowStep, rows.size() - row);
    for (unsigned byte = 0; byte < kMmaRowBytes; byte += byteStep) {
      Place place = readChunk(reader, cta, firstRow + row, byte);
      if (!place)
        return false;
      if (!isMnMajor)
        std::memcpy(&rows[row].bytes[byte], place.getData(), kChunk);
      else
        (elementBytes == 1 ? scatter<1>
         : elementBytes == 2
             ? scatter<2>
             : scatter<4>)(place.getData(), &rows[row], count, byte);
      if (place.hasGarbage(kChunk))
        for (unsigned i = 0; i < count; ++i)
          rows[row + i].hasGarbage |=
              (place + i * byteStep).hasGarbage(byteStep);
    }
  }
  return true;
}

std::string SharedMatrix::describeModes() const {
  return (isMnMajor ? "MN," : "K,") + getSpelling(swizzle).str() +
         (baseOffset != 0 ? ",offset" : "");
}

template <typename Bits, typename Decode>
static unsigned decodeAll(const OperandRow &row, float *values, Decode decode) {
  auto elements =
      std::bit_cast<std::array<Bits, kMmaRowBytes / sizeof(Bits)>>(row.bytes);
  for (unsigned i = 0; i < elements.size(); ++i)
    values[i] = decode(elements[i]);
  return elements.size();
}

unsigned decodeRow(const OperandRow &row, Type type, float *values) {
  auto convert = [](auto x) { return static_cast<float>(x); };
  switch (type) {
  case Type::F16:
    return decodeAll<uint16_t>(row, values,
                               [](auto x) { return decodeF16(x); });
  case Type::BF16:
    return decodeAll<uint16_t>(row, values,
                               [](auto x) { return decodeBF16(x); });
  case Type::TF32:
    return decodeAll<uint32_t>(row, values,
                               [](auto x) { return decodeTF32(x); });
  case Type::S8:
    return decodeAll<int8_t>(row, values, convert);
  case Type::U8:
    return decodeAll<uint8_t>(row, values, convert);
  default:
    const float *table =
        byteValues(type == Type::E4M3 ? FloatFormat::E4M3 : FloatFormat::E5M2);
    return decodeAll<uint8_t>(row, values, [=](uint8_t x) { return table[x]; });
  }
}

} // namespace gpuc::emulator
