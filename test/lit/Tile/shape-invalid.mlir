// RUN: gpuc-opt %s -split-input-file -verify-diagnostics

func.func @iota_rank() {
  // expected-error @+1 {{gives a tile of rank 1}}
  %n = tile.iota : tensor<4x4xi32>
  return
}

// -----

func.func @iota_float() {
  // expected-error @+1 {{gives integers, not 'f32'}}
  %n = tile.iota : tensor<4xf32>
  return
}

// -----

func.func @iota_range() {
  // expected-error @+1 {{cannot count to 256 in 'i8'}}
  %n = tile.iota : tensor<257xi8>
  return
}

// -----

func.func @broadcast_dimension(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{names dimension 3 of a tile of rank 3}}
  %y = tile.broadcast %x [3] : tensor<4x8xf32> -> tensor<4x8x2xf32>
  return
}

// -----

func.func @broadcast_order(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{must list its dimensions once each, in increasing order}}
  %y = tile.broadcast %x [3, 2] : tensor<4x8xf32> -> tensor<4x8x2x2xf32>
  return
}

// -----

func.func @broadcast_shape(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a source of type 'tensor<8x2xf32>', not 'tensor<4x8xf32>'}}
  %y = tile.broadcast %x [0] : tensor<4x8xf32> -> tensor<4x8x2xf32>
  return
}

// -----

func.func @reshape_count(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot turn 32 elements into 33}}
  %y = tile.reshape %x : tensor<4x8xf32> -> tensor<33xf32>
  return
}

// -----

func.func @reshape_element(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a result of type 'tensor<32xf32>', not 'tensor<32xi32>'}}
  %y = tile.reshape %x : tensor<4x8xf32> -> tensor<32xi32>
  return
}

// -----

func.func @reshape_overflow(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{static, positive extents}}
  %y = tile.reshape %x : tensor<4x8xf32> -> tensor<4611686018427387904x8xf32>
  return
}

// -----

func.func @permutation(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{must list each of the 2 dimensions once}}
  %y = tile.transpose %x [1, 1] : tensor<4x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @permutation_range(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{must list each of the 2 dimensions once}}
  %y = tile.transpose %x [-1, 2] : tensor<4x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @transposed_shape(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a result of type 'tensor<8x4xf32>', not 'tensor<4x8xf32>'}}
  %y = tile.transpose %x [1, 0] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @slice_rank(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{has a block of rank 1 in a tile of rank 2}}
  %y = tile.slice %x[0, 0] : tensor<4x8xf32> -> tensor<8xf32>
  return
}

// -----

func.func @slice_element(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{has a block of 'f16' in a tile of 'f32'}}
  %y = tile.slice %x[0, 0] : tensor<4x8xf32> -> tensor<1x8xf16>
  return
}

// -----

func.func @slice_offsets(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs 2 offsets, but has 1}}
  %y = tile.slice %x[0] : tensor<4x8xf32> -> tensor<1x8xf32>
  return
}

// -----

func.func @slice_operands(%x: tensor<4x8xf32>, %i: index) {
  // expected-error @+1 {{needs one operand for each dynamic offset}}
  %y = "tile.slice"(%x, %i) <{static_offsets = array<i64: 0, 0>}> : (tensor<4x8xf32>, index) -> tensor<4x8xf32>
  return
}

// -----

func.func @slice_outside(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{has a block of extent 4 at offset 5, outside dimension 1 of extent 8}}
  %y = tile.slice %x[0, 5] : tensor<4x8xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @slice_too_large(%x: tensor<4x8xf32>, %i: index) {
  // expected-error @+1 {{has a block of extent 5, outside dimension 0 of extent 4}}
  %y = tile.slice %x[%i, 0] : tensor<4x8xf32> -> tensor<5x4xf32>
  return
}

// -----

func.func @insert_outside(%x: tensor<4x8xf32>, %y: tensor<1x8xf32>) {
  // expected-error @+1 {{has a block of extent 1 at offset -1, outside dimension 0 of extent 4}}
  %z = tile.insert %y into %x[-1, 0] : tensor<1x8xf32> into tensor<4x8xf32>
  return
}

// -----

func.func @insert_result(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a result of type 'tensor<4x8xf32>', not 'tensor<32xf32>'}}
  %z = tile.insert %x into %x[0, 0] : tensor<4x8xf32> into tensor<4x8xf32> -> tensor<32xf32>
  return
}

// -----

func.func @concatenate_nothing() {
  // expected-error @+1 {{needs at least one source}}
  %z = "tile.concatenate"() <{dim = 0}> : () -> tensor<4x8xf32>
  return
}

// -----

func.func @concatenate_shapes(%x: tensor<4x8xf32>, %y: tensor<3x8xf32>) {
  // expected-error @+1 {{cannot join 'tensor<4x8xf32>' and 'tensor<3x8xf32>' along dimension 1}}
  %z = tile.concatenate %x, %y [1] : tensor<4x8xf32>, tensor<3x8xf32> -> tensor<4x16xf32>
  return
}

// -----

func.func @concatenate_result(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a result of type 'tensor<8x8xf32>', not 'tensor<4x8xf32>'}}
  %z = tile.concatenate %x, %x [0] : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @concatenate_overflow(%x: tensor<4611686018427387904xi1>) {
  // expected-error @+1 {{gives a tile that is too large}}
  %z = tile.concatenate %x, %x [0] : tensor<4611686018427387904xi1>, tensor<4611686018427387904xi1> -> tensor<1xi1>
  return
}

// -----

func.func @take_float(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs signed integers as indices, not 'f32'}}
  %z = tile.take %x, %x [0] : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @take_shape(%x: tensor<4x8xf32>, %n: tensor<3x2xi32>) {
  // expected-error @+1 {{needs indices of the source's shape, except along dimension 1}}
  %z = tile.take %x, %n [1] : tensor<4x8xf32>, tensor<3x2xi32> -> tensor<3x2xf32>
  return
}

// -----

func.func @bitcast_tf32(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot regroup the bits of 'tf32'}}
  %z = tile.bitcast %x : tensor<4x8xf32> -> tensor<4x8xtf32>
  return
}

// -----

func.func @bitcast_rows(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{can change only the last extent}}
  %z = tile.bitcast %x : tensor<4x8xf32> -> tensor<8x8xf16>
  return
}

// -----

func.func @bitcast_bits(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot turn rows of 256 bits into rows of 128}}
  %z = tile.bitcast %x : tensor<4x8xf32> -> tensor<4x8xf16>
  return
}
