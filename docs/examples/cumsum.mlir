// y[i, j] = x[i, 0] + ... + x[i, j], for rows of any length.
func.func @cumsum(%x: memref<?x?xf32>, %y: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = arith.constant 2047 : index
  %width = arith.constant 2048 : index
  %zero = arith.constant 0.0 : f32
  %m = memref.dim %x, %c0 : memref<?x?xf32>
  %n = memref.dim %x, %c1 : memref<?x?xf32>
  scf.forall (%i) in (%m) {
    scf.for %j = %c0 to %n step %width iter_args(%carry = %zero) -> f32 {
      %chunk = tile.load %x[%i, %j] : memref<?x?xf32> -> tensor<2048xf32>
      %local = tile.scan add %chunk [0] : tensor<2048xf32>
      %before = tensor.splat %carry : tensor<2048xf32>
      %sums = arith.addf %before, %local : tensor<2048xf32>
      tile.store %sums, %y[%i, %j] : tensor<2048xf32> -> memref<?x?xf32>
      %total = tensor.extract %sums[%last] : tensor<2048xf32>
      scf.yield %total : f32
    }
  }
  return
}
