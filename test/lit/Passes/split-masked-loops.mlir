// RUN: gpuc-opt %s --tile-set-target --tile-outline-launches --tile-add-variants \
// RUN:   --tile-assign-layouts --tile-split-masked-loops --tile-split-masked-loops | FileCheck %s

!T = tensor<1024xindex>
!Mask = tensor<1024xi1>

// The general variant stays whole, and a second run changes nothing.
// CHECK-LABEL: func.func @masked_end
// CHECK:         scf.for %{{.*}} = %{{.*}} to %[[END:.*]] step
// CHECK-NOT:       {{cmpi|mask}}
// CHECK:         scf.for %{{.*}} = %[[END]] to
// CHECK:           tile.scatter {{.*}} mask
// CHECK-NOT:     scf.for
// CHECK:         tile.launch fallback
// CHECK:         scf.for
// CHECK-NOT:     scf.for
func.func @masked_end(%out: memref<?xindex>, %n: index) {
  %step = arith.constant 1024 : index
  scf.forall (%i) in (1) {
    scf.for %j = %i to %n step %step {
      %js = tensor.splat %j : !T
      %iota = tile.iota : !T
      %at = arith.addi %js, %iota : !T
      %ns = tensor.splat %n : !T
      %inside = arith.cmpi slt, %at, %ns : !T
      tile.scatter %js, %out[%at] mask %inside : !T -> memref<?xindex>[!T]
    }
  }
  return
}

// Two rounds of two copies cover three ranges. The filler comes first here, so
// the comparisons are false where nothing is hidden.
// CHECK-LABEL: func.func @masked_ends
// CHECK:         scf.for %{{.*}} = %c0{{.*}} to %c2{{.*}} step
// CHECK:           scf.for
// CHECK-NOT:         {{cmpi|select}}
// CHECK:           scf.for
// CHECK:             arith.select {{.*}} : tensor<1024xi1
// CHECK-NOT:     scf.for
// CHECK:         tile.launch fallback
func.func @masked_ends(%out: memref<?xindex>, %n: index, %low: index, %high: index) {
  %step = arith.constant 1024 : index
  scf.forall (%i) in (1) {
    scf.for %j = %i to %n step %step {
      %js = tensor.splat %j : !T
      %iota = tile.iota : !T
      %at = arith.addi %js, %iota : !T
      %lows = tensor.splat %low : !T
      %highs = tensor.splat %high : !T
      %early = arith.cmpi slt, %at, %lows : !T
      %late = arith.cmpi sgt, %at, %highs : !T
      %outside = arith.ori %early, %late : !Mask
      %filler = arith.constant dense<-1> : !T
      %x = arith.select %outside, %filler, %at : !Mask, !T
      tile.store %x, %out[%j] : !T -> memref<?xindex>
    }
  }
  return
}
