//===- HostFloats.h - Comparisons of floats on the host ---------*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_HOSTFLOATS_H
#define GPUC_LIB_COMPILER_HOSTFLOATS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gpuc {

/// Rewrites the comparisons of IEEE floats in host code as integer arithmetic
/// on their bits, which is all that the runtime evaluates.
void expandFloatComparisons(mlir::func::FuncOp function);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_HOSTFLOATS_H
