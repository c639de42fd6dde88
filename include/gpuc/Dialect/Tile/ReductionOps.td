//===- ReductionOps.td - Reductions and scans --------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_REDUCTIONOPS_TD
#define GPUC_DIALECT_TILE_REDUCTIONOPS_TD

include "gpuc/Dialect/Tile/TileBase.td"

class Tile_CombiningOp<string mnemonic> : Tile_Op<mnemonic, [
    RecursiveMemoryEffects, RecursivelySpeculatable]> {
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let hasFolder = 1;
}

def Tile_ReduceOp : Tile_CombiningOp<"reduce"> {
  let summary = "Combines the elements along some dimensions";
  let description = [{
    Each element of a result combines all elements of its source that differ
    only along `dims`, in any order and with no initial value. The dimensions
    are listed in increasing order and are dropped from the shape. Reducing all
    of them gives a tile of rank 0, which `tensor.extract` turns into a scalar.

    One source may be combined by a kind, which means what the `arith` op means:
    `add` and `mul`; `minsi`, `maxsi`, `minui`, `maxui`, `and`, `or` and `xor`
    on integers; `minnumf` and `maxnumf`, which ignore NaN, and `minimumf` and
    `maximumf`, which return it. Sums are at least as precise as the element
    type; extend narrow elements first.

    Otherwise a region combines any number of sources of one shape. It takes a
    scalar of each source for the left side, then one of each for the right,
    computes on scalars without touching memory, and yields one of each. It must
    be associative and commutative.

    ```mlir
    %s = tile.reduce add %x [1] : tensor<4x96xf32> -> tensor<4xf32>
    %max, %argmax = tile.reduce %x, %columns [1]
        : tensor<4x96xf32>, tensor<4x96xi32> -> tensor<4xf32>, tensor<4xi32> {
    ^bb0(%a: f32, %i: i32, %b: f32, %j: i32):
      %greater = arith.cmpf ogt, %a, %b : f32
      %equal = arith.cmpf oeq, %a, %b : f32
      %earlier = arith.cmpi slt, %i, %j : i32
      %tie = arith.andi %equal, %earlier : i1
      %left = arith.ori %greater, %tie : i1
      %value = arith.select %left, %a, %b : f32
      %column = arith.select %left, %i, %j : i32
      tile.yield %value, %column : f32, i32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, DenseI64ArrayAttr:$dims,
                       OptionalAttr<Tile_CombiningKind>:$kind);
  let builders = [
    OpBuilder<(ins "CombiningKind":$kind, "::mlir::Value":$source,
                   "::llvm::ArrayRef<int64_t>":$dims)>];
  let assemblyFormat = [{
    ($kind^)? $sources $dims attr-dict `:` type($sources) `->` type($results)
    ($combiner^)?
  }];
}

def Tile_ScanOp : Tile_CombiningOp<"scan"> {
  let summary = "Combines each element with all before it";
  let description = [{
    Along `dim`, `result[i]` combines `source[0]` to `source[i]`, both included.
    With `reverse` the scan starts at the last element instead. Kinds and
    regions are as in `tile.reduce`, but a region need only be associative: its
    left side always covers elements that the scan meets earlier than those of
    its right side.

    ```mlir
    %sums = tile.scan add %x [1] : tensor<4x96xf32>
    %decays, %states = tile.scan %decay, %x [1] reverse
        : tensor<4x96xf32>, tensor<4x96xf32> {
    ^bb0(%a0: f32, %h0: f32, %a1: f32, %h1: f32):
      %a = arith.mulf %a0, %a1 : f32
      %h = math.fma %h0, %a1, %h1 : f32
      tile.yield %a, %h : f32, f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, I64Attr:$dim,
                       UnitAttr:$reverse,
                       OptionalAttr<Tile_CombiningKind>:$kind);
  let assemblyFormat = [{
    ($kind^)? $sources ` ` `[` $dim `]` (`reverse` $reverse^)? attr-dict `:`
    type($sources) `` custom<ResultTypes>(ref(type($sources)), type($results))
    ($combiner^)?
  }];
}

def Tile_YieldOp : Tile_Op<"yield", [
    ParentOneOf<["ReduceOp", "ScanOp"]>, Pure, Terminator]> {
  let summary = "Ends the region of a reduction or a scan";
  let description = [{
    Gives the combined value for each source.

    ```mlir
    %s = tile.reduce %x [0] : tensor<96xi32> -> tensor<i32> {
    ^bb0(%a: i32, %b: i32):
      %sum = arith.addi %a, %b : i32
      tile.yield %sum : i32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Element>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif // GPUC_DIALECT_TILE_REDUCTIONOPS_TD
