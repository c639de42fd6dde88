// y = softmax(x) along rows of any length. The first 4096 columns stay in
// registers, so a row no longer than that is read once. The rest of a row is
// read twice: for a running maximum and sum, and then to be scaled.

!Chunk = tensor<4096xf32>

func.func private @max(%x: !Chunk, %floor: f32) -> f32 {
  %all = tile.reduce maxnumf %x [0] : !Chunk -> tensor<f32>
  %own = tensor.extract %all[] : tensor<f32>
  %max = arith.maxnumf %own, %floor : f32
  return %max : f32
}

func.func private @sum(%x: !Chunk) -> f32 {
  %all = tile.reduce add %x [0] : !Chunk -> tensor<f32>
  %sum = tensor.extract %all[] : tensor<f32>
  return %sum : f32
}

// exp(x - max)
func.func private @weigh(%x: !Chunk, %max: f32) -> !Chunk {
  %maxes = tensor.splat %max : !Chunk
  %shifted = arith.subf %x, %maxes : !Chunk
  %weights = math.exp %shifted fastmath<afn> : !Chunk
  return %weights : !Chunk
}

func.func private @scale(%x: !Chunk, %factor: f32) -> !Chunk {
  %factors = tensor.splat %factor : !Chunk
  %scaled = arith.mulf %x, %factors : !Chunk
  return %scaled : !Chunk
}

func.func @softmax(%x: memref<?x?xf32>, %y: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %width = arith.constant 4096 : index
  %one = arith.constant 1.0 : f32
  %masked = arith.constant 0xFF800000 : f32  // -inf
  // A finite floor for the maximum keeps a wholly masked chunk from giving NaN.
  %lowest = arith.constant 0xFF7FFFFF : f32
  %m = memref.dim %x, %c0 : memref<?x?xf32>
  %n = memref.dim %x, %c1 : memref<?x?xf32>
  scf.forall (%i) in (%m) {
    %head = tile.load %x[%i, %c0] pad %masked : memref<?x?xf32> -> !Chunk
    %head_max = func.call @max(%head, %lowest) : (!Chunk, f32) -> f32
    %head_weights = func.call @weigh(%head, %head_max) : (!Chunk, f32) -> !Chunk
    %head_sum = func.call @sum(%head_weights) : (!Chunk) -> f32

    %max, %sum = scf.for %j = %width to %n step %width
        iter_args(%old_max = %head_max, %old_sum = %head_sum) -> (f32, f32) {
      %chunk = tile.load %x[%i, %j] pad %masked : memref<?x?xf32> -> !Chunk
      %new_max = func.call @max(%chunk, %old_max) : (!Chunk, f32) -> f32
      %weights = func.call @weigh(%chunk, %new_max) : (!Chunk, f32) -> !Chunk
      %added = func.call @sum(%weights) : (!Chunk) -> f32
      %drop = arith.subf %old_max, %new_max : f32
      %decay = math.exp %drop fastmath<afn> : f32
      %new_sum = math.fma %old_sum, %decay, %added : f32
      scf.yield %new_max, %new_sum : f32, f32
    }

    %inverse = arith.divf %one, %sum : f32
    %head_drop = arith.subf %head_max, %max : f32
    %head_decay = math.exp %head_drop fastmath<afn> : f32
    %head_factor = arith.mulf %head_decay, %inverse : f32
    %head_out = func.call @scale(%head_weights, %head_factor) : (!Chunk, f32) -> !Chunk
    tile.store %head_out, %y[%i, %c0] : !Chunk -> memref<?x?xf32>
    scf.for %j = %width to %n step %width {
      %chunk = tile.load %x[%i, %j] : memref<?x?xf32> -> !Chunk
      %weights = func.call @weigh(%chunk, %max) : (!Chunk, f32) -> !Chunk
      %out = func.call @scale(%weights, %inverse) : (!Chunk, f32) -> !Chunk
      tile.store %out, %y[%i, %j] : !Chunk -> memref<?x?xf32>
    }
  }
  return
}
