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

Value lowering::packNibbles(Emitter &b, ValueRange values) {
  Word byte{&b, arith::ConstantIntOp::create(b, 0, 8)};
  // Poison in a dead slot must not spread to its neighbour.
  for (auto [index, value] : llvm::enumerate(values))
    byte = byte | Word{&b, LLVM::FreezeOp::create(b, b.toBits(value))}
                      << 4 * index;
  return byte.value;
}

/// Each of the four low nibbles of `selector` picks a byte of `high:low`.
static Word permute(Word low, Word high, Word selector) {
  return {low.b, callIntrinsic(*low.b, "nvvm.prmt", low.value.getType(),
                               {low.value, high.value, selector.value})};
}

/// Alternates the bytes of one `half` of `even` with those of `odd`.
static Word interleave(Word even, Word odd, unsigned half) {
  return permute(even, odd, even.of(half == 0 ? 0x5140 : 0x7362));
}

/// For four magnitudes of e2m1s, one `byte` of each of their values in `type`.
/// There are only eight, so that the table fits in two registers.
static Word lookUp(Word magnitudes, Type type, unsigned byte) {
  uint64_t table = 0;
  for (unsigned code : llvm::seq(8U)) {
    APFloat value(APFloat::Float4E2M1FN(), APInt(4, code));
    bool losesInfo = false;
    value.convert(cast<FloatType>(type).getFloatSemantics(),
                  RoundingMode::NearestTiesToEven, &losesInfo);
    table |= (encode(value) >> 8 * byte & 0xff) << 8 * code;
  }
  if (table == 0)
    return magnitudes.of(0);
  return permute(magnitudes.of(llvm::Lo_32(table)),
                 magnitudes.of(llvm::Hi_32(table)), magnitudes);
}

Scalars lowering::widenNibbles(Emitter &b, ValueRange values, Type type) {
  Scalars results;
  for (ValueRange rest = values; !rest.empty();) {
    Scalars bytes;
    while (bytes.size() < 4) {
      ValueRange pair = rest.take_front(2);
      bytes.push_back(packNibbles(b, pair));
      rest = rest.drop_front(pair.size());
    }
    Word word{&b, LLVM::BitcastOp::create(b, b.getI32Type(), b.pack(bytes))};
    for (unsigned half : {0, 1}) {
      Word magnitudes = (word & 0x77777777) >> 16 * half;
      Word signs = interleave(word << 4, word, half) & 0x80808080;
      Word low = lookUp(magnitudes, type, 0),
           high = lookUp(magnitudes, type, 1) | signs;
      for (unsigned pair : {0, 1})
        results.append(b.unpack(LLVM::BitcastOp::create(
            b, VectorType::get(2, type), interleave(low, high, pair).value)));
    }
  }
  results.resize(values.size());
  return results;
}

/// Rounds an f32 to nearest. Adding 2^22 times its leading bit, or times 1 if
/// that is more, leaves the sum's last bits counting the steps of an e2m1.
static Value roundToNibble(Emitter &b, Value value, Type type) {
  Type f32 = b.getF32Type();
  auto constant = [&](float number) {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(number));
  };
  // NaN becomes the positive bound.
  value = arith::MinNumFOp::create(b, value, constant(6));
  value = arith::MaxNumFOp::create(b, value, constant(-6));
  Word bits = getBits(b, value, 32);
  uint64_t one = encode(APFloat(1.0F));
  Word leading = (bits & 0x7f800000).atLeast(one);
  Value sum = arith::AddFOp::create(b, math::AbsFOp::create(b, value),
                                    (leading + (22 << 23)).toFloat(f32));
  return ((getBits(b, sum, 32) + ((leading - one) >> 22)) | (bits >> 28 & 8))
      .toFloat(type);
}

/// Rounds an f32 to an e8m0 in a directed `mode`, and saturates. The two types
/// share their exponents, except that 2^-127 is subnormal in an f32.
static Value roundToPower(Emitter &b, Value value, Type type,
                          RoundingMode mode) {
  Word magnitude = getBits(b, value, 32) & 0x7fffffff;
  Word exponent = magnitude >> 23;
  if (mode == RoundingMode::TowardPositive)
    exponent =
        magnitude.of(0).unless(magnitude.exceeds(encode(APFloat(0x1p-127F))),
                               (magnitude + 0x7fffff) >> 23);
  return exponent.atMost(0xfe)
      .unless(magnitude.exceeds(0x7f800000), 0xff)
      .toFloat(type);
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
  if (value.getType().isF32()) {
    bool isNearest = rounding.mode == RoundingMode::NearestTiesToEven;
    if (isa<Float4E2M1FNType>(type) && isNearest)
      return roundToNibble(b, value, type);
    if (isScale && rounding.saturates && rounding.isDirected())
      return roundToPower(b, value, type, rounding.mode);
  }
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
