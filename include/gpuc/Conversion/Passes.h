//===- Passes.h - Passes between levels -------------------------*- C++ -*-===//

#ifndef GPUC_CONVERSION_PASSES_H
#define GPUC_CONVERSION_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace gpuc {

/// The nested module that holds the lowered kernels.
inline constexpr llvm::StringLiteral kKernelModuleName = "gpuc.kernels";

/// On a function that was on tensors: what each launch fuses, for the report.
inline constexpr llvm::StringLiteral kFusionReportAttr = "gpuc.fusion";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gpuc/Conversion/Passes.h.inc"

} // namespace gpuc

#endif // GPUC_CONVERSION_PASSES_H
