// C = A B^T in MXFP8: 8-bit floats, of which each 32 along K share a power of two as their scale.

// The scales of 128 rows and 128 columns. They lie as cuBLAS and CUTLASS have them, which is how the
// tensor cores read them: 128 rows of 4 scales make a block of 512 bytes, where scale s of row r
// is at 16 * (r % 32) + 4 * (r / 32) + s.
func.func private @load_scales(%scales: memref<?x?x2x256xf8E8M0FNU>, %row: index, %step: index)
    -> tensor<128x4xf8E8M0FNU> {
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : index
  %down = arith.divui %row, %c128 : index
  %blocks = tile.load %scales[%down, %step, %c0, %c0]
      : memref<?x?x2x256xf8E8M0FNU> -> tensor<1x2x256xf8E8M0FNU>
  %digits = tile.reshape %blocks : tensor<1x2x256xf8E8M0FNU> -> tensor<1x32x4x4xf8E8M0FNU>
  %ordered = tile.transpose %digits [2, 1, 0, 3]
      : tensor<1x32x4x4xf8E8M0FNU> -> tensor<4x32x1x4xf8E8M0FNU>
  %rows = tile.reshape %ordered : tensor<4x32x1x4xf8E8M0FNU> -> tensor<128x4xf8E8M0FNU>
  return %rows : tensor<128x4xf8E8M0FNU>
}

func.func @gemm_mxfp8(%a: memref<?x?xf8E4M3FN>, %a_scales: memref<?x?x2x256xf8E8M0FNU>,
                      %b: memref<?x?xf8E4M3FN>, %b_scales: memref<?x?x2x256xf8E8M0FNU>,
                      %c: memref<?x?xbf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %m = memref.dim %c, %c0 : memref<?x?xbf16>
  %n = memref.dim %c, %c1 : memref<?x?xbf16>
  %k = memref.dim %a, %c1 : memref<?x?xf8E4M3FN>
  scf.forall (%i, %j) = (0, 0) to (%m, %n) step (128, 128) {
    %zero = arith.constant dense<0.0> : tensor<128x128xf32>
    %sum = scf.for %p = %c0 to %k step %c128 iter_args(%acc = %zero) -> tensor<128x128xf32> {
      %step = arith.divui %p, %c128 : index
      %x = tile.load %a[%i, %p] : memref<?x?xf8E4M3FN> -> tensor<128x128xf8E4M3FN>
      %w = tile.load %b[%j, %p] : memref<?x?xf8E4M3FN> -> tensor<128x128xf8E4M3FN>
      %y = tile.transpose %w [1, 0] : tensor<128x128xf8E4M3FN> -> tensor<128x128xf8E4M3FN>
      %sx = func.call @load_scales(%a_scales, %i, %step)
          : (memref<?x?x2x256xf8E8M0FNU>, index, index) -> tensor<128x4xf8E8M0FNU>
      %sw = func.call @load_scales(%b_scales, %j, %step)
          : (memref<?x?x2x256xf8E8M0FNU>, index, index) -> tensor<128x4xf8E8M0FNU>
      %sy = tile.transpose %sw [1, 0] : tensor<128x4xf8E8M0FNU> -> tensor<4x128xf8E8M0FNU>
      %next = tile.mma %x scales %sx, %y scales %sy, %acc
          : tensor<128x128xf8E4M3FN> scales tensor<128x4xf8E8M0FNU>,
            tensor<128x128xf8E4M3FN> scales tensor<4x128xf8E8M0FNU> -> tensor<128x128xf32>
      scf.yield %next : tensor<128x128xf32>
    }
    %out = arith.truncf %sum : tensor<128x128xf32> to tensor<128x128xbf16>
    tile.store %out, %c[%i, %j] : tensor<128x128xbf16> -> memref<?x?xbf16>
  }
  return
}
