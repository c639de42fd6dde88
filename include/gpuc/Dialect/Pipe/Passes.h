//===- Passes.h - Passes on the pipe dialect --------------------*- C++ -*-===//

#ifndef GPUC_DIALECT_PIPE_PASSES_H
#define GPUC_DIALECT_PIPE_PASSES_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Pass/Pass.h"

namespace gpuc::pipe {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "gpuc/Dialect/Pipe/Passes.h.inc"

} // namespace gpuc::pipe

#endif // GPUC_DIALECT_PIPE_PASSES_H
