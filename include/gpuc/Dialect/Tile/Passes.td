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

def ApplyScales : Pass<"tile-apply-scales", "::mlir::func::FuncOp"> {
  let summary = "Multiply operands by their scales where no instruction does";
  let description = [{
    Afterwards an MMA has scales only if the machine has an instruction for it.
    Any other has become MMAs on 16-bit floats, which hold the scaled elements
    exactly, over runs of K that are short enough for the registers.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
}

def WidenMmas : Pass<"tile-widen-mmas", "::mlir::func::FuncOp"> {
  let summary = "Give MMAs types that the tensor cores take";
  let description = [{
    Operands are widened only where that is exact. A narrow accumulator is
    widened for the MMA and rounded or truncated after it.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def CutSums : Pass<"tile-cut-sums", "::mlir::func::FuncOp"> {
  let summary = "Carry a sum in parts where it leaves no room for its product";
  let description = [{
    Where a loop adds the result of an MMA to a tile that it carries, and the
    registers do not hold both, it afterwards carries up to four parts of the
    tile. Each has an MMA of its own.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def OrientMmas : Pass<"tile-orient-mmas", "::mlir::func::FuncOp"> {
  let summary = "Transpose the MMAs of a launch where that suits the tensor cores";
  let description = [{
    Afterwards a loop that multiplies few rows by many columns, or a loaded tile
    by a computed one, computes the transposed product and carries its sum so.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def PromoteSums : Pass<"tile-promote-sums", "::mlir::func::FuncOp"> {
  let summary = "Add the sums of 8-bit float MMAs in f32";
  let description = [{
    Afterwards an MMA that wgmma can run on 8-bit floats starts from zero and
    sums at most 128 products, unless it has `fastmath<afn>`. Where that would
    be slower than 16 bits, its operands are widened instead.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def OrderPoints : Pass<"tile-order-points", "::mlir::func::FuncOp"> {
  let summary = "Number the points of a grid in the order in which they should run";
  let description = [{
    Afterwards the grid of a launch with MMAs has one dimension. Points that load
    the same tiles are close together, so that they meet in L2, and long points
    come before short ones. A launch whose points differ in length is marked.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

def PairPoints : Pass<"tile-pair-points", "::mlir::func::FuncOp"> {
  let summary = "Give neighbouring CTAs points that can share their MMAs";
  let description = [{
    For a machine whose MMAs can span two CTAs. Afterwards each launch with such
    MMAs either says what is in the way, or has an even number of CTAs and of
    points. Points that only fill up a pair have no effect.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::tensor::TensorDialect"];
}

def MapToCtas : Pass<"tile-map-to-ctas", "::mlir::func::FuncOp"> {
  let summary = "Share the points of each launch among CTAs";
  let description = [{
    Afterwards each launch is `persistent`: its points are CTAs. One that uses
    the tensor cores has a CTA on each SM, which loops over the old grid in
    row-major order. A grid that is read on the device is looped over too. Any
    other point gets a CTA of its own.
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

def InferNoWrap : Pass<"tile-infer-no-wrap", "::mlir::func::FuncOp"> {
  let summary = "Mark the integer arithmetic on tiles that cannot overflow";
  let description = [{
    Adds `overflow<nsw>` where the ranges of iotas, extents and induction
    variables prove it. A comparison of such tiles needs no arithmetic for each
    element.
  }];
}

def SkipIdleTrips : Pass<"tile-skip-idle-trips", "::mlir::func::FuncOp"> {
  let summary = "Turn a branch around a loop's MMAs into a search for the next trip";
  let description = [{
    A loop whose trips do nothing unless a scalar condition holds becomes a loop
    over the trips in which it does. That has no branch, and can be pipelined.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def LagMaxima : Pass<"tile-lag-maxima", "::mlir::func::FuncOp"> {
  let summary = "Rescale accumulators only when a running maximum has moved far";
  let description = [{
    Applies on machines with tensor memory, to a carried maximum that serves only
    as the shift of exponentials. Needs `afn` on those, and `reassoc` on the
    difference. The products that are then mostly by exactly 1 are marked
    `tile.mostly_identity`. The results of the loop change only by rounding.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect"];
}

def FoldScales : Pass<"tile-fold-scales", "::mlir::func::FuncOp"> {
  let summary = "Move factors to where they cost nothing for each element";
  let description = [{
    Under `arcp`, a division by a splat or a broadcast becomes a product. Under
    `reassoc`, consecutive products with splats become one, and a positive
    factor leaves a maximum or minimum, so that it can fuse with the sums that
    use it. A fast variant on the tensor cores may assume that an argument is
    positive.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::tensor::TensorDialect"];
}

def FoldExponentials : Pass<"tile-fold-exponentials", "::mlir::func::FuncOp"> {
  let summary = "Turn exp(x * c - m) into one FMA and an exp2";
  let description = [{
    Needs `afn` on the power, `reassoc` on the rest, and layouts in which a
    thread has several elements for each `m`.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect"];
}

def DeferReductions : Pass<"tile-defer-reductions", "::mlir::func::FuncOp"> {
  let summary = "Keep what a loop reduces in each thread until the loop ends";
  let description = [{
    Applies to a carried value that the loop only scales and combines with
    reductions, and does not read otherwise. Sums of floats need `reassoc`.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect"];
}

def SplitMaskedLoops : Pass<"tile-split-masked-loops", "::mlir::func::FuncOp"> {
  let summary = "Run the iterations that mask nothing in a loop without masks";
  let description = [{
    Applies to innermost loops of fast variants, and to masks that compare
    iotas and the induction variable. Iterations keep their order, and there are
    two copies of the body, also where both ends of the loop are masked.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

#endif // GPUC_DIALECT_TILE_PASSES_TD
