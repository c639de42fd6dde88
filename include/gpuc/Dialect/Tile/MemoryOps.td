//===- MemoryOps.td - Loads, stores and atomics ------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_MEMORYOPS_TD
#define GPUC_DIALECT_TILE_MEMORYOPS_TD

include "gpuc/Dialect/Tile/TileBase.td"

def Tile_LoadOp : Tile_Op<"load", [
    AttrSizedOperandSegments, Tile_AccessOpInterface]> {
  let summary = "Reads a tile or a scalar from memory";
  let description = [{
    `result[p] = memref[indices + p]`. The indices are element offsets, one for
    each dimension of the memref. A tile of lower rank covers the trailing
    dimensions. An element outside the memref is the padding, which has all
    bits zero by default; indices may be negative and the memref may be empty.

    ```mlir
    %x = tile.load %a[%i, %j] : memref<?x?xf16> -> tensor<128x64xf16>
    %y = tile.load %b[%i, %j] pad %low : memref<?x?xf32> -> tensor<4x96xf32>
    %n = tile.load %lengths[%i] : memref<?xi32> -> i32
    ```
  }];
  let arguments = (ins Arg<Tile_MemRef, "", [MemRead]>:$memref,
                       Variadic<Index>:$indices,
                       Optional<Tile_Element>:$padding);
  let results = (outs Tile_Value:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$memref,
                   "::mlir::ValueRange":$indices), [{
      build($_builder, $_state, type, memref, indices, ::mlir::Value());
    }]>];
  let assemblyFormat = [{
    $memref `[` $indices `]` (`pad` $padding^)? attr-dict `:` type($memref)
    `` custom<PaddingType>(ref($padding), ref(type($memref)), type($padding))
    `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Value getMask() { return {}; }
    ::mlir::Type getAccessType() { return getType(); }
  }];
}

def Tile_StoreOp : Tile_Op<"store", [Tile_AccessOpInterface]> {
  let summary = "Writes a tile or a scalar to memory";
  let description = [{
    `memref[indices + p] = value[p]`, with indices as in `tile.load`. Elements
    that fall outside the memref are dropped.

    ```mlir
    tile.store %x, %c[%i, %j] : tensor<128x64xf16> -> memref<?x?xf16>
    tile.store %n, %counts[%i] : i32 -> memref<?xi32>
    ```
  }];
  let arguments = (ins Tile_Value:$value,
                       Arg<Tile_MemRef, "", [MemWrite]>:$memref,
                       Variadic<Index>:$indices);
  let assemblyFormat = [{
    $value `,` $memref `[` $indices `]` attr-dict `:` type($value) `->`
    type($memref)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Value getMask() { return {}; }
    ::mlir::Type getAccessType() { return getValue().getType(); }
  }];
}

def Tile_GatherOp : Tile_Op<"gather", [
    AttrSizedOperandSegments, Tile_AccessOpInterface]> {
  let summary = "Reads elements or rows at computed positions";
  let description = [{
    Each index is an `index` scalar or a tile of signed integers, and the index
    tiles share one shape P. The result's shape is P followed by T, where T
    covers the trailing dimensions of the memref, whose indices must be scalars:
    `result[p, t] = memref[indices[p] + t]`. So an empty T gathers elements, and
    a T of rank 1 gathers rows.

    The mask has `i1` elements and shape P; it is a scalar if there are no index
    tiles. An element that is masked off or outside the memref is the padding,
    which has all bits zero by default. Negative indices are outside.

    ```mlir
    %x = tile.gather %a[%r, %c] mask %valid pad %low
        : memref<?x?xf32>[tensor<64xi32>, tensor<64xi32>] -> tensor<64xf32>
    %rows = tile.gather %a[%r, %j]
        : memref<?x?xf32>[tensor<64xi32>, index] -> tensor<64x128xf32>
    ```
  }];
  let arguments = (ins Arg<Tile_MemRef, "", [MemRead]>:$memref,
                       Variadic<Tile_Value>:$indices,
                       Optional<Tile_Value>:$mask,
                       Optional<Tile_Element>:$padding);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $memref `[` $indices `]` (`mask` $mask^)? (`pad` $padding^)? attr-dict `:`
    type($memref) `` custom<IndexTypes>(type($indices))
    `` custom<MaskType>(ref($mask), ref(type($indices)), type($mask))
    `` custom<PaddingType>(ref($padding), ref(type($memref)), type($padding))
    `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Type getAccessType() { return getType(); }
  }];
}

def Tile_ScatterOp : Tile_Op<"scatter", [
    AttrSizedOperandSegments, Tile_AccessOpInterface]> {
  let summary = "Writes elements or rows at computed positions";
  let description = [{
    `memref[indices[p] + t] = value[p, t]`, with indices and mask as in
    `tile.gather`. Elements that are masked off or outside the memref are
    dropped. If several elements go to one place, one of them is kept.

    ```mlir
    tile.scatter %rows, %c[%r, %j] mask %valid
        : tensor<64x128xf32> -> memref<?x?xf32>[tensor<64xi32>, index]
    ```
  }];
  let arguments = (ins Tile_Value:$value,
                       Arg<Tile_MemRef, "", [MemWrite]>:$memref,
                       Variadic<Tile_Value>:$indices,
                       Optional<Tile_Value>:$mask);
  let assemblyFormat = [{
    $value `,` $memref `[` $indices `]` (`mask` $mask^)? attr-dict `:`
    type($value) `->` type($memref) `` custom<IndexTypes>(type($indices))
    `` custom<MaskType>(ref($mask), ref(type($indices)), type($mask))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Type getAccessType() { return getValue().getType(); }
  }];
}

def Tile_AtomicOp : Tile_Op<"atomic", [
    AttrSizedOperandSegments, Tile_AccessOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Updates memory, each element indivisibly";
  let description = [{
    For each element, addressed as in `tile.gather`, in any order:
    `result = old` and `memory = kind(old, value)`. An element that is masked
    off or outside the memref changes nothing and gives zero bits. Without a
    result the op is a reducing store, which is faster.

    | kind | new value | elements |
    | --- | --- | --- |
    | `add` | `old + value` | i8 to i64, f16, bf16, f32, f64 |
    | `minsi`, `maxsi`, `minui`, `maxui`, `and`, `or`, `xor` | as in `arith` | i8 to i64 |
    | `minnumf`, `maxnumf` | as in `arith` | f16, bf16, f32, f64 |
    | `exchange` | `value` | any of those |
    | `cas` | `value` if `old` has the bits of `compare`, else `old` | any of those |

    An `add` of f32 may flush subnormal numbers to zero, as the hardware does.

    The order is `relaxed` (the default), `acquire`, `release` or `acq_rel`. A
    release publishes all earlier stores of the iteration, and no later load
    moves above an acquire. The scope names those for whom the update is atomic:
    `cta` (this iteration), `gpu` (the default) or `system`.

    ```mlir
    tile.atomic add %x, %c[%i, %j]
        : tensor<64x64xf32>, memref<?x?xf32>[index, index]
    %slots = tile.atomic add %ones, %counts[%bins] mask %valid
        : tensor<64xi32>, memref<?xi32>[tensor<64xi32>] -> tensor<64xi32>
    %old = tile.atomic cas %new, %flags[%i] compare %expected
        order acq_rel scope system : i32, memref<?xi32>[index] -> i32
    ```
  }];
  let arguments = (ins
      Tile_AtomicKind:$kind, Tile_Value:$value, Optional<Tile_Value>:$compare,
      Tile_MemRef:$memref, Variadic<Tile_Value>:$indices,
      Optional<Tile_Value>:$mask,
      DefaultValuedAttr<Tile_AtomicOrder, "AtomicOrder::Relaxed">:$order,
      DefaultValuedAttr<Tile_AtomicScope, "AtomicScope::Gpu">:$scope);
  let results = (outs Optional<Tile_Value>:$result);
  let assemblyFormat = [{
    $kind $value `,` $memref `[` $indices `]` (`compare` $compare^)?
    (`mask` $mask^)? (`order` $order^)? (`scope` $scope^)? attr-dict `:`
    type($value)
    `` custom<CompareType>(ref($compare), ref(type($value)), type($compare))
    `,` type($memref) `` custom<IndexTypes>(type($indices))
    `` custom<MaskType>(ref($mask), ref(type($indices)), type($mask))
    (`->` type($result)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Type getAccessType() { return getValue().getType(); }
    bool acquires() {
      return getOrder() == AtomicOrder::Acquire ||
             getOrder() == AtomicOrder::AcqRel;
    }
    bool releases() {
      return getOrder() == AtomicOrder::Release ||
             getOrder() == AtomicOrder::AcqRel;
    }
  }];
}

#endif // GPUC_DIALECT_TILE_MEMORYOPS_TD
