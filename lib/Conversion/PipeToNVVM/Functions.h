//===- Functions.h - What is not one instruction ----------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_FUNCTIONS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_FUNCTIONS_H

#include "Conversions.h"

namespace gpuc::lowering {

/// The results of a scalar op of `math`, or of `arith.remf`, whose floats are
/// f32 or f64. Empty if upstream's lowering of `op` serves.
Scalars emitFunction(Emitter &b, mlir::Operation *op);

/// Calls a function that is defined outside the module, and declares it there.
mlir::LLVM::CallOp callExternal(Emitter &b, llvm::StringRef name,
                                mlir::Type result, mlir::ValueRange operands);

/// The address of a new constant in global memory, beside the current kernel.
mlir::Value defineConstant(Emitter &b, mlir::Type type, mlir::Attribute value,
                           unsigned alignment);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_FUNCTIONS_H
