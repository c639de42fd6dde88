//===- Conversions.cpp - Between number formats ---------------------------===//

#include "Conversions.h"

#include "FloatBits.h"
#include "gpuc/Target/Machine.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;
using llvm::RoundingMode;

Value lowering::callIntrinsic(Emitter &b, const Twine &name, Type type,
                              ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr("llvm." + name),
                                       operands)
      .getResult(0);
}

Value lowering::resizeInteger(Emitter &b, Value value, unsigned width,
                              bool isSigned) {
  Type type = b.getIntegerType(width);
  if (value.getType() == type)
    return value;
  if (value.getType().getIntOrFloatBitWidth() > width)
    return arith::TruncIOp::create(b, type, value);
  if (isSigned)
    return arith::ExtSIOp::create(b, type, value);
  return arith::ExtUIOp::create(b, type, value);
}

Value lowering::pickOdd(Emitter &b, Value down, Value up) {
  // An exact zero is -0 when rounded down, so it too is taken from `up`.
  return arith::SelectOp::create(
      b, resizeInteger(b, b.toBits(down), 1, /*isSigned=*/false), down, up);
}

static const llvm::fltSemantics &getSemantics(Type type) {
  return cast<FloatType>(type).getFloatSemantics();
}

/// PTX's name for a rounding mode.
static StringRef getSuffix(RoundingMode mode) {
  switch (mode) {
  case RoundingMode::TowardZero:
    return "rz";
  case RoundingMode::TowardNegative:
    return "rm";
  case RoundingMode::TowardPositive:
    return "rp";
  case RoundingMode::NearestTiesToAway:
    return "rna";
  default:
    return "rn";
  }
}

static Scalars mapEach(ValueRange values, function_ref<Value(Value)> convert) {
  return llvm::to_vector_of<Value>(llvm::map_range(values, convert));
}

/// `convert` makes a vector of two results. A last value is paired with itself.
static Scalars mapPairs(Emitter &b, ValueRange values,
                        function_ref<Value(Value low, Value high)> convert) {
  Scalars results;
  for (size_t index = 0; index < values.size(); index += 2)
    results.append(b.unpack(convert(
        values[index], values[std::min(index + 1, values.size() - 1)])));
  results.resize(values.size());
  return results;
}

//===----------------------------------------------------------------------===//
// Floats to floats
//===----------------------------------------------------------------------===//

/// PTX's name for a pair of `type` if that is an fp8 with instructions.
static StringRef getFp8Pair(Type type) {
  return isa<Float8E4M3FNType>(type) ? "e4m3x2"
         : isa<Float8E5M2Type>(type) ? "e5m2x2"
                                     : "";
}

static bool hasMicroscalingCasts(Emitter &b) {
  return tile::getMachine(b.getBlock()->getParentOp())->microscalingCasts;
}

/// The same values, in a type that PTX has and from which `goal` is near.
static Scalars widen(Emitter &b, ValueRange values, Type goal) {
  Type type = values.front().getType();
  if (!isNarrowFloat(type))
    return values;
  if (isa<Float4E2M1FNType>(type) && !goal.isBF16() && hasMicroscalingCasts(b))
    return mapPairs(b, values, [&](Value low, Value high) {
      return callIntrinsic(b, "nvvm.e2m1x2.to.f16x2.rn",
                           VectorType::get(2, b.getF16Type()),
                           resizeInteger(b, packNibbles(b, {low, high}), 16,
                                         /*isSigned=*/false));
    });
  // A table pays only for several values.
  if (isa<Float4E2M1FNType>(type) && values.size() >= 4)
    return widenNibbles(b, values,
                        goal.isF16() || !getFp8Pair(goal).empty()
                            ? b.getF16Type()
                            : b.getBF16Type());
  if (getFp8Pair(type).empty())
    return mapEach(values, [&](Value value) { return widenBits(b, value); });
  return mapPairs(b, values, [&](Value low, Value high) {
    // Poison in a dead slot must not spread to its neighbour.
    Value pair =
        LLVM::FreezeOp::create(b, b.pack({b.toBits(low), b.toBits(high)}));
    return callIntrinsic(b, "nvvm." + getFp8Pair(type) + ".to.f16x2.rn",
                         VectorType::get(2, b.getF16Type()),
                         {LLVM::BitcastOp::create(b, b.getI16Type(), pair)});
  });
}

static Value extend(Emitter &b, Value value, Type type) {
  return value.getType() == type ? value
                                 : arith::ExtFOp::create(b, type, value);
}

static Value getFloat(Emitter &b, Type type, double value) {
  return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
}

/// Whether an f16 or f32, rounded to nearest, lies beyond the range of `type`.
static Value overflows(Emitter &b, Value value, Type type) {
  APFloat largest = APFloat::getLargest(getSemantics(type)), below = largest;
  below.next(/*nextDown=*/true);
  double midpoint =
      (3 * largest.convertToDouble() - below.convertToDouble()) / 2;
  bool isOdd = largest.bitcastToAPInt()[0];
  return arith::CmpFOp::create(
      b, isOdd ? arith::CmpFPredicate::OGE : arith::CmpFPredicate::OGT,
      math::AbsFOp::create(b, value), getFloat(b, value.getType(), midpoint));
}

/// Rounds f16 or f32 to nearest.
static Scalars roundToFp8(Emitter &b, ValueRange values, Type type,
                          bool saturates) {
  Scalars results = mapPairs(b, values, [&](Value low, Value high) -> Value {
    std::string target = (".to." + getFp8Pair(type) + ".rn").str();
    Value pair =
        low.getType().isF16()
            ? callIntrinsic(b, "nvvm.f16x2" + target, b.getI16Type(),
                            b.pack({low, high}))
            : callIntrinsic(b, "nvvm.ff" + target, b.getI16Type(), {high, low});
    // The instruction saturates. Infinity, or else NaN, is the next encoding.
    if (!saturates)
      for (auto [value, step] : {std::pair(low, 1), std::pair(high, 1 << 8)})
        pair = b.add(
            pair, arith::SelectOp::create(
                      b, LLVM::FreezeOp::create(b, overflows(b, value, type)),
                      arith::ConstantIntOp::create(b, step, 16),
                      arith::ConstantIntOp::create(b, 0, 16)));
    return LLVM::BitcastOp::create(b, VectorType::get(2, b.getI8Type()), pair);
  });
  return mapEach(results, [&](Value bits) { return b.fromBits(bits, type); });
}

/// Rounds f32 to nearest, on a machine with the instruction.
static Scalars roundToFp4(Emitter &b, ValueRange values, Type type) {
  Scalars results;
  for (size_t index = 0; index < values.size(); index += 2) {
    Value high = values[std::min(index + 1, values.size() - 1)];
    Value pair =
        callIntrinsic(b, "nvvm.ff.to.e2m1x2.rn.satfinite", b.getI16Type(),
                      {LLVM::FreezeOp::create(b, high),
                       LLVM::FreezeOp::create(b, values[index])});
    for (int shift : {0, 4})
      results.push_back(
          b.fromBits(arith::ShRUIOp::create(
                         b, pair, arith::ConstantIntOp::create(b, shift, 16)),
                     type));
  }
  results.resize(values.size());
  return results;
}

/// Rounds the magnitudes of f32s up or down and saturates, likewise.
static Scalars roundToScale(Emitter &b, ValueRange values, Type type,
                            RoundingMode mode) {
  Scalars results = mapPairs(b, values, [&](Value low, Value high) {
    Value pair = callIntrinsic(
        b,
        mode == RoundingMode::TowardPositive
            ? "nvvm.ff.to.ue8m0x2.rp.satfinite"
            : "nvvm.ff.to.ue8m0x2.rz.satfinite",
        b.getI16Type(),
        {math::AbsFOp::create(b, high), math::AbsFOp::create(b, low)});
    return LLVM::BitcastOp::create(b, VectorType::get(2, b.getI8Type()), pair);
  });
  return mapEach(results, [&](Value bits) { return b.fromBits(bits, type); });
}

/// Rounds f32 to nearest or towards zero.
static Scalars roundToHalf(Emitter &b, ValueRange values, Type type,
                           Rounding rounding) {
  Type pair = VectorType::get(2, type);
  return mapPairs(b, values, [&](Value low, Value high) {
    return callIntrinsic(
        b,
        Twine(type.isF16() ? "nvvm.ff2f16x2." : "nvvm.ff2bf16x2.") +
            getSuffix(rounding.mode) + (rounding.saturates ? ".satfinite" : ""),
        pair, {high, low});
  });
}

/// Rounds f32 to nearest, in either way, or towards zero.
static Value roundToTf32(Emitter &b, Value value, Rounding rounding) {
  if (rounding.saturates) {
    double largest =
        APFloat::getLargest(APFloat::FloatTF32()).convertToDouble();
    value = arith::MinimumFOp::create(b, value,
                                      getFloat(b, b.getF32Type(), largest));
    value = arith::MaximumFOp::create(b, value,
                                      getFloat(b, b.getF32Type(), -largest));
  }
  return b.fromBits(callIntrinsic(b, "nvvm.f2tf32." + getSuffix(rounding.mode),
                                  b.getI32Type(), value),
                    b.getTF32Type());
}

Scalars lowering::convertFloats(Emitter &b, ValueRange values, Type type,
                                Rounding rounding) {
  using enum RoundingMode;
  if (APFloat::isRepresentableBy(getSemantics(values.front().getType()),
                                 getSemantics(type)))
    rounding = {};
  if (values.front().getType() == type)
    return values;
  Scalars wide = widen(b, values, type);
  Type source = wide.front().getType();
  if (source == type)
    return wide;
  bool isNearest = rounding.mode == NearestTiesToEven;
  bool isFp8 = !getFp8Pair(type).empty();
  if (source.isF16() && isFp8 && isNearest)
    return roundToFp8(b, wide, type, rounding.saturates);

  if (!source.isF64())
    wide = mapEach(wide, [&](Value x) { return extend(b, x, b.getF32Type()); });
  if (type.isF64() || (type.isF32() && !source.isF64()))
    return mapEach(wide, [&](Value x) { return extend(b, x, type); });
  bool isPlain = isNearest && !rounding.saturates && !isNarrowFloat(type);
  if (isPlain && (source.isF64() || wide.size() == 1))
    return mapEach(
        wide, [&](Value x) { return arith::TruncFOp::create(b, type, x); });
  if (isPlain)
    return mapPairs(b, wide, [&](Value low, Value high) {
      return arith::TruncFOp::create(b, VectorType::get(2, type),
                                     b.pack({low, high}));
    });

  if (!source.isF64()) {
    bool hasInstruction = isNearest || rounding.mode == TowardZero;
    if (isFp8 && isNearest)
      return roundToFp8(b, wide, type, rounding.saturates);
    if (isa<Float4E2M1FNType>(type) && isNearest && hasMicroscalingCasts(b))
      return roundToFp4(b, wide, type);
    if (isa<Float8E8M0FNUType>(type) && rounding.saturates &&
        rounding.isDirected() && hasMicroscalingCasts(b))
      return roundToScale(b, wide, type, rounding.mode);
    if (!isNarrowFloat(type) && hasInstruction)
      return roundToHalf(b, wide, type, rounding);
    if (type.isTF32() && (hasInstruction || rounding.mode == NearestTiesToAway))
      return mapEach(wide,
                     [&](Value x) { return roundToTf32(b, x, rounding); });
  }
  return mapEach(wide, [&](Value x) {
    return roundBits(b, x, cast<FloatType>(type), rounding);
  });
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

static Scalars convertToFloats(Emitter &b, ValueRange values, bool isSigned,
                               Type type, Rounding rounding) {
  using enum RoundingMode;
  unsigned width = values.front().getType().getIntOrFloatBitWidth();
  // `convertSmallIntegers` replaces these where it knows a faster way.
  auto convertTo = [&](Type result, Value value) -> Value {
    if (isSigned)
      return LLVM::SIToFPOp::create(b, result, value);
    return LLVM::UIToFPOp::create(b, result, value);
  };
  auto toNearest = [&](Type result) {
    return mapEach(values,
                   [&](Value value) { return convertTo(result, value); });
  };
  if (isa<Float16Type, BFloat16Type>(type) && values.size() > 1 &&
      rounding.mode == NearestTiesToEven && !rounding.saturates)
    return mapPairs(b, values, [&](Value low, Value high) {
      return convertTo(VectorType::get(2, type), b.pack({low, high}));
    });
  if (width <= 16)
    return convertFloats(b, toNearest(b.getF32Type()), type, rounding);
  // If so, the integers that an f32 lacks overflow anyway.
  bool isShort = APFloat::semanticsMaxExponent(getSemantics(type)) < 24;
  if (rounding.mode == NearestTiesToEven && !isNarrowFloat(type) &&
      !(rounding.saturates && isShort))
    return toNearest(type);
  if (isShort)
    return convertFloats(b, toNearest(b.getF32Type()), type, rounding);
  if (width <= 32)
    return convertFloats(b, toNearest(b.getF64Type()), type, rounding);

  auto toDouble = [&](Value value, RoundingMode mode) {
    if (mode == NearestTiesToAway)
      return roundIntegerAway(b, value, isSigned);
    return callIntrinsic(
        b, (isSigned ? "nvvm.ll2d." : "nvvm.ull2d.") + getSuffix(mode),
        b.getF64Type(), value);
  };
  Scalars doubles = mapEach(values, [&](Value value) {
    if (type.isF64())
      return toDouble(value, rounding.mode);
    Value down = toDouble(value, TowardNegative);
    return pickOdd(b, down, toDouble(value, TowardPositive));
  });
  return convertFloats(b, doubles, type, rounding);
}

static Value clampInteger(Emitter &b, Value value, bool wasSigned,
                          unsigned width, bool isSigned) {
  Type type = value.getType();
  unsigned had = type.getIntOrFloatBitWidth();
  auto constant = [&](int64_t number) {
    return arith::ConstantIntOp::create(b, type, number);
  };
  if (wasSigned && (!isSigned || width < had))
    value = arith::MaxSIOp::create(
        b, value, constant(isSigned ? llvm::minIntN(width) : 0));
  if (unsigned digits = width - isSigned; digits < had - wasSigned) {
    Value largest = constant(llvm::maxUIntN(digits));
    value = wasSigned ? Value(arith::MinSIOp::create(b, value, largest))
                      : arith::MinUIOp::create(b, value, largest);
  }
  return resizeInteger(b, value, width, wasSigned);
}

static Value roundToIntegral(Emitter &b, Value value, RoundingMode mode) {
  switch (mode) {
  case RoundingMode::TowardZero:
    return value;
  case RoundingMode::TowardNegative:
    return math::FloorOp::create(b, value);
  case RoundingMode::TowardPositive:
    return math::CeilOp::create(b, value);
  case RoundingMode::NearestTiesToAway:
    return math::RoundOp::create(b, value);
  default:
    return math::RoundEvenOp::create(b, value);
  }
}

/// `value` is an f32 or an f64. Without saturation, the mode is towards zero.
static Value convertToInteger(Emitter &b, Value value, unsigned width,
                              bool isSigned, Rounding rounding) {
  // The backend gets conversions to i1 wrong.
  Type type = b.getIntegerType(std::max(width, 32U));
  if (!rounding.saturates)
    return resizeInteger(b,
                         isSigned
                             ? Value(arith::FPToSIOp::create(b, type, value))
                             : arith::FPToUIOp::create(b, type, value),
                         width, isSigned);
  // Only between these types does the instruction take NaN to 0.
  if (value.getType().isF32() && width <= 32 &&
      rounding.mode != RoundingMode::NearestTiesToAway)
    value = callIntrinsic(
        b, (isSigned ? "nvvm.f2i." : "nvvm.f2ui.") + getSuffix(rounding.mode),
        type, value);
  else
    value = callIntrinsic(b, isSigned ? "fptosi.sat" : "fptoui.sat", type,
                          roundToIntegral(b, value, rounding.mode));
  return clampInteger(b, value, isSigned, width, isSigned);
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

static Scalars convert(Emitter &b, ValueRange values, bool wasSigned, Type type,
                       bool isSigned, Rounding rounding) {
  Type source = values.front().getType();
  unsigned width = type.getIntOrFloatBitWidth();
  if (isa<FloatType>(type))
    return isa<FloatType>(source)
               ? convertFloats(b, values, type, rounding)
               : convertToFloats(b, values, wasSigned, type, rounding);
  if (!isa<FloatType>(source))
    return mapEach(values, [&](Value value) {
      return clampInteger(b, value, wasSigned, width, isSigned);
    });
  return mapEach(
      convertFloats(b, values, source.isF64() ? source : b.getF32Type()),
      [&](Value x) {
        return convertToInteger(b, x, width, isSigned, rounding);
      });
}

static RoundingMode getMode(tile::Rounding mode) {
  switch (mode) {
  case tile::Rounding::NearestEven:
    return RoundingMode::NearestTiesToEven;
  case tile::Rounding::Downward:
    return RoundingMode::TowardNegative;
  case tile::Rounding::Upward:
    return RoundingMode::TowardPositive;
  case tile::Rounding::TowardZero:
    return RoundingMode::TowardZero;
  case tile::Rounding::NearestAway:
    return RoundingMode::NearestTiesToAway;
  }
  llvm_unreachable("unknown rounding mode");
}

static Rounding getRounding(Operation *op) {
  if (auto cast = dyn_cast<tile::CastOp>(op))
    return {getMode(cast.getRounding()), /*saturates=*/true};
  auto rounded = dyn_cast<arith::ArithRoundingModeInterface>(op);
  arith::RoundingModeAttr mode =
      rounded ? rounded.getRoundingModeAttr() : nullptr;
  if (!mode)
    return {};
  // The two dialects spell the modes alike.
  return {getMode(*tile::symbolizeRounding(stringifyEnum(mode.getValue())))};
}

/// Applies `Op` to `values` and their scales, in the type of the former.
template <typename Op>
static Scalars scale(Emitter &b, ValueRange values, ValueRange scales) {
  Scalars factors = convertFloats(b, scales, b.getType<Float8E8M0FNUType>());
  factors = convertFloats(b, factors, values.front().getType());
  for (auto [value, factor] : llvm::zip(values, factors))
    factor = Op::create(b, value, factor);
  return factors;
}

bool lowering::isConversion(Operation *op) {
  return isa<tile::CastOp, arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp,
             arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp,
             arith::ScalingExtFOp, arith::ScalingTruncFOp>(op);
}

Scalars lowering::emitConversion(Emitter &b, Operation *op,
                                 ArrayRef<ValueRange> operands) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  Rounding rounding = getRounding(op);
  return TypeSwitch<Operation *, Scalars>(op)
      .Case([&](tile::CastOp cast) {
        return convert(b, operands[0], !cast.getSourceUnsigned(), type,
                       !cast.getResultUnsigned(), rounding);
      })
      .Case([&](arith::ScalingExtFOp) {
        return scale<arith::MulFOp>(b, convertFloats(b, operands[0], type),
                                    operands[1]);
      })
      .Case([&](arith::ScalingTruncFOp) {
        return convertFloats(b,
                             scale<arith::DivFOp>(b, operands[0], operands[1]),
                             type, rounding);
      })
      .Default([&](Operation *) {
        return convert(b, operands[0], !isa<arith::UIToFPOp>(op), type,
                       !isa<arith::FPToUIOp>(op), rounding);
      });
}
