// RUN: gpuc-opt %s --tile-outline-launches --tile-infer-no-wrap | FileCheck %s

!T = tensor<200xindex>

// CHECK-LABEL: func.func @sums
// CHECK:         scf.for
// CHECK:           %[[AT:.*]] = arith.addi {{.*}} overflow<nsw> : tensor<200xindex>
// CHECK:           arith.muli %[[AT]], %[[AT]] : tensor<200xindex>
// CHECK:           arith.subi %[[AT]], %{{[a-z0-9_]*}} : tensor<200xindex>
// CHECK:           arith.addi %[[NARROW:[a-z0-9_]*]], %[[NARROW]] : tensor<200xi32>
// CHECK:           arith.addi %[[SMALL:[a-z0-9_]*]], %[[SMALL]] overflow<nsw> : tensor<200xi16>
// CHECK:           arith.muli %[[SMALL]], %[[SMALL]] : tensor<200xi16>
func.func @sums(%array: memref<?xf32>, %any: index) {
  %c0 = arith.constant 0 : index
  %step = arith.constant 200 : index
  %n = memref.dim %array, %c0 : memref<?xf32>
  scf.forall (%i) in (1) {
    scf.for %j = %c0 to %n step %step {
      %js = tensor.splat %j : !T
      %iota = tile.iota : !T
      %at = arith.addi %js, %iota : !T
      %square = arith.muli %at, %at : !T
      %anys = tensor.splat %any : !T
      %far = arith.subi %at, %anys : !T
      %narrow = arith.index_cast %at : !T to tensor<200xi32>
      %twice = arith.addi %narrow, %narrow : tensor<200xi32>
      %small = tile.iota : tensor<200xi16>
      %sum = arith.addi %small, %small : tensor<200xi16>
      %product = arith.muli %small, %small : tensor<200xi16>
      tile.print "{} {} {} {} {}", %square, %far, %twice, %sum, %product
          : !T, !T, tensor<200xi32>, tensor<200xi16>, tensor<200xi16>
    }
  }
  return
}
