//===- ScalarType.cpp - The types that cross a launch ---------------------===//

#include "gpuc/Runtime/ScalarType.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"

#include <array>
#include <cfloat>
#include <cmath>

namespace gpuc::runtime {
namespace {

struct TypeInfo {
  llvm::StringLiteral name;
  unsigned bits;
  std::optional<llvm::APFloat::Semantics> semantics;
};

/// Indexed by ScalarType.
constexpr auto kTypes = std::to_array<TypeInfo>({
    {"i1", 1, {}},
    {"i8", 8, {}},
    {"i16", 16, {}},
    {"i32", 32, {}},
    {"i64", 64, {}},
    {"index", 64, {}},
    {"f8E4M3FN", 8, llvm::APFloat::S_Float8E4M3FN},
    {"f8E5M2", 8, llvm::APFloat::S_Float8E5M2},
    {"f8E8M0FNU", 8, llvm::APFloat::S_Float8E8M0FNU},
    {"f16", 16, llvm::APFloat::S_IEEEhalf},
    {"bf16", 16, llvm::APFloat::S_BFloat},
    {"f32", 32, llvm::APFloat::S_IEEEsingle},
    {"f64", 64, llvm::APFloat::S_IEEEdouble},
});

const TypeInfo &getInfo(ScalarType type) {
  return kTypes[static_cast<size_t>(type)];
}

} // namespace

llvm::StringRef getName(ScalarType type) { return getInfo(type).name; }

std::optional<ScalarType> parseScalarType(llvm::StringRef name) {
  for (auto [index, info] : llvm::enumerate(kTypes))
    if (info.name == name)
      return static_cast<ScalarType>(index);
  return std::nullopt;
}

unsigned getBitWidth(ScalarType type) { return getInfo(type).bits; }

unsigned getByteSize(ScalarType type) { return (getBitWidth(type) + 7) / 8; }

const llvm::fltSemantics *getFloatSemantics(ScalarType type) {
  std::optional<llvm::APFloat::Semantics> semantics = getInfo(type).semantics;
  return semantics ? &llvm::APFloat::EnumToSemantics(*semantics) : nullptr;
}

std::optional<uint64_t> encodeFloat(double value, ScalarType type) {
  // The common case is much quicker so. Subnormals may be flushed on this
  // thread.
  if (type == ScalarType::F32 && std::abs(value) >= FLT_MIN &&
      std::abs(value) <= FLT_MAX)
    return llvm::bit_cast<uint32_t>(static_cast<float>(value));
  const llvm::fltSemantics &semantics = *getFloatSemantics(type);
  llvm::APFloat number(value);
  if (number.isNaN())
    return llvm::APFloat::getQNaN(semantics).bitcastToAPInt().getZExtValue();
  if ((number.isInfinity() && !llvm::APFloat::semanticsHasInf(semantics)) ||
      (number.isZero() && !llvm::APFloat::semanticsHasZero(semantics)) ||
      (number.isNegative() &&
       !llvm::APFloat::semanticsHasSignedRepr(semantics)))
    return std::nullopt;
  bool inexact = false;
  if (number.convert(semantics, llvm::APFloat::rmNearestTiesToEven, &inexact) &
      llvm::APFloat::opOverflow)
    return std::nullopt;
  return number.bitcastToAPInt().getZExtValue();
}

double decodeFloat(uint64_t bits, ScalarType type) {
  if (type == ScalarType::F32)
    return llvm::bit_cast<float>(static_cast<uint32_t>(bits));
  llvm::APFloat number(*getFloatSemantics(type),
                       llvm::APInt(getBitWidth(type), bits));
  bool inexact = false;
  number.convert(llvm::APFloat::IEEEdouble(),
                 llvm::APFloat::rmNearestTiesToEven, &inexact);
  return number.convertToDouble();
}

} // namespace gpuc::runtime
