//===- Passes.td - Passes on the pipe dialect --------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_PIPE_PASSES_TD
#define GPUC_DIALECT_PIPE_PASSES_TD

include "mlir/Pass/PassBase.td"

def SplitRoles : Pass<"pipe-split-roles", "::mlir::func::FuncOp"> {
  let summary = "Give each role its own copy of the control flow";
  let description = [{
    Before, a launch is a sequential program whose ops are marked with roles,
    followed by those roles, empty. Afterwards each role holds its own ops, and
    the loops and scalar code around them.
  }];
  let dependentDialects = ["::mlir::ub::UBDialect"];
}

def ExpandLoops : Pass<"pipe-expand-loops", "::mlir::func::FuncOp"> {
  let summary = "Unfold staged loops into prologue, steady state and epilogue";
  let description = [{
    Before, a loop's ops are marked with stages. Afterwards each trip of the
    loop runs every stage once, on a different iteration. No op is predicated:
    a loop that is too short to fill the pipeline takes a separate path.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

def Allocate : Pass<"pipe-allocate", "::mlir::func::FuncOp"> {
  let summary = "Give rings and channels their addresses, and roles their warps";
}

#endif // GPUC_DIALECT_PIPE_PASSES_TD
