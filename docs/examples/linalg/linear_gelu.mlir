// gelu(x w^T + bias) + residual. All that follows the product runs on its accumulator.

#all = affine_map<(m, n) -> (m, n)>
#column = affine_map<(m, n) -> (n)>
!Matrix = tensor<?x?xbf16>
!Sums = tensor<?x?xf32>

func.func @linear_gelu(%x: !Matrix, %w: !Matrix, %bias: tensor<?xf32>, %residual: !Matrix)
    -> !Matrix {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %half = arith.constant 0.5 : f32
  %root_half = arith.constant 0.70710678 : f32
  %m = tensor.dim %x, %c0 : !Matrix
  %n = tensor.dim %w, %c0 : !Matrix
  %empty = tensor.empty(%m, %n) : !Sums
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !Sums) -> !Sums
  %product = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                       affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : !Matrix, !Matrix) outs(%zeros : !Sums) -> !Sums
  %active = linalg.generic
      {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : !Sums, tensor<?xf32>) outs(%empty : !Sums) {
  ^bb0(%sum: f32, %b: f32, %unused: f32):
    %z = arith.addf %sum, %b : f32
    %scaled = arith.mulf %z, %root_half : f32
    %erf = math.erf %scaled : f32
    %share = math.fma %erf, %half, %half : f32
    %gelu = arith.mulf %z, %share : f32
    linalg.yield %gelu : f32
  } -> !Sums
  %wide = arith.extf %residual : !Matrix to !Sums
  %total = linalg.add ins(%active, %wide : !Sums, !Sums) outs(%empty : !Sums) -> !Sums
  %y = arith.truncf %total : !Sums to !Matrix
  return %y : !Matrix
}
