// RUN: gpuc-opt %s -split-input-file -verify-diagnostics

func.func @cast_bit(%x: f32) {
  // expected-error @+1 {{cannot convert 'i1'; use a cast of 'arith'}}
  %y = tile.cast %x : f32 -> i1
  return
}

// -----

func.func @cast_unsigned(%x: f32) {
  // expected-error @+1 {{marks 'f32' as unsigned}}
  %y = tile.cast %x : unsigned f32 -> i8
  return
}

// -----

func.func @cast_shape(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{must have the same shape}}
  %y = tile.cast %x : tensor<4x8xf32> -> tensor<8x4xf16>
  return
}

// -----

func.func @ptx_result(%x: f32) {
  // expected-error @+1 {{needs a result}}
  tile.inline_ptx "", "f" (%x) : (f32) -> ()
  return
}

// -----

func.func @ptx_pack(%x: f32) {
  // expected-error @+1 {{must pack at least one element}}
  %y = tile.inline_ptx "", "=f,f" pack 0 (%x) : (f32) -> f32
  return
}

// -----

func.func @ptx_mixed(%x: f32, %t: tensor<4xf32>) {
  // expected-error @+1 {{mixes scalars and tiles; use 'tensor.splat'}}
  %y = tile.inline_ptx "", "=f,f,f" (%x, %t) : (f32, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @ptx_few(%x: f32) {
  // expected-error @+1 {{has fewer constraints than registers}}
  %y = tile.inline_ptx "", "=f" (%x) : (f32) -> f32
  return
}

// -----

func.func @ptx_many(%x: f32) {
  // expected-error @+1 {{has more constraints than registers}}
  %y = tile.inline_ptx "", "=f,f,f" (%x) : (f32) -> f32
  return
}

// -----

func.func @ptx_width(%x: f32) {
  // expected-error @+1 {{has the constraint 'l' where a 32-bit operand needs 'r'}}
  %y = tile.inline_ptx "", "=f,l" (%x) : (f32) -> f32
  return
}

// -----

func.func @ptx_output(%x: f32) {
  // expected-error @+1 {{has the constraint 'h' where a 16-bit result needs '=h'}}
  %y = tile.inline_ptx "", "h,f" (%x) : (f32) -> f16
  return
}

// -----

func.func @ptx_register(%x: f32) {
  // expected-error @+1 {{has a '$' that names none of its 2 registers}}
  %y = tile.inline_ptx "mov.b32 $0, $2;", "=f,f" (%x) : (f32) -> f32
  return
}

// -----

func.func @print_count(%x: f32) {
  // expected-error @+1 {{in its format, but 1 arguments}}
  tile.print "{} {}", %x : f32
  return
}

// -----

func.func @print_shapes(%x: tensor<4x8xf32>, %y: tensor<4xf32>) {
  // expected-error @+1 {{has tiles of different shapes}}
  tile.print "{} {}", %x, %y : tensor<4x8xf32>, tensor<4xf32>
  return
}

// -----

func.func @assert_type(%x: i32) {
  // expected-error @+1 {{needs a condition of 'i1', not 'i32'}}
  tile.assert %x, "no" : i32
  return
}
