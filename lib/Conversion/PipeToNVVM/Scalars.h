//===- Scalars.h - Arithmetic and control flow to LLVM ----------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_SCALARS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_SCALARS_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace gpuc::lowering {

/// Takes a kernel in which no tile is left to the LLVM and NVVM dialects.
mlir::LogicalResult lowerScalarOps(mlir::LLVM::LLVMFuncOp function);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_SCALARS_H
