//===- BitField.cpp - Counting, finding and moving bits -------------------===//

#include "Instructions/Lanewise.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cstdlib>

namespace gpuc::emulator {
namespace {

constexpr std::array kWideBitTypes = {Type::B32, Type::B64};
constexpr std::array kWideIntegerTypes = {Type::U32, Type::U64, Type::S32,
                                          Type::S64};
constexpr uint64_t kNotFound = 0xffffffff;

Action decodePopc(Decoder &d) {
  Type type = d.takeType(kWideBitTypes);
  return perLane(
      d, [](uint64_t a) { return std::popcount(a); }, Type::U32, type);
}

Action decodeClz(Decoder &d) {
  Type type = d.takeType(kWideBitTypes);
  auto count = [width = getBits(type)](uint64_t a) {
    return width - std::bit_width(a);
  };
  return perLane(d, count, Type::U32, type);
}

Action decodeBfind(Decoder &d) {
  bool fromTop = d.take("shiftamt");
  Type type = d.takeType(kWideIntegerTypes);
  auto find = [=, width = getBits(type), sign = isSigned(type)](uint64_t a) {
    uint64_t length = std::bit_width(sign && a >> 63 != 0 ? ~a : a);
    if (length == 0)
      return kNotFound;
    return fromTop ? width - length : length - 1;
  };
  return perLane(d, find, Type::U32, type);
}

uint64_t findNthSet(uint64_t mask, uint64_t base, int64_t offset) {
  if (offset == 0)
    return base < 32 && (mask >> base & 1) != 0 ? base : kNotFound;
  int64_t remaining = std::abs(offset);
  for (uint64_t position = base; position < 32; position += offset > 0 ? 1 : -1)
    if ((mask >> position & 1) != 0 && --remaining == 0)
      return position;
  return kNotFound;
}

Action decodeFns(Decoder &d) {
  Type type = d.takeType({Type::B32});
  return perLane(d, findNthSet, type, type, Type::U32, Type::S32);
}

Action decodeBrev(Decoder &d) {
  Type type = d.takeType(kWideBitTypes);
  auto reverse = [width = getBits(type)](uint64_t a) {
    return llvm::reverseBits(a) >> (64 - width);
  };
  return perLane(d, reverse, type, type);
}

Action decodeBfe(Decoder &d) {
  Type type = d.takeType(kWideIntegerTypes);
  auto extract = [sign = isSigned(type)](uint64_t a, uint8_t start,
                                         uint8_t length) -> uint64_t {
    if (length == 0 || (!sign && start > 63))
      return 0;
    uint64_t shifted =
        sign ? static_cast<int64_t>(a) >> std::min<unsigned>(start, 63)
             : a >> start;
    return extend(shifted, std::min<unsigned>(length, 64), sign);
  };
  return perLane(d, extract, type, type, Type::U32, Type::U32);
}

Action decodeBfi(Decoder &d) {
  Type type = d.takeType(kWideBitTypes);
  d.setTaint(Taint::All);
  auto insert = [](uint64_t field, uint64_t into, uint8_t start,
                   uint8_t length) {
    if (start > 63)
      return into;
    uint64_t mask = lowBits(length) << start;
    return (into & ~mask) | (field << start & mask);
  };
  return perLane(d, insert, type, type, type, Type::U32, Type::U32);
}

/// A bit count or position as `.clamp` or `.wrap` reads it.
unsigned limitCount(uint64_t count, bool clamps) {
  return clamps ? std::min<uint64_t>(count, 32) : count & 31;
}

Action decodeSzext(Decoder &d) {
  bool clamps = requireClampOrWrap(d);
  Type type = d.takeType({Type::U32, Type::S32});
  auto szext = [=, sign = isSigned(type)](uint64_t a, uint64_t count) {
    unsigned width = limitCount(count, clamps);
    return width == 0 ? 0 : extend(a, width, sign);
  };
  return perLane(d, szext, type, type, Type::U32);
}

Action decodeBmsk(Decoder &d) {
  bool clamps = requireClampOrWrap(d);
  Type type = d.takeType({Type::B32});
  auto mask = [=](uint64_t start, uint64_t length) {
    return lowBits(limitCount(length, clamps)) << limitCount(start, clamps);
  };
  return perLane(d, mask, type, type, type);
}

Action decodeShf(Decoder &d) {
  bool left = d.requireOneOf<bool>({{"l", true}, {"r", false}});
  bool clamps = requireClampOrWrap(d);
  Type type = d.takeType({Type::B32});
  d.setTaint(Taint::All);
  auto funnel = [=](uint64_t low, uint64_t high, uint64_t count) {
    unsigned shift = limitCount(count, clamps);
    return (high << 32 | low) >> (left ? 32 - shift : shift);
  };
  return vectorised<uint32_t>(d, funnel, type, type, type, Type::U32);
}

/// Each nibble of `control` picks a byte; its top bit asks for the byte's sign.
uint32_t permute(uint64_t low, uint64_t high, uint32_t control) {
  uint32_t result = 0;
  for (unsigned index = 0; index < 4; ++index, control >>= 4) {
    uint32_t byte = (high << 32 | low) >> (control & 7) * 8 & 0xff;
    result |= ((control & 8) != 0 ? (byte >> 7) * 0xff : byte) << index * 8;
  }
  return result;
}

Action decodePrmt(Decoder &d) {
  Type type = d.takeType({Type::B32});
  d.setTaint(Taint::All);
  // A mode is four controls, among which the third source's low bits choose.
  using Controls = std::array<uint16_t, 4>;
  std::optional<Controls> mode =
      d.takeOneOf<Controls>({{"f4e", {0x3210, 0x4321, 0x5432, 0x6543}},
                             {"b4e", {0x5670, 0x6701, 0x7012, 0x0123}},
                             {"rc8", {0x0000, 0x1111, 0x2222, 0x3333}},
                             {"ecl", {0x3210, 0x3211, 0x3222, 0x3333}},
                             {"ecr", {0x0000, 0x1110, 0x2210, 0x3210}},
                             {"rc16", {0x1010, 0x3232, 0x1010, 0x3232}}});
  auto select = [mode](uint32_t a, uint32_t b, uint32_t c) {
    return permute(a, b, mode ? (*mode)[c & 3] : c);
  };
  return vectorised<uint32_t>(d, select, type, type, type, type);
}

} // namespace

void addBitFieldInstructions(InstructionSet &set) {
  set.add("popc", decodePopc);
  set.add("clz", decodeClz);
  set.add("bfind", decodeBfind);
  set.add("fns", decodeFns);
  set.add("brev", decodeBrev);
  set.add("bfe", decodeBfe);
  set.add("bfi", decodeBfi);
  set.add("szext", decodeSzext);
  set.add("bmsk", decodeBmsk);
  set.add("shf", decodeShf);
  set.add("prmt", decodePrmt);
}

} // namespace gpuc::emulator
