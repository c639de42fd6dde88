// Quantises the rows of a matrix for the block-scaled GEMMs, and writes the scales in the blocks of
// 512 bytes that those read.

// A scale is the least power of two under which its block does not saturate. Dividing by 256 and
// rounding `downward` would give the rule of the OCP specification.
func.func @quantize_mxfp8(%x: memref<?x?xbf16>, %out: memref<?x?xf8E4M3FN>,
                          %scales: memref<?x?x2x256xf8E8M0FNU>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %m = memref.dim %x, %c0 : memref<?x?xbf16>
  %k = memref.dim %x, %c1 : memref<?x?xbf16>
  scf.forall (%i, %j) = (0, 0) to (%m, %k) step (128, 128) {
    %narrow = tile.load %x[%i, %j] : memref<?x?xbf16> -> tensor<128x128xbf16>
    %wide = arith.extf %narrow : tensor<128x128xbf16> to tensor<128x128xf32>
    %blocks = tile.reshape %wide : tensor<128x128xf32> -> tensor<128x4x32xf32>
    %sizes = math.absf %blocks : tensor<128x4x32xf32>
    %largest = tile.reduce maximumf %sizes [2] : tensor<128x4x32xf32> -> tensor<128x4xf32>
    %limit = arith.constant dense<448.0> : tensor<128x4xf32>
    %wanted = arith.divf %largest, %limit : tensor<128x4xf32>
    %s = tile.cast %wanted rounding upward : tensor<128x4xf32> -> tensor<128x4xf8E8M0FNU>
    %divisor = arith.extf %s : tensor<128x4xf8E8M0FNU> to tensor<128x4xf32>
    %one = arith.constant dense<1.0> : tensor<128x4xf32>
    %inverse = arith.divf %one, %divisor : tensor<128x4xf32>
    %factors = tile.broadcast %inverse [2] : tensor<128x4xf32> -> tensor<128x4x32xf32>
    %scaled = arith.mulf %blocks, %factors : tensor<128x4x32xf32>
    %rows = tile.reshape %scaled : tensor<128x4x32xf32> -> tensor<128x128xf32>
    %q = tile.cast %rows : tensor<128x128xf32> -> tensor<128x128xf8E4M3FN>
    tile.store %q, %out[%i, %j] : tensor<128x128xf8E4M3FN> -> memref<?x?xf8E4M3FN>

    %digits = tile.reshape %s : tensor<128x4xf8E8M0FNU> -> tensor<4x32x1x4xf8E8M0FNU>
    %ordered = tile.transpose %digits [2, 1, 0, 3]
        : tensor<4x32x1x4xf8E8M0FNU> -> tensor<1x32x4x4xf8E8M0FNU>
    %packed = tile.reshape %ordered : tensor<1x32x4x4xf8E8M0FNU> -> tensor<1x2x256xf8E8M0FNU>
    %down = arith.divui %i, %c128 : index
    %across = arith.divui %j, %c128 : index
    tile.store %packed, %scales[%down, %across, %c0, %c0]
        : tensor<1x2x256xf8E8M0FNU> -> memref<?x?x2x256xf8E8M0FNU>
  }
  return
}

// `scale` is that of the whole matrix, usually its largest magnitude over 6 * 448.
func.func @quantize_nvfp4(%x: memref<?x?xbf16>, %out: memref<?x?xi8>,
                          %scales: memref<?x?x2x256xf8E4M3FN>, %scale: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %m = memref.dim %x, %c0 : memref<?x?xbf16>
  %k = memref.dim %x, %c1 : memref<?x?xbf16>
  scf.forall (%i, %j) = (0, 0) to (%m, %k) step (128, 128) {
    %narrow = tile.load %x[%i, %j] : memref<?x?xbf16> -> tensor<128x128xbf16>
    %wide = arith.extf %narrow : tensor<128x128xbf16> to tensor<128x128xf32>
    %blocks = tile.reshape %wide : tensor<128x128xf32> -> tensor<128x8x16xf32>
    %sizes = math.absf %blocks : tensor<128x8x16xf32>
    %largest = tile.reduce maximumf %sizes [2] : tensor<128x8x16xf32> -> tensor<128x8xf32>
    %limit = arith.constant dense<6.0> : tensor<128x8xf32>
    %whole = tensor.splat %scale : tensor<128x8xf32>
    %unit = arith.mulf %limit, %whole : tensor<128x8xf32>
    %wanted = arith.divf %largest, %unit : tensor<128x8xf32>
    %s = tile.cast %wanted : tensor<128x8xf32> -> tensor<128x8xf8E4M3FN>
    %rounded = arith.extf %s : tensor<128x8xf8E4M3FN> to tensor<128x8xf32>
    %divisor = arith.mulf %rounded, %whole : tensor<128x8xf32>
    %one = arith.constant dense<1.0> : tensor<128x8xf32>
    %zero = arith.constant dense<0.0> : tensor<128x8xf32>
    %quotient = arith.divf %one, %divisor : tensor<128x8xf32>
    %vanishes = arith.cmpf oeq, %divisor, %zero : tensor<128x8xf32>
    %inverse = arith.select %vanishes, %zero, %quotient : tensor<128x8xi1>, tensor<128x8xf32>
    %factors = tile.broadcast %inverse [2] : tensor<128x8xf32> -> tensor<128x8x16xf32>
    %scaled = arith.mulf %blocks, %factors : tensor<128x8x16xf32>
    %rows = tile.reshape %scaled : tensor<128x8x16xf32> -> tensor<128x128xf32>
    %q = tile.cast %rows : tensor<128x128xf32> -> tensor<128x128xf4E2M1FN>
    %bytes = tile.bitcast %q : tensor<128x128xf4E2M1FN> -> tensor<128x64xi8>
    %half = arith.divui %j, %c2 : index
    tile.store %bytes, %out[%i, %half] : tensor<128x64xi8> -> memref<?x?xi8>

    %digits = tile.reshape %s : tensor<128x8xf8E4M3FN> -> tensor<4x32x2x4xf8E4M3FN>
    %ordered = tile.transpose %digits [2, 1, 0, 3]
        : tensor<4x32x2x4xf8E4M3FN> -> tensor<2x32x4x4xf8E4M3FN>
    %packed = tile.reshape %ordered : tensor<2x32x4x4xf8E4M3FN> -> tensor<2x2x256xf8E4M3FN>
    %down = arith.divui %i, %c128 : index
    %across = arith.divui %j, %c64 : index
    tile.store %packed, %scales[%down, %across, %c0, %c0]
        : tensor<2x2x256xf8E4M3FN> -> memref<?x?x2x256xf8E4M3FN>
  }
  return
}
