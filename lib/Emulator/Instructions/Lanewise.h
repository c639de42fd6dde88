//===- Lanewise.h - Instructions whose lanes are independent ----*- C++ -*-===//
//
// Two ways to turn a function of one lane's sources into an action. `perLane`
// serves every type with one copy of the function, and suits most instructions.
// `vectorised` compiles a loop for one C++ type, and is for those that kernels
// spend their time in. Both take the instruction's operands from the decoder.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTIONS_LANEWISE_H
#define GPUC_LIB_EMULATOR_INSTRUCTIONS_LANEWISE_H

#include "Context.h"
#include "Decoder.h"
#include "InstructionSet.h"
#include "Numerics.h"

#include <array>
#include <tuple>
#include <utility>

namespace gpuc::emulator {

inline constexpr std::array kBitTypes = {Type::B16, Type::B32, Type::B64};
inline constexpr std::array kIntegerTypes = {Type::U16, Type::U32, Type::U64,
                                             Type::S16, Type::S32, Type::S64};
inline constexpr std::array kScalarTypes = {
    Type::B16, Type::B32, Type::B64, Type::U16, Type::U32, Type::U64,
    Type::S16, Type::S32, Type::S64, Type::F32, Type::F64};

/// A mask of the low `count` bits, for a count of up to 64.
inline uint64_t lowBits(unsigned count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

/// Extends the low `width` bits of `value`, for a width from 1 to 64.
inline int64_t extend(uint64_t value, unsigned width, bool isSigned) {
  value <<= 64 - width;
  return isSigned ? static_cast<int64_t>(value) >> (64 - width)
                  : static_cast<int64_t>(value >> (64 - width));
}

/// The nearest value that an integer of at most 63 bits can hold.
int64_t clampInteger(int64_t value, unsigned width, bool isSigned);

/// The lanes for which `test(lane)` holds.
template <typename F>
LaneMask lanesWhere(F test) {
  LaneMask mask = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    mask |= test(lane) ? laneBit(lane) : 0;
  return mask;
}

/// One lane's sources, each extended to 64 bits as its type's signedness says.
using LaneSources = std::array<uint64_t, 5>;
using LaneFunction = std::function<uint64_t(const LaneSources &)>;

struct TypedOperand {
  Operand operand;
  Type type;
};

/// Calls `function` for the active lanes, and cuts its result to the type.
Action perLane(TypedOperand result, llvm::ArrayRef<TypedOperand> sources,
               LaneFunction function);
Action perLane(Decoder &d, Type result, llvm::ArrayRef<Type> sources,
               LaneFunction function);

/// The same, for a function with one parameter for each source.
template <typename F, typename... Types>
Action perLane(Decoder &d, F function, Type result, Types... sources) {
  const std::array types{sources...};
  return perLane(d, result, types, [=](const LaneSources &values) {
    return [&]<size_t... Is>(std::index_sequence<Is...>) -> uint64_t {
      return function(values[Is]...);
    }(std::index_sequence_for<Types...>());
  });
}

/// Calls `function` for all lanes, with each source read as a Source.
template <typename Result, typename Source = Result, typename F,
          typename... Types>
Action vectorised(Decoder &d, F function, Type resultType, Types... types) {
  Operand result = d.destination(resultType);
  std::array sources{d.source(types)...};
  return [=](Context &c) {
    std::apply(
        [&](const auto &...operands) {
          c.map<Result, Source>(result, function, operands...);
        },
        sources);
  };
}

/// For a function whose low result bits depend only on low source bits, so
/// that neither signedness nor a narrower type makes a difference.
template <typename F, typename... Types>
Action wrapping(Decoder &d, F function, Type result, Types... sources) {
  if (getBits(result) == 64)
    return vectorised<uint64_t>(d, function, result, sources...);
  return vectorised<uint32_t>(d, function, result, sources...);
}

/// Calls `function` with a zero of the C++ type for a 16-, 32- or 64-bit type.
template <typename F>
auto withIntegerType(Type type, F function) {
  switch (getBits(type)) {
  case 16:
    return isSigned(type) ? function(int16_t{}) : function(uint16_t{});
  case 32:
    return isSigned(type) ? function(int32_t{}) : function(uint32_t{});
  default:
    return isSigned(type) ? function(int64_t{}) : function(uint64_t{});
  }
}

/// The floating-point elements that fill a register of some type.
struct FloatElements {
  FloatFormat format;
  unsigned count;
  /// The bits from one element to the next.
  unsigned stride;

  uint64_t get(uint64_t packed, unsigned index) const {
    return packed >> index * stride & lowBits(stride);
  }
};

FloatElements getElements(Type type);

/// Applies a function of single elements to each position of packed sources.
LaneFunction forEachElement(FloatElements elements, LaneFunction function);

/// Whether the instruction's first type is a floating-point one.
bool hasFloatType(const Decoder &d);

/// Takes `.rn`, `.rz`, `.rm` or `.rp`.
std::optional<Rounding> takeRounding(Decoder &d);
Rounding requireRounding(Decoder &d);

/// Takes `.clamp` (true) or `.wrap` (false).
bool requireClampOrWrap(Decoder &d);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTIONS_LANEWISE_H
