//===- Numerics.cpp - PTX's floating-point formats ------------------------===//

#include "Numerics.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <limits>

namespace gpuc::emulator {
namespace {

struct FormatInfo {
  int exponentBits;
  int mantissaBits;
  /// The encoding of the largest finite value. The next one, if there is any,
  /// is infinity or NaN.
  uint64_t maxFinite;
  bool hasInfinity = true;
  bool isSigned = true;
  /// Unused bits below the mantissa.
  int padding = 0;

  int bias() const { return (1 << (exponentBits - 1)) - 1; }
  uint64_t magnitudeMask() const {
    return (uint64_t{1} << (exponentBits + mantissaBits)) - 1;
  }
  uint64_t signBit() const { return isSigned ? magnitudeMask() + 1 : 0; }
};

const FormatInfo &infoOf(FloatFormat format) {
  static constexpr std::array<FormatInfo, 12> infos = {{
      /*F64=*/{11, 52, 0x7fefffffffffffff},
      /*F32=*/{8, 23, 0x7f7fffff},
      /*TF32=*/{8, 10, 0x3fbff, true, true, 13},
      /*F16=*/{5, 10, 0x7bff},
      /*BF16=*/{8, 7, 0x7f7f},
      /*E4M3=*/{4, 3, 0x7e, false},
      /*E5M2=*/{5, 2, 0x7b},
      /*E2M3=*/{2, 3, 0x1f, false},
      /*E3M2=*/{3, 2, 0x1f, false},
      /*E2M1=*/{2, 1, 0x7, false},
      /*UE8M0=*/{8, 0, 0xfe, false, false},
      /*UE4M3=*/{4, 3, 0x7e, false, false},
  }};
  return infos[static_cast<size_t>(format)];
}

/// A magnitude cut to a format's precision.
struct Truncated {
  /// The encoding of the kept part, which may lie beyond the format's range.
  uint64_t encoding;
  /// The rest, in units of 2^-64 of the last kept place; never wrongly zero.
  uint64_t rest;
};

/// Cuts `significand * 2^exponent`.
Truncated truncate(const FormatInfo &info, uint64_t significand, int exponent) {
  if (significand == 0)
    return {0, 0};
  int leadingZeros = std::countl_zero(significand);
  significand <<= leadingZeros;
  int biased = exponent + 63 - leadingZeros + info.bias();
  int dropped = 63 - info.mantissaBits + std::max(1 - biased, 0);
  if (dropped >= 128)
    return {0, 1};
  if (dropped == 64)
    return {0, significand};
  if (dropped > 64)
    return {0, significand >> (dropped - 64) |
                   (significand << (128 - dropped) != 0 ? 1 : 0)};
  // The leading one of a normal number adds the last 1 to the exponent field.
  auto field = static_cast<uint64_t>(std::max(biased - 1, 0));
  return {(field << info.mantissaBits) + (significand >> dropped),
          significand << (64 - dropped)};
}

Truncated truncate(const FormatInfo &info, double finite) {
  auto bits = std::bit_cast<uint64_t>(finite);
  int field = static_cast<int>(bits >> 52 & 0x7ff);
  uint64_t significand = bits & ((uint64_t{1} << 52) - 1);
  if (field != 0)
    significand |= uint64_t{1} << 52;
  return truncate(info, significand, std::max(field, 1) - 1075);
}

bool roundsInwards(Rounding rounding, bool negative) {
  return rounding == Rounding::Zero ||
         rounding == (negative ? Rounding::Up : Rounding::Down);
}

uint64_t round(Truncated cut, Rounding rounding, bool negative) {
  constexpr uint64_t half = uint64_t{1} << 63;
  bool away = cut.rest != 0 && !roundsInwards(rounding, negative);
  if (rounding == Rounding::NearestEven)
    away = cut.rest > half - (cut.encoding & 1);
  else if (rounding == Rounding::NearestAway)
    away = cut.rest >= half;
  return cut.encoding + (away ? 1 : 0);
}

uint64_t assemble(const FormatInfo &info, bool negative, uint64_t encoding,
                  bool keepFinite) {
  uint64_t limit = info.maxFinite + (info.hasInfinity && !keepFinite ? 1 : 0);
  return (std::min(encoding, limit) | (negative ? info.signBit() : 0))
         << info.padding;
}

/// UE8M0 has neither zero nor subnormals: code `e` is 2^(e - 127).
uint64_t encodeScale(double value, Rounding rounding, bool satFinite) {
  constexpr uint64_t nan = 0xff;
  uint64_t limit = satFinite ? nan - 1 : nan;
  if (std::isinf(value))
    return limit;
  if (std::abs(value) <= 0x1p-127)
    return 0;
  int exponent = std::ilogb(value);
  double fraction = std::scalbn(std::abs(value), -exponent) - 1;
  Truncated cut{static_cast<uint64_t>(exponent + 127),
                static_cast<uint64_t>(fraction * 0x1p64)};
  return std::min(round(cut, rounding, /*negative=*/false), limit);
}

} // namespace

unsigned bitWidth(FloatFormat format) {
  const FormatInfo &info = infoOf(format);
  if (!info.isSigned)
    return 8;
  return 1 + info.exponentBits + info.mantissaBits + info.padding;
}

uint64_t canonicalNaN(FloatFormat format) {
  const FormatInfo &info = infoOf(format);
  return info.magnitudeMask() << info.padding;
}

double decodeFloat(FloatFormat format, uint64_t bits) {
  switch (format) {
  case FloatFormat::F64:
    return std::bit_cast<double>(bits);
  case FloatFormat::F32:
    return decodeF32(bits);
  case FloatFormat::TF32:
    return decodeTF32(bits);
  case FloatFormat::F16:
    return decodeF16(bits);
  case FloatFormat::BF16:
    return decodeBF16(bits);
  default:
    return byteValues(format)[bits & 0xff];
  }
}

static float computeByteValue(FloatFormat format, unsigned byte) {
  const FormatInfo &info = infoOf(format);
  uint64_t encoding = byte & info.magnitudeMask();
  int field = static_cast<int>(encoding >> info.mantissaBits);
  int significand = static_cast<int>(encoding) - (field << info.mantissaBits);
  if (field != 0 || format == FloatFormat::UE8M0)
    significand += 1 << info.mantissaBits;
  else
    field = 1;
  float value = std::scalbn(static_cast<float>(significand),
                            field - info.bias() - info.mantissaBits);
  if (encoding > info.maxFinite)
    value = info.hasInfinity && encoding == info.maxFinite + 1
                ? std::numeric_limits<float>::infinity()
                : std::numeric_limits<float>::quiet_NaN();
  return (byte & info.signBit()) != 0 ? -value : value;
}

const float *byteValues(FloatFormat format) {
  constexpr auto first = static_cast<unsigned>(FloatFormat::E4M3);
  constexpr auto last = static_cast<unsigned>(FloatFormat::UE4M3);
  static const auto tables = [] {
    std::array<std::array<float, 256>, last - first + 1> result{};
    for (unsigned index = first; index <= last; ++index)
      for (unsigned byte = 0; byte < 256; ++byte)
        result[index - first][byte] =
            computeByteValue(static_cast<FloatFormat>(index), byte);
    return result;
  }();
  assert(format >= FloatFormat::E4M3 && "wider than a byte");
  return tables[static_cast<unsigned>(format) - first].data();
}

uint64_t encodeFloat(FloatFormat format, double value, Rounding rounding,
                     bool satFinite) {
  const FormatInfo &info = infoOf(format);
  // Only double precision keeps the payload of a NaN, which it makes quiet.
  if (std::isnan(value))
    return format == FloatFormat::F64
               ? std::bit_cast<uint64_t>(value) | uint64_t{1} << 51
               : canonicalNaN(format);
  if (format == FloatFormat::UE8M0)
    return encodeScale(value, rounding, satFinite);
  bool negative = info.isSigned && std::signbit(value);
  if (std::isinf(value))
    return assemble(info, negative, info.maxFinite + 1, satFinite);
  return assemble(info, negative,
                  round(truncate(info, value), rounding, negative),
                  satFinite || roundsInwards(rounding, negative));
}

uint64_t encodeFloatStochastic(FloatFormat format, double value,
                               uint32_t random, unsigned randomWidth,
                               bool satFinite) {
  if (!std::isfinite(value))
    return encodeFloat(format, value, Rounding::Zero, satFinite);
  const FormatInfo &info = infoOf(format);
  Truncated cut = truncate(info, value);
  bool carries = cut.rest + (uint64_t{random} << (64 - randomWidth)) < cut.rest;
  return assemble(info, std::signbit(value), cut.encoding + (carries ? 1 : 0),
                  satFinite);
}

uint64_t encodeInteger(FloatFormat format, bool negative, uint64_t magnitude,
                       Rounding rounding) {
  const FormatInfo &info = infoOf(format);
  return assemble(info, negative,
                  round(truncate(info, magnitude, 0), rounding, negative),
                  roundsInwards(rounding, negative));
}

uint64_t flushSubnormal(FloatFormat format, uint64_t bits) {
  const FormatInfo &info = infoOf(format);
  uint64_t encoding = bits >> info.padding & info.magnitudeMask();
  return encoding >> info.mantissaBits == 0
             ? bits & info.signBit() << info.padding
             : bits;
}

uint64_t saturate(FloatFormat format, uint64_t bits) {
  double value = decodeFloat(format, bits);
  if (value > 1)
    return encodeFloat(format, 1);
  return value > 0 ? bits : 0;
}

uint64_t relu(FloatFormat format, uint64_t bits) {
  double value = decodeFloat(format, bits);
  if (std::isnan(value))
    return canonicalNaN(format);
  return value > 0 ? bits : 0;
}

} // namespace gpuc::emulator
