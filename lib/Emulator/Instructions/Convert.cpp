//===- Convert.cpp - cvt and cvt.pack -------------------------------------===//

#include "Instructions/Lanewise.h"

#include "llvm/ADT/STLExtras.h"

#include <algorithm>
#include <cmath>

namespace gpuc::emulator {
namespace {

constexpr std::array kScalarConvertible = {
    Type::U8,  Type::U16, Type::U32, Type::U64,  Type::S8,  Type::S16,
    Type::S32, Type::S64, Type::F16, Type::BF16, Type::F32, Type::F64};

/// Operands of `cvt` may be wider than their type, with these exceptions.
Fit getFit(Type type) {
  return type == Type::BF16 || type == Type::BF16x2 || type == Type::TF32
             ? Fit::Exact
             : Fit::AtLeast;
}

TypedOperand takeResult(Decoder &d, Type type) {
  return {d.destination(type, getFit(type)), type};
}

TypedOperand takeSource(Decoder &d, Type type) {
  return {d.source(type, getFit(type)), type};
}

template <typename F>
Action convertEach(Decoder &d, Type to, Type from, F function) {
  TypedOperand result = takeResult(d, to);
  return perLane(
      result, takeSource(d, from),
      [=](const LaneSources &x) -> uint64_t { return function(x[0]); });
}

/// Like `convertEach`, for a function of 32 bits that vectorises.
template <typename Result, typename F>
Action convertAll(Decoder &d, Type to, Type from, F function) {
  Operand result = takeResult(d, to).operand;
  Operand source = takeSource(d, from).operand;
  return [=](Context &c) { c.map<Result, uint32_t>(result, function, source); };
}

struct IntegerRange {
  explicit IntegerRange(Type type)
      : largest(lowBits(getBits(type) - (isSigned(type) ? 1 : 0))),
        smallest(isSigned(type) ? -largest - 1 : 0) {}

  __int128_t largest;
  __int128_t smallest;
};

Action decodeIntegerToInteger(Decoder &d, Type to, Type from) {
  IntegerRange range(to);
  IntegerRange sourceRange(from);
  bool mayOverflow = sourceRange.smallest < range.smallest ||
                     sourceRange.largest > range.largest;
  if (mayOverflow && d.take("sat"))
    return convertEach(d, to, from, [=, sign = isSigned(from)](uint64_t x) {
      __int128_t value = sign ? __int128_t{static_cast<int64_t>(x)} : x;
      return std::clamp(value, range.smallest, range.largest);
    });
  Operand result = takeResult(d, to).operand;
  Operand source = takeSource(d, from).operand;
  auto resize = [toBits = getBits(to), toSigned = isSigned(to),
                 fromBits = getBits(from),
                 fromSigned = isSigned(from)](uint64_t x) {
    return extend(extend(x, fromBits, fromSigned), toBits, toSigned);
  };
  return [=](Context &c) { c.map<uint64_t>(result, resize, source); };
}

std::optional<Rounding> takeIntegerRounding(Decoder &d) {
  return d.takeOneOf<Rounding>({{"rni", Rounding::NearestEven},
                                {"rzi", Rounding::Zero},
                                {"rmi", Rounding::Down},
                                {"rpi", Rounding::Up}});
}

double roundToIntegral(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  default:
    return std::nearbyint(value);
  }
}

/// The qualifiers of a conversion, and what they do to one element.
struct Conversion {
  Conversion(Type to, Type from)
      : to(getElements(to).format), from(getElements(from).format) {}

  /// Takes `.ftz` and `.sat`, where the pair of scalar types has them.
  void takeScalarOptions(Decoder &d, Type toType, Type fromType) {
    flushes = (toType == Type::F32 || fromType == Type::F32) && d.take("ftz");
    saturates = toType != Type::BF16 && fromType != Type::BF16 && d.take("sat");
  }

  double decode(uint64_t bits) const {
    return decodeFloat(
        from, flushes && from == FloatFormat::F32 ? flushF32(bits) : bits);
  }

  uint64_t finish(uint64_t bits) const {
    if (flushes && to == FloatFormat::F32)
      bits = flushF32(bits);
    if (saturates)
      return saturate(to, bits);
    return rectifies ? relu(to, bits) : bits;
  }

  uint64_t operator()(uint64_t bits) const {
    return finish(encodeFloat(to, decode(bits), rounding, keepsFinite));
  }

  bool isPlain() const {
    return rounding == Rounding::NearestEven && !flushes && !saturates &&
           !rectifies && !keepsFinite;
  }

  FloatFormat to;
  FloatFormat from;
  Rounding rounding = Rounding::NearestEven;
  bool flushes = false;
  bool saturates = false;
  bool rectifies = false;
  bool keepsFinite = false;
};

Action decodeFloatToInteger(Decoder &d, Type to, Type from) {
  Conversion conversion(to, from);
  conversion.takeScalarOptions(d, to, from);
  std::optional<Rounding> rounding = takeIntegerRounding(d);
  if (!rounding)
    d.unsupported("expected an integer rounding mode such as .rzi");
  uint64_t ofNaN = from == Type::F64 || getBits(to) == 64
                       ? uint64_t{1} << (getBits(to) - 1)
                       : 0;
  return convertEach(
      d, to, from, [=, range = IntegerRange(to)](uint64_t bits) -> uint64_t {
        double value = roundToIntegral(conversion.decode(bits), *rounding);
        if (std::isnan(value))
          return ofNaN;
        auto wide = static_cast<__int128_t>(std::clamp(value, -0x1p64, 0x1p64));
        return std::clamp(wide, range.smallest, range.largest);
      });
}

Action decodeIntegerToFloat(Decoder &d, Type to, Type from) {
  Conversion conversion(to, from);
  conversion.takeScalarOptions(d, to, from);
  conversion.rounding = requireRounding(d);
  return convertEach(d, to, from, [=, sign = isSigned(from)](uint64_t x) {
    bool negative = sign && x >> 63 != 0;
    return conversion.finish(encodeInteger(
        conversion.to, negative, negative ? -x : x, conversion.rounding));
  });
}

Rounding requireNearestOrZero(Decoder &d) {
  return d.requireOneOf<Rounding>(
      {{"rn", Rounding::NearestEven}, {"rz", Rounding::Zero}});
}

Action decodeFloatToFloat(Decoder &d, Type to, Type from) {
  Conversion conversion(to, from);
  if (getBits(to) == 16 && from == Type::F32) {
    conversion.rectifies = d.take("relu");
    conversion.keepsFinite = d.take("satfinite");
  }
  if (conversion.rectifies || conversion.keepsFinite) {
    conversion.rounding = requireNearestOrZero(d);
    return convertEach(d, to, from, conversion);
  }
  conversion.takeScalarOptions(d, to, from);
  if (to == from) {
    if (std::optional<Rounding> rounding = takeIntegerRounding(d))
      return convertEach(d, to, from, [=](uint64_t bits) {
        double value = roundToIntegral(conversion.decode(bits), *rounding);
        return conversion.finish(encodeFloat(conversion.to, value));
      });
  } else if (getBits(to) < getBits(from)) {
    conversion.rounding = requireRounding(d);
  } else if (to == Type::BF16 || from == Type::BF16) {
    conversion.rounding = takeRounding(d).value_or(Rounding::NearestEven);
  }

  if (conversion.isPlain() && to == Type::F32 && from == Type::BF16)
    return convertAll<float>(d, to, from,
                             [](uint16_t x) { return decodeBF16(x); });
  if (conversion.isPlain() && to == Type::F32 && from == Type::F16)
    return convertAll<uint32_t>(
        d, to, from, [](uint16_t x) { return encodeF32(decodeF16(x)); });
  if (conversion.isPlain() && to == Type::BF16 && from == Type::F32)
    return convertAll<uint32_t>(
        d, to, from, [](uint32_t x) { return encodeBF16(decodeF32(x)); });
  if (conversion.isPlain() && to == Type::F16 && from == Type::F32)
    return convertAll<uint32_t>(
        d, to, from, [](uint32_t x) { return encodeF16(decodeF32(x)); });
  return convertEach(d, to, from, conversion);
}

Action decodeToTF32(Decoder &d) {
  Conversion conversion(Type::TF32, d.takeType({Type::F32}));
  conversion.keepsFinite = d.take("satfinite");
  if (d.take("rna")) {
    conversion.rounding = Rounding::NearestAway;
  } else {
    conversion.rounding = requireNearestOrZero(d);
    conversion.rectifies = d.take("relu");
    if (conversion.keepsFinite)
      d.requireArchitecture(100, ".satfinite with this rounding mode");
  }
  return convertEach(d, Type::TF32, Type::F32, conversion);
}

//===----------------------------------------------------------------------===//
// Packed types. The first source, or the highest element, goes to the top.
//===----------------------------------------------------------------------===//

void requireBlackwellFeatures(Decoder &d, const llvm::Twine &what) {
  if (d.getArchitecture() < 100 || !d.hasChipFeatures())
    d.unsupported(what + " needs a target such as sm_100a");
}

void checkTarget(Decoder &d, Type packed) {
  FloatFormat format = getElements(packed).format;
  if (bitWidth(format) < 8 || format == FloatFormat::UE8M0)
    requireBlackwellFeatures(d, "." + getSpelling(packed));
}

/// Takes `.relu` and `.satfinite` for a packed result.
void takePackedOptions(Decoder &d, Conversion &conversion) {
  bool isScale = conversion.to == FloatFormat::UE8M0;
  conversion.rectifies = !isScale && d.take("relu");
  conversion.keepsFinite = d.take("satfinite");
  if (bitWidth(conversion.to) <= 8 && !isScale && !conversion.keepsFinite)
    d.require("satfinite");
}

Action decodeStochastic(Decoder &d, Type to) {
  Conversion conversion(to, d.takeType({Type::F32}));
  requireBlackwellFeatures(d, ".rs");
  takePackedOptions(d, conversion);
  d.setTaint(Taint::All);
  FloatElements elements = getElements(to);
  TypedOperand result = takeResult(d, to);
  llvm::SmallVector<TypedOperand> sources;
  for (Operand operand :
       elements.count == 4 ? d.sources(Type::F32, 4)
                           : Operands{d.source(Type::F32), d.source(Type::F32)})
    sources.push_back({operand, Type::F32});
  sources.push_back({d.source(Type::B32), Type::B32});

  // Each half of a pair has 13 or 16 random bits. Of four elements, the manual
  // says only which 16 bits each two share; here they take a byte each.
  auto getRandomShift = [=](unsigned position) {
    if (elements.format == FloatFormat::E2M1)
      return (position & 1) * 16 + (position >> 1) * 8;
    return position * 32 / elements.count;
  };
  unsigned randomWidth =
      elements.format == FloatFormat::F16 ? 13 : 32 / elements.count;
  return perLane(result, sources, [=](const LaneSources &x) {
    uint64_t packed = 0;
    for (unsigned position = 0; position < elements.count; ++position) {
      uint64_t bits = encodeFloatStochastic(
          conversion.to, decodeF32(x[elements.count - 1 - position]),
          x[elements.count] >> getRandomShift(position), randomWidth,
          conversion.keepsFinite);
      packed |= conversion.finish(bits) << position * elements.stride;
    }
    return packed;
  });
}

Action convertTwoSingles(Decoder &d, Type to, const Conversion &conversion) {
  d.setTaint(Taint::All);
  TypedOperand result = takeResult(d, to);
  TypedOperand high = takeSource(d, Type::F32);
  TypedOperand low = takeSource(d, Type::F32);
  auto packHalves = [&](auto encode) -> Action {
    auto pack = [=](float a, float b) {
      return uint32_t{encode(a)} << 16 | encode(b);
    };
    return [=](Context &c) {
      c.map<uint32_t, float>(result.operand, pack, high.operand, low.operand);
    };
  };
  if (conversion.isPlain() && to == Type::F16x2)
    return packHalves([](float x) { return encodeF16(x); });
  if (conversion.isPlain() && to == Type::BF16x2)
    return packHalves([](float x) { return encodeBF16(x); });
  return perLane(result, {high, low},
                 [=, stride = getElements(to).stride](const LaneSources &x) {
                   return conversion(x[0]) << stride | conversion(x[1]);
                 });
}

Action convertPair(Decoder &d, Type to, Type from,
                   const Conversion &conversion) {
  return convertEach(d, to, from,
                     [=, stride = getElements(to).stride,
                      source = getElements(from)](uint64_t x) {
                       return conversion(source.get(x, 1)) << stride |
                              conversion(source.get(x, 0));
                     });
}

Action decodeToHalfPair(Decoder &d, Type to) {
  if (d.take("rs"))
    return decodeStochastic(d, to);
  Type from = to == Type::BF16x2
                  ? d.takeType({Type::F32, Type::UE8M0x2})
                  : d.takeType({Type::F32, Type::E4M3x2, Type::E5M2x2,
                                Type::E2M3x2, Type::E3M2x2, Type::E2M1x2});
  Conversion conversion(to, from);
  if (from == Type::F32) {
    conversion.rounding = requireNearestOrZero(d);
    takePackedOptions(d, conversion);
    return convertTwoSingles(d, to, conversion);
  }
  checkTarget(d, from);
  d.require("rn");
  conversion.rectifies = to == Type::F16x2 && d.take("relu");
  return convertPair(d, to, from, conversion);
}

Action decodeToNarrowPair(Decoder &d, Type to) {
  checkTarget(d, to);
  bool isScale = to == Type::UE8M0x2;
  Type from = isScale ? d.takeType({Type::F32, Type::BF16x2})
                      : d.takeType({Type::F32, Type::F16x2, Type::BF16x2});
  Conversion conversion(to, from);
  if (isScale) {
    conversion.rounding = d.requireOneOf<Rounding>(
        {{"rz", Rounding::Zero}, {"rp", Rounding::Up}});
  } else {
    d.require("rn");
    if (from == Type::BF16x2)
      requireBlackwellFeatures(d, "a .bf16x2 source");
  }
  takePackedOptions(d, conversion);
  return from == Type::F32 ? convertTwoSingles(d, to, conversion)
                           : convertPair(d, to, from, conversion);
}

Action decodeCvt(Decoder &d) {
  switch (Type to = d.peekType().value_or(Type::B32)) {
  case Type::TF32:
    d.takeType({to});
    return decodeToTF32(d);
  case Type::F16x2:
  case Type::BF16x2:
    return decodeToHalfPair(d, d.takeType({to}));
  case Type::E4M3x2:
  case Type::E5M2x2:
  case Type::E2M3x2:
  case Type::E3M2x2:
  case Type::E2M1x2:
  case Type::UE8M0x2:
    return decodeToNarrowPair(d, d.takeType({to}));
  case Type::E4M3x4:
  case Type::E5M2x4:
  case Type::E2M3x4:
  case Type::E3M2x4:
  case Type::E2M1x4:
    d.require("rs");
    return decodeStochastic(d, d.takeType({to}));
  default:
    break;
  }
  Type to = d.takeType(kScalarConvertible);
  Type from = d.takeType(kScalarConvertible);
  if (isFloat(to))
    return isFloat(from) ? decodeFloatToFloat(d, to, from)
                         : decodeIntegerToFloat(d, to, from);
  return isFloat(from) ? decodeFloatToInteger(d, to, from)
                       : decodeIntegerToInteger(d, to, from);
}

Action decodeCvtPack(Decoder &d) {
  d.require("sat");
  Type to = d.takeType({Type::U16, Type::S16, Type::U8, Type::S8, Type::U4,
                        Type::S4, Type::U2, Type::S2});
  llvm::SmallVector<Type> sources(2, d.takeType({Type::S32}));
  if (getBits(to) < 16)
    sources.push_back(d.takeType({Type::B32}));
  d.setTaint(Taint::All);
  return perLane(
      d, Type::U32, sources,
      [width = getBits(to), sign = isSigned(to)](const LaneSources &x) {
        auto narrow = [&](int64_t value) {
          return clampInteger(value, width, sign) & lowBits(width);
        };
        return (x[2] << width | narrow(x[0])) << width | narrow(x[1]);
      });
}

} // namespace

void addConvertInstructions(InstructionSet &set) {
  set.add("cvt", decodeCvt);
  set.add("cvt.pack", decodeCvtPack);
}

} // namespace gpuc::emulator
