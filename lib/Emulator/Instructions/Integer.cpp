//===- Integer.cpp - Integer arithmetic -----------------------------------===//

#include "Instructions/Lanewise.h"

#include <algorithm>

namespace gpuc::emulator {
namespace {

constexpr std::array kWordTypes = {Type::U32, Type::S32};
constexpr std::array kSignedTypes = {Type::S16, Type::S32, Type::S64};
constexpr std::array kPackableTypes = {Type::U16,   Type::U32,  Type::U64,
                                       Type::S16,   Type::S32,  Type::S64,
                                       Type::U16x2, Type::S16x2};

bool isPacked(Type type) { return type == Type::U16x2 || type == Type::S16x2; }

int64_t saturateS32(int64_t value) { return clampInteger(value, 32, true); }

/// Applies a function of two 16-bit values to both halves of the sources.
template <typename F>
Action onHalves(Decoder &d, Type type, F function) {
  auto both = [function, sign = isSigned(type)](uint64_t a, uint64_t b) {
    auto half = [&](unsigned shift) -> uint64_t {
      return function(extend(a >> shift, 16, sign),
                      extend(b >> shift, 16, sign));
    };
    return (half(0) & 0xffff) | half(16) << 16;
  };
  return perLane(d, both, type, type, type);
}

template <typename Operation>
Action decodeSum(Decoder &d, Type type) {
  if (type == Type::S32 && d.take("sat")) {
    auto sum = [](int64_t a, int64_t b) {
      return saturateS32(Operation()(a, b));
    };
    return perLane(d, sum, type, type, type);
  }
  return wrapping(d, Operation(), type, type, type);
}

Action decodeAdd(Decoder &d) {
  Type type = d.takeType(kPackableTypes);
  if (isPacked(type))
    return onHalves(d, type, std::plus<>());
  return decodeSum<std::plus<>>(d, type);
}

Action decodeSub(Decoder &d) {
  return decodeSum<std::minus<>>(d, d.takeType(kIntegerTypes));
}

/// The upper half of the product of two extended values.
uint64_t multiplyHigh(uint64_t a, uint64_t b, unsigned width, bool sign) {
  if (sign)
    return __int128_t{static_cast<int64_t>(a)} * static_cast<int64_t>(b) >>
           width;
  return __uint128_t{a} * b >> width;
}

Action decodeWideProduct(Decoder &d, bool adds) {
  Type type = d.takeType({Type::U16, Type::S16, Type::U32, Type::S32});
  Type wide = isSigned(type) ? Type::S64 : Type::U64;
  if (getBits(type) == 16)
    wide = isSigned(type) ? Type::S32 : Type::U32;
  auto product = [width = getBits(type), sign = isSigned(type)](
                     uint64_t a, uint64_t b, uint64_t c = 0) {
    return static_cast<uint64_t>(extend(a, width, sign)) *
               static_cast<uint64_t>(extend(b, width, sign)) +
           c;
  };
  if (adds)
    return vectorised<uint64_t>(d, product, wide, type, type, wide);
  return vectorised<uint64_t>(d, product, wide, type, type);
}

bool requireHighOrLow(Decoder &d) {
  return d.requireOneOf<bool>({{"lo", false}, {"hi", true}});
}

/// Finishes a `mul` or `mad` whose `product` is one part of the full one.
template <typename F>
Action decodePartialProduct(Decoder &d, Type type, bool high, bool adds,
                            F product) {
  if (!adds)
    return perLane(d, product, type, type, type);
  bool saturates = high && type == Type::S32 && d.take("sat");
  auto sum = [=](uint64_t a, uint64_t b, uint64_t c) -> uint64_t {
    uint64_t total = product(a, b) + c;
    return saturates ? saturateS32(total) : total;
  };
  return perLane(d, sum, type, type, type, type);
}

Action decodeProduct(Decoder &d, bool adds) {
  if (d.take("wide"))
    return decodeWideProduct(d, adds);
  bool high = requireHighOrLow(d);
  Type type = d.takeType(kIntegerTypes);
  if (high)
    return decodePartialProduct(
        d, type, high, adds,
        [width = getBits(type), sign = isSigned(type)](uint64_t a, uint64_t b) {
          return multiplyHigh(a, b, width, sign);
        });
  if (adds)
    return wrapping(
        d, [](auto a, auto b, auto c) { return a * b + c; }, type, type, type,
        type);
  return wrapping(d, std::multiplies<>(), type, type, type);
}

Action decodeProduct24(Decoder &d, bool adds) {
  bool high = requireHighOrLow(d);
  Type type = d.takeType(kWordTypes);
  return decodePartialProduct(
      d, type, high, adds,
      [high, sign = isSigned(type)](uint64_t a, uint64_t b) {
        return extend(a, 24, sign) * extend(b, 24, sign) >> (high ? 16 : 0);
      });
}

Action decodeSad(Decoder &d) {
  Type type = d.takeType(kIntegerTypes);
  auto sad = [sign = isSigned(type)](uint64_t a, uint64_t b, uint64_t c) {
    bool less =
        sign ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
    return c + (less ? b - a : a - b);
  };
  return perLane(d, sad, type, type, type, type);
}

Action decodeDivision(Decoder &d, bool remainder) {
  Type type = d.takeType(kIntegerTypes);
  auto divide = [=, sign = isSigned(type)](uint64_t a, uint64_t b) -> uint64_t {
    // The manual leaves this value open.
    if (b == 0)
      return ~uint64_t{0};
    if (!sign)
      return remainder ? a % b : a / b;
    auto x = static_cast<int64_t>(a);
    auto y = static_cast<int64_t>(b);
    // The most negative dividend would trap on the host.
    if (y == -1)
      return remainder ? 0 : -a;
    return remainder ? x % y : x / y;
  };
  return perLane(d, divide, type, type, type);
}

Action decodeAbs(Decoder &d) {
  Type type = d.takeType(kSignedTypes);
  return perLane(
      d, [](uint64_t a) { return a >> 63 != 0 ? -a : a; }, type, type);
}

Action decodeNeg(Decoder &d) {
  Type type = d.takeType(kSignedTypes);
  return wrapping(d, std::negate<>(), type, type);
}

Action decodeExtremum(Decoder &d, bool wantLess) {
  Type type = d.takeType(kPackableTypes);
  bool relu = (type == Type::S32 || type == Type::S16x2) && d.take("relu");
  auto choose = [=]<typename T>(T a, T b) {
    T result = (a < b) == wantLess ? a : b;
    return relu ? std::max(result, T{0}) : result;
  };
  if (isPacked(type))
    return onHalves(d, type, choose);
  return withIntegerType(type, [&]<typename T>(T) {
    return vectorised<T>(d, choose, type, type, type);
  });
}

/// `dp4a` has four terms, and `dp2a` two.
Action decodeDotProduct(Decoder &d, unsigned terms) {
  unsigned firstByte = terms == 2 && requireHighOrLow(d) ? 2 : 0;
  bool aSigned = isSigned(d.takeType(kWordTypes));
  bool bSigned = isSigned(d.takeType(kWordTypes));
  auto dot = [=, width = 32 / terms](uint64_t a, uint64_t b, uint64_t c) {
    for (unsigned term = 0; term < terms; ++term)
      c += extend(a >> term * width, width, aSigned) *
           extend(b >> (firstByte + term) * 8, 8, bSigned);
    return c;
  };
  return perLane(d, dot, Type::B32, Type::B32, Type::B32, Type::B32);
}

enum class CarryOperation : uint8_t { Add, Subtract, MultiplyAdd };

/// Subtraction adds the complement, so it leaves the flag set when it does
/// *not* borrow. The manual says the opposite, which shows only where `addc`
/// follows `sub.cc` or `subc` follows `add.cc`, as in nvcc's 128-bit division.
Action decodeCarry(Decoder &d, CarryOperation operation, bool carriesIn) {
  bool carriesOut = d.take("cc");
  bool subtracts = operation == CarryOperation::Subtract;
  bool multiplies = operation == CarryOperation::MultiplyAdd;
  bool high = multiplies && requireHighOrLow(d);
  Type type = d.takeType({Type::U32, Type::S32, Type::U64, Type::S64});
  Operand result = d.destination(type);
  Operand first = d.source(type);
  Operand factor = multiplies ? d.source(type) : Operand();
  Operand second = d.source(type);
  return [=, width = getBits(type), sign = isSigned(type)](Context &c) {
    Lanes<uint64_t> a = c.read<uint64_t>(first);
    Lanes<uint64_t> b = c.read<uint64_t>(second);
    if (multiplies) {
      Lanes<uint64_t> factors = c.read<uint64_t>(factor);
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        uint64_t x = extend(a[lane], width, sign);
        uint64_t y = extend(factors[lane], width, sign);
        a[lane] = high ? multiplyHigh(x, y, width, sign) : x * y;
      }
    }
    LaneMask &flag = c.registers.carry;
    LaneMask carries = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      __uint128_t total = a[lane] & lowBits(width);
      total += (subtracts ? ~b[lane] : b[lane]) & lowBits(width);
      total += (carriesIn ? hasLane(flag, lane) : subtracts) ? 1 : 0;
      carries |= total >> width != 0 ? laneBit(lane) : 0;
      a[lane] = static_cast<uint64_t>(total);
    }
    if (carriesOut)
      flag = (flag & ~c.active) | (carries & c.active);
    c.write(result, a);
  };
}

} // namespace

void addIntegerInstructions(InstructionSet &set) {
  set.add("add", decodeAdd);
  set.add("sub", decodeSub);
  set.add("mul", [](Decoder &d) { return decodeProduct(d, /*adds=*/false); });
  set.add("mad", [](Decoder &d) { return decodeProduct(d, /*adds=*/true); });
  set.add("mul24", [](Decoder &d) { return decodeProduct24(d, false); });
  set.add("mad24", [](Decoder &d) { return decodeProduct24(d, true); });
  set.add("sad", decodeSad);
  set.add("div", [](Decoder &d) { return decodeDivision(d, false); });
  set.add("rem", [](Decoder &d) { return decodeDivision(d, true); });
  set.add("abs", decodeAbs);
  set.add("neg", decodeNeg);
  set.add("min", [](Decoder &d) { return decodeExtremum(d, true); });
  set.add("max", [](Decoder &d) { return decodeExtremum(d, false); });
  set.add("dp4a", [](Decoder &d) { return decodeDotProduct(d, 4); });
  set.add("dp2a", [](Decoder &d) { return decodeDotProduct(d, 2); });

  auto addCarryForms = [&](llvm::StringRef name, CarryOperation operation) {
    set.add(
        name, [=](Decoder &d) { return decodeCarry(d, operation, false); },
        [](const Decoder &d) { return d.has("cc"); });
    set.add((name + "c").str(),
            [=](Decoder &d) { return decodeCarry(d, operation, true); });
  };
  addCarryForms("add", CarryOperation::Add);
  addCarryForms("sub", CarryOperation::Subtract);
  addCarryForms("mad", CarryOperation::MultiplyAdd);
}

} // namespace gpuc::emulator
