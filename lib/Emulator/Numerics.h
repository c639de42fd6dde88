//===- Numerics.h - PTX's floating-point formats ----------------*- C++ -*-===//
//
// Values travel as bit patterns, in the low bits of an integer. A double holds
// every value of every format exactly, so a conversion is `decodeFloat` and
// then `encodeFloat`, which is the only step that rounds.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_NUMERICS_H
#define GPUC_LIB_EMULATOR_NUMERICS_H

#include <bit>
#include <cstdint>

namespace gpuc::emulator {

/// TF32 sits in the high 19 bits of an f32; its low 13 bits are ignored.
enum class FloatFormat : uint8_t {
  F64,
  F32,
  TF32,
  F16,
  BF16,
  E4M3,
  E5M2,
  E2M3,
  E3M2,
  E2M1,
  UE8M0,
  UE4M3,
};

enum class Rounding : uint8_t { NearestEven, NearestAway, Zero, Down, Up };

/// The bits that hold one value: 32 for TF32, 6 for E2M3, 8 for UE4M3.
unsigned bitWidth(FloatFormat format);

/// The NaN that instructions produce. A format without NaN gives its largest
/// value instead, as `cvt` does.
uint64_t canonicalNaN(FloatFormat format);

/// The exact value of `bits`. Bits above the format's width are ignored.
double decodeFloat(FloatFormat format, uint64_t bits);

/// The values of all 256 bytes, for a format of at most 8 bits.
const float *byteValues(FloatFormat format);

/// Rounds `value` into `format`. With `satFinite`, and always in a format
/// without infinities, magnitudes beyond the largest finite value become that
/// value; only UE8M0 overflows to NaN. Unsigned formats drop the sign.
uint64_t encodeFloat(FloatFormat format, double value,
                     Rounding rounding = Rounding::NearestEven,
                     bool satFinite = false);

/// Rounds away from zero if adding the low `randomWidth` bits of `random` to as
/// many leading discarded bits carries, and towards zero otherwise.
uint64_t encodeFloatStochastic(FloatFormat format, double value,
                               uint32_t random, unsigned randomWidth,
                               bool satFinite);

/// Rounds the integer with the given sign and magnitude into `format`.
uint64_t encodeInteger(FloatFormat format, bool negative, uint64_t magnitude,
                       Rounding rounding);

//===----------------------------------------------------------------------===//
// The common cases, without branches, so that loops over them vectorise
//===----------------------------------------------------------------------===//

inline constexpr uint32_t kCanonicalNaN32 = 0x7fffffff;
inline constexpr uint16_t kCanonicalNaN16 = 0x7fff;
/// The NaN with which a tensor copy pads 16-bit elements, and which `fma.oob`
/// looks for. The manual does not give its bits.
inline constexpr uint16_t kOutOfBoundsNaN16 = 0x7ff7;

inline float decodeF32(uint32_t bits) { return std::bit_cast<float>(bits); }

inline float decodeTF32(uint32_t bits) { return decodeF32(bits & 0xffffe000); }

inline float decodeBF16(uint16_t bits) {
  return decodeF32(uint32_t{bits} << 16);
}

inline float decodeF16(uint16_t bits) {
  uint32_t magnitude = bits & 0x7fffU;
  uint32_t normal = (magnitude << 13) + (112U << 23);
  uint32_t subnormal = std::bit_cast<uint32_t>(
      static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  uint32_t result = magnitude < 0x400 ? subnormal : normal;
  result |= magnitude >= 0x7c00 ? 0x7f800000 : 0;
  return decodeF32(result | (bits & 0x8000U) << 16);
}

/// The bits of `value`, with any NaN made canonical.
inline uint32_t encodeF32(float value) {
  return value != value ? kCanonicalNaN32 : std::bit_cast<uint32_t>(value);
}

/// Rounds to nearest even.
inline uint16_t encodeBF16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  return value != value ? kCanonicalNaN16 : static_cast<uint16_t>(rounded);
}

/// Rounds to nearest even.
inline uint16_t encodeF16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t magnitude = bits & 0x7fffffff;
  uint32_t normal =
      (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Floats just above one half are as far apart as f16's subnormals.
  uint32_t subnormal =
      std::bit_cast<uint32_t>(decodeF32(magnitude) + 0.5F) - 0x3f000000;
  uint32_t result = magnitude < (113U << 23) ? subnormal : normal;
  result = magnitude >= (143U << 23) ? 0x7c00 : result;
  result |= bits >> 16 & 0x8000;
  return value != value ? kCanonicalNaN16 : static_cast<uint16_t>(result);
}

/// `.ftz`: a subnormal becomes a zero of the same sign.
inline uint32_t flushF32(uint32_t bits) {
  return (bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits;
}

//===----------------------------------------------------------------------===//
// Bit patterns of any signed format
//===----------------------------------------------------------------------===//

/// `.ftz`: a subnormal becomes a zero of the same sign.
uint64_t flushSubnormal(FloatFormat format, uint64_t bits);

/// `.sat`: clamps to [+0, 1]; NaN becomes +0.
uint64_t saturate(FloatFormat format, uint64_t bits);

/// `.relu`: anything negative becomes +0; NaN becomes canonical.
uint64_t relu(FloatFormat format, uint64_t bits);

//===----------------------------------------------------------------------===//
// Correctly rounded arithmetic in F64, F32, F16 and BF16
//===----------------------------------------------------------------------===//

uint64_t addFloat(FloatFormat format, uint64_t a, uint64_t b,
                  Rounding rounding = Rounding::NearestEven);
uint64_t mulFloat(FloatFormat format, uint64_t a, uint64_t b,
                  Rounding rounding = Rounding::NearestEven);
uint64_t fmaFloat(FloatFormat format, uint64_t a, uint64_t b, uint64_t c,
                  Rounding rounding = Rounding::NearestEven);
uint64_t divFloat(FloatFormat format, uint64_t a, uint64_t b,
                  Rounding rounding = Rounding::NearestEven);
uint64_t sqrtFloat(FloatFormat format, uint64_t a,
                   Rounding rounding = Rounding::NearestEven);

/// -0 is less than +0. One NaN gives the other operand, unless `propagateNaN`.
uint64_t minFloat(FloatFormat format, uint64_t a, uint64_t b,
                  bool propagateNaN = false);
uint64_t maxFloat(FloatFormat format, uint64_t a, uint64_t b,
                  bool propagateNaN = false);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_NUMERICS_H
