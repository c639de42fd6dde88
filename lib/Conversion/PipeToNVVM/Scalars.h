//===- Scalars.h - Arithmetic and control flow to LLVM ----------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_SCALARS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_SCALARS_H

#include "Kernel.h"

namespace gpuc::lowering {

/// For elementwise ops, and constant tiles whose elements differ.
void populateElementPatterns(const mlir::TypeConverter &converter,
                             mlir::RewritePatternSet &patterns,
                             const Kernel &kernel);
/// For `tile.print`, `tile.assert` and `cf.assert`.
void populateDebuggingPatterns(const mlir::TypeConverter &converter,
                               mlir::RewritePatternSet &patterns,
                               const Kernel &kernel);

/// Takes a kernel in which no tile is left to the LLVM and NVVM dialects.
mlir::LogicalResult lowerScalarOps(mlir::LLVM::LLVMFuncOp function);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_SCALARS_H
