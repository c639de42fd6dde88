// The gradients of rmsnorm.mlir. With u = x * scales and g = dy * w,
//
//   dx = (g - u * mean(g * u)) * scales        dw = sum over rows of dy * u
//
// An iteration takes 8 rows, in two passes; the second finds them in the cache.
// It adds to dw atomically, so the last bits may differ from run to run.

!Rows = memref<?x?xbf16>
!Block = tensor<8x512xf32>
!Narrow = tensor<8x512xbf16>

// dy, u and g for one block.
func.func private @terms(%x: !Narrow, %dy: !Narrow, %w: tensor<512xbf16>,
                         %scales: !Block) -> (!Block, !Block, !Block) {
  %xs = arith.extf %x : !Narrow to !Block
  %dys = arith.extf %dy : !Narrow to !Block
  %row = arith.extf %w : tensor<512xbf16> to tensor<512xf32>
  %ws = tile.broadcast %row [0] : tensor<512xf32> -> !Block
  %u = arith.mulf %xs, %scales : !Block
  %g = arith.mulf %dys, %ws : !Block
  return %dys, %u, %g : !Block, !Block, !Block
}

func.func @rmsnorm_backward(%x: !Rows, %w: memref<?xbf16>, %scales: memref<?xf32>,
                            %dy: !Rows, %dx: !Rows, %dw: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %width = arith.constant 512 : index
  %m = memref.dim %x, %c0 : !Rows
  %n = memref.dim %x, %c1 : !Rows
  scf.forall (%j) = (0) to (%n) step (512) {
    %zero = arith.constant dense<0.0> : tensor<512xf32>
    tile.store %zero, %dw[%j] : tensor<512xf32> -> memref<?xf32>
  }
  scf.forall (%i) = (0) to (%m) step (8) {
    %column = tile.load %scales[%i] : memref<?xf32> -> tensor<8xf32>
    %scale = tile.broadcast %column [1] : tensor<8xf32> -> !Block

    %zero = arith.constant dense<0.0> : !Block
    %products = scf.for %j = %c0 to %n step %width iter_args(%old = %zero) -> !Block {
      %xs = tile.load %x[%i, %j] : !Rows -> !Narrow
      %dys = tile.load %dy[%i, %j] : !Rows -> !Narrow
      %ws = tile.load %w[%j] : memref<?xbf16> -> tensor<512xbf16>
      %d, %u, %g = func.call @terms(%xs, %dys, %ws, %scale)
          : (!Narrow, !Narrow, tensor<512xbf16>, !Block) -> (!Block, !Block, !Block)
      %new = math.fma %g, %u, %old : !Block
      scf.yield %new : !Block
    }
    %sums = tile.reduce add %products [1] : !Block -> tensor<8xf32>
    %columns = arith.index_cast %n : index to i64
    %count = arith.sitofp %columns : i64 to f32
    %counts = tensor.splat %count : tensor<8xf32>
    %means = arith.divf %sums, %counts : tensor<8xf32>
    %mean = tile.broadcast %means [1] : tensor<8xf32> -> !Block

    scf.for %j = %c0 to %n step %width {
      %xs = tile.load %x[%i, %j] : !Rows -> !Narrow
      %dys = tile.load %dy[%i, %j] : !Rows -> !Narrow
      %ws = tile.load %w[%j] : memref<?xbf16> -> tensor<512xbf16>
      %d, %u, %g = func.call @terms(%xs, %dys, %ws, %scale)
          : (!Narrow, !Narrow, tensor<512xbf16>, !Block) -> (!Block, !Block, !Block)
      %along = arith.mulf %u, %mean : !Block
      %across = arith.subf %g, %along : !Block
      %wide = arith.mulf %across, %scale : !Block
      %out = arith.truncf %wide : !Block to !Narrow
      tile.store %out, %dx[%i, %j] : !Narrow -> !Rows

      %parts = arith.mulf %d, %u : !Block
      %part = tile.reduce add %parts [0] : !Block -> tensor<512xf32>
      tile.atomic add %part, %dw[%j] : tensor<512xf32>, memref<?xf32>[index]
    }
  }
  return
}
