//===- ScalarType.h - The types that cross a launch -------------*- C++ -*-===//
//
// The types of scalar arguments and of elements in memory.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_RUNTIME_SCALARTYPE_H
#define GPUC_RUNTIME_SCALARTYPE_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>

namespace llvm {
struct fltSemantics;
} // namespace llvm

namespace gpuc::runtime {

/// Integers are signless, as in MLIR. `Index` has 64 bits.
enum class ScalarType : uint8_t {
  I1,
  I8,
  I16,
  I32,
  I64,
  Index,
  F8E4M3FN,
  F8E5M2,
  F8E8M0FNU,
  F16,
  BF16,
  F32,
  F64,
};

/// The type as MLIR prints it, such as "bf16" or "f8E4M3FN".
llvm::StringRef getName(ScalarType type);
std::optional<ScalarType> parseScalarType(llvm::StringRef name);

unsigned getBitWidth(ScalarType type);
/// The size in memory, where `i1` takes a byte.
unsigned getByteSize(ScalarType type);
/// Null for an integer type.
const llvm::fltSemantics *getFloatSemantics(ScalarType type);

/// The bits of the float `type` nearest to `value`; nothing if out of range.
std::optional<uint64_t> encodeFloat(double value, ScalarType type);
double decodeFloat(uint64_t bits, ScalarType type);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_SCALARTYPE_H
