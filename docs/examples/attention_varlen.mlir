// attention.mlir for sequences of different lengths, packed one after another.
// The arrays are [heads, tokens, 128], and lse is [heads, tokens]. Sequence s has
// the queries from query_starts[s] up to query_starts[s + 1], and likewise for its
// keys. The starts must not decrease. Only the device reads them.

!Packed = memref<?x?x128xbf16, strided<[?, ?, 1]>>
!Lse = memref<?x?xf32, strided<[?, 1]>>
!Starts = memref<?xi32>
!Sequence = memref<?x128xbf16, strided<[?, 1], offset: ?>>
!SequenceLse = memref<?xf32, strided<[1], offset: ?>>
!Queries = tensor<128x128xbf16>
!Output = tensor<128x128xf32>
!Rows = tensor<128xf32>
!Keys = tensor<128x128xbf16>
!Scores = tensor<128x128xf32>

func.func private @shape(%x: !Packed) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %heads = memref.dim %x, %c0 : !Packed
  %tokens = memref.dim %x, %c1 : !Packed
  return %heads, %tokens : index, index
}

func.func private @has_shape(%x: !Packed, %heads: index, %tokens: index) -> i1 {
  %own:2 = func.call @shape(%x) : (!Packed) -> (index, index)
  %0 = arith.cmpi eq, %own#0, %heads : index
  %1 = arith.cmpi eq, %own#1, %tokens : index
  %both = arith.andi %0, %1 : i1
  return %both : i1
}

// Checks the shapes. Returns the heads, the query heads that share a key head, and
// the number of queries.
func.func private @sizes(%q: !Packed, %k: !Packed, %v: !Packed, %o: !Packed, %lse: !Lse)
    -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %heads, %tokens = func.call @shape(%q) : (!Packed) -> (index, index)
  %key_heads, %key_tokens = func.call @shape(%k) : (!Packed) -> (index, index)
  %v_fits = func.call @has_shape(%v, %key_heads, %key_tokens) : (!Packed, index, index) -> i1
  cf.assert %v_fits, "v must have the shape of k"
  %o_fits = func.call @has_shape(%o, %heads, %tokens) : (!Packed, index, index) -> i1
  cf.assert %o_fits, "o must have the shape of q"
  %lse_heads = memref.dim %lse, %c0 : !Lse
  %lse_tokens = memref.dim %lse, %c1 : !Lse
  %lse_fits = func.call @has_shape(%q, %lse_heads, %lse_tokens) : (!Packed, index, index) -> i1
  cf.assert %lse_fits, "lse must have an element for each row of q"

  %divisor = arith.maxsi %key_heads, %c1 : index
  %group = arith.divui %heads, %divisor : index
  %grouped = arith.muli %group, %key_heads : index
  %divides = arith.cmpi eq, %grouped, %heads : index
  cf.assert %divides, "the heads of q must be a multiple of those of k"
  return %heads, %group, %tokens : index, index, index
}

// The start and the length of a sequence, which lie inside `x` whatever the starts.
func.func private @span(%x: !Packed, %starts: !Starts, %sequence: index) -> (index, index) {
  %c1 = arith.constant 1 : index
  %next = arith.addi %sequence, %c1 : index
  %from = tile.load %starts[%sequence] : !Starts -> i32
  %to = tile.load %starts[%next] : !Starts -> i32
  %tokens = memref.dim %x, %c1 : !Packed
  %limit = arith.index_castui %tokens : index to i32
  %end = arith.minui %to, %limit : i32
  %begin = arith.minui %from, %end : i32
  %count = arith.subi %end, %begin : i32
  %start = arith.index_castui %begin : i32 to index
  %length = arith.index_castui %count : i32 to index
  return %start, %length : index, index
}

// The tiles of queries are numbered through all sequences. Starting those of
// sequence s at start / 128 + s leaves it enough, and at most one to spare.
func.func private @first_tile(%starts: !Starts, %sequence: i32) -> i32 {
  %height = arith.constant 128 : i32
  %at = arith.index_castui %sequence : i32 to index
  %start = tile.load %starts[%at] : !Starts -> i32
  %whole = arith.divui %start, %height : i32
  %tile = arith.addi %whole, %sequence : i32
  return %tile : i32
}

// The sequence that a tile belongs to, by bisection, and its first row there. A
// tile before the first sequence gets a row beyond any length.
func.func private @locate(%starts: !Starts, %sequences: index, %number: index) -> (index, index) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %height = arith.constant 128 : i32
  %count = arith.index_castui %sequences : index to i32
  %tile = arith.index_castui %number : index to i32
  %found:3 = scf.while (%low = %c0, %high = %count) : (i32, i32) -> (i32, i32, i32) {
    %both = arith.addi %low, %high : i32
    %middle = arith.shrui %both, %c1 : i32
    %is_open = arith.cmpi ne, %middle, %low : i32
    scf.condition(%is_open) %low, %middle, %high : i32, i32, i32
  } do {
  ^bb0(%low: i32, %middle: i32, %high: i32):
    %first = func.call @first_tile(%starts, %middle) : (!Starts, i32) -> i32
    %is_before = arith.cmpi ult, %tile, %first : i32
    %new_low = arith.select %is_before, %low, %middle : i32
    %new_high = arith.select %is_before, %middle, %high : i32
    scf.yield %new_low, %new_high : i32, i32
  }
  %first = func.call @first_tile(%starts, %found#0) : (!Starts, i32) -> i32
  %own_tile = arith.subi %tile, %first : i32
  %own_row = arith.muli %own_tile, %height : i32
  %sequence = arith.index_castui %found#0 : i32 to index
  %row = arith.index_castui %own_row : i32 to index
  return %sequence, %row : index, index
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

func.func private @run(%q: !Packed, %k: !Packed, %v: !Packed, %o: !Packed, %lse: !Lse,
                       %query_starts: !Starts, %key_starts: !Starts, %scale: f32, %causal: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %width = arith.constant 128 : index
  %heads, %group, %tokens = func.call @sizes(%q, %k, %v, %o, %lse)
      : (!Packed, !Packed, !Packed, !Packed, !Lse) -> (index, index, index)
  %bounds = memref.dim %query_starts, %c0 : !Starts
  %key_bounds = memref.dim %key_starts, %c0 : !Starts
  %starts_fit = arith.cmpi eq, %bounds, %key_bounds : index
  cf.assert %starts_fit, "key_starts must have the shape of query_starts"
  %sequences = arith.subi %bounds, %c1 : index
  %has_any = arith.cmpi sgt, %sequences, %c0 : index
  %whole = arith.divui %tokens, %width : index
  %enough = arith.addi %whole, %sequences : index
  %tiles = arith.select %has_any, %enough, %c0 : index

  scf.forall (%h, %tile) in (%heads, %tiles) {
    %s, %i = func.call @locate(%query_starts, %sequences, %tile)
        : (!Starts, index, index) -> (index, index)
    %top, %m = func.call @span(%q, %query_starts, %s) : (!Packed, !Starts, index) -> (index, index)
    %left, %n = func.call @span(%k, %key_starts, %s) : (!Packed, !Starts, index) -> (index, index)

    %g = arith.divui %h, %group : index
    %own_q = memref.subview %q[%h, %top, 0] [1, %m, 128] [1, 1, 1] : !Packed to !Sequence
    %own_k = memref.subview %k[%g, %left, 0] [1, %n, 128] [1, 1, 1] : !Packed to !Sequence
    %own_v = memref.subview %v[%g, %left, 0] [1, %n, 128] [1, 1, 1] : !Packed to !Sequence
    %own_o = memref.subview %o[%h, %top, 0] [1, %m, 128] [1, 1, 1] : !Packed to !Sequence
    %own_lse = memref.subview %lse[%h, %top] [1, %m] [1, 1] : !Lse to !SequenceLse
    %queries = tile.load %own_q[%i, %c0] : !Sequence -> !Queries

    // If causal, row r sees the keys up to r + n - m.
    %lead = arith.subi %n, %m : index
    %first = arith.addi %i, %lead : index
    %firsts = tensor.splat %first : tensor<128xindex>
    %rows = tile.iota : tensor<128xindex>
    %diagonal = arith.addi %firsts, %rows : tensor<128xindex>
    %diagonals = tile.broadcast %diagonal [1] : tensor<128xindex> -> tensor<128x128xindex>
    %height = arith.constant 128 : index
    %reach = arith.addi %first, %height : index
    %seen = arith.minsi %reach, %n : index
    %needed = arith.select %causal, %seen, %n : index
    %is_spare = arith.cmpi uge, %i, %m : index
    %end = arith.select %is_spare, %c0, %needed : index

    %start:3 = func.call @start() : () -> (!Rows, !Rows, !Output)
    %state:3 = scf.for %j = %c0 to %end step %width
        iter_args(%old_max = %start#0, %old_sum = %start#1, %old_acc = %start#2)
        -> (!Rows, !Rows, !Output) {
      %keys = tile.load %own_k[%j, %c0] : !Sequence -> !Keys
      %keys_t = tile.transpose %keys [1, 0] : !Keys -> tensor<128x128xbf16>
      %zero = arith.constant dense<0.0> : !Scores
      %dots = tile.mma %queries, %keys_t, %zero : !Queries, tensor<128x128xbf16> -> !Scores
      %scales = tensor.splat %scale : !Scores
      %scaled = arith.mulf %dots, %scales fastmath<reassoc> : !Scores

      %js = tensor.splat %j : tensor<128xindex>
      %offsets = tile.iota : tensor<128xindex>
      %column = arith.addi %js, %offsets : tensor<128xindex>
      %columns = tile.broadcast %column [0] : tensor<128xindex> -> tensor<128x128xindex>
      %earlier = arith.cmpi sle, %columns, %diagonals : tensor<128x128xindex>
      %lengths = tensor.splat %n : tensor<128xindex>
      %exists = arith.cmpi slt, %column, %lengths : tensor<128xindex>
      %inside = tile.broadcast %exists [0] : tensor<128xi1> -> tensor<128x128xi1>
      %visible = arith.select %causal, %earlier, %inside : tensor<128x128xi1>
      %hidden = arith.constant dense<0xFF800000> : !Scores  // -inf
      %scores = arith.select %visible, %scaled, %hidden : tensor<128x128xi1>, !Scores

      %own_max = tile.reduce maxnumf %scores [1] : !Scores -> !Rows
      %max = arith.maxnumf %old_max, %own_max : !Rows
      %kept_sum, %kept_acc = func.call @rebase(%old_max, %max, %old_sum, %old_acc)
          : (!Rows, !Rows, !Rows, !Output) -> (!Rows, !Output)
      %maxes = tile.broadcast %max [1] : !Rows -> !Scores
      %shifted = arith.subf %scores, %maxes fastmath<reassoc> : !Scores
      %weights = math.exp %shifted fastmath<afn> : !Scores
      %own_sum = tile.reduce add %weights [1] : !Scores -> !Rows
      %sum = arith.addf %kept_sum, %own_sum fastmath<reassoc> : !Rows

      %narrow = arith.truncf %weights : !Scores to tensor<128x128xbf16>
      %values = tile.load %own_v[%j, %c0] : !Sequence -> !Keys
      %acc = tile.mma %narrow, %values, %kept_acc : tensor<128x128xbf16>, !Keys -> !Output
      scf.yield %max, %sum, %acc : !Rows, !Rows, !Output
    }

    %out, %logs = func.call @finish(%state#0, %state#1, %state#2)
        : (!Rows, !Rows, !Output) -> (!Queries, !Rows)
    tile.store %out, %own_o[%i, %c0] : !Queries -> !Sequence
    tile.store %logs, %own_lse[%i] : !Rows -> !SequenceLse
  }
  return
}

func.func @attention_varlen(%q: !Packed, %k: !Packed, %v: !Packed, %o: !Packed, %lse: !Lse,
                            %query_starts: !Starts, %key_starts: !Starts, %scale: f32) {
  %causal = arith.constant false
  func.call @run(%q, %k, %v, %o, %lse, %query_starts, %key_starts, %scale, %causal)
      : (!Packed, !Packed, !Packed, !Packed, !Lse, !Starts, !Starts, f32, i1) -> ()
  return
}

func.func @causal_attention_varlen(%q: !Packed, %k: !Packed, %v: !Packed, %o: !Packed, %lse: !Lse,
                                   %query_starts: !Starts, %key_starts: !Starts, %scale: f32) {
  %causal = arith.constant true
  func.call @run(%q, %k, %v, %o, %lse, %query_starts, %key_starts, %scale, %causal)
      : (!Packed, !Packed, !Packed, !Packed, !Lse, !Starts, !Starts, f32, i1) -> ()
  return
}
