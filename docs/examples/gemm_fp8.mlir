// C = scale * A B^T on 8-bit floats. Both operands are contiguous along K, which the tensor cores
// need of 8-bit types.

// Every 128 products are added to the accumulator in full f32, half of the tile at a time.
func.func @gemm_fp8(%a: memref<?x?xf8E4M3FN>, %b: memref<?x?xf8E4M3FN>, %c: memref<?x?xbf16>,
                    %scale: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %m = memref.dim %c, %c0 : memref<?x?xbf16>
  %n = memref.dim %c, %c1 : memref<?x?xbf16>
  %k = memref.dim %a, %c1 : memref<?x?xf8E4M3FN>
  scf.forall (%i, %j) = (0, 0) to (%m, %n) step (128, 256) {
    %zero = arith.constant dense<0.0> : tensor<128x256xf32>
    %sum = scf.for %p = %c0 to %k step %c128 iter_args(%acc = %zero) -> tensor<128x256xf32> {
      %x = tile.load %a[%i, %p] : memref<?x?xf8E4M3FN> -> tensor<128x128xf8E4M3FN>
      %w = tile.load %b[%j, %p] : memref<?x?xf8E4M3FN> -> tensor<256x128xf8E4M3FN>
      %y = tile.transpose %w [1, 0] : tensor<256x128xf8E4M3FN> -> tensor<128x256xf8E4M3FN>
      %next = tile.mma %x, %y, %acc
          : tensor<128x128xf8E4M3FN>, tensor<128x256xf8E4M3FN> -> tensor<128x256xf32>
      scf.yield %next : tensor<128x256xf32>
    }
    %scales = tensor.splat %scale : tensor<128x256xf32>
    %scaled = arith.mulf %sum, %scales : tensor<128x256xf32>
    %out = arith.truncf %scaled : tensor<128x256xf32> to tensor<128x256xbf16>
    tile.store %out, %c[%i, %j] : tensor<128x256xbf16> -> memref<?x?xbf16>
  }
  return
}

// The whole sum stays in the tensor cores, at about 14 bits, and the threads add nothing.
func.func @gemm_fp8_fast(%a: memref<?x?xf8E4M3FN>, %b: memref<?x?xf8E4M3FN>, %c: memref<?x?xbf16>,
                         %scale: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %m = memref.dim %c, %c0 : memref<?x?xbf16>
  %n = memref.dim %c, %c1 : memref<?x?xbf16>
  %k = memref.dim %a, %c1 : memref<?x?xf8E4M3FN>
  scf.forall (%i, %j) = (0, 0) to (%m, %n) step (128, 256) {
    %zero = arith.constant dense<0.0> : tensor<128x256xf32>
    %sum = scf.for %p = %c0 to %k step %c128 iter_args(%acc = %zero) -> tensor<128x256xf32> {
      %x = tile.load %a[%i, %p] : memref<?x?xf8E4M3FN> -> tensor<128x128xf8E4M3FN>
      %w = tile.load %b[%j, %p] : memref<?x?xf8E4M3FN> -> tensor<256x128xf8E4M3FN>
      %y = tile.transpose %w [1, 0] : tensor<256x128xf8E4M3FN> -> tensor<128x256xf8E4M3FN>
      %next = tile.mma %x, %y, %acc fastmath<afn>
          : tensor<128x128xf8E4M3FN>, tensor<128x256xf8E4M3FN> -> tensor<128x256xf32>
      scf.yield %next : tensor<128x256xf32>
    }
    %scales = tensor.splat %scale : tensor<128x256xf32>
    %scaled = arith.mulf %sum, %scales : tensor<128x256xf32>
    %out = arith.truncf %scaled : tensor<128x256xf32> to tensor<128x256xbf16>
    tile.store %out, %c[%i, %j] : tensor<128x256xbf16> -> memref<?x?xbf16>
  }
  return
}
