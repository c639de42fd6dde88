// Rotary position embedding of x[token, head, :], for any even head size. Pair
// p of neighbouring elements turns by the angle whose cosine and sine are in
// column p of the tables' row positions[token].

!Heads = memref<?x?x?xbf16>
!Half = tensor<16x64x1xf32>

func.func private @spread(%row: tensor<64xf32>) -> !Half {
  %all = tile.broadcast %row [0, 2] : tensor<64xf32> -> !Half
  return %all : !Half
}

func.func @rotary(%x: !Heads, %positions: memref<?xi32>, %cosines: memref<?x?xf32>,
                  %sines: memref<?x?xf32>, %y: !Heads) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %tokens = memref.dim %x, %c0 : !Heads
  %heads = memref.dim %x, %c1 : !Heads
  %size = memref.dim %x, %c2 : !Heads
  scf.forall (%t, %h, %d) = (0, 0, 0) to (%tokens, %heads, %size) step (1, 16, 128) {
    %position = tile.load %positions[%t] : memref<?xi32> -> i32
    %row = arith.index_cast %position : i32 to index
    %p = arith.divui %d, %c2 : index
    %cos_row = tile.load %cosines[%row, %p] : memref<?x?xf32> -> tensor<64xf32>
    %sin_row = tile.load %sines[%row, %p] : memref<?x?xf32> -> tensor<64xf32>
    %cos = func.call @spread(%cos_row) : (tensor<64xf32>) -> !Half
    %sin = func.call @spread(%sin_row) : (tensor<64xf32>) -> !Half

    %narrow = tile.load %x[%t, %h, %d] : !Heads -> tensor<16x128xbf16>
    %wide = arith.extf %narrow : tensor<16x128xbf16> to tensor<16x128xf32>
    %pairs = tile.reshape %wide : tensor<16x128xf32> -> tensor<16x64x2xf32>
    %re = tile.slice %pairs[0, 0, 0] : tensor<16x64x2xf32> -> !Half
    %im = tile.slice %pairs[0, 0, 1] : tensor<16x64x2xf32> -> !Half

    %re_cos = arith.mulf %re, %cos : !Half
    %im_sin = arith.mulf %im, %sin : !Half
    %new_re = arith.subf %re_cos, %im_sin : !Half
    %re_sin = arith.mulf %re, %sin : !Half
    %new_im = math.fma %im, %cos, %re_sin : !Half

    %turned = tile.concatenate %new_re, %new_im [2] : !Half, !Half -> tensor<16x64x2xf32>
    %flat = tile.reshape %turned : tensor<16x64x2xf32> -> tensor<16x128xf32>
    %out = arith.truncf %flat : tensor<16x128xf32> to tensor<16x128xbf16>
    tile.store %out, %y[%t, %h, %d] : tensor<16x128xbf16> -> !Heads
  }
  return
}
