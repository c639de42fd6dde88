//===- ElementwiseOps.td - Casts, PTX and debugging --------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_ELEMENTWISEOPS_TD
#define GPUC_DIALECT_TILE_ELEMENTWISEOPS_TD

include "gpuc/Dialect/Tile/TileBase.td"

def Tile_CastOp : Tile_Op<"cast", [Pure] # ElementwiseMappable.traits> {
  let summary = "Converts numbers, saturating";
  let description = [{
    Rounds each element to the result's type and clamps it to that type's finite
    range: 500 and infinity both become 448 in `f8E4M3FN`, and 127 in `i8`. The
    exception is a floating-point result that holds every value of a
    floating-point source, which keeps infinities.

    NaN becomes 0 in an integer and 6 in `f4E2M1FN`, and otherwise stays NaN.
    `f8E8M0FNU` takes the magnitude, and its smallest value stands in for zero.
    Integers are signed unless marked `unsigned`; `i1` and `index` are refused.
    The rounding is `to_nearest_even` (the default), `to_nearest_away`,
    `toward_zero`, `upward` or `downward`.

    ```mlir
    %q = tile.cast %x : tensor<4x96xf32> -> tensor<4x96xf8E4M3FN>
    %byte = tile.cast %scale rounding toward_zero : f32 -> unsigned i8
    ```
  }];
  let arguments = (ins Tile_Value:$source,
      DefaultValuedAttr<Tile_Rounding, "Rounding::NearestEven">:$rounding,
      UnitAttr:$source_unsigned, UnitAttr:$result_unsigned);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $source (`rounding` $rounding^)? attr-dict `:`
    (`unsigned` $source_unsigned^)? type($source) `->`
    (`unsigned` $result_unsigned^)? type($result)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_InlinePtxOp : Tile_Op<"inline_ptx",
    [Pure] # ElementwiseMappable.traits> {
  let summary = "Applies a piece of PTX to each element";
  let description = [{
    The operands and results are all scalars, or all tiles of one shape. The
    text must be a pure function: it may run any number of times, also on
    elements that are not part of the tile. The interpreter cannot run it.

    The text and the constraints are those of LLVM's inline assembly: `$0`, `$1`
    and so on name registers, the results' first, and each has a constraint: `h`
    (16 bits), `r` or `f` (32), `l` or `d` (64), after `=` for a result.

    One run of the text handles `pack` elements (by default 1) of each operand
    and result; which elements go together is unspecified. Elements of 32 or 64
    bits take a register each. Narrower ones share 32-bit registers, low bits
    first, or one 16-bit register if they fit; those under 8 bits take a byte.

    ```mlir
    %y = tile.inline_ptx "ex2.approx.f32 $0, $1;", "=f,f" (%x)
        : (tensor<4x96xf32>) -> tensor<4x96xf32>
    %t = tile.inline_ptx "tanh.approx.f16x2 $0, $1;", "=r,r" pack 2 (%h)
        : (tensor<4x96xf16>) -> tensor<4x96xf16>
    ```
  }];
  let arguments = (ins StrAttr:$text, StrAttr:$constraints,
                       Variadic<Tile_Value>:$args,
                       DefaultValuedAttr<I32Attr, "1">:$pack);
  let results = (outs Variadic<Tile_Value>:$results);
  let assemblyFormat = [{
    $text `,` $constraints (`pack` $pack^)? ` ` `(` $args `)` attr-dict `:`
    functional-type($args, $results)
  }];
  let hasVerifier = 1;
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "Prints scalars or tiles";
  let description = [{
    Prints the format as one line, with each `{}` replaced by the next argument:
    integers in signed decimal (`i1` as 0 or 1), floating-point numbers as C's
    `%g` does. Tiles among the arguments share one shape. Then there is a line
    for each element, which starts with its coordinates, as in `[2, 17] `. The
    lines of different elements and iterations come in any order.

    ```mlir
    tile.print "row {}: sum {}", %i, %s : index, tensor<4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$format, Variadic<Tile_Value>:$args);
  let assemblyFormat = "$format attr-dict (`,` $args^ `:` type($args))?";
  let hasVerifier = 1;
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stops the launch unless a condition holds";
  let description = [{
    The condition is an `i1` scalar or tile. If any element is false, the launch
    fails with the message, and what it has written is unspecified.

    ```mlir
    tile.assert %valid, "a token is out of range" : tensor<64xi1>
    ```
  }];
  let arguments = (ins Tile_Value:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
  let hasVerifier = 1;
}

#endif // GPUC_DIALECT_TILE_ELEMENTWISEOPS_TD
