//===- HostCode.h - Host functions as manifest entries ----------*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_HOSTCODE_H
#define GPUC_LIB_COMPILER_HOSTCODE_H

#include "gpuc/Runtime/Manifest.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gpuc {

/// Translates a function whose launches have been lowered. Reports an error at
/// any op that the runtime cannot evaluate.
mlir::FailureOr<runtime::Function>
translateHostCode(mlir::func::FuncOp function);

/// Reports an error if no caller could pass `argument`.
mlir::FailureOr<runtime::ArgumentSpec>
translateArgument(mlir::func::FuncOp function, mlir::BlockArgument argument);

/// `file:line:col`, or nothing if `loc` does not say.
std::string formatLocation(mlir::Location loc);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_HOSTCODE_H
