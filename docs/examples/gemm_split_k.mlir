// C = A B in one launch, with K cut into `splits` parts, for a C that has too few tiles to fill the
// GPU. Each part stores its sum and counts itself in. The last to arrive adds all parts in their
// own order, so the result does not depend on which one that is.
func.func @gemm_split_k(%a: memref<?x?xbf16>, %b: memref<?x?xbf16>, %c: memref<?x?xbf16>,
                        %splits: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %one = arith.constant 1 : i32
  %positive = arith.cmpi sgt, %splits, %c0 : index
  cf.assert %positive, "splits must be at least 1"
  %m = memref.dim %c, %c0 : memref<?x?xbf16>
  %n = memref.dim %c, %c1 : memref<?x?xbf16>
  %k = memref.dim %a, %c1 : memref<?x?xbf16>
  %rows = arith.ceildivui %m, %c128 : index
  %columns = arith.ceildivui %n, %c128 : index
  %steps = arith.ceildivui %k, %c64 : index
  %parts = memref.alloc(%splits, %m, %n) : memref<?x?x?xf32>
  %arrivals = memref.alloc(%rows, %columns) {tile.zeroed} : memref<?x?xi32>

  scf.forall (%s, %row, %column) in (%splits, %rows, %columns) {
    %i = arith.muli %row, %c128 : index
    %j = arith.muli %column, %c128 : index
    %before = arith.muli %s, %steps : index
    %after = arith.addi %before, %steps : index
    %first = arith.divui %before, %splits : index
    %end = arith.divui %after, %splits : index
    %zero = arith.constant dense<0.0> : tensor<128x128xf32>
    %part = scf.for %step = %first to %end step %c1 iter_args(%acc = %zero) -> tensor<128x128xf32> {
      %p = arith.muli %step, %c64 : index
      %x = tile.load %a[%i, %p] : memref<?x?xbf16> -> tensor<128x64xbf16>
      %y = tile.load %b[%p, %j] : memref<?x?xbf16> -> tensor<64x128xbf16>
      %next = tile.mma %x, %y, %acc : tensor<128x64xbf16>, tensor<64x128xbf16> -> tensor<128x128xf32>
      scf.yield %next : tensor<128x128xf32>
    }
    tile.store %part, %parts[%s, %i, %j] : tensor<128x128xf32> -> memref<?x?x?xf32>

    %earlier = tile.atomic add %one, %arrivals[%row, %column] order acq_rel
        : i32, memref<?x?xi32>[index, index] -> i32
    %arrived = arith.addi %earlier, %one : i32
    %count = arith.index_cast %arrived : i32 to index
    %is_last = arith.cmpi eq, %count, %splits : index
    scf.if %is_last {
      %sum = scf.for %t = %c0 to %splits step %c1 iter_args(%acc = %zero) -> tensor<128x128xf32> {
        %x = tile.load %parts[%t, %i, %j] : memref<?x?x?xf32> -> tensor<128x128xf32>
        %next = arith.addf %acc, %x : tensor<128x128xf32>
        scf.yield %next : tensor<128x128xf32>
      }
      %out = arith.truncf %sum : tensor<128x128xf32> to tensor<128x128xbf16>
      tile.store %out, %c[%i, %j] : tensor<128x128xbf16> -> memref<?x?xbf16>
    }
  }
  return
}
