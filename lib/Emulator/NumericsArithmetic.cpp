//===- NumericsArithmetic.cpp - Correctly rounded arithmetic --------------===//
//
// Formats narrower than a double compute in double precision and round to odd:
// an inexact result takes the neighbour whose last bit is set. Rounding that
// once more, in any mode, is the same as rounding the exact result. Double
// precision has no wider host type, so its directed modes use APFloat.
//
//===----------------------------------------------------------------------===//

#include "Numerics.h"

#include "llvm/ADT/APFloat.h"

#include <cmath>
#include <limits>

namespace gpuc::emulator {

/// `error` has the sign of the exact result minus `nearest`.
static double roundToOdd(double nearest, double error) {
  auto bits = std::bit_cast<uint64_t>(nearest);
  if (!std::isfinite(nearest) || nearest == 0 || error == 0 || (bits & 1) != 0)
    return nearest;
  return std::bit_cast<double>((error > 0) == (nearest > 0) ? bits + 1
                                                            : bits - 1);
}

static uint64_t roundSum(FloatFormat format, double x, double y,
                         Rounding rounding) {
  double sum = x + y;
  if (sum == 0 && rounding == Rounding::Down)
    return encodeFloat(format, std::signbit(x) || std::signbit(y) ? -0.0 : 0.0);
  // Knuth's two-sum.
  double yPart = sum - x;
  double error = (x - (sum - yPart)) + (y - yPart);
  return encodeFloat(format, roundToOdd(sum, error), rounding);
}

static double asDouble(uint64_t bits) { return std::bit_cast<double>(bits); }

/// Redoes an operation on `a`, which gave `nearest`, in another rounding mode.
template <typename Operation>
static uint64_t roundDouble(double nearest, uint64_t a, Rounding rounding,
                            Operation operation) {
  llvm::RoundingMode mode = llvm::RoundingMode::TowardZero;
  if (rounding == Rounding::NearestEven || std::isnan(nearest))
    return std::bit_cast<uint64_t>(nearest);
  if (rounding == Rounding::NearestAway)
    mode = llvm::RoundingMode::NearestTiesToAway;
  else if (rounding == Rounding::Down)
    mode = llvm::RoundingMode::TowardNegative;
  else if (rounding == Rounding::Up)
    mode = llvm::RoundingMode::TowardPositive;
  llvm::APFloat value(asDouble(a));
  operation(value, mode);
  return value.bitcastToAPInt().getZExtValue();
}

uint64_t addFloat(FloatFormat format, uint64_t a, uint64_t b,
                  Rounding rounding) {
  double x = decodeFloat(format, a);
  double y = decodeFloat(format, b);
  if (format != FloatFormat::F64)
    return roundSum(format, x, y, rounding);
  return roundDouble(x + y, a, rounding, [&](llvm::APFloat &value, auto mode) {
    value.add(llvm::APFloat(y), mode);
  });
}

uint64_t mulFloat(FloatFormat format, uint64_t a, uint64_t b,
                  Rounding rounding) {
  double x = decodeFloat(format, a);
  double y = decodeFloat(format, b);
  if (format != FloatFormat::F64)
    return encodeFloat(format, x * y, rounding);
  return roundDouble(x * y, a, rounding, [&](llvm::APFloat &value, auto mode) {
    value.multiply(llvm::APFloat(y), mode);
  });
}

uint64_t fmaFloat(FloatFormat format, uint64_t a, uint64_t b, uint64_t c,
                  Rounding rounding) {
  double x = decodeFloat(format, a);
  double y = decodeFloat(format, b);
  double z = decodeFloat(format, c);
  if (format != FloatFormat::F64)
    return roundSum(format, x * y, z, rounding);
  return roundDouble(
      std::fma(x, y, z), a, rounding, [&](llvm::APFloat &value, auto mode) {
        value.fusedMultiplyAdd(llvm::APFloat(y), llvm::APFloat(z), mode);
      });
}

uint64_t divFloat(FloatFormat format, uint64_t a, uint64_t b,
                  Rounding rounding) {
  double x = decodeFloat(format, a);
  double y = decodeFloat(format, b);
  double quotient = x / y;
  if (format != FloatFormat::F64)
    return encodeFloat(
        format, roundToOdd(quotient, std::fma(-quotient, y, x) * y), rounding);
  return roundDouble(quotient, a, rounding,
                     [&](llvm::APFloat &value, auto mode) {
                       value.divide(llvm::APFloat(y), mode);
                     });
}

uint64_t sqrtFloat(FloatFormat format, uint64_t a, Rounding rounding) {
  double x = decodeFloat(format, a);
  double root = std::sqrt(x);
  if (format != FloatFormat::F64)
    return encodeFloat(format, roundToOdd(root, std::fma(-root, root, x)),
                       rounding);
  // A root is never a tie. Scaling keeps the residue from underflowing.
  double scale = x < 1 ? 0x1p256 : 1;
  double residue = std::fma(-root * scale, root * scale, x * scale * scale);
  if (residue > 0 && rounding == Rounding::Up)
    root = std::nextafter(root, std::numeric_limits<double>::infinity());
  if (residue < 0 && (rounding == Rounding::Down || rounding == Rounding::Zero))
    root = std::nextafter(root, 0.0);
  return std::bit_cast<uint64_t>(root);
}

static uint64_t extremum(FloatFormat format, uint64_t a, uint64_t b,
                         bool propagateNaN, bool wantLess) {
  double x = decodeFloat(format, a);
  double y = decodeFloat(format, b);
  if (std::isnan(x) || std::isnan(y)) {
    if (propagateNaN || (std::isnan(x) && std::isnan(y)))
      return encodeFloat(format, x + y);
    return std::isnan(x) ? b : a;
  }
  bool less = x == y ? std::signbit(x) : x < y;
  return less == wantLess ? a : b;
}

uint64_t minFloat(FloatFormat format, uint64_t a, uint64_t b,
                  bool propagateNaN) {
  return extremum(format, a, b, propagateNaN, /*wantLess=*/true);
}

uint64_t maxFloat(FloatFormat format, uint64_t a, uint64_t b,
                  bool propagateNaN) {
  return extremum(format, a, b, propagateNaN, /*wantLess=*/false);
}

} // namespace gpuc::emulator
