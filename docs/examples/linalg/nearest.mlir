// For each point, the nearest centre and the square of its distance, as in k-means.
// That is |p|^2 - 2 p.c + |c|^2, so most of the work is a matrix product.

#all = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>
#column = affine_map<(m, n) -> (n)>
!Points = tensor<?x?xf16>
!Products = tensor<?x?xf32>
!Vector = tensor<?xf32>
!Places = tensor<?xi32>

func.func private @norms(%points: !Points) -> !Vector {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %count = tensor.dim %points, %c0 : !Points
  %zeros = tensor.splat %zero[%count] : !Vector
  %norms = linalg.contract indexing_maps = [#all, #all, #row]
      ins(%points, %points : !Points, !Points) outs(%zeros : !Vector) -> !Vector
  return %norms : !Vector
}

func.func @nearest(%points: !Points, %centres: !Points) -> (!Vector, !Places) {
  %c0 = arith.constant 0 : index
  %none = arith.constant -1 : i32
  %zero = arith.constant 0.0 : f32
  %minus_two = arith.constant -2.0 : f32
  %infinity = arith.constant 0x7F800000 : f32
  %m = tensor.dim %points, %c0 : !Points
  %n = tensor.dim %centres, %c0 : !Points
  %point_norms = func.call @norms(%points) : (!Points) -> !Vector
  %centre_norms = func.call @norms(%centres) : (!Points) -> !Vector
  %zeros = tensor.splat %zero[%m, %n] : !Products
  %products = linalg.contract
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                       affine_map<(m, n, k) -> (m, n)>]
      ins(%points, %centres : !Points, !Points) outs(%zeros : !Products) -> !Products

  %far = tensor.splat %infinity[%m] : !Vector
  %nowhere = tensor.splat %none[%m] : !Places
  %distances, %places = linalg.generic
      {indexing_maps = [#all, #row, #column, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%products, %point_norms, %centre_norms : !Products, !Vector, !Vector)
      outs(%far, %nowhere : !Vector, !Places) {
  ^bb0(%product: f32, %p: f32, %c: f32, %best: f32, %best_place: i32):
    %norms = arith.addf %p, %c : f32
    %distance = math.fma %product, %minus_two, %norms : f32
    %centre = linalg.index 1 : index
    %place = arith.index_cast %centre : index to i32
    %is_nearer = arith.cmpf olt, %distance, %best : f32
    %least = arith.select %is_nearer, %distance, %best : f32
    %least_place = arith.select %is_nearer, %place, %best_place : i32
    linalg.yield %least, %least_place : f32, i32
  } -> (!Vector, !Places)
  return %distances, %places : !Vector, !Places
}
