// RUN: gpuc-opt %s --tile-inline-calls --split-input-file --verify-diagnostics | FileCheck %s

// Nothing is folded, and a launch of one trip stays a launch.
// CHECK-LABEL: func.func @root
// CHECK:         scf.forall
// CHECK:           %[[ONE:.*]] = arith.constant 1
// CHECK:           %[[TWO:.*]] = arith.addi %[[ONE]], %[[ONE]]
// CHECK:           %[[FOUR:.*]] = arith.addi %[[TWO]], %[[TWO]]
// CHECK:           tile.store %[[FOUR]]
func.func @root(%out: memref<1xi32>) {
  call @launch(%out) : (memref<1xi32>) -> ()
  return
}

func.func private @launch(%out: memref<1xi32>) {
  scf.forall (%i) in (1) {
    %one = arith.constant 1 : i32
    %two = func.call @double(%one) : (i32) -> i32
    %four = func.call @double(%two) : (i32) -> i32
    tile.store %four, %out[%i] : i32 -> memref<1xi32>
  }
  return
}

func.func private @double(%x: i32) -> i32 {
  %sum = arith.addi %x, %x : i32
  return %sum : i32
}

// -----

func.func @root() {
  // expected-error @+1 {{cannot call 'blocks': its body must be one block}}
  call @blocks() : () -> ()
  return
}

func.func private @blocks() {
  cf.br ^next
^next:
  return
}
