//===- Passes.td - Passes between levels -------------------*- tablegen -*-===//

#ifndef GPUC_CONVERSION_PASSES_TD
#define GPUC_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def FuseLaunches : Pass<"tile-fuse-launches", "::mlir::ModuleOp"> {
  let summary = "Join adjacent launches whose iterations pair up";
  let description = [{
    Two `scf.forall`s over one grid become one if the second reads what the
    first writes, no iteration meets the accesses of another, and the model
    expects a gain. A tile that is stored and loaded again stays in registers,
    and scratch memory that nothing else reads is not written.
  }];
  let options = [
    Option<"report", "report", "bool", "false",
           "Record the groups and the reasons for their boundaries">,
  ];
  let dependentDialects = ["::gpuc::tile::TileDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::memref::MemRefDialect",
                           "::mlir::tensor::TensorDialect"];
}

def NormalizeLinalg : Pass<"linalg-normalize", "::mlir::ModuleOp"> {
  let summary = "Bring public functions of tensors into a core form";
  let description = [{
    Afterwards such a function is one block, with tensors as its results, of:

    - `linalg.generic`s on tensors, whose outputs have exactly the parallel
      loops as indices, and are unread `tensor.empty`s unless there is a
      reduction. Their bodies are straight-line scalar arithmetic,
      `linalg.index`, and `tensor.extract`s that may lie outside the tensor;
    - `tensor.empty`, `cast`, `expand_shape`, `collapse_shape` and
      `extract_slice`, and constants of rank 1;
    - `tensor.dim`, scalar arithmetic and `cf.assert`, which depend on no
      tensor's elements. Extents that are plainly equal are one value.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect"];
}

def ConvertLinalgToTile
    : Pass<"convert-linalg-to-tile", "::mlir::func::FuncOp"> {
  let summary = "Fuse and tile a function of tensors";
  let description = [{
    Before, the function is as `linalg-normalize` leaves it. Afterwards it takes
    memrefs, with its results as the last ones, checks their extents, and has an
    `scf.forall` of tile ops for each launch.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"sm_90a\"",
           "The machine whose figures decide the groups and the tiles">,
    Option<"dependentReductions", "dependent-reductions", "bool", "true",
           "Compute a sum in one pass with the reductions that its terms use">,
    Option<"report", "report", "bool", "false",
           "Describe the groups in an attribute of the function">,
  ];
  let dependentDialects = ["::gpuc::tile::TileDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect"];
}

def ConvertTileToPipe : Pass<"convert-tile-to-pipe", "::mlir::func::FuncOp"> {
  let summary = "Make copies and MMAs asynchronous";
  let description = [{
    Before, every tile has a layout. Afterwards every tile in shared memory is a
    slot of a ring, guarded by a channel of depth 1, and the host builds the
    tensor maps. The launch is still a sequential program, and is right as such.
  }];
  let dependentDialects = ["::gpuc::pipe::PipeDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::memref::MemRefDialect"];
}

def ShareChannels : Pass<"pipe-share-channels", "::mlir::func::FuncOp"> {
  let summary = "Send equal tiles that are never live together through one channel";
  let description = [{
    Also marks as `pipe.in_order` each loop that has no room for all the tiles
    of a trip at once, so that they can take turns.
  }];
}

def BalanceExponentials
    : Pass<"pipe-balance-exponentials", "::mlir::func::FuncOp"> {
  let summary = "Give the FMA units a share of a loop's exponentials";
  let description = [{
    Applies to exponentials with `afn` in a loop whose work on registers takes
    longer than its MMAs. They are marked with the share, if any, for which the
    machine's figures give that work the least time.
  }];
}

def ScheduleLoops : Pass<"pipe-schedule-loops", "::mlir::func::FuncOp"> {
  let summary = "Solve for roles, order, stages and ring depths";
  let description = [{
    Afterwards the ops of a launch are marked with their roles, stages and order
    of issue, the launch ends in its roles, still empty, and the rings have
    their final depths.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

def AlternateTrips : Pass<"pipe-alternate-trips", "::mlir::func::FuncOp"> {
  let summary = "Deal the trips of loops to two roles";
  let description = [{
    Before, the first role runs all trips of its loops with `pipe.in_turn`, and
    the second is idle. Afterwards each runs every other trip, and skips the
    slots of the rest.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect", "::mlir::ub::UBDialect"];
}

def InterleavePoints : Pass<"pipe-interleave-points", "::mlir::func::FuncOp"> {
  let summary = "Deal the points of the grid to the instances of a role";
  let description = [{
    Before, a role with several instances loops over all its CTA's points.
    Afterwards each instance runs its share of them and skips the slots of the
    rest, so that one's epilogue overlaps the next one's MMAs.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect", "::mlir::ub::UBDialect"];
}

def ConvertPipeToNVVM : Pass<"convert-pipe-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lower each launch to a kernel in the NVVM and LLVM dialects";
  let description = [{
    Before, launches are split into roles and allocated. Afterwards each is a
    `pipe.dispatch` of an `llvm.func` in the nested module `@gpuc.kernels`.
  }];
  let options = [
    Option<"waitLimitMs", "wait-limit-ms", "uint32_t", "0",
           "Trap when a barrier wait lasts this long; 0 waits for ever">,
    Option<"pdl", "pdl", "bool", "false",
           "Let each kernel start before the previous one has ended">,
  ];
}

#endif // GPUC_CONVERSION_PASSES_TD
