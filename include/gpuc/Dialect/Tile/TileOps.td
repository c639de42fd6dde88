//===- TileOps.td - Operations on tiles --------------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_TILEOPS_TD
#define GPUC_DIALECT_TILE_TILEOPS_TD

include "gpuc/Dialect/Tile/TileDialect.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

def Tile_Element : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;
def Tile_Tile : StaticShapeTensorOf<[Tile_Element]>;
def Tile_MemRef : MemRefOf<[Tile_Element]>;

//===----------------------------------------------------------------------===//
// Source language
//===----------------------------------------------------------------------===//

def Tile_LoadOp : Tile_Op<"load", [AttrSizedOperandSegments]> {
  let summary = "Reads a tile from memory";
  let description = [{
    `result[p] = memref[indices + p]`. The indices are element offsets, one for
    each dimension of the memref. A tile of lower rank covers the trailing
    dimensions. An element outside the memref is the padding, which is zero by
    default; indices may be negative and the memref may be empty.

    ```mlir
    %x = tile.load %a[%i, %j] : memref<?x?xf16> -> tensor<128x64xf16>
    %y = tile.load %b[%i, %j] pad %low : memref<?x?xf32> -> tensor<4x96xf32>
    ```
  }];
  let arguments = (ins Arg<Tile_MemRef, "", [MemRead]>:$memref,
                       Variadic<Index>:$indices,
                       Optional<Tile_Element>:$padding);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $memref `[` $indices `]` (`pad` $padding^)? attr-dict `:` type($memref)
    `` custom<PaddingType>(ref($padding), ref(type($memref)), type($padding))
    `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Writes a tile to memory";
  let description = [{
    `memref[indices + p] = value[p]`, with indices as in `tile.load`. Elements
    that fall outside the memref are dropped.

    ```mlir
    tile.store %x, %c[%i, %j] : tensor<128x64xf16> -> memref<?x?xf16>
    ```
  }];
  let arguments = (ins Tile_Tile:$value,
                       Arg<Tile_MemRef, "", [MemWrite]>:$memref,
                       Variadic<Index>:$indices);
  let assemblyFormat = [{
    $value `,` $memref `[` $indices `]` attr-dict `:` type($value) `->`
    type($memref)
  }];
  let hasVerifier = 1;
}

def Tile_MmaOp : Tile_Op<"mma", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "Multiplies two matrices and adds a third";
  let description = [{
    `result[m, n] = acc[m, n] + sum over k of a[m, k] * b[k, n]`, in the
    accumulator's type. The sum may be taken in any order.

    ```mlir
    %d = tile.mma %a, %b, %c
        : tensor<128x64xf16>, tensor<64x256xf16> -> tensor<128x256xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc attr-dict `:` type($a) `,` type($b) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_TransposeOp : Tile_Op<"transpose", [Pure]> {
  let summary = "Permutes the dimensions of a tile";
  let description = [{
    Dimension `i` of the result is dimension `permutation[i]` of the source.

    ```mlir
    %t = tile.transpose %x [1, 0] : tensor<4x96xf32> -> tensor<96x4xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$permutation);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source $permutation attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

//===----------------------------------------------------------------------===//
// Internal
//===----------------------------------------------------------------------===//

def Tile_LaunchOp : Tile_Op<"launch", [
    AttrSizedOperandSegments, IsolatedFromAbove, NoTerminator,
    RecursiveMemoryEffects, SingleBlock]> {
  let summary = "One kernel launch";
  let description = [{
    Internal. Runs its body once for each point of a grid, in no order. The
    block takes the point's coordinates and then `args`. In a `persistent`
    launch the grid has one dimension and each point is a CTA.
    `tile_warps` is the number of warps that register layouts span.
  }];
  let arguments = (ins Variadic<Index>:$grid, Variadic<AnyType>:$args,
                       UnitAttr:$persistent,
                       OptionalAttr<I32Attr>:$tile_warps);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    (`persistent` $persistent^)? `grid` `(` $grid `)`
    (`args` `(` $args^ `:` type($args) `)`)? attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Block::BlockArgListType getCoordinates() {
      return getBody()->getArguments().take_front(getGrid().size());
    }
    ::mlir::Block::BlockArgListType getParameters() {
      return getBody()->getArguments().drop_front(getGrid().size());
    }
    /// The host value behind `value`, or null if that is not a parameter.
    ::mlir::Value getHostValue(::mlir::Value value);
    /// The parameter that carries `hostValue`; it is added if there is none.
    ::mlir::Value capture(::mlir::Value hostValue);
    void eraseUnusedParameters();
  }];
}

def Tile_SmCountOp : Tile_Op<"sm_count", [Pure]> {
  let summary = "The number of SMs that a call may use";
  let description = [{ Internal. A host value of at least 1. }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_ConvertOp : Tile_Op<"convert", [
    Pure, AllShapesMatch<["source", "result"]>,
    AllElementTypesMatch<["source", "result"]>]> {
  let summary = "Moves a tile between registers and shared memory";
  let description = [{ Internal. Only the layout changes. }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

#endif // GPUC_DIALECT_TILE_TILEOPS_TD
