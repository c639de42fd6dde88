//===- Type.h - PTX's type qualifiers ---------------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_TYPE_H
#define GPUC_LIB_EMULATOR_TYPE_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>

namespace gpuc::emulator {

// X(enumerator, spelling, bits in a register or in memory, class)
// clang-format off
#define GPUC_PTX_TYPES(X)                                                      \
  X(Pred, "pred", 1, Predicate)                                                \
  X(B1, "b1", 1, Bits)             X(B8, "b8", 8, Bits)                        \
  X(B16, "b16", 16, Bits)          X(B32, "b32", 32, Bits)                     \
  X(B64, "b64", 64, Bits)          X(B128, "b128", 128, Bits)                  \
  X(U2, "u2", 2, Unsigned)         X(S2, "s2", 2, Signed)                      \
  X(U4, "u4", 4, Unsigned)         X(S4, "s4", 4, Signed)                      \
  X(U8, "u8", 8, Unsigned)         X(S8, "s8", 8, Signed)                      \
  X(U16, "u16", 16, Unsigned)      X(S16, "s16", 16, Signed)                   \
  X(U32, "u32", 32, Unsigned)      X(S32, "s32", 32, Signed)                   \
  X(U64, "u64", 64, Unsigned)      X(S64, "s64", 64, Signed)                   \
  X(U16x2, "u16x2", 32, Unsigned)  X(S16x2, "s16x2", 32, Signed)               \
  X(F16, "f16", 16, Float)         X(F16x2, "f16x2", 32, Float)                \
  X(BF16, "bf16", 16, Float)       X(BF16x2, "bf16x2", 32, Float)              \
  X(F32, "f32", 32, Float)         X(F32x2, "f32x2", 64, Float)                \
  X(TF32, "tf32", 32, Float)       X(F64, "f64", 64, Float)                    \
  X(E4M3, "e4m3", 8, Float)        X(E5M2, "e5m2", 8, Float)                   \
  X(E2M3, "e2m3", 8, Float)        X(E3M2, "e3m2", 8, Float)                   \
  X(E2M1, "e2m1", 4, Float)        X(UE8M0, "ue8m0", 8, Float)                 \
  X(UE4M3, "ue4m3", 8, Float)      X(UE8M0x2, "ue8m0x2", 16, Float)            \
  X(E4M3x2, "e4m3x2", 16, Float)   X(E5M2x2, "e5m2x2", 16, Float)              \
  X(E2M3x2, "e2m3x2", 16, Float)   X(E3M2x2, "e3m2x2", 16, Float)              \
  X(E2M1x2, "e2m1x2", 8, Float)    X(E2M1x4, "e2m1x4", 16, Float)              \
  X(E4M3x4, "e4m3x4", 32, Float)   X(E5M2x4, "e5m2x4", 32, Float)              \
  X(E2M3x4, "e2m3x4", 32, Float)   X(E3M2x4, "e3m2x4", 32, Float)
// clang-format on

enum class Type : uint8_t {
#define GPUC_ENUMERATOR(name, spelling, bits, kind) name,
  GPUC_PTX_TYPES(GPUC_ENUMERATOR)
#undef GPUC_ENUMERATOR
};

enum class TypeClass : uint8_t { Predicate, Bits, Unsigned, Signed, Float };

/// `spelling` has no leading dot.
std::optional<Type> parseType(llvm::StringRef spelling);
llvm::StringRef getSpelling(Type type);
unsigned getBits(Type type);
TypeClass getClass(Type type);

inline bool isSigned(Type type) { return getClass(type) == TypeClass::Signed; }
inline bool isFloat(Type type) { return getClass(type) == TypeClass::Float; }

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_TYPE_H
