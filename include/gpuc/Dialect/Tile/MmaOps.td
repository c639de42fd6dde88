//===- MmaOps.td - Matrix multiplication -------------------*- tablegen -*-===//

#ifndef GPUC_DIALECT_TILE_MMAOPS_TD
#define GPUC_DIALECT_TILE_MMAOPS_TD

include "gpuc/Dialect/Tile/TileBase.td"
include "mlir/Dialect/Arith/IR/ArithBase.td"

def Tile_MmaOp : Tile_Op<"mma", [Pure, AllTypesMatch<["acc", "result"]>]> {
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

    ```mlir
    %d = tile.mma %a, %b, %c
        : tensor<128x64xf16>, tensor<64x256xf16> -> tensor<128x256xf32>
    %s = tile.mma %p, %q, %r
        : unsigned tensor<2x16x32xi8>, tensor<2x32x8xi8> -> tensor<2x16x8xi32>
    %f = tile.mma %x, %y, %z fastmath<afn>
        : tensor<64x128xf8E4M3FN>, tensor<128x64xf8E5M2> -> tensor<64x64xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc,
                       UnitAttr:$a_unsigned, UnitAttr:$b_unsigned,
                       DefaultValuedAttr<Arith_FastMathAttr,
                           "::mlir::arith::FastMathFlags::none">:$fastmath);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc (`fastmath` `` $fastmath^)? attr-dict `:`
    (`unsigned` $a_unsigned^)? type($a) `,`
    (`unsigned` $b_unsigned^)? type($b) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif // GPUC_DIALECT_TILE_MMAOPS_TD
