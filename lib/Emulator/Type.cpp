//===- Type.cpp - PTX's type qualifiers -----------------------------------===//

#include "Type.h"

#include <array>

namespace gpuc::emulator {
namespace {

struct TypeInfo {
  Type type;
  llvm::StringLiteral spelling;
  unsigned bits;
  TypeClass kind;
};

constexpr std::array kTypes = {
#define GPUC_INFO(name, spelling, bits, kind)                                  \
  TypeInfo{Type::name, spelling, bits, TypeClass::kind},
    GPUC_PTX_TYPES(GPUC_INFO)
#undef GPUC_INFO
};

const TypeInfo &getInfo(Type type) { return kTypes[static_cast<size_t>(type)]; }

} // namespace

std::optional<Type> parseType(llvm::StringRef spelling) {
  for (const TypeInfo &info : kTypes)
    if (info.spelling == spelling)
      return info.type;
  return std::nullopt;
}

llvm::StringRef getSpelling(Type type) { return getInfo(type).spelling; }
unsigned getBits(Type type) { return getInfo(type).bits; }
TypeClass getClass(Type type) { return getInfo(type).kind; }

} // namespace gpuc::emulator
