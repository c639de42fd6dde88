//===- Simplify.h - LLVM's passes, as far as kernels need them --*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_SIMPLIFY_H
#define GPUC_LIB_COMPILER_SIMPLIFY_H

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace gpuc {

/// Inlines libdevice and simplifies the scalar code of each kernel.
void simplify(llvm::Module &module, llvm::TargetMachine &backend);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_SIMPLIFY_H
