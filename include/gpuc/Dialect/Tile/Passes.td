//===- Passes.td - Passes on the tile dialect --------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_PASSES_TD
#define GPUC_DIALECT_TILE_PASSES_TD

include "mlir/Pass/PassBase.td"

def SetTarget : Pass<"tile-set-target", "::mlir::ModuleOp"> {
  let summary = "Record the machine to compile for";
  let description = [{
    Afterwards the module names a known machine, which later passes look up.
  }];
  let dependentDialects = ["::gpuc::tile::TileDialect"];
  let options = [
    Option<"target", "target", "std::string", [{"sm_90a"}], "The machine">,
  ];
}

def OutlineLaunches : Pass<"tile-outline-launches", "::mlir::func::FuncOp"> {
  let summary = "Turn each top-level scf.forall into a tile.launch";
  let description = [{
    Must run before canonicalisation, which would dissolve a `forall` of one
    trip. Afterwards each launch holds its own copy of the pure values it uses
    and takes only arguments of the function, and each memref argument
    says whether it is read or written.
  }];
  let dependentDialects = ["::gpuc::tile::TileDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect"];
}

def CheckSupported : Pass<"tile-check-supported", "::mlir::func::FuncOp"> {
  let summary = "Refuse valid programs that cannot be lowered yet";
  let description = [{
    Changes nothing. Later passes may rely on meeting only the ops and types
    that this pass lets through.
  }];
}

def MakePersistent : Pass<"tile-make-persistent", "::mlir::func::FuncOp"> {
  let summary = "Run each launch as a loop in one CTA per SM";
  let description = [{
    Afterwards each launch is `persistent`. Its body is a loop that takes every
    n-th point of the old grid, in an order that keeps concurrent points close
    in both of the last two dimensions, so that their loads meet in L2.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::scf::SCFDialect"];
}

def AssignLayouts : Pass<"tile-assign-layouts", "::mlir::func::FuncOp"> {
  let summary = "Place every tile in registers or shared memory";
  let description = [{
    Chooses how many warpgroups share the tiles of a launch. Afterwards every
    tile has a layout: loaded tiles and MMA operands are in shared memory,
    everything that is computed, carried or stored is in registers, and
    `tile.convert` stands where the two meet.
  }];
}

#endif // GPUC_DIALECT_TILE_PASSES_TD
