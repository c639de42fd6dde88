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

// -----

// A view that only fixes leading dimensions has its parent's bounds. Any other stays.
// CHECK-LABEL: @whole_views(
// CHECK: %[[X:.*]] = tile.load {{.*}} : memref<?x?x64xf32> ->
// CHECK: tile.store %[[X]], {{.*}} -> memref<?x64xf32, strided<[64, 1], offset: ?>>
func.func @whole_views(%in: memref<?x?x64xf32>, %out: memref<?x?x64xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %in, %c1 : memref<?x?x64xf32>
  scf.forall (%b) in (2) {
    %from = memref.subview %in[%b, 0, 0] [1, %rows, 64] [1, 1, 1]
        : memref<?x?x64xf32> to memref<?x64xf32, strided<[64, 1], offset: ?>>
    %to = memref.subview %out[%b, 0, 0] [1, %rows, 64] [1, 1, 1]
        : memref<?x?x64xf32> to memref<?x64xf32, strided<[64, 1], offset: ?>>
    %x = tile.load %from[%c0, %c0] : memref<?x64xf32, strided<[64, 1], offset: ?>> -> tensor<8x64xf32>
    tile.store %x, %to[%c0, %c0] : tensor<8x64xf32> -> memref<?x64xf32, strided<[64, 1], offset: ?>>
  }
  return
}
