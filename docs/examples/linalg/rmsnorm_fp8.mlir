// sum = x + residual, and rmsnorm(sum) * w in fp8, in one pass over memory.

#all = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>
#column = affine_map<(m, n) -> (n)>
!Matrix = tensor<?x?xbf16>
!Narrow = tensor<?x?xf8E4M3FN>
!Rows = tensor<?xf32>

func.func @rmsnorm_fp8(%x: !Matrix, %residual: !Matrix, %w: tensor<?xf32>, %epsilon: f32)
    -> (!Matrix, !Narrow) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : !Matrix
  %n = tensor.dim %x, %c1 : !Matrix
  %count = arith.index_cast %n : index to i64
  %width = arith.sitofp %count : i64 to f32
  %sum = arith.addf %x, %residual : !Matrix

  %rows = tensor.empty(%m) : !Rows
  %zeros = linalg.fill ins(%zero : f32) outs(%rows : !Rows) -> !Rows
  %squares = linalg.reduce ins(%sum : !Matrix) outs(%zeros : !Rows) dimensions = [1]
      (%value: bf16, %total: f32) {
    %wide = arith.extf %value : bf16 to f32
    %square = arith.mulf %wide, %wide : f32
    %next = arith.addf %total, %square : f32
    linalg.yield %next : f32
  }

  %empty = tensor.empty(%m, %n) : !Narrow
  %y = linalg.generic
      {indexing_maps = [#all, #row, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%sum, %squares, %w : !Matrix, !Rows, tensor<?xf32>) outs(%empty : !Narrow) {
  ^bb0(%value: bf16, %total: f32, %weight: f32, %unused: f8E4M3FN):
    %mean = arith.divf %total, %width : f32
    %guarded = arith.addf %mean, %epsilon : f32
    %scale = math.rsqrt %guarded : f32
    %wide = arith.extf %value : bf16 to f32
    %unit = arith.mulf %wide, %scale : f32
    %weighted = arith.mulf %unit, %weight : f32
    // Unlike arith.truncf, this saturates.
    %narrow = tile.cast %weighted : f32 -> f8E4M3FN
    linalg.yield %narrow : f8E4M3FN
  } -> !Narrow
  return %sum, %y : !Matrix, !Narrow
}
