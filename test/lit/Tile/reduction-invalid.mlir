// RUN: gpuc-opt %s -split-input-file -verify-diagnostics

func.func @result_count(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs at least one source, and a result for each}}
  %s:2 = tile.reduce add %x [1] : tensor<4x8xf32> -> tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @dimension(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{names dimension 2 of a tile of rank 2}}
  %s = tile.reduce add %x [2] : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @scan_dimension(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{names dimension -1 of a tile of rank 2}}
  %s = tile.scan add %x [-1] : tensor<4x8xf32>
  return
}

// -----

func.func @result_shape(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a result of type 'tensor<8xf32>', not 'tensor<4xf32>'}}
  %s = tile.reduce add %x [0] : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @source_shapes(%x: tensor<4x8xf32>, %y: tensor<4xf32>) {
  // expected-error @+1 {{has sources of different shapes, 'tensor<4x8xf32>' and 'tensor<4xf32>'}}
  %s:2 = tile.scan add %x, %y [0] : tensor<4x8xf32>, tensor<4xf32>
  return
}

// -----

func.func @neither(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs either a kind or a region}}
  %s = tile.reduce %x [1] : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @both(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs either a kind or a region}}
  %s = tile.reduce add %x [1] : tensor<4x8xf32> -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @several(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a region to combine several sources}}
  %s:2 = tile.scan add %x, %x [0] : tensor<4x8xf32>, tensor<4x8xf32>
  return
}

// -----

func.func @kind(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{has no 'maxsi' for 'f32'}}
  %s = tile.reduce maxsi %x [1] : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @arguments(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a region that takes 'f32', 'f32'}}
  %s = tile.reduce %x [1] : tensor<4x8xf32> -> tensor<4xf32> {
  ^bb0(%a: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @yield(%x: tensor<4x8xf32>, %n: i32) {
  // expected-error @+1 {{needs a region that ends in a 'tile.yield' of 'f32'}}
  %s = tile.reduce %x [1] : tensor<4x8xf32> -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %n : i32
  }
  return
}

// -----

func.func @tile_in_region(%x: tensor<4x8xf32>) {
  %s = tile.reduce %x [1] : tensor<4x8xf32> -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    // expected-error @+1 {{must give scalars, as it is in a combining region}}
    %t = tensor.splat %a : tensor<4xf32>
    tile.yield %a : f32
  }
  return
}

// -----

func.func @effect_in_region(%x: tensor<4x8xf32>, %m: memref<f32>) {
  %s = tile.reduce %x [1] : tensor<4x8xf32> -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    // expected-error @+1 {{has effects, so it cannot be in a combining region}}
    %c = tile.load %m[] : memref<f32> -> f32
    tile.yield %c : f32
  }
  return
}
