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

def InlineCalls : Pass<"tile-inline-calls", "::mlir::ModuleOp"> {
  let summary = "Inline every call, and enforce the limits on programs";
  let description = [{
    Afterwards no public function has a `func.call`, more than 2^15 ops, more
    than 64 levels of nesting in a launch, or a tile of more than 2^17 elements.
    Nothing is simplified.
  }];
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

def WidenMmas : Pass<"tile-widen-mmas", "::mlir::func::FuncOp"> {
  let summary = "Give MMAs types that the tensor cores take";
  let description = [{
    Operands are widened only where that is exact. A 16-bit accumulator is
    widened for the MMA and rounded after it.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def MapToCtas : Pass<"tile-map-to-ctas", "::mlir::func::FuncOp"> {
  let summary = "Share the points of each launch among CTAs";
  let description = [{
    Afterwards each launch is `persistent`: its points are CTAs. One that uses
    the tensor cores has a CTA on each SM, which loops over the old grid in an
    order that lets concurrent points meet in L2. A grid that is read on the
    device is looped over too. Any other point gets a CTA of its own.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::scf::SCFDialect"];
}

def AddVariants : Pass<"tile-add-variants", "::mlir::func::FuncOp"> {
  let summary = "Follow each launch by a copy that serves any arguments";
  let description = [{
    Later passes may require alignment of the first, and never of the copy,
    which is marked `fallback`. They drop it if the first requires nothing.
  }];
}

def AssignLayouts : Pass<"tile-assign-layouts", "::mlir::func::FuncOp"> {
  let summary = "Place every tile in registers or shared memory";
  let description = [{
    Chooses how many warps share the tiles of a launch. Afterwards every tile
    has a layout. The operands of the tensor cores and tiles that are loaded
    ahead are in shared memory, all others are in registers, and `tile.convert`
    stands where the two meet.
  }];
}

#endif // GPUC_DIALECT_TILE_PASSES_TD
