//===- PackPairs.h - 16-bit values across branches --------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_PACKPAIRS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_PACKPAIRS_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace gpuc::lowering {

/// Merges neighbouring block arguments of a 16-bit float type into pairs. LLVM
/// keeps them apart otherwise, so that a tile which a loop carries takes twice
/// the registers, and is converted and packed one element at a time.
void packCarriedPairs(mlir::LLVM::LLVMFuncOp function);

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_PACKPAIRS_H
