// RUN: gpuc-opt %s --split-input-file --verify-diagnostics --gpuc-pipeline -o /dev/null

// expected-error @below {{a function with results is not supported yet}}
func.func @results(%x: f32) -> f32 {
  return %x : f32
}

// -----

func.func @unknown_op(%c: memref<?x?xf32>) {
  scf.forall (%i) in (4) {
    // expected-error @below {{'tensor.generate' is not supported in a launch}}
    %t = tensor.generate {
    ^bb0(%x: index, %y: index):
      %v = memref.load %c[%x, %y] : memref<?x?xf32>
      tensor.yield %v : f32
    } : tensor<64x64xf32>
    tile.store %t, %c[%i, %i] : tensor<64x64xf32> -> memref<?x?xf32>
  }
  return
}

// -----

func.func @shared_memory(%a: memref<?x?xf16>, %c: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  // expected-error @below {{bytes of shared memory, and a CTA has 232448}}
  scf.forall (%i) in (4) {
    %zero = arith.constant dense<0.0> : tensor<64x64xf32>
    // expected-note @below {{131072 bytes for 'tensor<64x256xf16>'}}
    %x = tile.load %a[%i, %c0] {tile.depth = 4} : memref<?x?xf16> -> tensor<64x256xf16>
    // expected-note @below {{131072 bytes for 'tensor<256x64xf16>'}}
    %y = tile.load %a[%i, %c0] {tile.depth = 4} : memref<?x?xf16> -> tensor<256x64xf16>
    %p = tile.mma %x, %y, %zero : tensor<64x256xf16>, tensor<256x64xf16> -> tensor<64x64xf32>
    // expected-note @below {{16384 bytes for 'tensor<64x64xf32>'}}
    tile.store %p, %c[%i, %c0] : tensor<64x64xf32> -> memref<?x?xf32>
  }
  return
}

// -----

// expected-error @below {{'tile.align' on argument 0 must be a power of two}}
func.func @alignment(%a: memref<?xf32> {tile.align = 12}) {
  return
}

// -----

// expected-error @below {{'tile.may_alis' on argument 0 is not a known attribute}}
func.func @misspelt(%a: memref<?xf32> {tile.may_alis}) {
  return
}
