// RUN: gpuc-opt %s --tile-set-target --tile-outline-launches --tile-assign-layouts \
// RUN:   --tile-fold-exponentials | FileCheck %s

!T = tensor<4x1024xf32>

// What was loaded may be a huge filler, so its product is rounded as written.
// All else but the FMA and the power is done once for each row.
// CHECK-LABEL: func.func @by_row
// CHECK:         %[[X:.*]] = arith.mulf {{.*}} : tensor<4x1024xf32
// CHECK-NOT:     arith.{{.*}} : tensor<4x1024xf32
// CHECK:         %[[E:.*]] = math.fma %[[X]],
// CHECK-NEXT:    math.exp2 %[[E]] fastmath<afn>
func.func @by_row(%data: memref<4x1024xf32>, %rows: memref<4xf32>) {
  scf.forall (%i) in (1) {
    %x = tile.load %data[%i, %i] : memref<4x1024xf32> -> !T
    %m = tile.load %rows[%i] : memref<4xf32> -> tensor<4xf32>
    %c = math.absf %m : tensor<4xf32>
    %ms = tile.broadcast %m [1] : tensor<4xf32> -> !T
    %cs = tile.broadcast %c [1] : tensor<4xf32> -> !T
    %scaled = arith.mulf %cs, %x fastmath<reassoc> : !T
    %shifted = arith.subf %scaled, %ms fastmath<reassoc> : !T
    %y = math.exp %shifted fastmath<afn> : !T
    tile.store %y, %data[%i, %i] : !T -> memref<4x1024xf32>
  }
  return
}

// The first two lack a flag. The third has too few elements for each shift.
// CHECK-LABEL: func.func @left_alone
// CHECK-COUNT-3: math.exp %
func.func @left_alone(%data: memref<4x1024xf32>, %columns: memref<1024xf32>, %m: f32) {
  scf.forall (%i) in (1) {
    %x = tile.load %data[%i, %i] : memref<4x1024xf32> -> !T
    %ms = tensor.splat %m : !T
    %0 = arith.subf %x, %ms : !T
    %1 = math.exp %0 fastmath<fast> : !T
    %2 = arith.subf %1, %ms fastmath<fast> : !T
    %3 = math.exp %2 fastmath<reassoc> : !T
    %n = tile.load %columns[%i] : memref<1024xf32> -> tensor<1024xf32>
    %ns = tile.broadcast %n [0] : tensor<1024xf32> -> !T
    %4 = arith.subf %3, %ns fastmath<fast> : !T
    %5 = math.exp %4 fastmath<fast> : !T
    tile.store %5, %data[%i, %i] : !T -> memref<4x1024xf32>
  }
  return
}

// Without a shift, log2(e) joins a factor, which a mask of infinities does not hide.
// CHECK-LABEL: func.func @by_factor
// CHECK:         %[[K:.*]] = tensor.splat
// CHECK:         %[[X:.*]] = arith.mulf %{{.*}}, %[[K]]
// CHECK:         %[[E:.*]] = arith.select %{{.*}}, %[[X]],
// CHECK-NEXT:    math.exp2 %[[E]] fastmath<afn>
func.func @by_factor(%data: memref<4x1024xf32>, %c: f32, %shown: i1) {
  scf.forall (%i) in (1) {
    %x = tile.load %data[%i, %i] : memref<4x1024xf32> -> !T
    %cs = tensor.splat %c : !T
    %scaled = arith.mulf %x, %cs fastmath<reassoc> : !T
    %hidden = arith.constant dense<0xFF800000> : !T
    %masked = arith.select %shown, %scaled, %hidden : !T
    %y = math.exp %masked fastmath<afn> : !T
    tile.store %y, %data[%i, %i] : !T -> memref<4x1024xf32>
  }
  return
}
