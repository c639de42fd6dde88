//===- Passes.td - Passes between levels -------------------*- tablegen -*-===//

#ifndef GPUC_CONVERSION_PASSES_TD
#define GPUC_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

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
  ];
}

#endif // GPUC_CONVERSION_PASSES_TD
