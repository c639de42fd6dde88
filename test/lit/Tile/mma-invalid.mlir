// RUN: gpuc-opt %s -split-input-file -verify-diagnostics

func.func @rank(%a: tensor<4xf16>, %b: tensor<4xf16>, %c: tensor<4xf32>) {
  // expected-error @+1 {{needs three tiles of one rank, at least 2}}
  %d = tile.mma %a, %b, %c : tensor<4xf16>, tensor<4xf16> -> tensor<4xf32>
  return
}

// -----

func.func @batch(%a: tensor<2x4x4xf16>, %b: tensor<3x4x4xf16>, %c: tensor<2x4x4xf32>) {
  // expected-error @+1 {{needs the same batch dimensions in all three tiles}}
  %d = tile.mma %a, %b, %c : tensor<2x4x4xf16>, tensor<3x4x4xf16> -> tensor<2x4x4xf32>
  return
}

// -----

func.func @depth(%a: tensor<4x8xf16>, %b: tensor<16x4xf16>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{multiplies 8 columns by 16 rows}}
  %d = tile.mma %a, %b, %c : tensor<4x8xf16>, tensor<16x4xf16> -> tensor<4x4xf32>
  return
}

// -----

func.func @accumulator(%a: tensor<4x8xf16>, %b: tensor<8x2xf16>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{adds a 4x2 product to a 4x4 accumulator}}
  %d = tile.mma %a, %b, %c : tensor<4x8xf16>, tensor<8x2xf16> -> tensor<4x4xf32>
  return
}

// -----

func.func @mixed(%a: tensor<4x4xi8>, %b: tensor<4x4xf16>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{mixes integer and floating-point tiles}}
  %d = tile.mma %a, %b, %c : tensor<4x4xi8>, tensor<4x4xf16> -> tensor<4x4xf32>
  return
}

// -----

func.func @index(%a: tensor<4x4xindex>, %b: tensor<4x4xi8>, %c: tensor<4x4xi64>) {
  // expected-error @+1 {{cannot multiply or accumulate 'index' elements}}
  %d = tile.mma %a, %b, %c : tensor<4x4xindex>, tensor<4x4xi8> -> tensor<4x4xi64>
  return
}

// -----

func.func @unsigned_float(%a: tensor<4x4xf16>, %b: tensor<4x4xf16>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{marks 'f16' as unsigned}}
  %d = tile.mma %a, %b, %c : unsigned tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf32>
  return
}

// -----

func.func @narrow(%a: tensor<4x4xf32>, %b: tensor<4x4xf32>, %c: tensor<4x4xf16>) {
  // expected-error @+1 {{accumulates products of 'f32' in the narrower 'f16'}}
  %d = tile.mma %a, %b, %c : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf16>
  return
}
