// attention.mlir for heads of width 256. The output is large, which leaves the
// registers for only 80 keys at a time.

!Heads = memref<?x?x?x256xbf16, strided<[?, ?, ?, 1]>>
!Lse = memref<?x?x?xf32, strided<[?, ?, 1]>>
!Queries = tensor<128x256xbf16>
!Output = tensor<128x256xf32>
!Rows = tensor<128xf32>
!Keys = tensor<80x256xbf16>
!Scores = tensor<128x80xf32>

func.func private @shape(%x: !Heads) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %batch = memref.dim %x, %c0 : !Heads
  %heads = memref.dim %x, %c1 : !Heads
  %length = memref.dim %x, %c2 : !Heads
  return %batch, %heads, %length : index, index, index
}

func.func private @has_shape(%x: !Heads, %batch: index, %heads: index, %length: index) -> i1 {
  %own:3 = func.call @shape(%x) : (!Heads) -> (index, index, index)
  %0 = arith.cmpi eq, %own#0, %batch : index
  %1 = arith.cmpi eq, %own#1, %heads : index
  %2 = arith.cmpi eq, %own#2, %length : index
  %outer = arith.andi %0, %1 : i1
  %all = arith.andi %outer, %2 : i1
  return %all : i1
}

// Checks the shapes. Returns the batch, the heads, the query heads that share a
// key head, and the lengths of the queries and the keys.
func.func private @sizes(%q: !Heads, %k: !Heads, %v: !Heads, %o: !Heads, %lse: !Lse)
    -> (index, index, index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %batch, %heads, %m = func.call @shape(%q) : (!Heads) -> (index, index, index)
  %key_batch, %key_heads, %n = func.call @shape(%k) : (!Heads) -> (index, index, index)
  %k_fits = arith.cmpi eq, %key_batch, %batch : index
  cf.assert %k_fits, "k must have the batch of q"
  %v_fits = func.call @has_shape(%v, %batch, %key_heads, %n) : (!Heads, index, index, index) -> i1
  cf.assert %v_fits, "v must have the shape of k"
  %o_fits = func.call @has_shape(%o, %batch, %heads, %m) : (!Heads, index, index, index) -> i1
  cf.assert %o_fits, "o must have the shape of q"

  %lse_batch = memref.dim %lse, %c0 : !Lse
  %lse_heads = memref.dim %lse, %c1 : !Lse
  %lse_length = memref.dim %lse, %c2 : !Lse
  %lse_fits = func.call @has_shape(%q, %lse_batch, %lse_heads, %lse_length)
      : (!Heads, index, index, index) -> i1
  cf.assert %lse_fits, "lse must have an element for each row of q"

  %divisor = arith.maxsi %key_heads, %c1 : index
  %group = arith.divui %heads, %divisor : index
  %grouped = arith.muli %group, %key_heads : index
  %divides = arith.cmpi eq, %grouped, %heads : index
  cf.assert %divides, "the heads of q must be a multiple of those of k"
  return %batch, %heads, %group, %m, %n : index, index, index, index, index
}

// The state before the first key: the maximum, the sum and the weighted values. The
// maximum starts finite, so that a row whose scores are all -inf gives no NaN.
func.func private @start() -> (!Rows, !Rows, !Output) {
  %max = arith.constant dense<0xFF7FFFFF> : !Rows
  %sum = arith.constant dense<0.0> : !Rows
  %acc = arith.constant dense<0.0> : !Output
  return %max, %sum, %acc : !Rows, !Rows, !Output
}

// Moves the sums from one maximum to the next.
func.func private @rebase(%old_max: !Rows, %max: !Rows, %sum: !Rows, %acc: !Output)
    -> (!Rows, !Output) {
  %drop = arith.subf %old_max, %max : !Rows
  %decay = math.exp %drop fastmath<afn> : !Rows
  %decays = tile.broadcast %decay [1] : !Rows -> !Output
  %new_sum = arith.mulf %sum, %decay fastmath<reassoc> : !Rows
  %new_acc = arith.mulf %acc, %decays : !Output
  return %new_sum, %new_acc : !Rows, !Output
}

// The output and the log of the sum of exp(score).
func.func private @finish(%max: !Rows, %sum: !Rows, %acc: !Output) -> (!Queries, !Rows) {
  %zero = arith.constant dense<0.0> : !Rows
  %one = arith.constant dense<1.0> : !Rows
  %empty = arith.cmpf oeq, %sum, %zero : !Rows
  %divisor = arith.select %empty, %one, %sum : tensor<128xi1>, !Rows
  %divisors = tile.broadcast %divisor [1] : !Rows -> !Output
  %mean = arith.divf %acc, %divisors fastmath<arcp,afn> : !Output
  %out = arith.truncf %mean : !Output to !Queries
  %log = math.log %sum fastmath<afn> : !Rows
  %lse = arith.addf %max, %log : !Rows
  return %out, %lse : !Queries, !Rows
}

func.func private @run(%q: !Heads, %k: !Heads, %v: !Heads, %o: !Heads, %lse: !Lse, %scale: f32,
                       %causal: i1) {
  %c0 = arith.constant 0 : index
  %width = arith.constant 80 : index
  %batch, %heads, %group, %m, %n = func.call @sizes(%q, %k, %v, %o, %lse)
      : (!Heads, !Heads, !Heads, !Heads, !Lse) -> (index, index, index, index, index)
  scf.forall (%b, %h, %i) = (0, 0, 0) to (%batch, %heads, %m) step (1, 1, 128) {
    %g = arith.divui %h, %group : index
    %queries = tile.load %q[%b, %h, %i, %c0] : !Heads -> !Queries

    // If causal, row r sees the keys up to r + n - m.
    %lead = arith.subi %n, %m : index
    %first = arith.addi %i, %lead : index
    %firsts = tensor.splat %first : tensor<128xindex>
    %rows = tile.iota : tensor<128xindex>
    %diagonal = arith.addi %firsts, %rows : tensor<128xindex>
    %diagonals = tile.broadcast %diagonal [1] : tensor<128xindex> -> tensor<128x80xindex>
    %height = arith.constant 128 : index
    %reach = arith.addi %first, %height : index
    %seen = arith.minsi %reach, %n : index
    %end = arith.select %causal, %seen, %n : index

    %start:3 = func.call @start() : () -> (!Rows, !Rows, !Output)
    %state:3 = scf.for %j = %c0 to %end step %width
        iter_args(%old_max = %start#0, %old_sum = %start#1, %old_acc = %start#2)
        -> (!Rows, !Rows, !Output) {
      %keys = tile.load %k[%b, %g, %j, %c0] : !Heads -> !Keys
      %keys_t = tile.transpose %keys [1, 0] : !Keys -> tensor<256x80xbf16>
      %zero = arith.constant dense<0.0> : !Scores
      %dots = tile.mma %queries, %keys_t, %zero : !Queries, tensor<256x80xbf16> -> !Scores
      %scales = tensor.splat %scale : !Scores
      %scaled = arith.mulf %dots, %scales fastmath<reassoc> : !Scores

      %js = tensor.splat %j : tensor<80xindex>
      %offsets = tile.iota : tensor<80xindex>
      %column = arith.addi %js, %offsets : tensor<80xindex>
      %columns = tile.broadcast %column [0] : tensor<80xindex> -> tensor<128x80xindex>
      %earlier = arith.cmpi sle, %columns, %diagonals : tensor<128x80xindex>
      %lengths = tensor.splat %n : tensor<80xindex>
      %exists = arith.cmpi slt, %column, %lengths : tensor<80xindex>
      %inside = tile.broadcast %exists [0] : tensor<80xi1> -> tensor<128x80xi1>
      %visible = arith.select %causal, %earlier, %inside : tensor<128x80xi1>
      %hidden = arith.constant dense<0xFF800000> : !Scores  // -inf
      %scores = arith.select %visible, %scaled, %hidden : tensor<128x80xi1>, !Scores

      %own_max = tile.reduce maxnumf %scores [1] : !Scores -> !Rows
      %max = arith.maxnumf %old_max, %own_max : !Rows
      %kept_sum, %kept_acc = func.call @rebase(%old_max, %max, %old_sum, %old_acc)
          : (!Rows, !Rows, !Rows, !Output) -> (!Rows, !Output)
      %maxes = tile.broadcast %max [1] : !Rows -> !Scores
      %shifted = arith.subf %scores, %maxes fastmath<reassoc> : !Scores
      %weights = math.exp %shifted fastmath<afn> : !Scores
      %own_sum = tile.reduce add %weights [1] : !Scores -> !Rows
      %sum = arith.addf %kept_sum, %own_sum fastmath<reassoc> : !Rows

      %narrow = arith.truncf %weights : !Scores to tensor<128x80xbf16>
      %values = tile.load %v[%b, %g, %j, %c0] : !Heads -> !Keys
      %acc = tile.mma %narrow, %values, %kept_acc : tensor<128x80xbf16>, !Keys -> !Output
      scf.yield %max, %sum, %acc : !Rows, !Rows, !Output
    }

    %out, %logs = func.call @finish(%state#0, %state#1, %state#2)
        : (!Rows, !Rows, !Output) -> (!Queries, !Rows)
    tile.store %out, %o[%b, %h, %i, %c0] : !Queries -> !Heads
    tile.store %logs, %lse[%b, %h, %i] : !Rows -> !Lse
  }
  return
}

func.func @attention(%q: !Heads, %k: !Heads, %v: !Heads, %o: !Heads, %lse: !Lse, %scale: f32) {
  %causal = arith.constant false
  func.call @run(%q, %k, %v, %o, %lse, %scale, %causal)
      : (!Heads, !Heads, !Heads, !Heads, !Lse, f32, i1) -> ()
  return
}

func.func @causal_attention(%q: !Heads, %k: !Heads, %v: !Heads, %o: !Heads, %lse: !Lse,
                            %scale: f32) {
  %causal = arith.constant true
  func.call @run(%q, %k, %v, %o, %lse, %scale, %causal)
      : (!Heads, !Heads, !Heads, !Heads, !Lse, f32, i1) -> ()
  return
}
