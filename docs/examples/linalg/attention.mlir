// Causal attention, softmax(q k^T / sqrt(128)) v, on arrays of [heads, length, 128].
// It is written with the whole matrix of scores, which the kernel never stores.

#all = affine_map<(h, m, n) -> (h, m, n)>
!Heads = tensor<?x?x128xbf16>
!Sums = tensor<?x?x128xf32>
!Scores = tensor<?x?x?xf32>
!Weights = tensor<?x?x?xbf16>

func.func @attention(%q: !Heads, %k: !Heads, %v: !Heads) -> !Heads {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %scale = arith.constant 0.088388348 : f32
  %minus_infinity = arith.constant 0xFF800000 : f32
  %heads = tensor.dim %q, %c0 : !Heads
  %m = tensor.dim %q, %c1 : !Heads
  %n = tensor.dim %k, %c1 : !Heads

  %empty = tensor.empty(%heads, %m, %n) : !Scores
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !Scores) -> !Scores
  %scores = linalg.contract
      indexing_maps = [affine_map<(h, m, n, d) -> (h, m, d)>, affine_map<(h, m, n, d) -> (h, n, d)>,
                       affine_map<(h, m, n, d) -> (h, m, n)>]
      ins(%q, %k : !Heads, !Heads) outs(%zeros : !Scores) -> !Scores
  %masked = linalg.generic
      {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%scores : !Scores) outs(%empty : !Scores) {
  ^bb0(%score: f32, %unused: f32):
    %query = linalg.index 1 : index
    %key = linalg.index 2 : index
    %is_visible = arith.cmpi sle, %key, %query : index
    %scaled = arith.mulf %score, %scale : f32
    %kept = arith.select %is_visible, %scaled, %minus_infinity : f32
    linalg.yield %kept : f32
  } -> !Scores
  %shares = linalg.softmax dimension(2) ins(%masked : !Scores) outs(%empty : !Scores) -> !Scores
  %weights = arith.truncf %shares : !Scores to !Weights

  %start = tensor.splat %zero[%heads, %m] : !Sums
  %sums = linalg.batch_matmul ins(%weights, %v : !Weights, !Heads) outs(%start : !Sums) -> !Sums
  %o = arith.truncf %sums : !Sums to !Heads
  return %o : !Heads
}
