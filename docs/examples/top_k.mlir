// The 8 largest elements of each row of x, largest first, and their columns.
// Ties go to the earlier column. Rows have at least 8 elements, and no NaN.
//
// Each chunk of a row competes with the best so far. An element and its column
// travel as one integer key, whose order is theirs.

!Keys = tensor<4x256xi64>
!Best = tensor<4x8xi64>
!Pool = tensor<4x264xi64>

// Flips the magnitude of negative floats, which makes their bits compare as
// signed integers.
func.func private @order(%bits: tensor<4x256xi32>) -> tensor<4x256xi32> {
  %c1 = arith.constant dense<1> : tensor<4x256xi32>
  %c31 = arith.constant dense<31> : tensor<4x256xi32>
  %sign = arith.shrsi %bits, %c31 : tensor<4x256xi32>
  %flip = arith.shrui %sign, %c1 : tensor<4x256xi32>
  %ordered = arith.xori %bits, %flip : tensor<4x256xi32>
  return %ordered : tensor<4x256xi32>
}

func.func @top_k(%x: memref<?x?xf32>, %values: memref<?x8xf32>, %columns: memref<?x8xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k = arith.constant 8 : index
  %width = arith.constant 256 : index
  %masked = arith.constant 0xFF800000 : f32  // -inf
  %m = memref.dim %x, %c0 : memref<?x?xf32>
  %n = memref.dim %x, %c1 : memref<?x?xf32>
  scf.forall (%i) = (0) to (%m) step (4) {
    %none = arith.constant dense<-9223372036854775808> : !Best
    %top = scf.for %j = %c0 to %n step %width iter_args(%best = %none) -> !Best {
      %chunk = tile.load %x[%i, %j] pad %masked : memref<?x?xf32> -> tensor<4x256xf32>
      %bits = arith.bitcast %chunk : tensor<4x256xf32> to tensor<4x256xi32>
      %ordered = func.call @order(%bits) : (tensor<4x256xi32>) -> tensor<4x256xi32>
      %wide = arith.extsi %ordered : tensor<4x256xi32> to !Keys
      %c32 = arith.constant dense<32> : !Keys
      %high = arith.shli %wide, %c32 : !Keys
      %first = arith.index_cast %j : index to i64
      %firsts = tensor.splat %first : tensor<256xi64>
      %steps = tile.iota : tensor<256xi64>
      %row = arith.addi %firsts, %steps : tensor<256xi64>
      %places = tile.broadcast %row [0] : tensor<256xi64> -> !Keys
      %keys = arith.subi %high, %places : !Keys

      %pool = tile.concatenate %keys, %best [1] : !Keys, !Best -> !Pool
      %rest, %next = scf.for %rank = %c0 to %k step %c1
          iter_args(%left = %pool, %found = %none) -> (!Pool, !Best) {
        %winner = tile.reduce maxsi %left [1] : !Pool -> tensor<4xi64>
        %winners = tile.broadcast %winner [1] : tensor<4xi64> -> !Pool
        %won = arith.cmpi eq, %left, %winners : !Pool
        %gone = arith.constant dense<-9223372036854775808> : !Pool
        %others = arith.select %won, %gone, %left : tensor<4x264xi1>, !Pool
        %entry = tile.broadcast %winner [1] : tensor<4xi64> -> tensor<4x1xi64>
        %more = tile.insert %entry into %found[0, %rank] : tensor<4x1xi64> into !Best
        scf.yield %others, %more : !Pool, !Best
      }
      scf.yield %next : !Best
    }

    // The low half of a key is minus its column.
    %low = arith.trunci %top : !Best to tensor<4x8xi32>
    %zero = arith.constant dense<0> : tensor<4x8xi32>
    %where = arith.subi %zero, %low : tensor<4x8xi32>
    tile.store %where, %columns[%i, %c0] : tensor<4x8xi32> -> memref<?x8xi32>
    %offsets = tile.iota : tensor<4xindex>
    %base = tensor.splat %i : tensor<4xindex>
    %own = arith.addi %base, %offsets : tensor<4xindex>
    %rows = tile.broadcast %own [1] : tensor<4xindex> -> tensor<4x8xindex>
    %largest = tile.gather %x[%rows, %where]
        : memref<?x?xf32>[tensor<4x8xindex>, tensor<4x8xi32>] -> tensor<4x8xf32>
    tile.store %largest, %values[%i, %c0] : tensor<4x8xf32> -> memref<?x8xf32>
  }
  return
}
