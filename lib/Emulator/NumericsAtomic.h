//===- NumericsAtomic.h - What reductions in memory compute -----*- C++ -*-===//
//
// The arithmetic of `atom`, `red` and `cp.reduce.async.bulk`. Which pairs of
// operation and type an instruction accepts is for its decoder to say.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_NUMERICSATOMIC_H
#define GPUC_LIB_EMULATOR_NUMERICSATOMIC_H

#include <cstdint>

namespace gpuc::emulator {

enum class AtomicOp : uint8_t { And, Or, Xor, Add, Inc, Dec, Min, Max };

/// `.b32` and `.b64` are U32 and U64. F32Ftz flushes subnormal inputs and
/// results, as `.f32` does in global memory but not in shared memory.
enum class AtomicType : uint8_t {
  U32,
  S32,
  U64,
  S64,
  F16,
  BF16,
  F16x2,
  BF16x2,
  F32,
  F32Ftz,
  F64,
};

/// Maps the value in memory and the operand to the value to store. The
/// arguments are zero-extended from the type's size, and so is the result.
using AtomicFunction = uint64_t (*)(uint64_t old, uint64_t operand);

/// Null if the operation has no meaning for the type.
AtomicFunction atomicFunction(AtomicOp op, AtomicType type);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_NUMERICSATOMIC_H
