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

// -----

func.func @scaled_half(%a: tensor<4x8xf16>, %s: tensor<4x2xf8E8M0FNU>,
    %b: tensor<8x4xf8E4M3FN>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{can scale 'f8E4M3FN', 'f8E5M2' and 'f4E2M1FN', but its left operand has 'f16'}}
  %d = tile.mma %a scales %s, %b, %c
      : tensor<4x8xf16> scales tensor<4x2xf8E8M0FNU>, tensor<8x4xf8E4M3FN> -> tensor<4x4xf32>
  return
}

// -----

func.func @wide_scales(%a: tensor<4x8xf8E4M3FN>, %s: tensor<4x2xf32>,
    %b: tensor<8x4xf8E4M3FN>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{needs scales of 'f8E8M0FNU' or 'f8E4M3FN', not 'f32'}}
  %d = tile.mma %a scales %s, %b, %c
      : tensor<4x8xf8E4M3FN> scales tensor<4x2xf32>, tensor<8x4xf8E4M3FN> -> tensor<4x4xf32>
  return
}

// -----

func.func @scaled_narrow_sum(%a: tensor<4x8xf8E4M3FN>, %s: tensor<4x2xf8E8M0FNU>,
    %b: tensor<8x4xf8E4M3FN>, %c: tensor<4x4xf16>) {
  // expected-error @+1 {{has scales, and so accumulates in 'f32', not 'f16'}}
  %d = tile.mma %a scales %s, %b, %c
      : tensor<4x8xf8E4M3FN> scales tensor<4x2xf8E8M0FNU>, tensor<8x4xf8E4M3FN> -> tensor<4x4xf16>
  return
}

// -----

func.func @scales_rank(%a: tensor<4x8xf8E4M3FN>, %s: tensor<4xf8E8M0FNU>,
    %b: tensor<8x4xf8E4M3FN>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{needs scales with the shape of its left operand in all but dimension 1}}
  %d = tile.mma %a scales %s, %b, %c
      : tensor<4x8xf8E4M3FN> scales tensor<4xf8E8M0FNU>, tensor<8x4xf8E4M3FN> -> tensor<4x4xf32>
  return
}

// -----

func.func @scales_not_transposed(%a: tensor<4x8xf8E4M3FN>, %s: tensor<4x2xf8E8M0FNU>,
    %b: tensor<8x4xf8E4M3FN>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{needs scales with the shape of its right operand in all but dimension 0}}
  %d = tile.mma %a, %b scales %s, %c
      : tensor<4x8xf8E4M3FN>, tensor<8x4xf8E4M3FN> scales tensor<4x2xf8E8M0FNU> -> tensor<4x4xf32>
  return
}

// -----

func.func @uneven_blocks(%a: tensor<4x8xf8E4M3FN>, %s: tensor<4x3xf8E8M0FNU>,
    %b: tensor<8x4xf8E4M3FN>, %c: tensor<4x4xf32>) {
  // expected-error @+1 {{cannot cut the 8 columns of its left operand into 3 equal blocks}}
  %d = tile.mma %a scales %s, %b, %c
      : tensor<4x8xf8E4M3FN> scales tensor<4x3xf8E8M0FNU>, tensor<8x4xf8E4M3FN> -> tensor<4x4xf32>
  return
}
