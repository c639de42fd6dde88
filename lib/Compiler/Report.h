//===- Report.h - What the compiler decided and got -------------*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_REPORT_H
#define GPUC_LIB_COMPILER_REPORT_H

#include "Ptxas.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "llvm/Support/JSON.h"

namespace gpuc {

/// Describes each kernel of a lowered module. `assembly` may be empty.
llvm::json::Value makeReport(mlir::ModuleOp module, const Assembly &assembly);

/// Adds the layouts of each launch's tiles to its report. It runs once the
/// launch is scheduled.
std::unique_ptr<mlir::Pass> createReportLayouts();

/// Warns of kernels that ptxas made slow, and fails on one that it made unable
/// to run.
mlir::LogicalResult checkAssembly(mlir::ModuleOp module,
                                  const Assembly &assembly);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_REPORT_H
