// y = x transposed. Both the loads and the stores are coalesced, so each tile
// changes threads on the way, through shared memory.
func.func @transpose(%x: memref<?x?xf32>, %y: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = memref.dim %x, %c0 : memref<?x?xf32>
  %n = memref.dim %x, %c1 : memref<?x?xf32>
  scf.forall (%i, %j) = (0, 0) to (%m, %n) step (64, 64) {
    %block = tile.load %x[%i, %j] : memref<?x?xf32> -> tensor<64x64xf32>
    %turned = tile.transpose %block [1, 0] : tensor<64x64xf32> -> tensor<64x64xf32>
    tile.store %turned, %y[%j, %i] : tensor<64x64xf32> -> memref<?x?xf32>
  }
  return
}
