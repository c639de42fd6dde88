// RUN: gpuc-opt %s --tile-set-target --tile-outline-launches \
// RUN:   --tile-promote-sums --tile-promote-sums | FileCheck %s

!array = memref<?x?xf8E4M3FN>
!tile = tensor<64x160xf8E4M3FN>
!flipped = tensor<160x64xf8E4M3FN>
!sum = tensor<64x64xf32>

// CHECK-LABEL: @sums
func.func @sums(%a: !array, %c: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index

  // Each run is loaded by itself, and summed from zero.
  // CHECK: tile.launch
  // CHECK-NOT: tile.slice
  // CHECK: %[[ACC:.+]] = tile.load {{.*}} -> tensor<64x64xf32>
  // CHECK: %[[ZERO:.+]] = arith.constant dense<0.0
  // CHECK: %[[FIRST:.+]] = tile.mma %{{.+}}, %{{.+}}, %[[ZERO]] : tensor<64x128xf8E4M3FN>
  // CHECK: %[[PART:.+]] = arith.addf %[[ACC]], %[[FIRST]]
  // CHECK-NOT: tile.slice
  // CHECK: %[[REST:.+]] = tile.mma %{{.+}}, %{{.+}}, %[[ZERO]] : tensor<64x32xf8E4M3FN>
  // CHECK: %[[SUM:.+]] = arith.addf %[[PART]], %[[REST]]
  // CHECK: tile.store %[[SUM]]
  scf.forall (%i) in (1) {
    %x = tile.load %a[%c0, %c0] : !array -> !tile
    %y = tile.transpose %x [1, 0] : !tile -> !flipped
    %acc = tile.load %c[%c0, %c0] : memref<?x?xf32> -> !sum
    %sum = tile.mma %x, %y, %acc : !tile, !flipped -> !sum
    tile.store %sum, %c[%c0, %c0] : !sum -> memref<?x?xf32>
  }

  // CHECK: tile.launch
  // CHECK: %[[FAST:.+]] = tile.mma {{.*}} fastmath<afn> : tensor<64x160xf8E4M3FN>
  // CHECK-NEXT: tile.store %[[FAST]]
  scf.forall (%i) in (1) {
    %x = tile.load %a[%c0, %c0] : !array -> !tile
    %y = tile.transpose %x [1, 0] : !tile -> !flipped
    %acc = tile.load %c[%c0, %c0] : memref<?x?xf32> -> !sum
    %sum = tile.mma %x, %y, %acc fastmath<afn> : !tile, !flipped -> !sum
    tile.store %sum, %c[%c0, %c0] : !sum -> memref<?x?xf32>
  }
  return
}
