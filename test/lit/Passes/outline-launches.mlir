// RUN: gpuc-opt %s --split-input-file --verify-diagnostics --tile-outline-launches --canonicalize | FileCheck %s

// A forall of one trip survives canonicalisation, and takes its constants along.
// CHECK-LABEL: @one_trip(
// CHECK-SAME: %[[OUT:.*]]: memref<64x64xf32> {tile.written}
// CHECK-NOT: tensor
// CHECK: tile.launch grid(%c1) args(%[[OUT]] :
// CHECK: arith.constant dense<1.0
// CHECK: tile.store
func.func @one_trip(%out: memref<64x64xf32>) {
  %ones = arith.constant dense<1.0> : tensor<64x64xf32>
  scf.forall (%i) in (1) {
    tile.store %ones, %out[%i, %i] : tensor<64x64xf32> -> memref<64x64xf32>
  }
  return
}

// -----

// CHECK-LABEL: @stepped(
// CHECK: tile.launch grid(%c3)
// CHECK: ^bb0(%[[POINT:.*]]: index, %{{.*}}: memref
// CHECK: %[[SCALED:.*]] = arith.muli %[[POINT]], %c64
// CHECK: arith.addi %[[SCALED]], %c8
func.func @stepped(%out: memref<?x?xf32>) {
  scf.forall (%i) = (8) to (140) step (64) {
    %ones = arith.constant dense<1.0> : tensor<64x64xf32>
    tile.store %ones, %out[%i, %i] : tensor<64x64xf32> -> memref<?x?xf32>
  }
  return
}

// -----

func.func @nested() {
  scf.forall (%i) in (4) {
    // expected-error @below {{cannot be nested}}
    scf.forall (%j) in (4) {
    }
  }
  return
}

// -----

func.func @in_host_loop(%n: index) {
  scf.for %i = %n to %n step %n {
    // expected-error @below {{cannot stand inside host control flow}}
    scf.forall (%j) in (4) {
    }
  }
  return
}

// -----

func.func @shared_outs(%t: tensor<4xf32>) {
  // expected-error @below {{cannot have 'shared_outs'}}
  %r = scf.forall (%j) in (4) shared_outs(%o = %t) -> tensor<4xf32> {
  }
  return
}
