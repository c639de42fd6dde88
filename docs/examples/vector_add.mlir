// c = a + b, for vectors of any length.
func.func @vector_add(%a: memref<?xf32>, %b: memref<?xf32>, %c: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %c, %c0 : memref<?xf32>
  scf.forall (%i) = (0) to (%n) step (2048) {
    %x = tile.load %a[%i] : memref<?xf32> -> tensor<2048xf32>
    %y = tile.load %b[%i] : memref<?xf32> -> tensor<2048xf32>
    %sum = arith.addf %x, %y : tensor<2048xf32>
    tile.store %sum, %c[%i] : tensor<2048xf32> -> memref<?xf32>
  }
  return
}
