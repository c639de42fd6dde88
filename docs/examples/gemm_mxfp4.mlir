// C = A B^T in MXFP4: 4-bit floats, two to a byte, of which each 32 along K share a power of two as
// their scale.

// The scales of 128 rows and 256 columns. They lie as cuBLAS and CUTLASS have them, which is how the
// tensor cores read them: 128 rows of 4 scales make a block of 512 bytes, where scale s of row r
// is at 16 * (r % 32) + 4 * (r / 32) + s.
func.func private @load_scales(%scales: memref<?x?x2x256xf8E8M0FNU>, %row: index, %step: index)
    -> tensor<128x8xf8E8M0FNU> {
  %c2 = arith.constant 2 : index
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : index
  %down = arith.divui %row, %c128 : index
  %across = arith.muli %step, %c2 : index
  %blocks = tile.load %scales[%down, %across, %c0, %c0]
      : memref<?x?x2x256xf8E8M0FNU> -> tensor<2x2x256xf8E8M0FNU>
  %digits = tile.reshape %blocks : tensor<2x2x256xf8E8M0FNU> -> tensor<2x32x4x4xf8E8M0FNU>
  %ordered = tile.transpose %digits [2, 1, 0, 3]
      : tensor<2x32x4x4xf8E8M0FNU> -> tensor<4x32x2x4xf8E8M0FNU>
  %rows = tile.reshape %ordered : tensor<4x32x2x4xf8E8M0FNU> -> tensor<128x8xf8E8M0FNU>
  return %rows : tensor<128x8xf8E8M0FNU>
}

func.func @gemm_mxfp4(%a: memref<?x?xi8>, %a_scales: memref<?x?x2x256xf8E8M0FNU>,
                      %b: memref<?x?xi8>, %b_scales: memref<?x?x2x256xf8E8M0FNU>,
                      %c: memref<?x?xbf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %m = memref.dim %c, %c0 : memref<?x?xbf16>
  %n = memref.dim %c, %c1 : memref<?x?xbf16>
  %bytes = memref.dim %a, %c1 : memref<?x?xi8>
  scf.forall (%i, %j) = (0, 0) to (%m, %n) step (128, 128) {
    %zero = arith.constant dense<0.0> : tensor<128x128xf32>
    %sum = scf.for %p = %c0 to %bytes step %c128 iter_args(%acc = %zero) -> tensor<128x128xf32> {
      %step = arith.divui %p, %c128 : index
      %x_bytes = tile.load %a[%i, %p] : memref<?x?xi8> -> tensor<128x128xi8>
      %x = tile.bitcast %x_bytes : tensor<128x128xi8> -> tensor<128x256xf4E2M1FN>
      %w_bytes = tile.load %b[%j, %p] : memref<?x?xi8> -> tensor<128x128xi8>
      %w = tile.bitcast %w_bytes : tensor<128x128xi8> -> tensor<128x256xf4E2M1FN>
      %y = tile.transpose %w [1, 0] : tensor<128x256xf4E2M1FN> -> tensor<256x128xf4E2M1FN>
      %sx = func.call @load_scales(%a_scales, %i, %step)
          : (memref<?x?x2x256xf8E8M0FNU>, index, index) -> tensor<128x8xf8E8M0FNU>
      %sw = func.call @load_scales(%b_scales, %j, %step)
          : (memref<?x?x2x256xf8E8M0FNU>, index, index) -> tensor<128x8xf8E8M0FNU>
      %sy = tile.transpose %sw [1, 0] : tensor<128x8xf8E8M0FNU> -> tensor<8x128xf8E8M0FNU>
      %next = tile.mma %x scales %sx, %y scales %sy, %acc
          : tensor<128x256xf4E2M1FN> scales tensor<128x8xf8E8M0FNU>,
            tensor<256x128xf4E2M1FN> scales tensor<8x128xf8E8M0FNU> -> tensor<128x128xf32>
      scf.yield %next : tensor<128x128xf32>
    }
    %out = arith.truncf %sum : tensor<128x128xf32> to tensor<128x128xbf16>
    tile.store %out, %c[%i, %j] : tensor<128x128xbf16> -> memref<?x?xbf16>
  }
  return
}
