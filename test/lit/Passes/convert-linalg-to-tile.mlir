// RUN: gpuc-opt %s --gpuc-fusion | FileCheck %s
// RUN: gpuc-opt %s --gpuc-fusion=dependent-reductions=false | FileCheck %s --check-prefix=APART
// RUN: gpuc compile %s --emit tile | gpuc compile - --emit ptx | FileCheck %s --check-prefix=AGAIN
// RUN: gpuc explain %s --entry scale_both_ways | FileCheck %s --check-prefix=EXPLAIN

// AGAIN: .entry heads_kernel

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>

// A reshape of dynamic extents is a change of index: no copy and no gather.
// CHECK-LABEL: func @heads
// CHECK-SAME:    %{{.*}}: memref<?x64xf32> {tile.name = "result"}
// CHECK:         cf.assert
// CHECK-NOT:     memref.alloc
// CHECK:         scf.forall
// CHECK-NOT:     tile.gather
// CHECK:         tile.mma {{.*}} : tensor<128x64xf16>, tensor<64x64xf16>
// CHECK-NOT:     scf.forall
// CHECK:         return
func.func @heads(%x: tensor<?x?x64xf16>, %w: tensor<64x64xf16>, %y: tensor<?x64xf32>)
    -> tensor<?x64xf32> {
  %rows = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x?x64xf16> into tensor<?x64xf16>
  %z = linalg.matmul ins(%rows, %w : tensor<?x64xf16>, tensor<64x64xf16>)
      outs(%y : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %z : tensor<?x64xf32>
}

// The maximum and the sum share a loop, and a second one stores.
// CHECK-LABEL: func @long_rows
// CHECK-COUNT-2: scf.for %
// CHECK-NOT:     scf.for %
// CHECK:         return
// APART-LABEL: func @long_rows
// APART-COUNT-3: scf.for %
// APART:         return
func.func @long_rows(%x: tensor<512x65536xf32>) -> tensor<512x65536xf32> {
  %empty = tensor.empty() : tensor<512x65536xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<512x65536xf32>)
      outs(%empty : tensor<512x65536xf32>) -> tensor<512x65536xf32>
  return %y : tensor<512x65536xf32>
}

// EXPLAIN:      Fusion of @scale_both_ways
// EXPLAIN:      Group 1: 1 op, at line [[#SUMS:]]
// EXPLAIN:      Group 2: 2 ops
// EXPLAIN-NEXT:   It moves {{[0-9,]+}} bytes and saves {{[0-9,]+}} bytes.
// EXPLAIN:        It reads the result of line [[#SUMS]] (16,384 bytes) from memory: to compute it
func.func @scale_both_ways(%x: tensor<4096x4096xf32>, %start: tensor<4096xf32>)
    -> tensor<4096x4096xf32> {
  %rows = linalg.reduce {arith.addf} ins(%x : tensor<4096x4096xf32>)
      outs(%start : tensor<4096xf32>) dimensions = [1]
  %columns = linalg.reduce {arith.addf} ins(%x : tensor<4096x4096xf32>)
      outs(%start : tensor<4096xf32>) dimensions = [0]
  %y = linalg.generic
      {indexing_maps = [#row, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%rows, %columns : tensor<4096xf32>, tensor<4096xf32>) outs(%x : tensor<4096x4096xf32>) {
  ^bb0(%r: f32, %c: f32, %old: f32):
    %scale = arith.mulf %r, %c : f32
    %new = arith.divf %old, %scale : f32
    linalg.yield %new : f32
  } -> tensor<4096x4096xf32>
  return %y : tensor<4096x4096xf32>
}
