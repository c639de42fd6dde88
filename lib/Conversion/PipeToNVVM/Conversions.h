//===- Conversions.h - Between number formats -------------------*- C++ -*-===//
//
// PTX computes in f16, bf16, f32 and f64. Every other float is *narrow*: it is
// held as an integer of its width, and widened to be computed with.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_CONVERSIONS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_CONVERSIONS_H

#include "Kernel.h"

namespace gpuc::lowering {

using Scalars = llvm::SmallVector<mlir::Value>;

inline bool isNarrowFloat(mlir::Type type) {
  return mlir::isa<mlir::FloatType>(type) &&
         !mlir::isa<mlir::Float16Type, mlir::BFloat16Type, mlir::Float32Type,
                    mlir::Float64Type>(type);
}

/// How a value that a type lacks becomes one that it has.
struct Rounding {
  llvm::RoundingMode mode = llvm::RoundingMode::NearestTiesToEven;
  /// Whether the result is clamped to the finite range. Otherwise it overflows
  /// as APFloat's does.
  bool saturates = false;

  bool isDirected() const {
    return mode != llvm::RoundingMode::NearestTiesToEven &&
           mode != llvm::RoundingMode::NearestTiesToAway;
  }
};

/// Converts floats of one type to any other, rounding once. Neighbours share an
/// instruction where the hardware has one.
Scalars convertFloats(Emitter &b, mlir::ValueRange values, mlir::Type type,
                      Rounding rounding = {});

inline mlir::Value convertFloat(Emitter &b, mlir::Value value,
                                mlir::Type type) {
  return convertFloats(b, value, type).front();
}

/// Whether `op` is `tile.cast`, or a cast of `arith` to or from a float.
bool isConversion(mlir::Operation *op);

/// Applies such an op to each of the scalars that stand for its operands.
Scalars emitConversion(Emitter &b, mlir::Operation *op,
                       llvm::ArrayRef<mlir::ValueRange> operands);

/// Of a result rounded down and rounded up, the one with an odd last bit, or
/// their common value. Rounding it to a type that is at least two bits less
/// precise is as good as rounding the exact result.
mlir::Value pickOdd(Emitter &b, mlir::Value down, mlir::Value up);

mlir::Value callIntrinsic(Emitter &b, const llvm::Twine &name, mlir::Type type,
                          mlir::ValueRange operands);

/// Extends or truncates an integer, or leaves it alone.
mlir::Value resizeInteger(Emitter &b, mlir::Value value, unsigned width,
                          bool isSigned = false);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_CONVERSIONS_H
