// RUN: gpuc-opt %s --tile-outline-launches --tile-add-variants --tile-fold-scales | FileCheck %s

!T = tensor<64x64xf32>
!H = tensor<64x64xf16>

// Only the fast variant takes the factor out of the minimum and the mask.
// CHECK-LABEL: func.func @argument
// CHECK:         cf.assert {{.*}} must lie between 2^-40 and 2^40" {tile.assumption}
// CHECK-NEXT:    tile.launch grid
// CHECK:           %[[D:.*]] = tile.mma
// CHECK:           %[[X:.*]] = arith.select %{{.*}}, %{{.*}}, %[[D]]
// CHECK:           %[[SCALED:.*]] = arith.mulf %[[X]]
// CHECK:           %[[LEAST:.*]] = tile.reduce minnumf %[[X]]
// CHECK:           arith.mulf %[[LEAST]]
// CHECK:           arith.subf %[[SCALED]]
// CHECK:         tile.launch fallback
// CHECK:           arith.mulf
// CHECK:           %[[X:.*]] = arith.select
// CHECK-NEXT:      tile.reduce minnumf %[[X]]
func.func @argument(%in: memref<64x64xf16>, %hide: memref<64x64xi1>, %out: memref<64x64xf32>, %c: f32) {
  scf.forall (%i) in (1) {
    %a = tile.load %in[%i, %i] : memref<64x64xf16> -> !H
    %mask = tile.load %hide[%i, %i] : memref<64x64xi1> -> tensor<64x64xi1>
    %far = arith.constant dense<0x7F800000> : !T
    %zero = arith.constant dense<0.0> : !T
    %d = tile.mma %a, %a, %zero : !H, !H -> !T
    %cs = tensor.splat %c : !T
    %scaled = arith.mulf %d, %cs fastmath<reassoc> : !T
    %x = arith.select %mask, %far, %scaled : tensor<64x64xi1>, !T
    %least = tile.reduce minnumf %x [0] : !T -> tensor<64xf32>
    %leasts = tile.broadcast %least [0] : tensor<64xf32> -> !T
    %y = arith.subf %x, %leasts : !T
    tile.store %y, %out[%i, %i] : !T -> memref<64x64xf32>
  }
  return
}

// A launch that memory bounds assumes nothing, but a constant's sign is known.
// CHECK-LABEL: func.func @light
// CHECK-NOT:     tile.assumption
// CHECK:         %[[X:.*]] = tile.load
// CHECK:         %[[UNKNOWN:.*]] = arith.mulf %[[X]]
// CHECK:         tile.reduce maxnumf %[[UNKNOWN]]
// CHECK:         %[[SIX:.*]] = arith.constant 6.0
// CHECK:         %[[MAX:.*]] = tile.reduce maximumf %[[X]]
// CHECK-NEXT:    %[[SIXES:.*]] = tensor.splat %[[SIX]]
// CHECK-NEXT:    arith.mulf %[[MAX]], %[[SIXES]]
// CHECK:         %[[UNFLAGGED:.*]] = arith.mulf %[[X]]
// CHECK-NEXT:    tile.reduce maxnumf %[[UNFLAGGED]]
// CHECK:         tile.launch fallback
func.func @light(%in: memref<64x64xf32>, %out: memref<64xf32>, %c: f32) {
  scf.forall (%i) in (1) {
    %x = tile.load %in[%i, %i] : memref<64x64xf32> -> !T
    %cs = tensor.splat %c : !T
    %unknown = arith.mulf %x, %cs fastmath<fast> : !T
    %0 = tile.reduce maxnumf %unknown [1] : !T -> tensor<64xf32>
    tile.store %0, %out[%i] : tensor<64xf32> -> memref<64xf32>

    %three = arith.constant dense<3.0> : !T
    %half = arith.constant dense<0.5> : !T
    %thrice = arith.mulf %three, %x fastmath<fast> : !T
    %known = arith.divf %thrice, %half fastmath<fast> : !T
    %1 = tile.reduce maximumf %known [1] : !T -> tensor<64xf32>
    tile.store %1, %out[%i] : tensor<64xf32> -> memref<64xf32>

    %unflagged = arith.mulf %x, %three : !T
    %2 = tile.reduce maxnumf %unflagged [1] : !T -> tensor<64xf32>
    tile.store %2, %out[%i] : tensor<64xf32> -> memref<64xf32>
  }
  return
}

// CHECK-LABEL: func.func @reciprocal
// CHECK:         %[[R:.*]] = arith.divf {{.*}} : tensor<64xf32>
// CHECK-NEXT:    %[[RS:.*]] = tile.broadcast %[[R]] [1]
// CHECK-NEXT:    %[[Y:.*]] = arith.mulf %{{.*}}, %[[RS]]
// CHECK-NEXT:    arith.divf %[[Y]], {{.*}} : tensor<64x64xf32>
func.func @reciprocal(%in: memref<64xf32>, %out: memref<64x64xf32>) {
  scf.forall (%i) in (1) {
    %x = tile.load %out[%i, %i] : memref<64x64xf32> -> !T
    %d = tile.load %in[%i] : memref<64xf32> -> tensor<64xf32>
    %ds = tile.broadcast %d [1] : tensor<64xf32> -> !T
    %y = arith.divf %x, %ds fastmath<arcp> : !T
    %z = arith.divf %y, %ds : !T
    tile.store %z, %out[%i, %i] : !T -> memref<64x64xf32>
  }
  return
}
