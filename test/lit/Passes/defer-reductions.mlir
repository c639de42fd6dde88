// RUN: gpuc-opt %s --tile-set-target --tile-outline-launches --tile-assign-layouts \
// RUN:   --tile-defer-reductions | FileCheck %s

// Each of 128 threads has two runs of 4 elements. The scalar start stays apart
// from their sums, and decays as they do.
// CHECK-LABEL: func.func @decaying_sum
// CHECK:         %[[LOOP:.*]]:2 = scf.for {{.*}} -> (tensor<4x32xf32, #{{.*}}>, f32)
// CHECK:           %[[DIGITS:.*]] = tile.reshape {{.*}} -> tensor<2x4x32x4xf32
// CHECK-NEXT:      %[[OWN:.*]] = tile.reduce add %[[DIGITS]] [0, 3]
// CHECK:           %[[PARTS:.*]] = math.fma %{{.*}}, %{{.*}}, %[[OWN]]
// CHECK-NEXT:      %[[REST:.*]] = arith.mulf {{.*}} : f32
// CHECK-NEXT:      scf.yield %[[PARTS]], %[[REST]]
// CHECK:         %[[ALL:.*]] = tile.reduce add %[[LOOP]]#0 [0, 1]
// CHECK-NEXT:    %[[SUM:.*]] = tensor.extract %[[ALL]][]
// CHECK-NEXT:    %[[TOTAL:.*]] = arith.addf %[[SUM]], %[[LOOP]]#1
// CHECK-NEXT:    tile.store %[[TOTAL]]
func.func @decaying_sum(%in: memref<?xf32>, %out: memref<1xf32>, %n: index, %start: f32, %decay: f32) {
  %step = arith.constant 1024 : index
  scf.forall (%i) in (1) {
    %total = scf.for %j = %i to %n step %step iter_args(%old = %start) -> f32 {
      %x = tile.load %in[%j] : memref<?xf32> -> tensor<1024xf32>
      %all = tile.reduce add %x [0] : tensor<1024xf32> -> tensor<f32>
      %sum = tensor.extract %all[] : tensor<f32>
      %new = math.fma %old, %decay, %sum fastmath<reassoc> : f32
      scf.yield %new : f32
    }
    tile.store %total, %out[%i] : f32 -> memref<1xf32>
  }
  return
}

// CHECK-LABEL: func.func @read_in_the_loop
// CHECK-NOT:     tile.reshape
func.func @read_in_the_loop(%in: memref<?xi32>, %out: memref<?xi32>, %n: index, %start: i32) {
  %step = arith.constant 1024 : index
  scf.forall (%i) in (1) {
    %most = scf.for %j = %i to %n step %step iter_args(%old = %start) -> i32 {
      %x = tile.load %in[%j] : memref<?xi32> -> tensor<1024xi32>
      %all = tile.reduce maxsi %x [0] : tensor<1024xi32> -> tensor<i32>
      %own = tensor.extract %all[] : tensor<i32>
      %new = arith.maxsi %old, %own : i32
      tile.store %new, %out[%j] : i32 -> memref<?xi32>
      scf.yield %new : i32
    }
  }
  return
}
