// RUN: gpuc-opt %s -split-input-file -verify-diagnostics

func.func @index_count(%m: memref<?x?xf32>, %i: index) {
  // expected-error @+1 {{needs 2 indices, one for each dimension of the memref, but has 1}}
  %x = tile.load %m[%i] : memref<?x?xf32> -> tensor<4xf32>
  return
}

// -----

func.func @rank(%m: memref<?xf32>, %i: index) {
  // expected-error @+1 {{covers 2 dimensions of a memref of rank 1}}
  %x = tile.load %m[%i] : memref<?xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @element(%m: memref<?xf32>, %i: index, %x: f16) {
  // expected-error @+1 {{moves 'f16' elements, but the memref holds 'f32'}}
  tile.store %x, %m[%i] : f16 -> memref<?xf32>
  return
}

// -----

func.func @empty_tile(%m: memref<?xf32>, %i: index) {
  // expected-error @+1 {{static, positive extents}}
  %x = tile.load %m[%i] : memref<?xf32> -> tensor<0xf32>
  return
}

// -----

func.func @dynamic_tile(%m: memref<?xf32>, %i: index) {
  // expected-error @+1 {{static, positive extents}}
  %x = tile.load %m[%i] : memref<?xf32> -> tensor<?xf32>
  return
}

// -----

func.func @unknown_element(%m: memref<?xi7>, %i: index) {
  // expected-error @+1 {{must be memref of a scalar of f64}}
  %x = tile.load %m[%i] : memref<?xi7> -> i7
  return
}

// -----

func.func @nibbles(%m: memref<?xi4>, %i: index) {
  // expected-error @+1 {{cannot address 'i4' in memory; use a memref of 'i8' and 'tile.bitcast'}}
  %x = tile.load %m[%i] : memref<?xi4> -> tensor<4xi4>
  return
}

// -----

func.func @padding(%m: memref<?xf32>, %i: index, %p: f16) {
  // expected-error @+1 {{needs padding of type 'f32', not 'f16'}}
  %x = "tile.load"(%m, %i, %p) <{operandSegmentSizes = array<i32: 1, 1, 1>}> : (memref<?xf32>, index, f16) -> f32
  return
}

// -----

func.func @narrow_scalar_index(%m: memref<?xf32>, %i: index, %n: i32) {
  // expected-error @+1 {{needs each index to be an 'index' or a tile of signed integers, not 'i32'}}
  %x = tile.gather %m[%n] : memref<?xf32>[i32] -> f32
  return
}

// -----

func.func @float_index(%m: memref<?xf32>, %i: index, %n: tensor<4xf32>) {
  // expected-error @+1 {{tile of signed integers, not 'tensor<4xf32>'}}
  %x = tile.gather %m[%n] : memref<?xf32>[tensor<4xf32>] -> tensor<4xf32>
  return
}

// -----

func.func @index_shapes(%m: memref<?x?xf32>, %i: index, %r: tensor<4xi32>, %c: tensor<8xi32>) {
  // expected-error @+1 {{has index tiles of different shapes, 'tensor<4xi32>' and 'tensor<8xi32>'}}
  %x = tile.gather %m[%r, %c] : memref<?x?xf32>[tensor<4xi32>, tensor<8xi32>] -> tensor<4xf32>
  return
}

// -----

func.func @moved_shape(%m: memref<?x?xf32>, %i: index, %r: tensor<4xi32>) {
  // expected-error @+1 {{moves 'tensor<8x4xf32>', whose shape does not start with that of the index tile 'tensor<4xi32>'}}
  %x = tile.gather %m[%r, %i] : memref<?x?xf32>[tensor<4xi32>, index] -> tensor<8x4xf32>
  return
}

// -----

func.func @gathered_columns(%m: memref<?x?xf32>, %i: index, %c: tensor<4xi32>, %x: tensor<4x8xf32>) {
  // expected-error @+1 {{covers dimension 1 of the memref, so its index must be a scalar}}
  tile.scatter %x, %m[%i, %c] : tensor<4x8xf32> -> memref<?x?xf32>[index, tensor<4xi32>]
  return
}

// -----

func.func @mask_shape(%m: memref<?xf32>, %i: index, %r: tensor<4xi32>, %k: i1) {
  // expected-error @+1 {{needs a mask of type 'tensor<4xi1>', not 'i1'}}
  %x = tile.gather %m[%r] mask %k : memref<?xf32>[tensor<4xi32>] mask i1 -> tensor<4xf32>
  return
}

// -----

func.func @atomic_kind(%m: memref<?xf32>, %i: index, %x: f32) {
  // expected-error @+1 {{has no 'xor' for 'f32'}}
  tile.atomic xor %x, %m[%i] : f32, memref<?xf32>[index]
  return
}

// -----

func.func @atomic_type(%m: memref<?xf8E5M2>, %i: index, %x: f8E5M2) {
  // expected-error @+1 {{has no 'add' for 'f8E5M2'}}
  tile.atomic add %x, %m[%i] : f8E5M2, memref<?xf8E5M2>[index]
  return
}

// -----

func.func @cas_alone(%m: memref<?xf32>, %i: index, %x: f32) {
  // expected-error @+1 {{takes a 'compare' operand exactly if it is a 'cas'}}
  tile.atomic cas %x, %m[%i] : f32, memref<?xf32>[index]
  return
}

// -----

func.func @compare_type(%m: memref<?xf32>, %i: index, %x: f32) {
  // expected-error @+1 {{needs a 'compare' operand of type 'f32', not 'index'}}
  tile.atomic cas %x, %m[%i] compare %i : f32 compare index, memref<?xf32>[index]
  return
}

// -----

func.func @atomic_result(%m: memref<?xf32>, %i: index, %x: f32) {
  // expected-error @+1 {{needs a result of type 'f32', not 'tensor<1xf32>'}}
  %old = tile.atomic add %x, %m[%i] : f32, memref<?xf32>[index] -> tensor<1xf32>
  return
}
