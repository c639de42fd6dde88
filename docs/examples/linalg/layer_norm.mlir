// (x - mean) / sqrt(variance + epsilon) * w + b, by rows.

#all = affine_map<(m, n) -> (m, n)>
#column = affine_map<(m, n) -> (n)>
!Matrix = tensor<?x?xf32>
!Vector = tensor<?xf32>

// The mean of each row, repeated along it.
func.func private @means(%x: !Matrix) -> !Matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : !Matrix
  %n = tensor.dim %x, %c1 : !Matrix
  %count = arith.index_cast %n : index to i64
  %width = arith.sitofp %count : i64 to f32
  %zeros = tensor.splat %zero[%m] : !Vector
  %widths = tensor.splat %width[%m] : !Vector
  %sums = linalg.reduce { arith.addf } ins(%x : !Matrix) outs(%zeros : !Vector) dimensions = [1]
  %means = arith.divf %sums, %widths : !Vector
  %repeated = linalg.broadcast ins(%means : !Vector) outs(%x : !Matrix) dimensions = [1]
  return %repeated : !Matrix
}

func.func @layer_norm(%x: !Matrix, %w: !Vector, %b: !Vector, %epsilon: f32) -> !Matrix {
  %means = func.call @means(%x) : (!Matrix) -> !Matrix
  %centred = arith.subf %x, %means : !Matrix
  %squares = arith.mulf %centred, %centred : !Matrix
  %variances = func.call @means(%squares) : (!Matrix) -> !Matrix
  %y = linalg.generic
      {indexing_maps = [#all, #all, #column, #column, #all],
       iterator_types = ["parallel", "parallel"]}
      ins(%centred, %variances, %w, %b : !Matrix, !Matrix, !Vector, !Vector) outs(%x : !Matrix) {
  ^bb0(%value: f32, %variance: f32, %weight: f32, %bias: f32, %unused: f32):
    %guarded = arith.addf %variance, %epsilon : f32
    %scale = math.rsqrt %guarded : f32
    %unit = arith.mulf %value, %scale : f32
    %result = math.fma %unit, %weight, %bias : f32
    linalg.yield %result : f32
  } -> !Matrix
  return %y : !Matrix
}
