//===- Arguments.h - Read the C API's arguments -----------------*- C++ -*-===//

#ifndef GPUC_LIB_CAPI_ARGUMENTS_H
#define GPUC_LIB_CAPI_ARGUMENTS_H

#include "gpuc-c/Runtime.h"
#include "gpuc/Runtime/Arguments.h"

namespace gpuc::capi {

/// Appends to `arguments`, which then refer to the shapes in `given`.
llvm::Error
convertArguments(const runtime::Function &function,
                 llvm::ArrayRef<GpucArgument> given,
                 llvm::SmallVectorImpl<runtime::Argument> &arguments);

} // namespace gpuc::capi

#endif // GPUC_LIB_CAPI_ARGUMENTS_H
