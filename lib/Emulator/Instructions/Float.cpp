//===- Float.cpp - Floating-point arithmetic ------------------------------===//
//
// One routine computes an element in any format and mode. Single precision with
// the default rounding, where kernels spend their time, also has host loops.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Lanewise.h"

#include <cmath>

namespace gpuc::emulator {
namespace {

constexpr std::array kUnpairedOrHalfTypes = {
    Type::F32, Type::F64, Type::F16, Type::F16x2, Type::BF16, Type::BF16x2};
constexpr std::array kWideTypes = {Type::F32, Type::F64};

/// The qualifiers that apply around an operation.
struct Mode {
  Mode(Decoder &d, Type type)
      : type(type), format(getElements(type).format),
        flushes((format == FloatFormat::F32 || format == FloatFormat::F16) &&
                d.take("ftz")) {}

  Type type;
  FloatFormat format;
  bool flushes;
  Rounding rounding = Rounding::NearestEven;
  bool saturates = false;
  bool rectifies = false;

  uint64_t signBit() const { return uint64_t{1} << (bitWidth(format) - 1); }
  bool isNaN(uint64_t bits) const {
    return std::isnan(decodeFloat(format, bits));
  }
  bool isPlainSingle() const {
    return format == FloatFormat::F32 && rounding == Rounding::NearestEven &&
           !saturates;
  }

  /// Applies `operation` to the elements of `arity` sources.
  Action lift(Decoder &d, unsigned arity, LaneFunction operation) const {
    auto element = [mode = *this, arity,
                    operation = std::move(operation)](LaneSources sources) {
      for (unsigned index = 0; mode.flushes && index < arity; ++index)
        sources[index] = flushSubnormal(mode.format, sources[index]);
      return mode.finish(operation(sources));
    };
    return perLane(d, type, llvm::SmallVector<Type>(arity, type),
                   forEachElement(getElements(type), std::move(element)));
  }

  uint64_t finish(uint64_t bits) const {
    if (flushes)
      bits = flushSubnormal(format, bits);
    if (saturates)
      return saturate(format, bits);
    return rectifies ? relu(format, bits) : bits;
  }

  /// Applies a host function of floats to `.f32` or `.f32x2` sources.
  template <unsigned Arity, typename F>
  Action liftSingle(Decoder &d, F operation) const {
    auto element = [operation, flushes = flushes](auto... bits) {
      auto flush = [=](uint32_t x) { return flushes ? flushF32(x) : x; };
      return flush(encodeF32(operation(decodeF32(flush(bits))...)));
    };
    auto pair = [element](auto... bits) {
      return uint64_t{element(bits >> 32 ...)} << 32 | element(bits...);
    };
    return std::apply(
        [&](auto... types) {
          return type == Type::F32
                     ? vectorised<uint32_t>(d, element, type, types...)
                     : vectorised<uint64_t>(d, pair, type, types...);
        },
        [&] {
          std::array<Type, Arity> types;
          types.fill(type);
          return types;
        }());
  }
};

enum class Operation : uint8_t { Add, Sub, Mul, Fma };

uint64_t compute(Operation operation, const Mode &mode, const LaneSources &x) {
  switch (operation) {
  case Operation::Add:
    return addFloat(mode.format, x[0], x[1], mode.rounding);
  case Operation::Sub:
    return addFloat(mode.format, x[0], x[1] ^ mode.signBit(), mode.rounding);
  case Operation::Mul:
    return mulFloat(mode.format, x[0], x[1], mode.rounding);
  case Operation::Fma:
    return fmaFloat(mode.format, x[0], x[1], x[2], mode.rounding);
  }
  return 0;
}

/// `.f32.f16` and `.f32.bf16`: all sources but the last are halves.
Action decodeMixedPrecision(Decoder &d, Operation operation, const Mode &mode) {
  Type half = d.takeType({Type::F16, Type::BF16});
  d.requireArchitecture(100, "mixed-precision arithmetic");
  if (mode.flushes)
    d.unsupported("mixed-precision arithmetic has no .ftz");
  unsigned halves = operation == Operation::Fma ? 2 : 1;
  llvm::SmallVector<Type> sources(halves, half);
  sources.push_back(Type::F32);
  return perLane(d, Type::F32, sources,
                 [=, format = getElements(half).format](LaneSources x) {
                   for (unsigned index = 0; index < halves; ++index)
                     x[index] = encodeFloat(FloatFormat::F32,
                                            decodeFloat(format, x[index]));
                   return mode.finish(compute(operation, mode, x));
                 });
}

Action decodePlainSingle(Decoder &d, Operation operation, const Mode &mode) {
  switch (operation) {
  case Operation::Add:
    return mode.liftSingle<2>(d, std::plus<>());
  case Operation::Sub:
    return mode.liftSingle<2>(d, std::minus<>());
  case Operation::Mul:
    return mode.liftSingle<2>(d, std::multiplies<>());
  case Operation::Fma:
    return mode.liftSingle<3>(
        d, [](float a, float b, float c) { return std::fma(a, b, c); });
  }
  return {};
}

Action decodeArithmetic(Decoder &d, Operation operation) {
  bool fuses = operation == Operation::Fma;
  bool isMad = d.getName() == "mad";
  Mode mode(d, isMad ? d.takeType(kWideTypes)
                     : d.takeType({Type::F32, Type::F32x2, Type::F64, Type::F16,
                                   Type::F16x2, Type::BF16, Type::BF16x2}));
  bool isHalf = bitWidth(mode.format) == 16;
  mode.rounding = fuses ? requireRounding(d)
                        : takeRounding(d).value_or(Rounding::NearestEven);
  if (isHalf && mode.rounding != Rounding::NearestEven &&
      !(fuses && mode.format == FloatFormat::BF16))
    d.unsupported("." + getSpelling(mode.type) + " rounds only to nearest");
  mode.saturates =
      (mode.type == Type::F32 || mode.format == FloatFormat::F16) &&
      d.take("sat");
  mode.rectifies = fuses && isHalf && !mode.saturates && d.take("relu");
  bool zeroesPadding = fuses && isHalf && !mode.flushes && d.take("oob");

  if (mode.type == Type::F32x2)
    d.requireArchitecture(100, ".f32x2");
  if (mode.type == Type::F32 && d.peekType() && !isMad &&
      operation != Operation::Mul)
    return decodeMixedPrecision(d, operation, mode);
  if (mode.isPlainSingle())
    return decodePlainSingle(d, operation, mode);
  return mode.lift(d, fuses ? 3 : 2, [=](const LaneSources &x) -> uint64_t {
    if (zeroesPadding &&
        (x[0] == kOutOfBoundsNaN16 || x[1] == kOutOfBoundsNaN16))
      return 0;
    return compute(operation, mode, x);
  });
}

Action decodeDiv(Decoder &d) {
  Mode mode(d, d.takeType(kWideTypes));
  mode.rounding = requireRounding(d);
  if (mode.isPlainSingle())
    return mode.liftSingle<2>(d, std::divides<>());
  return mode.lift(d, 2, [=](const LaneSources &x) {
    return divFloat(mode.format, x[0], x[1], mode.rounding);
  });
}

Action decodeRcp(Decoder &d) {
  Mode mode(d, d.takeType(kWideTypes));
  mode.rounding = requireRounding(d);
  return mode.lift(
      d, 1, [=, one = encodeFloat(mode.format, 1)](const LaneSources &x) {
        return divFloat(mode.format, one, x[0], mode.rounding);
      });
}

Action decodeSqrt(Decoder &d) {
  Mode mode(d, d.takeType(kWideTypes));
  mode.rounding = requireRounding(d);
  return mode.lift(d, 1, [=](const LaneSources &x) {
    return sqrtFloat(mode.format, x[0], mode.rounding);
  });
}

Action decodeAbs(Decoder &d) {
  Mode mode(d, d.takeType(kUnpairedOrHalfTypes));
  return mode.lift(d, 1, [=, sign = mode.signBit()](const LaneSources &x) {
    return mode.type == Type::F64 && mode.isNaN(x[0]) ? x[0] : x[0] & ~sign;
  });
}

Action decodeNeg(Decoder &d) {
  Mode mode(d, d.takeType(kUnpairedOrHalfTypes));
  return mode.lift(d, 1, [sign = mode.signBit()](const LaneSources &x) {
    return x[0] ^ sign;
  });
}

Action decodeCopysign(Decoder &d) {
  Type type = d.takeType(kWideTypes);
  auto copy = [mask = lowBits(getBits(type) - 1)](uint64_t sign,
                                                  uint64_t magnitude) {
    return (sign & ~mask) | (magnitude & mask);
  };
  return perLane(d, copy, type, type, type);
}

/// `minFloat` or `maxFloat` for single precision, without branches.
float extremum(float a, float b, bool wantLess) {
  auto key = [](float value) {
    auto bits = std::bit_cast<int32_t>(value);
    return bits ^ (bits >> 31 & 0x7fffffff);
  };
  float chosen = (key(a) < key(b)) == wantLess ? a : b;
  chosen = std::isnan(b) ? a : chosen;
  return std::isnan(a) ? b : chosen;
}

Action decodeExtremum(Decoder &d, bool wantLess) {
  Mode mode(d, d.takeType(kUnpairedOrHalfTypes));
  bool hasOptions = mode.type != Type::F64;
  unsigned arity = mode.type == Type::F32 && d.getNumOperands() == 4 ? 3 : 2;
  if (arity == 3)
    d.requireArchitecture(100, "a third source");
  bool propagatesNaN = hasOptions && d.take("NaN");
  bool absolute = hasOptions && d.take("abs");
  bool xorsSign = absolute && arity == 2;
  if (xorsSign)
    d.require("xorsign");

  if (mode.type == Type::F32 && !propagatesNaN && !absolute) {
    auto choose = [wantLess](float best, auto... others) {
      ((best = extremum(best, others, wantLess)), ...);
      return best;
    };
    return arity == 2 ? mode.liftSingle<2>(d, choose)
                      : mode.liftSingle<3>(d, choose);
  }
  return mode.lift(d, arity, [=, sign = mode.signBit()](const LaneSources &x) {
    uint64_t mask = absolute ? ~sign : ~uint64_t{0};
    uint64_t best = x[0] & mask;
    for (unsigned index = 1; index < arity; ++index)
      best = (wantLess ? minFloat : maxFloat)(mode.format, best,
                                              x[index] & mask, propagatesNaN);
    return xorsSign && !mode.isNaN(best) ? best | ((x[0] ^ x[1]) & sign) : best;
  });
}

//===----------------------------------------------------------------------===//
// Approximate functions, modelled as the exact ones rounded to nearest
//===----------------------------------------------------------------------===//

using HostFunction = double (*)(double);

double reciprocal(double x) { return 1 / x; }
double reciprocalRoot(double x) { return 1 / std::sqrt(x); }

Action approximate(Decoder &d, const Mode &mode, HostFunction function) {
  if (mode.type == Type::F32)
    return mode.liftSingle<1>(
        d, [=](float x) { return static_cast<float>(function(x)); });
  return mode.lift(d, 1, [=](const LaneSources &x) {
    return encodeFloat(mode.format, function(decodeFloat(mode.format, x[0])));
  });
}

/// `.approx.ftz.f64` reads and writes only the upper word.
Action approximateUpperWord(Decoder &d, HostFunction function) {
  auto evaluate = [=](uint64_t bits) {
    constexpr uint64_t kUpper = 0xffffffff00000000;
    constexpr FloatFormat kFormat = FloatFormat::F64;
    double result =
        function(decodeFloat(kFormat, flushSubnormal(kFormat, bits & kUpper)));
    if (std::isnan(result))
      return canonicalNaN(kFormat) & kUpper;
    return flushSubnormal(kFormat, std::bit_cast<uint64_t>(result)) & kUpper;
  };
  return perLane(d, evaluate, Type::F64, Type::F64);
}

Action decodeReciprocal(Decoder &d, HostFunction function) {
  d.require("approx");
  Mode mode(d, d.takeType(kWideTypes));
  if (mode.type == Type::F64 && d.take("ftz"))
    return approximateUpperWord(d, function);
  if (mode.type == Type::F64 && function == reciprocal)
    d.unsupported("rcp.approx.f64 needs .ftz");
  return approximate(d, mode, function);
}

InstructionSet::Decode singleOnly(HostFunction function) {
  return [=](Decoder &d) {
    d.require("approx");
    return approximate(d, Mode(d, d.takeType({Type::F32})), function);
  };
}

Mode takeApproximateMode(Decoder &d) {
  d.require("approx");
  return {d, d.takeType({Type::F32, Type::F16, Type::F16x2, Type::BF16,
                         Type::BF16x2})};
}

Action decodeEx2(Decoder &d) {
  Mode mode = takeApproximateMode(d);
  if (mode.format == FloatFormat::F16 && mode.flushes)
    d.unsupported("ex2 has no .ftz for ." + getSpelling(mode.type));
  if (mode.format == FloatFormat::BF16) {
    d.require("ftz");
    mode.flushes = true;
  }
  return approximate(d, mode, [](double x) { return std::exp2(x); });
}

Action decodeTanh(Decoder &d) {
  Mode mode = takeApproximateMode(d);
  if (mode.flushes)
    d.unsupported("tanh has no .ftz");
  return approximate(d, mode, [](double x) { return std::tanh(x); });
}

Action decodeApproximateDiv(Decoder &d) {
  bool fullRange = d.requireOneOf<bool>({{"approx", false}, {"full", true}});
  Mode mode(d, d.takeType({Type::F32}));
  return mode.liftSingle<2>(d, [=](float a, float b) {
    // `.approx` multiplies by a reciprocal, which is flushed if subnormal.
    return fullRange || !(std::abs(b) > 0x1p126F) ? a / b
                                                  : a * std::copysign(0.0F, b);
  });
}

bool isApproximate(const Decoder &d) {
  return d.has("approx") || d.has("full");
}

} // namespace

void addFloatInstructions(InstructionSet &set) {
  auto addArithmetic = [&](llvm::StringRef name, Operation operation) {
    set.add(
        name, [=](Decoder &d) { return decodeArithmetic(d, operation); },
        name == "fma" ? nullptr : hasFloatType);
  };
  addArithmetic("add", Operation::Add);
  addArithmetic("sub", Operation::Sub);
  addArithmetic("mul", Operation::Mul);
  addArithmetic("mad", Operation::Fma);
  addArithmetic("fma", Operation::Fma);
  set.add(
      "div",
      [](Decoder &d) {
        return isApproximate(d) ? decodeApproximateDiv(d) : decodeDiv(d);
      },
      hasFloatType);
  set.add("abs", decodeAbs, hasFloatType);
  set.add("neg", decodeNeg, hasFloatType);
  set.add(
      "min", [](Decoder &d) { return decodeExtremum(d, true); }, hasFloatType);
  set.add(
      "max", [](Decoder &d) { return decodeExtremum(d, false); }, hasFloatType);
  set.add("copysign", decodeCopysign);
  set.add("rcp", decodeRcp);
  set.add("sqrt", decodeSqrt);

  set.add(
      "rcp", [](Decoder &d) { return decodeReciprocal(d, reciprocal); },
      isApproximate);
  set.add("rsqrt",
          [](Decoder &d) { return decodeReciprocal(d, reciprocalRoot); });
  set.add("sqrt", singleOnly([](double x) { return std::sqrt(x); }),
          isApproximate);
  set.add("sin", singleOnly([](double x) { return std::sin(x); }));
  set.add("cos", singleOnly([](double x) { return std::cos(x); }));
  set.add("lg2", singleOnly([](double x) { return std::log2(x); }));
  set.add("ex2", decodeEx2);
  set.add("tanh", decodeTanh);
}

} // namespace gpuc::emulator
