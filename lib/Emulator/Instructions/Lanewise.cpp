//===- Lanewise.cpp - Instructions whose lanes are independent ------------===//

#include "Instructions/Lanewise.h"

#include <algorithm>

namespace gpuc::emulator {

int64_t clampInteger(int64_t value, unsigned width, bool isSigned) {
  auto largest = static_cast<int64_t>(lowBits(isSigned ? width - 1 : width));
  return std::clamp(value, isSigned ? -largest - 1 : 0, largest);
}

Action perLane(TypedOperand result, llvm::ArrayRef<TypedOperand> sources,
               LaneFunction function) {
  return [result, sources = llvm::to_vector<3>(sources),
          function = std::move(function)](Context &c) {
    Lanes<LaneSources> inputs{};
    for (unsigned index = 0; index < sources.size(); ++index) {
      auto [operand, type] = sources[index];
      Lanes<uint64_t> values = c.read<uint64_t>(operand);
      unsigned width = getBits(type);
      bool sign = isSigned(type);
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        inputs[lane][index] = extend(values[lane], width, sign);
    }
    Lanes<uint64_t> outputs{};
    unsigned width = getBits(result.type);
    bool sign = isSigned(result.type);
    for (unsigned lane : lanesOf(c.active))
      outputs[lane] = extend(function(inputs[lane]), width, sign);
    c.write(result.operand, outputs);
  };
}

Action perLane(Decoder &d, Type result, llvm::ArrayRef<Type> sources,
               LaneFunction function) {
  Operand destination = d.destination(result);
  llvm::SmallVector<TypedOperand> operands;
  for (Type type : sources)
    operands.push_back({d.source(type), type});
  return perLane({destination, result}, operands, std::move(function));
}

static FloatFormat getFormat(Type type) {
  switch (type) {
  case Type::F64:
    return FloatFormat::F64;
  case Type::TF32:
    return FloatFormat::TF32;
  case Type::F16:
  case Type::F16x2:
    return FloatFormat::F16;
  case Type::BF16:
  case Type::BF16x2:
    return FloatFormat::BF16;
  case Type::E4M3:
  case Type::E4M3x2:
  case Type::E4M3x4:
    return FloatFormat::E4M3;
  case Type::E5M2:
  case Type::E5M2x2:
  case Type::E5M2x4:
    return FloatFormat::E5M2;
  case Type::E2M3:
  case Type::E2M3x2:
  case Type::E2M3x4:
    return FloatFormat::E2M3;
  case Type::E3M2:
  case Type::E3M2x2:
  case Type::E3M2x4:
    return FloatFormat::E3M2;
  case Type::E2M1:
  case Type::E2M1x2:
  case Type::E2M1x4:
    return FloatFormat::E2M1;
  case Type::UE8M0:
  case Type::UE8M0x2:
    return FloatFormat::UE8M0;
  case Type::UE4M3:
    return FloatFormat::UE4M3;
  default:
    return FloatFormat::F32;
  }
}

FloatElements getElements(Type type) {
  FloatFormat format = getFormat(type);
  unsigned stride = std::bit_ceil(bitWidth(format));
  return {format, getBits(type) / stride, stride};
}

LaneFunction forEachElement(FloatElements elements, LaneFunction function) {
  if (elements.count == 1)
    return function;
  return [elements, function = std::move(function)](const LaneSources &packed) {
    uint64_t result = 0;
    for (unsigned index = 0; index < elements.count; ++index) {
      LaneSources single = packed;
      for (uint64_t &value : single)
        value = elements.get(value, index);
      result |= function(single) << index * elements.stride;
    }
    return result;
  };
}

bool hasFloatType(const Decoder &d) {
  std::optional<Type> type = d.peekType();
  return type && isFloat(*type);
}

std::optional<Rounding> takeRounding(Decoder &d) {
  return d.takeOneOf<Rounding>({{"rn", Rounding::NearestEven},
                                {"rz", Rounding::Zero},
                                {"rm", Rounding::Down},
                                {"rp", Rounding::Up}});
}

Rounding requireRounding(Decoder &d) {
  std::optional<Rounding> rounding = takeRounding(d);
  if (!rounding)
    d.unsupported("expected a rounding mode such as .rn");
  return rounding.value_or(Rounding::NearestEven);
}

bool requireClampOrWrap(Decoder &d) {
  return d.requireOneOf<bool>({{"clamp", true}, {"wrap", false}});
}

} // namespace gpuc::emulator
