//===- Codegen.h - From NVVM to PTX -----------------------------*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_CODEGEN_H
#define GPUC_LIB_COMPILER_CODEGEN_H

#include "gpuc/Target/Machine.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace gpuc {

enum class CodeLevel : uint8_t { LLVM, PTX };

/// Optimises a module of kernels and prints it as LLVM IR or as PTX. Either has
/// the source's line numbers. `findLibdevice` is asked for a path only if a
/// kernel needs that library.
mlir::FailureOr<std::string>
generateCode(mlir::ModuleOp kernels, const Machine &machine, CodeLevel level,
             llvm::function_ref<llvm::Expected<std::string>()> findLibdevice);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_CODEGEN_H
