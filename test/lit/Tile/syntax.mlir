// RUN: gpuc-opt %s | gpuc-opt | FileCheck %s
// RUN: gpuc-opt %s -mlir-print-op-generic | gpuc-opt | FileCheck %s

// CHECK-LABEL: @memory
func.func @memory(%m: memref<?x?xf32>, %i: index, %s: f32, %r: tensor<4xi32>, %k: tensor<4xi1>, %b: i1) {
  // CHECK: tile.load %arg0[%arg1, %arg1] pad %arg2 : memref<?x?xf32> -> tensor<4x96xf32>
  %x = tile.load %m[%i, %i] pad %s : memref<?x?xf32> -> tensor<4x96xf32>
  // CHECK: tile.store %arg2, %arg0[%arg1, %arg1] : f32 -> memref<?x?xf32>
  tile.store %s, %m[%i, %i] : f32 -> memref<?x?xf32>
  // CHECK: tile.gather %arg0[%arg3, %arg1] mask %arg4 pad %arg2 : memref<?x?xf32>[tensor<4xi32>, index] -> tensor<4x96xf32>
  %g = tile.gather %m[%r, %i] mask %k pad %s : memref<?x?xf32>[tensor<4xi32>, index] -> tensor<4x96xf32>
  // CHECK: tile.scatter %0, %arg0[%arg1, %arg1] mask %arg5 : tensor<4x96xf32> -> memref<?x?xf32>[index, index]
  tile.scatter %x, %m[%i, %i] mask %b : tensor<4x96xf32> -> memref<?x?xf32>[index, index]
  // CHECK: tile.atomic add %0, %arg0[%arg3, %arg1] : tensor<4x96xf32>, memref<?x?xf32>[tensor<4xi32>, index]{{$}}
  tile.atomic add %x, %m[%r, %i] order relaxed scope gpu : tensor<4x96xf32>, memref<?x?xf32>[tensor<4xi32>, index]
  // CHECK: tile.atomic cas %arg2, %arg0[%arg1, %arg1] compare %arg2 mask %arg5 order acq_rel scope system : f32, memref<?x?xf32>[index, index] -> f32
  %old = tile.atomic cas %s, %m[%i, %i] compare %s mask %b order acq_rel scope system : f32, memref<?x?xf32>[index, index] -> f32
  return
}

// CHECK-LABEL: @mma
func.func @mma(%a: tensor<2x4x4xi8>, %c: tensor<2x4x4xi32>) {
  // CHECK: tile.mma %arg0, %arg0, %arg1 : tensor<2x4x4xi8>, unsigned tensor<2x4x4xi8> -> tensor<2x4x4xi32>
  %d = tile.mma %a, %a, %c : tensor<2x4x4xi8>, unsigned tensor<2x4x4xi8> -> tensor<2x4x4xi32>
  return
}

// CHECK-LABEL: @shapes
func.func @shapes(%i: index) {
  // CHECK: tile.iota : tensor<96xi32>
  %n = tile.iota : tensor<96xi32>
  // CHECK: tile.broadcast %0 [0] : tensor<96xi32> -> tensor<4x96xi32>
  %b = tile.broadcast %n [0] : tensor<96xi32> -> tensor<4x96xi32>
  // CHECK: tile.transpose %1 [1, 0] : tensor<4x96xi32> -> tensor<96x4xi32>
  %t = tile.transpose %b [1, 0] : tensor<4x96xi32> -> tensor<96x4xi32>
  // CHECK: tile.reshape %0 : tensor<96xi32> -> tensor<1x96xi32>
  %r = tile.reshape %n : tensor<96xi32> -> tensor<1x96xi32>
  // CHECK: tile.slice %1[%arg0, 8] : tensor<4x96xi32> -> tensor<1x8xi32>
  %s = tile.slice %b[%i, 8] : tensor<4x96xi32> -> tensor<1x8xi32>
  // CHECK: tile.insert %4 into %1[3, %arg0] : tensor<1x8xi32> into tensor<4x96xi32>{{$}}
  %u = tile.insert %s into %b[3, %i] : tensor<1x8xi32> into tensor<4x96xi32>
  // CHECK: tile.concatenate %1, %3 [0] : tensor<4x96xi32>, tensor<1x96xi32> -> tensor<5x96xi32>
  %c = tile.concatenate %b, %r [0] : tensor<4x96xi32>, tensor<1x96xi32> -> tensor<5x96xi32>
  // CHECK: tile.take %3, %4 [1] : tensor<1x96xi32>, tensor<1x8xi32> -> tensor<1x8xi32>
  %k = tile.take %r, %s [1] : tensor<1x96xi32>, tensor<1x8xi32> -> tensor<1x8xi32>
  // CHECK: tile.bitcast %4 : tensor<1x8xi32> -> tensor<1x64xf4E2M1FN>
  %p = tile.bitcast %s : tensor<1x8xi32> -> tensor<1x64xf4E2M1FN>
  return
}

// CHECK-LABEL: @reductions
func.func @reductions(%x: tensor<4x96xf32>, %n: tensor<4x96xi32>) {
  // CHECK: tile.reduce maxnumf %arg0 [0, 1] : tensor<4x96xf32> -> tensor<f32>{{$}}
  %s = tile.reduce maxnumf %x [0, 1] : tensor<4x96xf32> -> tensor<f32>
  // CHECK: tile.scan add %arg0 [1] reverse : tensor<4x96xf32>{{$}}
  %c = tile.scan add %x [1] reverse : tensor<4x96xf32>
  // CHECK: tile.scan %arg0, %arg1 [0] : tensor<4x96xf32>, tensor<4x96xi32> {
  // CHECK-NEXT: ^bb0(%arg2: f32, %arg3: i32, %arg4: f32, %arg5: i32):
  // CHECK-NEXT: tile.yield %arg2, %arg5 : f32, i32
  %r:2 = tile.scan %x, %n [0] : tensor<4x96xf32>, tensor<4x96xi32> {
  ^bb0(%a: f32, %i: i32, %b: f32, %j: i32):
    tile.yield %a, %j : f32, i32
  }
  return
}

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: tensor<4xf16>, %s: i32, %k: tensor<4xi1>) {
  // CHECK: tile.cast %arg0 rounding upward : tensor<4xf16> -> unsigned tensor<4xi8>
  %c = tile.cast %x rounding upward : tensor<4xf16> -> unsigned tensor<4xi8>
  // CHECK: tile.cast %arg1 : unsigned i32 -> f8E5M2
  %d = tile.cast %s : unsigned i32 -> f8E5M2
  // CHECK: tile.inline_ptx "neg.f16x2 $0, $1;", "=r,r" pack 2 (%arg0) : (tensor<4xf16>) -> tensor<4xf16>
  %p = tile.inline_ptx "neg.f16x2 $0, $1;", "=r,r" pack 2 (%x) : (tensor<4xf16>) -> tensor<4xf16>
  // CHECK: tile.print "here"{{$}}
  tile.print "here"
  // CHECK: tile.print "{} {}", %arg1, %arg0 : i32, tensor<4xf16>
  tile.print "{} {}", %s, %x : i32, tensor<4xf16>
  // CHECK: tile.assert %arg2, "holds" : tensor<4xi1>
  tile.assert %k, "holds" : tensor<4xi1>
  return
}

// A type that others imply is spelled if only its layout differs.
#a = #tile.layout<lane = [(4, 1, 0)] -> [4]>
#b = #tile.layout<register = [(4, 1, 0)] -> [4]>

// CHECK-LABEL: @layouts
func.func @layouts(%m: memref<?xi32>, %x: tensor<4xi32, #a>, %k: tensor<4xi1, #b>) {
  // CHECK: tile.gather {{.*}}] mask tensor<4xi1, #[[B:.*]]> -> tensor<4xi32, #[[B]]>
  %g = tile.gather %m[%x] mask %k : memref<?xi32>[tensor<4xi32, #a>] mask tensor<4xi1, #b> -> tensor<4xi32, #b>
  // CHECK: tile.scan {{.*}} -> tensor<4xi32, #[[B]]>
  %s = tile.scan add %x [0] : tensor<4xi32, #a> -> tensor<4xi32, #b>
  // CHECK: tile.insert {{.*}} -> tensor<4xi32, #[[B]]>
  %u = tile.insert %x into %x[0] : tensor<4xi32, #a> into tensor<4xi32, #a> -> tensor<4xi32, #b>
  // CHECK: tile.convert {{.*}} -> tensor<4xi32, #[[B]]>
  %c = tile.convert %x : tensor<4xi32, #a> -> tensor<4xi32, #b>
  return
}

// CHECK-LABEL: @launch
func.func @launch(%n: index) {
  // CHECK: tile.launch fallback persistent grid(%arg0)
  tile.launch fallback persistent grid(%n) {
  ^bb0(%i: index):
  }
  return
}
