// C = A B^T, with B stored by rows of K, as the weights of a linear layer are.
func.func @gemm_nt(%a: memref<?x?xbf16>, %b: memref<?x?xbf16>, %c: memref<?x?xbf16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %m = memref.dim %c, %c0 : memref<?x?xbf16>
  %n = memref.dim %c, %c1 : memref<?x?xbf16>
  %k = memref.dim %a, %c1 : memref<?x?xbf16>
  scf.forall (%i, %j) = (0, 0) to (%m, %n) step (128, 256) {
    %zero = arith.constant dense<0.0> : tensor<128x256xf32>
    %sum = scf.for %p = %c0 to %k step %c64 iter_args(%acc = %zero) -> tensor<128x256xf32> {
      %x = tile.load %a[%i, %p] : memref<?x?xbf16> -> tensor<128x64xbf16>
      %w = tile.load %b[%j, %p] : memref<?x?xbf16> -> tensor<256x64xbf16>
      %y = tile.transpose %w [1, 0] : tensor<256x64xbf16> -> tensor<64x256xbf16>
      %next = tile.mma %x, %y, %acc : tensor<128x64xbf16>, tensor<64x256xbf16> -> tensor<128x256xf32>
      scf.yield %next : tensor<128x256xf32>
    }
    %out = arith.truncf %sum : tensor<128x256xf32> to tensor<128x256xbf16>
    tile.store %out, %c[%i, %j] : tensor<128x256xbf16> -> memref<?x?xbf16>
  }
  return
}
