//===- NumericsAtomic.cpp - What reductions in memory compute -------------===//

#include "NumericsAtomic.h"
#include "Numerics.h"

#include <type_traits>

namespace gpuc::emulator {

template <typename T>
static AtomicFunction integerFunction(AtomicOp op) {
  using Unsigned = std::make_unsigned_t<T>;
  switch (op) {
  case AtomicOp::And:
    return [](uint64_t old, uint64_t operand) { return old & operand; };
  case AtomicOp::Or:
    return [](uint64_t old, uint64_t operand) { return old | operand; };
  case AtomicOp::Xor:
    return [](uint64_t old, uint64_t operand) { return old ^ operand; };
  case AtomicOp::Add:
    return [](uint64_t old, uint64_t operand) -> uint64_t {
      return static_cast<Unsigned>(old + operand);
    };
  case AtomicOp::Inc:
    return [](uint64_t old, uint64_t operand) {
      return old >= operand ? 0 : old + 1;
    };
  case AtomicOp::Dec:
    return [](uint64_t old, uint64_t operand) {
      return old == 0 || old > operand ? operand : old - 1;
    };
  case AtomicOp::Min:
    return [](uint64_t old, uint64_t operand) {
      return static_cast<T>(old) < static_cast<T>(operand) ? old : operand;
    };
  case AtomicOp::Max:
    return [](uint64_t old, uint64_t operand) {
      return static_cast<T>(old) > static_cast<T>(operand) ? old : operand;
    };
  }
  return nullptr;
}

template <FloatFormat Format, AtomicOp Op, bool Packed>
static uint64_t reduceFloat(uint64_t old, uint64_t operand) {
  if constexpr (Packed)
    return reduceFloat<Format, Op, false>(old >> 16, operand >> 16) << 16 |
           reduceFloat<Format, Op, false>(old & 0xffff, operand & 0xffff);
  else if constexpr (Op == AtomicOp::Add)
    return addFloat(Format, old, operand);
  else if constexpr (Op == AtomicOp::Min)
    return minFloat(Format, old, operand);
  else
    return maxFloat(Format, old, operand);
}

template <FloatFormat Format, bool Packed>
static AtomicFunction halfFunction(AtomicOp op) {
  switch (op) {
  case AtomicOp::Add:
    return reduceFloat<Format, AtomicOp::Add, Packed>;
  case AtomicOp::Min:
    return reduceFloat<Format, AtomicOp::Min, Packed>;
  case AtomicOp::Max:
    return reduceFloat<Format, AtomicOp::Max, Packed>;
  default:
    return nullptr;
  }
}

static uint64_t addF32(uint64_t old, uint64_t operand) {
  return encodeF32(decodeF32(old) + decodeF32(operand));
}

static uint64_t addF32Ftz(uint64_t old, uint64_t operand) {
  return flushF32(addF32(flushF32(old), flushF32(operand)));
}

AtomicFunction atomicFunction(AtomicOp op, AtomicType type) {
  bool adds = op == AtomicOp::Add;
  bool wraps = op == AtomicOp::Inc || op == AtomicOp::Dec;
  switch (type) {
  case AtomicType::U32:
    return integerFunction<uint32_t>(op);
  case AtomicType::S32:
    return wraps ? nullptr : integerFunction<int32_t>(op);
  case AtomicType::U64:
    return wraps ? nullptr : integerFunction<uint64_t>(op);
  case AtomicType::S64:
    return wraps ? nullptr : integerFunction<int64_t>(op);
  case AtomicType::F16:
    return halfFunction<FloatFormat::F16, false>(op);
  case AtomicType::BF16:
    return halfFunction<FloatFormat::BF16, false>(op);
  case AtomicType::F16x2:
    return halfFunction<FloatFormat::F16, true>(op);
  case AtomicType::BF16x2:
    return halfFunction<FloatFormat::BF16, true>(op);
  case AtomicType::F32:
    return adds ? addF32 : nullptr;
  case AtomicType::F32Ftz:
    return adds ? addF32Ftz : nullptr;
  case AtomicType::F64:
    return adds ? reduceFloat<FloatFormat::F64, AtomicOp::Add, false> : nullptr;
  }
  return nullptr;
}

} // namespace gpuc::emulator
