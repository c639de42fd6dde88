// RMSNorm along rows of any length, in bf16 with f32 arithmetic.

!Rows = memref<?x?xbf16>
!Chunk = tensor<4096xf32>
!Narrow = tensor<4096xbf16>

func.func private @normalize(%x: !Narrow, %w: !Narrow, %scale: f32) -> !Narrow {
  %xs = arith.extf %x : !Narrow to !Chunk
  %ws = arith.extf %w : !Narrow to !Chunk
  %scales = tensor.splat %scale : !Chunk
  %unit = arith.mulf %xs, %scales : !Chunk
  %wide = arith.mulf %unit, %ws : !Chunk
  %y = arith.truncf %wide : !Chunk to !Narrow
  return %y : !Narrow
}

func.func private @sum_squares(%x: !Narrow) -> f32 {
  %xs = arith.extf %x : !Narrow to !Chunk
  %squares = arith.mulf %xs, %xs : !Chunk
  %all = tile.reduce add %squares [0] : !Chunk -> tensor<f32>
  %sum = tensor.extract %all[] : tensor<f32>
  return %sum : f32
}

// scales = 1 / sqrt(mean(x^2) + 1e-6) and y = x * scales * w. The first 4096
// columns stay in registers, so a row no longer than that is read once.
func.func @rmsnorm(%x: !Rows, %w: memref<?xbf16>, %y: !Rows, %scales: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %width = arith.constant 4096 : index
  %epsilon = arith.constant 1.0e-6 : f32
  %m = memref.dim %x, %c0 : !Rows
  %n = memref.dim %x, %c1 : !Rows
  scf.forall (%i) in (%m) {
    %head = tile.load %x[%i, %c0] : !Rows -> !Narrow
    %head_w = tile.load %w[%c0] : memref<?xbf16> -> !Narrow
    %head_sum = func.call @sum_squares(%head) : (!Narrow) -> f32
    %sum = scf.for %j = %width to %n step %width iter_args(%old = %head_sum) -> f32 {
      %chunk = tile.load %x[%i, %j] : !Rows -> !Narrow
      %added = func.call @sum_squares(%chunk) : (!Narrow) -> f32
      %new = arith.addf %old, %added : f32
      scf.yield %new : f32
    }

    %columns = arith.index_cast %n : index to i64
    %count = arith.sitofp %columns : i64 to f32
    %mean = arith.divf %sum, %count : f32
    %padded = arith.addf %mean, %epsilon : f32
    %scale = math.rsqrt %padded fastmath<afn> : f32
    tile.store %scale, %scales[%i] : f32 -> memref<?xf32>

    %head_y = func.call @normalize(%head, %head_w, %scale) : (!Narrow, !Narrow, f32) -> !Narrow
    tile.store %head_y, %y[%i, %c0] : !Narrow -> !Rows
    scf.for %j = %width to %n step %width {
      %chunk = tile.load %x[%i, %j] : !Rows -> !Narrow
      %chunk_w = tile.load %w[%j] : memref<?xbf16> -> !Narrow
      %out = func.call @normalize(%chunk, %chunk_w, %scale) : (!Narrow, !Narrow, f32) -> !Narrow
      tile.store %out, %y[%i, %j] : !Narrow -> !Rows
    }
  }
  return
}
