// RUN: gpuc-opt %s -canonicalize -cse | FileCheck %s

!t = tensor<4x8xf32>

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: !t) -> !t {
  %0 = tile.broadcast %x [] : !t -> !t
  %1 = tile.reshape %0 : !t -> !t
  %2 = tile.transpose %1 [0, 1] : !t -> !t
  %3 = tile.slice %2[0, 0] : !t -> !t
  %4 = tile.insert %3 into %x[0, 0] : !t into !t
  %5 = tile.concatenate %4 [1] : !t -> !t
  %6 = tile.bitcast %5 : !t -> !t
  %7 = tile.cast %6 : !t -> !t
  %8 = tile.reduce add %7 [] : !t -> !t
  return %8 : !t
}

// CHECK-LABEL: @inverses
// CHECK-NEXT: return %arg0
func.func @inverses(%x: !t, %y: tensor<8x8xf32>, %i: index) -> !t {
  %0 = tile.transpose %x [1, 0] : !t -> tensor<8x4xf32>
  %1 = tile.transpose %0 [1, 0] : tensor<8x4xf32> -> !t
  %2 = tile.reshape %1 : !t -> tensor<32xf32>
  %3 = tile.reshape %2 : tensor<32xf32> -> tensor<4x1x8xf32>
  %4 = tile.scan add %3 [1] : tensor<4x1x8xf32>
  %5 = tile.reshape %4 : tensor<4x1x8xf32> -> !t
  %6 = tile.bitcast %5 : !t -> tensor<4x64xi4>
  %7 = tile.bitcast %6 : tensor<4x64xi4> -> !t
  %8 = tile.insert %7 into %y[%i, 0] : !t into tensor<8x8xf32>
  %9 = tile.slice %8[%i, 0] : tensor<8x8xf32> -> !t
  return %9 : !t
}

// CHECK-LABEL: @splat
// CHECK-NEXT: arith.constant dense<2.000000e+00> : tensor<2x3xf32>
// CHECK-NEXT: return
func.func @splat() -> tensor<2x3xf32> {
  %c = arith.constant dense<2.0> : tensor<4xf32>
  %0 = tile.broadcast %c [1] : tensor<4xf32> -> !t
  %1 = tile.transpose %0 [1, 0] : !t -> tensor<8x4xf32>
  %2 = tile.slice %1[1, 1] : tensor<8x4xf32> -> tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}

// An offset that lies outside stays a value, as its code may never run.
// CHECK-LABEL: @offsets
// CHECK: tile.slice %arg0[3, 0]
// CHECK: tile.slice %arg0[%c4, 0]
func.func @offsets(%x: !t) -> (tensor<1x8xf32>, tensor<1x8xf32>) {
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %0 = tile.slice %x[%c3, 0] : !t -> tensor<1x8xf32>
  %1 = tile.slice %x[%c4, 0] : !t -> tensor<1x8xf32>
  return %0, %1 : tensor<1x8xf32>, tensor<1x8xf32>
}

#a = #tile.layout<lane = [(4, 1, 0)] -> [4]>
#b = #tile.layout<register = [(4, 1, 0)] -> [4]>

// CHECK-LABEL: @lookalikes
// CHECK-NEXT: tile.transpose
// CHECK-NEXT: tile.cast
// CHECK-NEXT: tile.transpose
func.func @lookalikes(%x: tensor<4x4xi8>, %y: tensor<4xi8, #a>) -> (tensor<4x4xi8>, tensor<4xi8, #b>) {
  %0 = tile.transpose %x [1, 0] : tensor<4x4xi8> -> tensor<4x4xi8>
  %1 = tile.cast %0 : tensor<4x4xi8> -> unsigned tensor<4x4xi8>
  %2 = tile.transpose %y [0] : tensor<4xi8, #a> -> tensor<4xi8, #b>
  return %1, %2 : tensor<4x4xi8>, tensor<4xi8, #b>
}

// Unused ops go unless they have effects, and a load repeats after an atomic.
// CHECK-LABEL: @effects
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.atomic
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.print
// CHECK-NEXT: tile.assert
// CHECK-NEXT: return
func.func @effects(%m: memref<i32>, %flag: memref<i32>, %x: tensor<4xi32>, %b: i1) -> (i32, i32) {
  %0 = tile.load %m[] : memref<i32> -> i32
  %1 = tile.atomic add %0, %flag[] order acquire : i32, memref<i32>[] -> i32
  %2 = tile.load %m[] : memref<i32> -> i32
  %3 = tile.gather %m[] mask %b : memref<i32>[] -> i32
  %4 = tile.reduce %x [0] : tensor<4xi32> -> tensor<i32> {
  ^bb0(%p: i32, %q: i32):
    %r = arith.addi %p, %q : i32
    tile.yield %r : i32
  }
  tile.print "here"
  tile.assert %b, "holds" : i1
  return %0, %2 : i32, i32
}
