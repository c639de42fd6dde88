//===- FloatBits.cpp - Conversions in integer arithmetic ------------------===//

#include "FloatBits.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;
using llvm::RoundingMode;

namespace {
/// An unsigned integer whose operators emit ops.
struct Word {
  Word of(uint64_t constant) const {
    return {b, arith::ConstantIntOp::create(*b, value.getType(), constant)};
  }
  Word of(Word other) const { return other; }

  template <typename Op>
  Word apply(auto other) const {
    return {b, Op::create(*b, value, of(other).value)};
  }
  Value compare(arith::CmpIPredicate predicate, auto other) const {
    return arith::CmpIOp::create(*b, predicate, value, of(other).value);
  }

  Word operator+(auto other) const { return apply<arith::AddIOp>(other); }
  Word operator-(auto other) const { return apply<arith::SubIOp>(other); }
  Word operator&(auto other) const { return apply<arith::AndIOp>(other); }
  Word operator|(auto other) const { return apply<arith::OrIOp>(other); }
  Word operator<<(auto other) const { return apply<arith::ShLIOp>(other); }
  Word operator>>(auto other) const { return apply<arith::ShRUIOp>(other); }
  Word atMost(auto other) const { return apply<arith::MinUIOp>(other); }
  Word atLeast(auto other) const { return apply<arith::MaxUIOp>(other); }
  Value is(auto other) const {
    return compare(arith::CmpIPredicate::eq, other);
  }
  Value exceeds(auto other) const {
    return compare(arith::CmpIPredicate::ugt, other);
  }
  /// This, unless `condition` holds.
  Word unless(Value condition, auto other) const {
    return {b, arith::SelectOp::create(*b, condition, of(other).value, value)};
  }

  Value toFloat(Type type) const {
    return arith::BitcastOp::create(
        *b, type,
        resizeInteger(*b, value, type.getIntOrFloatBitWidth(), false));
  }

  Emitter *b;
  Value value;
};
} // namespace

static Word getBits(Emitter &b, Value value, unsigned width) {
  Type exact = b.getIntegerType(value.getType().getIntOrFloatBitWidth());
  return {&b, resizeInteger(b, arith::BitcastOp::create(b, exact, value), width,
                            /*isSigned=*/false)};
}

static uint64_t encode(const APFloat &value) {
  return value.bitcastToAPInt().getZExtValue();
}

Value lowering::widenBits(Emitter &b, Value value) {
  Type f32 = b.getF32Type();
  Word bits = getBits(b, value, 32);
  if (value.getType().isTF32())
    return (bits << 13).toFloat(f32);
  if (isa<Float8E8M0FNUType>(value.getType()))
    return (bits << 23)
        .atLeast(encode(APFloat(0x1p-127F)))
        .unless(bits.is(0xff), encode(APFloat::getNaN(APFloat::IEEEsingle())))
        .toFloat(f32);
  // With its fields in an f32's places, an e2m1 is off by the biases alone.
  Word fields = (bits & 8) << 28 | (bits & 7) << 22;
  return arith::MulFOp::create(
      b, fields.toFloat(f32),
      arith::ConstantOp::create(b, b.getF32FloatAttr(0x1p126F)));
}

/// Whether a directed `mode` takes a value of this sign towards zero.
static Value roundsInwards(Emitter &b, RoundingMode mode, Word sign) {
  if (mode == RoundingMode::TowardPositive)
    return sign.is(1);
  if (mode == RoundingMode::TowardNegative)
    return sign.is(0);
  return b.boolean(mode == RoundingMode::TowardZero);
}

/// Shifts right by at least one bit, and rounds.
static Word shiftOut(Word significand, Word count, RoundingMode mode,
                     Value inwards) {
  Word half = count.of(1) << (count - 1);
  Word bias = mode == RoundingMode::NearestTiesToEven
                  ? half - 1 + (significand >> count & 1)
              : mode == RoundingMode::NearestTiesToAway
                  ? half
                  : (half + half - 1).unless(inwards, 0);
  return (significand + bias) >> count;
}

Value lowering::roundBits(Emitter &b, Value value, FloatType type,
                          Rounding rounding) {
  const llvm::fltSemantics &to = type.getFloatSemantics();
  // e8m0 has neither a sign nor a zero, and reaches into f32's subnormals.
  bool isScale = isa<Float8E8M0FNUType>(type);
  if (isScale)
    value = convertFloat(b, value, b.getF64Type());
  auto source = cast<FloatType>(value.getType());
  const llvm::fltSemantics &from = source.getFloatSemantics();
  unsigned width = source.getWidth(),
           fraction = APFloat::semanticsPrecision(from) - 1,
           keptFraction = APFloat::semanticsPrecision(to) - 1;

  Word bits = getBits(b, value, width);
  Word magnitude = bits & llvm::maxUIntN(width - 1);
  Word sign = isScale ? bits.of(0) : bits >> (width - 1);
  Value inwards = roundsInwards(b, rounding.mode, sign);

  // Exponents count from the source's smallest, which its subnormals share.
  Word exponent = (magnitude >> fraction).atLeast(1) - 1;
  Word significand = magnitude - (exponent << fraction);
  uint64_t smallest =
      APFloat::semanticsMinExponent(to) - APFloat::semanticsMinExponent(from);
  Word kept = exponent.atLeast(smallest);
  Word dropped =
      (kept - exponent + (fraction - keptFraction)).atMost(fraction + 2);
  // The leading bit, and any carry out of it, add to the exponent field.
  Word result = ((kept - smallest) << keptFraction) +
                shiftOut(significand, dropped, rounding.mode, inwards);
  if (isScale)
    result = result.atLeast(1) - 1;

  // Infinity, or else NaN, follows the largest value.
  uint64_t largest = encode(APFloat::getLargest(to)),
           infinity = encode(APFloat::getInf(from));
  bool hasNaN = APFloat::semanticsHasNaN(to);
  if (rounding.saturates || !hasNaN)
    result = result.atMost(largest);
  else
    result = result.atMost(bits.of(largest + 1).unless(inwards, largest))
                 .unless(magnitude.is(infinity), largest + 1);
  // Not -0, which is no more negative than 0 is.
  if (isScale && !rounding.saturates)
    result =
        result.unless(bits.exceeds(uint64_t{1} << (width - 1)), largest + 1);
  return (result | sign << (type.getWidth() - 1))
      .unless(magnitude.exceeds(infinity),
              hasNaN ? encode(APFloat::getNaN(to)) : largest)
      .toFloat(type);
}

Value lowering::roundIntegerAway(Emitter &b, Value value, bool isSigned) {
  Word magnitude{&b, isSigned ? math::AbsIOp::create(b, value) : value};
  Word zeros{&b, math::CountLeadingZerosOp::create(b, (magnitude | 1).value)};
  // Half of the last place of an f64 that large; 0 if it holds the integer.
  Word half = magnitude.of(uint64_t{1} << (63 - 53)) >> zeros;
  Value isTie =
      b.both(half.exceeds(0), (magnitude & (half + half - 1)).is(half));
  Value result = arith::UIToFPOp::create(
      b, b.getF64Type(), magnitude.unless(isTie, magnitude + 1).value);
  if (!isSigned)
    return result;
  return math::CopySignOp::create(
      b, result, arith::SIToFPOp::create(b, b.getF64Type(), value));
}
