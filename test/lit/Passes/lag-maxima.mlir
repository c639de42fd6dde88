// RUN: gpuc-opt %s --tile-set-target=target=sm_100a --tile-outline-launches --tile-lag-maxima | FileCheck %s
// RUN: gpuc-opt %s --tile-set-target=target=sm_90a --tile-outline-launches --tile-lag-maxima | FileCheck %s --check-prefix=HOPPER

// HOPPER-NOT: mostly_identity

!T = tensor<128x128xf32>
!H = tensor<128x128xbf16>
!R = tensor<128xf32>

// The shift runs along the columns, and the divisor takes the repair.
// CHECK-LABEL: func.func @columns
// CHECK:         %[[R:.*]]:3 = scf.for {{.*}} iter_args(%[[OLD:.*]] = %[[LOW:.*]], %[[ACC:.*]] = %{{.*}}, %[[SHIFT:.*]] = %[[LOW]])
// CHECK:           %[[MAX:.*]] = arith.maxnumf %[[OLD]]
// CHECK:           arith.subf %[[SHIFT]], %[[MAX]]
// CHECK:           %[[NEAR:.*]] = arith.cmpf olt
// CHECK:           %[[NEXT:.*]] = arith.select %[[NEAR]], %[[SHIFT]], %[[MAX]]
// CHECK:           arith.subf %[[SHIFT]], %[[NEXT]]
// CHECK:           %[[ONE:.*]] = arith.constant dense<1.0
// The first trip has only zeros to rescale.
// CHECK:           arith.cmpi eq
// CHECK:           %[[STAYS:.*]] = arith.ori %[[NEAR]]
// CHECK:           %[[FACTOR:.*]] = arith.select %[[STAYS]], %[[ONE]]
// CHECK:           tile.broadcast %[[FACTOR]]
// CHECK:           arith.mulf %[[ACC]], %{{.*}} {tile.mostly_identity}
// CHECK:           tile.broadcast %[[NEXT]]
// CHECK:           scf.yield %[[MAX]], %{{.*}}, %[[NEXT]]
// CHECK:         arith.subf %[[R]]#2, %[[R]]#0
// CHECK:         %[[REPAIR:.*]] = arith.select
// CHECK:         arith.divf %[[R]]#0, %[[REPAIR]]
// CHECK-NEXT:    tile.broadcast
// CHECK-NEXT:    arith.divf %[[R]]#1
func.func @columns(%in: memref<?x128xf32>, %by: memref<128x128xbf16>, %out: memref<128x128xf32>, %n: index) {
  scf.forall (%i) in (1) {
    %step = arith.constant 128 : index
    %low = arith.constant dense<-1.0e30> : !R
    %zero = arith.constant dense<0.0> : !T
    %v = tile.load %by[%i, %i] : memref<128x128xbf16> -> !H
    %r:2 = scf.for %j = %i to %n step %step iter_args(%old = %low, %acc = %zero) -> (!R, !T) {
      %x = tile.load %in[%j, %i] : memref<?x128xf32> -> !T
      %top = tile.reduce maxnumf %x [0] : !T -> !R
      %max = arith.maxnumf %old, %top : !R
      %drop = arith.subf %old, %max : !R
      %decay = math.exp %drop fastmath<afn> : !R
      %decays = tile.broadcast %decay [0] : !R -> !T
      %kept = arith.mulf %acc, %decays : !T
      %maxes = tile.broadcast %max [0] : !R -> !T
      %gap = arith.subf %x, %maxes fastmath<reassoc> : !T
      %w = math.exp %gap fastmath<afn> : !T
      %p = arith.truncf %w : !T to !H
      %next = tile.mma %v, %p, %kept : !H, !H -> !T
      scf.yield %max, %next : !R, !T
    }
    %divisors = tile.broadcast %r#0 [0] : !R -> !T
    %y = arith.divf %r#1, %divisors : !T
    tile.store %y, %out[%i, %i] : !T -> memref<128x128xf32>
  }
  return
}

// In none of these do the shifts cancel: the MMA sums along them, the decay runs
// across the weights, the weights are squared, or the bases differ.
// CHECK-LABEL: func.func @unsound
// CHECK-NOT:     mostly_identity
func.func @unsound(%in: memref<?x128xf32>, %by: memref<128x128xbf16>, %out: memref<128x128xf32>, %n: index) {
  scf.forall (%i) in (1) {
    %step = arith.constant 128 : index
    %low = arith.constant dense<-1.0e30> : !R
    %zero = arith.constant dense<0.0> : !T
    %v = tile.load %by[%i, %i] : memref<128x128xbf16> -> !H
    %x = tile.load %in[%i, %i] : memref<?x128xf32> -> !T
    %top = tile.reduce maxnumf %x [1] : !T -> !R
    %along:2 = scf.for %j = %i to %n step %step iter_args(%old = %low, %acc = %zero) -> (!R, !T) {
      %max = arith.maxnumf %old, %top : !R
      %drop = arith.subf %old, %max : !R
      %decay = math.exp %drop fastmath<afn> : !R
      %decays = tile.broadcast %decay [0] : !R -> !T
      %kept = arith.mulf %acc, %decays : !T
      %maxes = tile.broadcast %max [0] : !R -> !T
      %gap = arith.subf %x, %maxes fastmath<reassoc> : !T
      %w = math.exp %gap fastmath<afn> : !T
      %p = arith.truncf %w : !T to !H
      %next = tile.mma %p, %v, %kept : !H, !H -> !T
      scf.yield %max, %next : !R, !T
    }
    %across:2 = scf.for %j = %i to %n step %step iter_args(%old = %low, %acc = %along#1) -> (!R, !T) {
      %max = arith.maxnumf %old, %top : !R
      %drop = arith.subf %old, %max : !R
      %decay = math.exp %drop fastmath<afn> : !R
      %decays = tile.broadcast %decay [0] : !R -> !T
      %kept = arith.mulf %acc, %decays : !T
      %maxes = tile.broadcast %max [1] : !R -> !T
      %gap = arith.subf %x, %maxes fastmath<reassoc> : !T
      %w = math.exp %gap fastmath<afn> : !T
      %p = arith.truncf %w : !T to !H
      %next = tile.mma %p, %v, %kept : !H, !H -> !T
      scf.yield %max, %next : !R, !T
    }
    %squared:2 = scf.for %j = %i to %n step %step iter_args(%old = %low, %acc = %across#1) -> (!R, !T) {
      %max = arith.maxnumf %old, %top : !R
      %drop = arith.subf %old, %max : !R
      %decay = math.exp %drop fastmath<afn> : !R
      %decays = tile.broadcast %decay [1] : !R -> !T
      %kept = arith.mulf %acc, %decays : !T
      %maxes = tile.broadcast %max [1] : !R -> !T
      %gap = arith.subf %x, %maxes fastmath<reassoc> : !T
      %w = math.exp %gap fastmath<afn> : !T
      %square = arith.mulf %w, %w : !T
      %p = arith.truncf %square : !T to !H
      %next = tile.mma %p, %v, %kept : !H, !H -> !T
      scf.yield %max, %next : !R, !T
    }
    %bases:2 = scf.for %j = %i to %n step %step iter_args(%old = %low, %acc = %squared#1) -> (!R, !T) {
      %max = arith.maxnumf %old, %top : !R
      %drop = arith.subf %old, %max : !R
      %decay = math.exp2 %drop fastmath<afn> : !R
      %decays = tile.broadcast %decay [1] : !R -> !T
      %kept = arith.mulf %acc, %decays : !T
      %maxes = tile.broadcast %max [1] : !R -> !T
      %gap = arith.subf %x, %maxes fastmath<reassoc> : !T
      %w = math.exp %gap fastmath<afn> : !T
      %p = arith.truncf %w : !T to !H
      %next = tile.mma %p, %v, %kept : !H, !H -> !T
      scf.yield %max, %next : !R, !T
    }
    tile.store %bases#1, %out[%i, %i] : !T -> memref<128x128xf32>
  }
  return
}
