// C = A B^T on signed bytes, summed exactly in 32 bits. Both operands are contiguous along K, which
// the tensor cores need of 8-bit types.
func.func @gemm_int8(%a: memref<?x?xi8>, %b: memref<?x?xi8>, %c: memref<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %m = memref.dim %c, %c0 : memref<?x?xi32>
  %n = memref.dim %c, %c1 : memref<?x?xi32>
  %k = memref.dim %a, %c1 : memref<?x?xi8>
  scf.forall (%i, %j) = (0, 0) to (%m, %n) step (128, 256) {
    %zero = arith.constant dense<0> : tensor<128x256xi32>
    %sum = scf.for %p = %c0 to %k step %c128 iter_args(%acc = %zero) -> tensor<128x256xi32> {
      %x = tile.load %a[%i, %p] : memref<?x?xi8> -> tensor<128x128xi8>
      %w = tile.load %b[%j, %p] : memref<?x?xi8> -> tensor<256x128xi8>
      %y = tile.transpose %w [1, 0] : tensor<256x128xi8> -> tensor<128x256xi8>
      %next = tile.mma %x, %y, %acc : tensor<128x128xi8>, tensor<128x256xi8> -> tensor<128x256xi32>
      scf.yield %next : tensor<128x256xi32>
    }
    tile.store %sum, %c[%i, %j] : tensor<128x256xi32> -> memref<?x?xi32>
  }
  return
}
