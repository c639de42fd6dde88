//===- MmaOps.td - Matrix multiplication -------------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_MMAOPS_TD
#define GPUC_DIALECT_TILE_MMAOPS_TD

include "gpuc/Dialect/Tile/TileBase.td"
include "mlir/Dialect/Arith/IR/ArithBase.td"

def Tile_MmaOp : Tile_Op<"mma", [
    Pure, AttrSizedOperandSegments, AllTypesMatch<["acc", "result"]>]> {
  let summary = "Multiplies two matrices and adds a third";
  let description = [{
    `result[..., m, n] = acc[..., m, n] + sum over k of a[..., m, k] * b[..., k, n]`.
    Leading dimensions are a batch, the same in all three tiles. The sum may be
    taken in any order and is at least as precise as the accumulator's type.

    The tiles are all integer or all floating-point, and no operand's elements
    are wider than the accumulator's. `f32` operands keep their full precision;
    convert them to `tf32` to use the tensor cores. Integer operands are signed
    unless marked `unsigned`, and their sum wraps.

    With `fastmath<afn>`, which `fast` includes, products of 8-bit floats may be
    summed in the tensor cores' own precision, about 14 bits on Hopper. Without
    it, only runs of up to 128 products are.

    An operand of `f8E4M3FN`, `f8E5M2` or `f4E2M1FN` may have `scales`, one for
    each block of consecutive elements along K: `a[..., m, k]` then counts as
    `a[..., m, k] * a_scales[..., m, k / block]`, and `b[..., k, n]` as
    `b[..., k, n] * b_scales[..., k / block, n]`. The shapes give the block's
    size. Scales are `f8E8M0FNU`, or `f8E4M3FN` whose sign is ignored, and the
    accumulator is `f32`. A scaled element of 2^128 or more may count as
    infinite, and one below 2^-126 may be rounded; all others are exact.

    ```mlir
    %d = tile.mma %a, %b, %c
        : tensor<128x64xf16>, tensor<64x256xf16> -> tensor<128x256xf32>
    %s = tile.mma %p, %q, %r
        : unsigned tensor<2x16x32xi8>, tensor<2x32x8xi8> -> tensor<2x16x8xi32>
    %f = tile.mma %x, %y, %z fastmath<afn>
        : tensor<64x128xf8E4M3FN>, tensor<128x64xf8E5M2> -> tensor<64x64xf32>
    %mx = tile.mma %u scales %su, %v scales %sv, %w
        : tensor<128x128xf4E2M1FN> scales tensor<128x4xf8E8M0FNU>,
          tensor<128x64xf4E2M1FN> scales tensor<4x64xf8E8M0FNU>
          -> tensor<128x64xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc,
                       Optional<Tile_Tile>:$a_scales,
                       Optional<Tile_Tile>:$b_scales,
                       UnitAttr:$a_unsigned, UnitAttr:$b_unsigned,
                       DefaultValuedAttr<Arith_FastMathAttr,
                           "::mlir::arith::FastMathFlags::none">:$fastmath);
  let results = (outs Tile_Tile:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$a, "::mlir::Value":$b,
        "::mlir::Value":$acc, CArg<"bool", "false">:$a_unsigned,
        CArg<"bool", "false">:$b_unsigned,
        CArg<"::mlir::arith::FastMathFlags",
             "::mlir::arith::FastMathFlags::none">:$fastmath), [{
      build($_builder, $_state, type, a, b, acc, ::mlir::Value(),
            ::mlir::Value(), a_unsigned, b_unsigned, fastmath);
    }]>];
  let assemblyFormat = [{
    $a (`scales` $a_scales^)? `,` $b (`scales` $b_scales^)? `,` $acc
    (`fastmath` `` $fastmath^)? attr-dict `:`
    (`unsigned` $a_unsigned^)? type($a) (`scales` type($a_scales)^)? `,`
    (`unsigned` $b_unsigned^)? type($b) (`scales` type($b_scales)^)?
    `->` type($result)
  }];
  let extraClassDeclaration = [{
    bool isScaled() { return getAScales() || getBScales(); }
  }];
  let hasVerifier = 1;
}

#endif // GPUC_DIALECT_TILE_MMAOPS_TD
