//===- FloatBits.h - Conversions in integer arithmetic ----------*- C++ -*-===//
//
// What the hardware has no instruction for.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_FLOATBITS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_FLOATBITS_H

#include "Conversions.h"

namespace gpuc::lowering {

/// A tf32, e2m1 or e8m0 as the f32 of equal value.
mlir::Value widenBits(Emitter &b, mlir::Value value);

/// Up to two e2m1s as an i8, the first in the low bits.
mlir::Value packNibbles(Emitter &b, mlir::ValueRange values);

/// e2m1s as the f16s or bf16s of equal value, eight at a time.
Scalars widenNibbles(Emitter &b, mlir::ValueRange values, mlir::Type type);

/// Rounds an f32 or f64 to a less precise `type`.
mlir::Value roundBits(Emitter &b, mlir::Value value, mlir::FloatType type,
                      Rounding rounding);

/// An i64 as the nearest f64, with ties away from zero.
mlir::Value roundIntegerAway(Emitter &b, mlir::Value value, bool isSigned);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_FLOATBITS_H
