//===- Logic.cpp - Bitwise logic and shifts -------------------------------===//

#include "Instructions/Lanewise.h"

#include <algorithm>

namespace gpuc::emulator {
namespace {

constexpr std::array kLogicTypes = {Type::Pred, Type::B16, Type::B32,
                                    Type::B64};

template <typename Operation>
Action decodePredicateLogic(Decoder &d) {
  Operand result = d.destination(Type::Pred);
  Operand first = d.source(Type::Pred);
  Operand second = d.source(Type::Pred);
  d.setTaint(Taint::Manual);
  return [=](Context &c) {
    Operation operation;
    LaneMask a = c.readPredicate(first);
    LaneMask b = c.readPredicate(second);
    LaneMask aUndefined = c.getUndefined(first);
    LaneMask bUndefined = c.getUndefined(second);
    // The result is garbage where flipping garbage could change it.
    LaneMask value = operation(a, b);
    c.setUndefined((aUndefined & bUndefined) |
                   (operation(a ^ aUndefined, b ^ bUndefined) ^ value));
    c.writePredicate(result, value);
  };
}

template <typename Operation>
Action decodeBinary(Decoder &d) {
  Type type = d.takeType(kLogicTypes);
  if (type == Type::Pred)
    return decodePredicateLogic<Operation>(d);
  if (!std::is_same_v<Operation, std::bit_xor<>>)
    d.setTaint(Taint::All);
  return wrapping(d, Operation(), type, type, type);
}

Action decodeNot(Decoder &d) {
  Type type = d.takeType(kLogicTypes);
  if (type != Type::Pred)
    return wrapping(d, std::bit_not<>(), type, type);
  Operand result = d.destination(type);
  Operand a = d.source(type);
  return [=](Context &c) { c.writePredicate(result, ~c.readPredicate(a)); };
}

Action decodeCnot(Decoder &d) {
  Type type = d.takeType(kBitTypes);
  return perLane(d, std::logical_not<>(), type, type);
}

uint32_t lookUp(unsigned table, uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result = 0;
  for (unsigned row = 0; row < 8; ++row)
    result |= -(table >> row & 1) & ((row & 4) != 0 ? a : ~a) &
              ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
  return result;
}

Action decodeLop3(Decoder &d) {
  std::optional<bool> conjunction =
      d.takeOneOf<bool>({{"and", true}, {"or", false}});
  Type type = d.takeType({Type::B32});
  d.setTaint(Taint::All);
  Operand result = d.destination(type);
  Operand flag = conjunction ? d.pairedPredicate() : Operand();
  std::array sources{d.source(type), d.source(type), d.source(type)};
  int64_t table = d.immediate();
  if (table < 0 || table > 255)
    d.malformed("the look-up table must be from 0 to 255");
  Operand other = conjunction ? d.source(Type::Pred) : Operand();
  return [=](Context &c) {
    Lanes<uint32_t> x = c.read<uint32_t>(sources[0]);
    Lanes<uint32_t> y = c.read<uint32_t>(sources[1]);
    Lanes<uint32_t> z = c.read<uint32_t>(sources[2]);
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      x[lane] = lookUp(table, x[lane], y[lane], z[lane]);
    if (conjunction) {
      LaneMask set = lanesWhere([&](unsigned lane) { return x[lane] != 0; });
      LaneMask q = c.readPredicate(other);
      c.writePredicate(flag, *conjunction ? set & q : set | q);
    }
    c.write(result, x);
  };
}

/// The count is 32 bits wide whatever the type, and is clamped to its width.
template <typename T, bool Left>
Action decodeShift(Decoder &d, Type type) {
  Operand result = d.destination(type);
  Operand value = d.source(type);
  Operand count = d.source(Type::U32);
  return [=](Context &c) {
    constexpr uint32_t kWidth = 8 * sizeof(T);
    Lanes<T> values = c.read<T>(value);
    Lanes<uint32_t> counts = c.read<uint32_t>(count);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      uint32_t shift = std::min(counts[lane], kWidth - 1);
      T shifted = Left ? values[lane] << shift : values[lane] >> shift;
      values[lane] = std::is_signed_v<T> || counts[lane] < kWidth ? shifted : 0;
    }
    c.write(result, values);
  };
}

Action decodeShl(Decoder &d) {
  Type type = d.takeType(kBitTypes);
  if (type == Type::B64)
    return decodeShift<uint64_t, true>(d, type);
  return decodeShift<uint32_t, true>(d, type);
}

Action decodeShr(Decoder &d) {
  Type type = d.takeType({Type::B16, Type::B32, Type::B64, Type::U16, Type::U32,
                          Type::U64, Type::S16, Type::S32, Type::S64});
  return withIntegerType(
      type, [&]<typename T>(T) { return decodeShift<T, false>(d, type); });
}

} // namespace

void addLogicInstructions(InstructionSet &set) {
  set.add("and", decodeBinary<std::bit_and<>>);
  set.add("or", decodeBinary<std::bit_or<>>);
  set.add("xor", decodeBinary<std::bit_xor<>>);
  set.add("not", decodeNot);
  set.add("cnot", decodeCnot);
  set.add("lop3", decodeLop3);
  set.add("shl", decodeShl);
  set.add("shr", decodeShr);
}

} // namespace gpuc::emulator
