//===- Numbers.cpp - Elements as bits -------------------------------------===//

#include "Numbers.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/TypeUtilities.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::interpreter;
using llvm::APFloat;

constexpr unsigned kDoublePrecision = 53;
constexpr int kDoubleBias = 1023;
/// The NaN of `f8E8M0FNU`.
constexpr int kPowerNaN = 0xFF;

Format::Format(Type scalarOrTile) {
  Type element = getElementTypeOrSelf(scalarOrTile);
  if (!element.isIndex())
    width = element.getIntOrFloatBitWidth();
  auto type = dyn_cast<FloatType>(element);
  if (!type)
    return;
  semantics = &type.getFloatSemantics();
  precision = APFloat::semanticsPrecision(*semantics);
  int minExponent = APFloat::semanticsMinExponent(*semantics);
  // A format of powers of two has no subnormals to reserve an exponent for.
  bias = (precision == 1 ? 0 : 1) - minExponent;
  largest = APFloat::getLargest(*semantics).convertToDouble();
  smallestNormal = std::ldexp(1.0, minExponent);
}

Bits Format::saturate(double whole, bool isUnsigned) const {
  if (std::isnan(whole))
    return 0;
  double end = std::ldexp(1.0, isUnsigned ? width : width - 1);
  if (whole >= end)
    return isUnsigned ? llvm::maxUIntN(width) : llvm::maxIntN(width);
  if (isUnsigned)
    return static_cast<uint64_t>(std::max(whole, 0.0));
  return wrap(static_cast<int64_t>(std::max(whole, -end)));
}

double Format::decode(Bits bits) const {
  if (width == 64)
    return std::bit_cast<double>(bits);
  if (width == 32)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (!isSigned())
    return bits == kPowerNaN ? NAN
                             : std::ldexp(1.0, static_cast<int>(bits) - bias);
  Bits magnitude = bits & llvm::maskTrailingOnes<Bits>(width - 1);
  double sign = magnitude == bits ? 1 : -1;
  if (magnitude == 0)
    return sign * 0.0;
  // A normal number has a double's fields, only shorter.
  auto value = std::bit_cast<double>(
      (magnitude << (kDoublePrecision - precision)) +
      (static_cast<Bits>(kDoubleBias - bias) << (kDoublePrecision - 1)));
  if (value >= smallestNormal && value <= largest)
    return sign * value;
  return APFloat(*semantics, APInt(width, bits)).convertToDouble();
}

Bits Format::encode(double value, RoundingMode mode) const {
  if (width == 64)
    return std::bit_cast<Bits>(value);
  if (mode != RoundingMode::NearestTiesToEven || !isSigned())
    return encodeSlowly(value, mode);
  double magnitude = std::fabs(value);
  Bits sign = static_cast<Bits>(std::signbit(value)) << (width - 1);
  if (magnitude == 0)
    return sign;
  if (!(magnitude >= smallestNormal && magnitude <= largest))
    return encodeSlowly(value, mode);
  // The reverse of `decode`. A carry out of the fraction raises the exponent.
  unsigned dropped = kDoublePrecision - precision;
  Bits wide = std::bit_cast<Bits>(magnitude) -
              (static_cast<Bits>(kDoubleBias - bias) << (kDoublePrecision - 1));
  wide += llvm::maskTrailingOnes<Bits>(dropped - 1) + ((wide >> dropped) & 1);
  return sign | (wide >> dropped);
}

/// `f8E8M0FNU` has no sign and no zero, and its ties go up.
static Bits encodePowerOfTwo(double value, int bias, RoundingMode mode) {
  if (!std::isfinite(value) || value < 0)
    return kPowerNaN;
  if (value == 0)
    return 0;
  int exponent = std::ilogb(value);
  double significand = std::scalbn(value, -exponent);
  bool isInward =
      mode == RoundingMode::TowardZero || mode == RoundingMode::TowardNegative;
  if (!isInward)
    exponent += mode == RoundingMode::TowardPositive ? significand > 1
                                                     : significand >= 1.5;
  return std::clamp(exponent + bias, 0, isInward ? kPowerNaN - 1 : kPowerNaN);
}

Bits Format::encodeSlowly(double value, RoundingMode mode) const {
  if (!isSigned())
    return encodePowerOfTwo(value, bias, mode);
  if (!std::isfinite(value) && !APFloat::semanticsHasNaN(*semantics))
    value = value < 0 ? -largest : largest;
  APFloat number(value);
  bool losesInfo = false;
  number.convert(*semantics, mode, &losesInfo);
  return number.bitcastToAPInt().getZExtValue();
}

/// Marks a number that was truncated towards zero as inexact, by making it odd.
/// Rounding that to a shorter format is like rounding the exact number.
static double markInexact(double truncated) {
  return std::bit_cast<double>(std::bit_cast<Bits>(truncated) | 1);
}

Bits Format::encodeInteger(uint64_t value, bool isUnsigned,
                           RoundingMode mode) const {
  auto asSigned = static_cast<int64_t>(value);
  if (llvm::isInt<kDoublePrecision>(asSigned) && !(isUnsigned && asSigned < 0))
    return encode(static_cast<double>(asSigned), mode);
  APFloat number(APFloat::IEEEdouble());
  bool isExact =
      number.convertFromAPInt(APInt(64, value), !isUnsigned,
                              width == 64 ? mode : RoundingMode::TowardZero) ==
      APFloat::opOK;
  double result = number.convertToDouble();
  return encode(isExact || width == 64 ? result : markInexact(result), mode);
}

Bits Format::fusedMultiplyAdd(double a, double b, double c) const {
  double sum = std::fma(a, b, c);
  if (width == 64 || !std::isfinite(sum))
    return encode(sum);
  // The product of two short numbers is exact, so this is the sum's error.
  double product = a * b, part = sum - product;
  double error = (product - (sum - part)) + (c - part);
  if (error == 0)
    return encode(sum);
  bool wentOutward = std::signbit(error) != std::signbit(sum);
  return encode(markInexact(wentOutward ? std::nextafter(sum, 0.0) : sum));
}

double interpreter::roundToWhole(double value, RoundingMode mode) {
  switch (mode) {
  case RoundingMode::TowardZero:
    return std::trunc(value);
  case RoundingMode::TowardPositive:
    return std::ceil(value);
  case RoundingMode::TowardNegative:
    return std::floor(value);
  case RoundingMode::NearestTiesToAway:
    return std::round(value);
  default:
    return std::nearbyint(value);
  }
}
