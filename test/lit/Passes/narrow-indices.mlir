// RUN: gpuc-opt %s --pipe-narrow-indices | FileCheck %s

// Only a launch with a fallback may ask for small extents.
// CHECK-LABEL: func.func @variants
// CHECK:         pipe.require {{.*}} bounds a loop must be at most 2146435072
// CHECK-NEXT:    tile.launch
// CHECK:           scf.for {{.*}} : i32 {
// CHECK-NOT:     pipe.require
// CHECK:         tile.launch fallback
// CHECK:           scf.for {{.*}} step %c64 {
func.func @variants(%array: memref<?xf32>) {
  %first = arith.constant 0 : index
  %n = memref.dim %array, %first : memref<?xf32>
  tile.launch persistent grid(%n) args(%n : index) {
  ^bb0(%cta: index, %end: index):
    %c64 = arith.constant 64 : index
    scf.for %i = %cta to %end step %c64 {
    }
  }
  tile.launch fallback persistent grid(%n) args(%n : index) {
  ^bb0(%cta: index, %end: index):
    %c64 = arith.constant 64 : index
    scf.for %i = %cta to %end step %c64 {
    }
  }
  return
}

// The last step passes 2^31, but not 2^32.
// CHECK-LABEL: func.func @points
// CHECK-NOT:     pipe.require
// CHECK:         scf.for unsigned {{.*}} : i32 {
func.func @points(%any: index) {
  %limit = arith.constant 2147483648 : index
  %n = arith.minui %any, %limit : index
  tile.launch persistent grid(%n) args(%n : index) {
  ^bb0(%cta: index, %end: index):
    scf.for %i = %cta to %end step %end {
    }
  }
  return
}
