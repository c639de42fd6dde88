// losses[i] = log(sum(exp(logits[i]))) - logits[i, labels[i]], or 0 where the
// label is negative. Each row is read once, with a running maximum and sum.

!Chunk = tensor<4096xf32>

func.func @cross_entropy(%logits: memref<?x?xbf16>, %labels: memref<?xi32>,
                         %losses: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %width = arith.constant 4096 : index
  %zero = arith.constant 0.0 : f32
  %masked = arith.constant 0xFF80 : bf16  // -inf
  // A finite floor for the maximum keeps a wholly masked chunk from giving NaN.
  %lowest = arith.constant 0xFF7FFFFF : f32
  %m = memref.dim %logits, %c0 : memref<?x?xbf16>
  %n = memref.dim %logits, %c1 : memref<?x?xbf16>
  scf.forall (%i) in (%m) {
    %max, %sum = scf.for %j = %c0 to %n step %width
        iter_args(%old_max = %lowest, %old_sum = %zero) -> (f32, f32) {
      %narrow = tile.load %logits[%i, %j] pad %masked : memref<?x?xbf16> -> tensor<4096xbf16>
      %x = arith.extf %narrow : tensor<4096xbf16> to !Chunk
      %largest = tile.reduce maxnumf %x [0] : !Chunk -> tensor<f32>
      %own_max = tensor.extract %largest[] : tensor<f32>
      %new_max = arith.maxnumf %old_max, %own_max : f32

      %maxes = tensor.splat %new_max : !Chunk
      %shifted = arith.subf %x, %maxes : !Chunk
      %weights = math.exp %shifted fastmath<afn> : !Chunk
      %total = tile.reduce add %weights [0] : !Chunk -> tensor<f32>
      %added = tensor.extract %total[] : tensor<f32>
      %drop = arith.subf %old_max, %new_max : f32
      %decay = math.exp %drop fastmath<afn> : f32
      %new_sum = math.fma %old_sum, %decay, %added : f32
      scf.yield %new_max, %new_sum : f32, f32
    }

    %label = tile.load %labels[%i] : memref<?xi32> -> i32
    %column = arith.index_cast %label : i32 to index
    %narrow = tile.load %logits[%i, %column] : memref<?x?xbf16> -> bf16
    %logit = arith.extf %narrow : bf16 to f32
    %gap = arith.subf %max, %logit : f32
    %log = math.log %sum : f32
    %loss = arith.addf %gap, %log : f32
    %ignored = arith.cmpi slt, %column, %c0 : index
    %out = arith.select %ignored, %zero, %loss : f32
    tile.store %out, %losses[%i] : f32 -> memref<?xf32>
  }
  return
}
