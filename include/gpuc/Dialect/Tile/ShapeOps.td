//===- ShapeOps.td - Ops that rearrange elements -----------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_SHAPEOPS_TD
#define GPUC_DIALECT_TILE_SHAPEOPS_TD

include "gpuc/Dialect/Tile/TileBase.td"

class Tile_ShapeOp<string mnemonic, list<Trait> traits = [Pure]>
    : Tile_Op<mnemonic, traits> {
  let results = (outs Tile_Tile:$result);
  let hasVerifier = 1;
}

def Tile_IotaOp : Tile_ShapeOp<"iota"> {
  let summary = "Counts from zero";
  let description = [{
    `result[i] = i`. The tile has rank 1 and integer or `index` elements, which
    must be wide enough for the last value, read as unsigned.

    ```mlir
    %n = tile.iota : tensor<96xi32>
    ```
  }];
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tile_BroadcastOp : Tile_ShapeOp<"broadcast"> {
  let summary = "Repeats a tile along new dimensions";
  let description = [{
    `result[p] = source[p without dims]`. The list names the new dimensions of
    the result, in increasing order. To stretch a dimension of extent 1, first
    drop it with `tile.reshape`; to broadcast a scalar, use `tensor.splat`.

    ```mlir
    %b = tile.broadcast %s [1] : tensor<4xf32> -> tensor<4x96xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$dims);
  let assemblyFormat = [{
    $source $dims attr-dict `:` type($source) `->` type($result)
  }];
  let hasFolder = 1;
}

def Tile_ReshapeOp : Tile_ShapeOp<"reshape"> {
  let summary = "Gives the same elements another shape";
  let description = [{
    The elements keep their row-major order, and their number.

    ```mlir
    %pairs = tile.reshape %x : tensor<4x96xf32> -> tensor<4x48x2xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Tile_TransposeOp : Tile_ShapeOp<"transpose"> {
  let summary = "Permutes the dimensions of a tile";
  let description = [{
    Dimension `i` of the result is dimension `permutation[i]` of the source.

    ```mlir
    %t = tile.transpose %x [1, 0] : tensor<4x96xf32> -> tensor<96x4xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = [{
    $source $permutation attr-dict `:` type($source) `->` type($result)
  }];
  let hasFolder = 1;
}

// A dynamic offset is valid only where the program says so.
class Tile_WindowOp<string mnemonic> : Tile_ShapeOp<mnemonic, [
    ConditionallySpeculatable, NoMemoryEffect]> {
  let hasFolder = 1;
  let extraClassDeclaration = [{
    /// One offset for each dimension.
    ::llvm::SmallVector<::mlir::OpFoldResult> getMixedOffsets();
    ::mlir::Speculation::Speculatability getSpeculatability() {
      return getOffsets().empty() ? ::mlir::Speculation::Speculatable
                                  : ::mlir::Speculation::NotSpeculatable;
    }
  }];
}

def Tile_SliceOp : Tile_WindowOp<"slice"> {
  let summary = "Takes a block out of a tile";
  let description = [{
    `result[p] = source[offsets + p]`. Each offset is a literal or an `index`
    value, and the result has the source's rank. The block must lie inside the
    source: the verifier checks literal offsets, and the interpreter the others.

    ```mlir
    %half = tile.slice %x[0, 48] : tensor<4x96xf32> -> tensor<4x48xf32>
    %row = tile.slice %x[%i, 0] : tensor<4x96xf32> -> tensor<1x96xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, Variadic<Index>:$offsets,
                       DenseI64ArrayAttr:$static_offsets);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$source,
                   "::llvm::ArrayRef<::mlir::OpFoldResult>":$offsets)>];
  let assemblyFormat = [{
    $source `` custom<DynamicIndexList>($offsets, $static_offsets) attr-dict `:`
    type($source) `->` type($result)
  }];
}

def Tile_InsertOp : Tile_WindowOp<"insert"> {
  let summary = "Replaces a block of a tile";
  let description = [{
    The result is `dest`, except that `result[offsets + p] = source[p]`. The
    offsets are as in `tile.slice`, and the block must lie inside `dest`.

    ```mlir
    %y = tile.insert %row into %x[%i, 0] : tensor<1x96xf32> into tensor<4x96xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, Tile_Tile:$dest,
                       Variadic<Index>:$offsets,
                       DenseI64ArrayAttr:$static_offsets);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source, "::mlir::Value":$dest,
                   "::llvm::ArrayRef<::mlir::OpFoldResult>":$offsets)>];
  let assemblyFormat = [{
    $source `into` $dest `` custom<DynamicIndexList>($offsets, $static_offsets)
    attr-dict `:` type($source) `into` type($dest)
    `` custom<ResultType>(ref(type($dest)), type($result))
  }];
}

def Tile_ConcatenateOp : Tile_ShapeOp<"concatenate"> {
  let summary = "Joins tiles along a dimension";
  let description = [{
    The sources follow one another along `dim`, and agree in all other extents.

    ```mlir
    %x = tile.concatenate %left, %right [1]
        : tensor<4x32xf32>, tensor<4x64xf32> -> tensor<4x96xf32>
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, I64Attr:$dim);
  let assemblyFormat = [{
    $sources ` ` `[` $dim `]` attr-dict `:` type($sources) `->` type($result)
  }];
  let hasFolder = 1;
}

def Tile_TakeOp : Tile_ShapeOp<"take"> {
  let summary = "Picks elements of a tile along a dimension";
  let description = [{
    `result[p] = source[p with p[dim] replaced by indices[p]]`, like NumPy's
    `take_along_axis`. The result has the shape of the indices, which is the
    source's except along `dim`. Indices are signed; one that is negative or too
    large gives zero bits.

    ```mlir
    %best = tile.take %x, %columns [1]
        : tensor<4x96xf32>, tensor<4x8xi32> -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, Tile_Tile:$indices, I64Attr:$dim);
  let assemblyFormat = [{
    $source `,` $indices ` ` `[` $dim `]` attr-dict `:` type($source) `,`
    type($indices) `->` type($result)
  }];
}

def Tile_BitcastOp : Tile_ShapeOp<"bitcast"> {
  let summary = "Regroups the bits of each row into other elements";
  let description = [{
    The elements along the last dimension form one string of bits, low bits
    first, which is cut into elements of the result's type. The other extents
    stay. This is how `i4`, `f4E2M1FN` and `i1` are packed into bytes and
    unpacked. `tf32` and `index` have no fixed bits and are refused.

    ```mlir
    %nibbles = tile.bitcast %bytes : tensor<64x16xi8> -> tensor<64x32xi4>
    ```
  }];
  let arguments = (ins Tile_Tile:$source);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

#endif // GPUC_DIALECT_TILE_SHAPEOPS_TD
