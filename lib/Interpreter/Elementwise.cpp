//===- Elementwise.cpp - What ops do to single elements -------------------===//

#include "Elementwise.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringSwitch.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::interpreter;
using tile::CombiningKind;

using Real1 = double (*)(double);
using Real2 = double (*)(double, double);
using Signed2 = int64_t (*)(int64_t, int64_t);
using Unsigned2 = uint64_t (*)(uint64_t, uint64_t);

static ElementFunction lift(const Format &f, Real1 function) {
  return [=](Bits a, Bits, Bits) { return f.encode(function(f.decode(a))); };
}

static ElementFunction lift(const Format &f, Real2 function) {
  return [=](Bits a, Bits b, Bits) {
    return f.encode(function(f.decode(a), f.decode(b)));
  };
}

static ElementFunction lift(const Format &f, Signed2 function) {
  return [=](Bits a, Bits b, Bits) {
    return f.wrap(function(f.toSigned(a), f.toSigned(b)));
  };
}

static ElementFunction lift(const Format &f, Unsigned2 function) {
  return [=](Bits a, Bits b, Bits) { return f.wrap(function(a, b)); };
}

//===----------------------------------------------------------------------===//
// Ops that also combine
//===----------------------------------------------------------------------===//

/// The smaller number, where -0 is below +0, or else NaN.
static double minimum(double a, double b) {
  return std::isnan(a) || a < b || (a == b && std::signbit(a)) ? a : b;
}

static double maximum(double a, double b) { return -minimum(-a, -b); }

template <Real2 Function>
static double ignoringNaN(double a, double b) {
  if (std::isnan(a) || std::isnan(b))
    return std::isnan(a) ? b : a;
  return Function(a, b);
}

ElementFunction interpreter::getCombiner(CombiningKind kind, const Format &f) {
  switch (kind) {
  case CombiningKind::Add:
    return f.isFloat() ? lift(
                             f, +[](double a, double b) { return a + b; })
                       : lift(f, +[](Bits a, Bits b) { return a + b; });
  case CombiningKind::Mul:
    return f.isFloat() ? lift(
                             f, +[](double a, double b) { return a * b; })
                       : lift(f, +[](Bits a, Bits b) { return a * b; });
  case CombiningKind::MinUI:
    return lift(f, +[](Bits a, Bits b) { return std::min(a, b); });
  case CombiningKind::MaxUI:
    return lift(f, +[](Bits a, Bits b) { return std::max(a, b); });
  case CombiningKind::MinSI:
    return lift(f, +[](int64_t a, int64_t b) { return std::min(a, b); });
  case CombiningKind::MaxSI:
    return lift(f, +[](int64_t a, int64_t b) { return std::max(a, b); });
  case CombiningKind::And:
    return lift(f, +[](Bits a, Bits b) { return a & b; });
  case CombiningKind::Or:
    return lift(f, +[](Bits a, Bits b) { return a | b; });
  case CombiningKind::Xor:
    return lift(f, +[](Bits a, Bits b) { return a ^ b; });
  case CombiningKind::MinNumF:
    return lift(f, ignoringNaN<minimum>);
  case CombiningKind::MaxNumF:
    return lift(f, ignoringNaN<maximum>);
  case CombiningKind::MinimumF:
    return lift(f, minimum);
  case CombiningKind::MaximumF:
    return lift(f, maximum);
  }
  llvm_unreachable("unknown combining kind");
}

static std::optional<CombiningKind> getCombiningKind(StringRef name) {
  return llvm::StringSwitch<std::optional<CombiningKind>>(name)
      .Cases({"addi", "addf"}, CombiningKind::Add)
      .Cases({"muli", "mulf"}, CombiningKind::Mul)
      .Case("andi", CombiningKind::And)
      .Case("ori", CombiningKind::Or)
      .Case("xori", CombiningKind::Xor)
      .Default(tile::symbolizeCombiningKind(name));
}

//===----------------------------------------------------------------------===//
// Floating point
//===----------------------------------------------------------------------===//

static Real1 getReal1(StringRef name) {
  return llvm::StringSwitch<Real1>(name)
      .Case("negf", [](double a) { return -a; })
      .Case("rsqrt", [](double a) { return 1 / ::sqrt(a); })
      .Case("absf", ::fabs)
      .Case("acos", ::acos)
      .Case("acosh", ::acosh)
      .Case("asin", ::asin)
      .Case("asinh", ::asinh)
      .Case("atan", ::atan)
      .Case("atanh", ::atanh)
      .Case("cbrt", ::cbrt)
      .Case("ceil", ::ceil)
      .Case("cos", ::cos)
      .Case("cosh", ::cosh)
      .Case("erf", ::erf)
      .Case("erfc", ::erfc)
      .Case("exp", ::exp)
      .Case("exp2", ::exp2)
      .Case("expm1", ::expm1)
      .Case("floor", ::floor)
      .Case("log", ::log)
      .Case("log10", ::log10)
      .Case("log1p", ::log1p)
      .Case("log2", ::log2)
      .Case("round", ::round)
      .Case("sin", ::sin)
      .Case("sinh", ::sinh)
      .Case("sqrt", ::sqrt)
      .Case("tan", ::tan)
      .Case("tanh", ::tanh)
      .Case("trunc", ::trunc)
      .Case("roundeven", ::nearbyint)
      .Default(nullptr);
}

static Real2 getReal2(StringRef name) {
  return llvm::StringSwitch<Real2>(name)
      .Case("subf", [](double a, double b) { return a - b; })
      .Case("divf", [](double a, double b) { return a / b; })
      .Case("remf", ::fmod)
      .Case("atan2", ::atan2)
      .Case("copysign", ::copysign)
      .Case("powf", ::pow)
      .Default(nullptr);
}

static ElementFunction compareFloats(arith::CmpFOp op, const Format &f) {
  // Upstream knows each predicate; ask it once for each way two numbers relate.
  auto holds = [&](double a, double b) -> Bits {
    return arith::applyCmpPredicate(op.getPredicate(), APFloat(a), APFloat(b));
  };
  return [f, less = holds(0, 1), equal = holds(0, 0), greater = holds(1, 0),
          unordered = holds(NAN, 0)](Bits left, Bits right, Bits) {
    double a = f.decode(left), b = f.decode(right);
    if (a == b)
      return equal;
    if (a < b)
      return less;
    return a > b ? greater : unordered;
  };
}

static ElementFunction describeFloat(Operation *op, const Format &f) {
  StringRef name = op->getName().stripDialect();
  if (Real1 function = getReal1(name))
    return lift(f, function);
  if (Real2 function = getReal2(name))
    return lift(f, function);
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return compareFloats(compare, f);
  if (isa<math::FmaOp>(op))
    return [=](Bits a, Bits b, Bits c) {
      return f.fusedMultiplyAdd(f.decode(a), f.decode(b), f.decode(c));
    };
  if (isa<math::ClampFOp>(op))
    return [=](Bits a, Bits low, Bits high) {
      return f.encode(
          maximum(minimum(f.decode(a), f.decode(high)), f.decode(low)));
    };
  if (isa<math::FPowIOp>(op))
    return
        [f, power = Format(op->getOperand(1).getType())](Bits a, Bits n, Bits) {
          // A double may be too short to keep the power odd.
          double base = f.decode(a),
                 size = std::pow(std::fabs(base), power.toSigned(n));
          return f.encode(n & 1 ? std::copysign(size, base) : size);
        };

  auto test = [&](auto predicate) -> ElementFunction {
    return [=](Bits a, Bits, Bits) -> Bits { return predicate(f.decode(a)); };
  };
  if (isa<math::IsNaNOp>(op))
    return test([](double a) { return std::isnan(a); });
  if (isa<math::IsInfOp>(op))
    return test([](double a) { return std::isinf(a); });
  if (isa<math::IsFiniteOp>(op))
    return test([](double a) { return std::isfinite(a); });
  if (isa<math::IsNormalOp>(op))
    return test([=](double a) {
      return std::isfinite(a) && std::fabs(a) >= f.getSmallestNormal();
    });
  return nullptr;
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

static int64_t raise(int64_t base, int64_t power) {
  if (power < 0 && base != 1 && base != -1)
    return 0;
  uint64_t result = 1, square = base;
  for (uint64_t rest = power; rest != 0; rest >>= 1, square *= square)
    if (rest & 1)
      result *= square;
  return static_cast<int64_t>(result);
}

/// Divisors are checked before these run.
static Signed2 getSigned2(StringRef name) {
  using I = int64_t;
  return llvm::StringSwitch<Signed2>(name)
      .Case("divsi", [](I a, I b) { return a / b; })
      .Case("remsi", [](I a, I b) { return b == -1 ? 0 : a % b; })
      .Case("ceildivsi", [](I a, I b) { return llvm::divideCeilSigned(a, b); })
      .Case("floordivsi",
            [](I a, I b) { return llvm::divideFloorSigned(a, b); })
      .Case("shrsi", [](I a, I b) { return a >> std::min<Bits>(b, 63); })
      .Case("absi", [](I a, I) -> I { return llvm::AbsoluteValue(a); })
      .Case("ipowi", raise)
      .Default(nullptr);
}

static Unsigned2 getUnsigned2(StringRef name) {
  return llvm::StringSwitch<Unsigned2>(name)
      .Case("subi", [](Bits a, Bits b) { return a - b; })
      .Case("divui", [](Bits a, Bits b) { return a / b; })
      .Case("remui", [](Bits a, Bits b) { return a % b; })
      .Case("ceildivui", [](Bits a, Bits b) { return llvm::divideCeil(a, b); })
      .Case("shli", [](Bits a, Bits b) { return b < 64 ? a << b : 0; })
      .Case("shrui", [](Bits a, Bits b) { return b < 64 ? a >> b : 0; })
      .Case("ctpop", [](Bits a, Bits) -> Bits { return std::popcount(a); })
      .Default(nullptr);
}

static ElementFunction describeInteger(Operation *op, const Format &f) {
  StringRef name = op->getName().stripDialect();
  if (Signed2 function = getSigned2(name))
    return lift(f, function);
  if (Unsigned2 function = getUnsigned2(name))
    return lift(f, function);
  unsigned width = f.getWidth();
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return [width, predicate = compare.getPredicate()](Bits a, Bits b,
                                                       Bits) -> Bits {
      return arith::applyCmpPredicate(predicate, APInt(width, a),
                                      APInt(width, b));
    };
  if (isa<math::CountLeadingZerosOp>(op))
    return [=](Bits a, Bits, Bits) -> Bits {
      return APInt(width, a).countl_zero();
    };
  if (isa<math::CountTrailingZerosOp>(op))
    return [=](Bits a, Bits, Bits) -> Bits {
      return APInt(width, a).countr_zero();
    };
  return nullptr;
}

static std::function<const char *(Bits, Bits)> getCheck(Operation *op,
                                                        const Format &f) {
  bool canOverflow =
      isa<arith::DivSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp>(op);
  if (!canOverflow &&
      !isa<arith::DivUIOp, arith::CeilDivUIOp, arith::RemSIOp, arith::RemUIOp>(
          op))
    return nullptr;
  return [=](Bits a, Bits b) -> const char * {
    if (b == 0)
      return "division by zero";
    if (canOverflow && f.toSigned(b) == -1 &&
        f.toSigned(a) == llvm::minIntN(f.getWidth()))
      return "the smallest integer divided by -1 overflows";
    return nullptr;
  };
}

/// The second result of an op that has two.
static ElementFunction describeSecond(Operation *op, const Format &f) {
  if (isa<math::SincosOp>(op))
    return lift(f, Real1(::cos));
  if (isa<arith::AddUIExtendedOp>(op))
    return [=](Bits a, Bits b, Bits) -> Bits { return f.wrap(a + b) < a; };
  auto high = isa<arith::MulSIExtendedOp>(op) ? llvm::APIntOps::mulhs
                                              : llvm::APIntOps::mulhu;
  return [high, width = f.getWidth()](Bits a, Bits b, Bits) {
    return high(APInt(width, a), APInt(width, b)).getZExtValue();
  };
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

/// Both dialects spell their rounding modes alike.
static RoundingMode getRounding(StringRef name) {
  return llvm::StringSwitch<RoundingMode>(name)
      .Case("downward", RoundingMode::TowardNegative)
      .Case("upward", RoundingMode::TowardPositive)
      .Case("toward_zero", RoundingMode::TowardZero)
      .Case("to_nearest_away", RoundingMode::NearestTiesToAway)
      .Default(RoundingMode::NearestTiesToEven);
}

static RoundingMode getRounding(Operation *op) {
  auto rounded = dyn_cast<arith::ArithRoundingModeInterface>(op);
  auto mode = rounded ? rounded.getRoundingModeAttr() : nullptr;
  return getRounding(mode ? stringifyEnum(mode.getValue()) : "");
}

static ElementFunction describeCast(tile::CastOp op, const Format &from,
                                    const Format &to) {
  RoundingMode mode = getRounding(stringifyEnum(op.getRounding()));
  bool fromUnsigned = op.getSourceUnsigned(),
       toUnsigned = op.getResultUnsigned();
  double limit = to.getLargest();
  if (from.isFloat() && to.isFloat())
    return [=](Bits a, Bits, Bits) {
      double value = to.isSigned() ? from.decode(a) : std::fabs(from.decode(a));
      return to.encode(
          to.holdsAllOf(from) ? value : std::clamp(value, -limit, limit), mode);
    };
  if (from.isFloat())
    return [=](Bits a, Bits, Bits) {
      return to.saturate(roundToWhole(from.decode(a), mode), toUnsigned);
    };
  return [=](Bits a, Bits, Bits) -> Bits {
    bool isNegative = !fromUnsigned && from.toSigned(a) < 0;
    uint64_t size = isNegative ? llvm::AbsoluteValue(from.toSigned(a)) : a;
    unsigned width = to.getWidth();
    if (!to.isFloat() && isNegative)
      return toUnsigned
                 ? 0
                 : to.wrap(std::max(from.toSigned(a), llvm::minIntN(width)));
    if (!to.isFloat())
      return std::min(a, llvm::maxUIntN(toUnsigned ? width : width - 1));
    isNegative &= to.isSigned();
    if (static_cast<double>(size) > limit)
      return to.encode(isNegative ? -limit : limit);
    return to.encodeInteger(isNegative ? -size : size, !isNegative, mode);
  };
}

/// The scale becomes a power of two, and is applied in the wider format.
static ElementFunction describeScaling(Operation *op, const Format &from,
                                       const Format &to) {
  Format given(op->getOperand(1).getType()),
      power(Float8E8M0FNUType::get(op->getContext()));
  auto getScale = [=](Bits scale, const Format &wide) {
    return wide.decode(
        wide.encode(power.decode(power.encode(given.decode(scale)))));
  };
  if (isa<arith::ScalingExtFOp>(op))
    return [=](Bits a, Bits scale, Bits) {
      return to.encode(to.decode(to.encode(from.decode(a))) *
                       getScale(scale, to));
    };
  return [=, mode = getRounding(op)](Bits a, Bits scale, Bits) {
    return to.encode(
        from.decode(from.encode(from.decode(a) / getScale(scale, from))), mode);
  };
}

static ElementFunction describeConversion(Operation *op, const Format &from) {
  Format to(op->getResult(0).getType());
  if (auto cast = dyn_cast<tile::CastOp>(op))
    return describeCast(cast, from, to);
  if (isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return describeScaling(op, from, to);
  if (isa<arith::ExtSIOp, arith::IndexCastOp>(op))
    return [=](Bits a, Bits, Bits) { return to.wrap(from.toSigned(a)); };
  if (isa<arith::ExtUIOp, arith::IndexCastUIOp, arith::TruncIOp,
          arith::BitcastOp>(op))
    return [=](Bits a, Bits, Bits) { return to.wrap(a); };
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return [=, mode = getRounding(op)](Bits a, Bits, Bits) {
      return to.encode(from.decode(a), mode);
    };
  bool isUnsigned = isa<arith::UIToFPOp, arith::FPToUIOp>(op);
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return [=](Bits a, Bits, Bits) {
      return to.encodeInteger(isUnsigned ? a : from.toSigned(a), isUnsigned);
    };
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return [=](Bits a, Bits, Bits) {
      return to.saturate(std::trunc(from.decode(a)), isUnsigned);
    };
  return nullptr;
}

static ElementFunction describeFirst(Operation *op, const Format &f) {
  if (isa<arith::SelectOp>(op))
    return [](Bits condition, Bits a, Bits b) { return condition ? a : b; };
  if (isa<math::SincosOp>(op))
    return lift(f, Real1(::sin));
  if (isa<arith::AddUIExtendedOp>(op))
    return getCombiner(CombiningKind::Add, f);
  if (isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op))
    return getCombiner(CombiningKind::Mul, f);
  if (auto kind = getCombiningKind(op->getName().stripDialect()))
    return getCombiner(*kind, f);
  if (ElementFunction conversion = describeConversion(op, f))
    return conversion;
  return f.isFloat() ? describeFloat(op, f) : describeInteger(op, f);
}

ElementwiseOp interpreter::describeElementwise(Operation *op) {
  if (!isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
      !isa<tile::CastOp>(op))
    return {};
  Format format(op->getOperand(0).getType());
  ElementFunction first = describeFirst(op, format);
  if (!first)
    return {};
  ElementwiseOp described{{std::move(first)}, getCheck(op, format)};
  if (op->getNumResults() == 2)
    described.results.push_back(describeSecond(op, format));
  return described;
}
