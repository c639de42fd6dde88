//===- Passes.td - Passes on the pipe dialect --------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_PIPE_PASSES_TD
#define GPUC_DIALECT_PIPE_PASSES_TD

include "mlir/Pass/PassBase.td"

def Verify : Pass<"pipe-verify", "::mlir::func::FuncOp"> {
  let summary = "Look for races and deadlocks among roles written by hand";
  let description = [{
    Changes nothing. Runs the control flow of each launch that has roles, for
    some values of its parameters, and follows its slots. It finds what those
    values show, so it is a test and no proof. A launch whose roles have several
    instances is not checked.
  }];
}

def PairMmas : Pass<"pipe-pair-mmas", "::mlir::func::FuncOp"> {
  let summary = "Share each MMA between the two CTAs of a pair";
  let description = [{
    Afterwards a launch whose points `tile-pair-points` has paired is
    `pipe.paired`, unless one of its channels cannot span two CTAs. Its rings of
    right operands, and the copies into them, then have half the columns.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def SplitRoles : Pass<"pipe-split-roles", "::mlir::func::FuncOp"> {
  let summary = "Give each role its own copy of the control flow";
  let description = [{
    Before, a launch is a sequential program whose ops are marked with roles,
    followed by those roles, empty. Afterwards each role holds its own ops, and
    the loops and scalar code around them.
  }];
  let dependentDialects = ["::mlir::ub::UBDialect"];
}

def MulticastLoads : Pass<"pipe-multicast-loads", "::mlir::func::FuncOp"> {
  let summary = "Load once the tiles that two neighbouring CTAs both need";
  let description = [{
    Afterwards the copies of such tiles are marked `pipe.multicast`, and a
    `pipe.pair_ctas` says for which calls the launch runs in clusters.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def HandOutPoints : Pass<"pipe-hand-out-points", "::mlir::func::FuncOp"> {
  let summary = "Give the next point to whichever CTA is free";
  let description = [{
    Afterwards the roles of a launch no longer take every n-th point. They take
    over the work of clusters that have yet to start, if the machine can cancel
    those and the host knows the grid. Otherwise, if points differ in length,
    they follow a counter in the call's scratch memory.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect"];
}

def ReadAhead : Pass<"pipe-read-ahead", "::mlir::func::FuncOp"> {
  let summary = "Load the scalars that copies depend on one trip early";
  let description = [{
    Afterwards an innermost loop that drives the copy engine, or that issues
    MMAs, carries the scalars that it reads from the trip before, if its role
    has the registers.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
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

def NarrowIndices : Pass<"pipe-narrow-indices", "::mlir::func::FuncOp"> {
  let summary = "Count and compute in 32 bits where that is exact";
  let description = [{
    Afterwards loops and scalar arithmetic on indices use `i32` if the ranges of
    their values allow it. A launch that has a fallback requires the extents
    that bound its loops to be small.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::gpuc::pipe::PipeDialect"];
}

def Allocate : Pass<"pipe-allocate", "::mlir::func::FuncOp"> {
  let summary = "Give rings and channels their addresses, and roles their warps";
  let description = [{
    Rings that have an address keep it, and may overlap. The rest go above them.
  }];
}

#endif // GPUC_DIALECT_PIPE_PASSES_TD
