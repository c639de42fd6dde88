// The gradients of attention.mlir, from its o and lse. With p = exp(scale * q k^T - lse),
//
//   ds = p * (do v^T - rowsum(do * o))
//   dq = scale * ds k        dk = scale * ds^T q        dv = p^T do
//
// An iteration takes 128 keys through all the queries that use them, and keeps dk
// and dv. Scores have a row for each key, so that p^T and ds^T are left operands.
// It adds to dq atomically, so the last bits may differ from run to run.

!Heads = memref<?x?x?x128xbf16, strided<[?, ?, ?, 1]>>
!Lse = memref<?x?x?xf32, strided<[?, ?, 1]>>
// Scratch memory, by batch, head and tile of queries.
!PerQuery = memref<?x?x?x64xf32>
!Sums = memref<?x?x?x128x64xf32>

!Queries = tensor<64x128xbf16>
!WideQueries = tensor<64x128xf32>
!QueriesT = tensor<128x64xbf16>
!Row = tensor<64xf32>
!Keys = tensor<128x128xbf16>
!WideKeys = tensor<128x128xf32>
!Scores = tensor<128x64xf32>
!NarrowScores = tensor<128x64xbf16>
!Mask = tensor<128x64xi1>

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

func.func private @alike(%x: !Heads, %y: !Heads) -> i1 {
  %own:3 = func.call @shape(%y) : (!Heads) -> (index, index, index)
  %same = func.call @has_shape(%x, %own#0, %own#1, %own#2) : (!Heads, index, index, index) -> i1
  return %same : i1
}

// Which of the queries from i on see which of the keys from j on.
func.func private @mask(%i: index, %j: index, %m: index, %n: index, %causal: i1) -> !Mask {
  %js = tensor.splat %j : tensor<128xindex>
  %rows = tile.iota : tensor<128xindex>
  %key = arith.addi %js, %rows : tensor<128xindex>
  %lengths = tensor.splat %n : tensor<128xindex>
  %exists = arith.cmpi slt, %key, %lengths : tensor<128xindex>
  %inside = tile.broadcast %exists [1] : tensor<128xi1> -> !Mask

  %lead = arith.subi %n, %m : index
  %first = arith.addi %i, %lead : index
  %firsts = tensor.splat %first : tensor<64xindex>
  %columns = tile.iota : tensor<64xindex>
  %diagonal = arith.addi %firsts, %columns : tensor<64xindex>
  %diagonals = tile.broadcast %diagonal [0] : tensor<64xindex> -> tensor<128x64xindex>
  %keys = tile.broadcast %key [1] : tensor<128xindex> -> tensor<128x64xindex>
  %earlier = arith.cmpi sle, %keys, %diagonals : tensor<128x64xindex>
  %visible = arith.select %causal, %earlier, %inside : !Mask
  return %visible : !Mask
}

// keys queries^T
func.func private @dots(%keys: !Keys, %queries: !Queries) -> !Scores {
  %zero = arith.constant dense<0.0> : !Scores
  %queries_t = tile.transpose %queries [1, 0] : !Queries -> !QueriesT
  %dots = tile.mma %keys, %queries_t, %zero : !Keys, !QueriesT -> !Scores
  return %dots : !Scores
}

func.func private @run(%q: !Heads, %k: !Heads, %v: !Heads, %o: !Heads, %do: !Heads, %lse: !Lse,
                       %dq: !Heads, %dk: !Heads, %dv: !Heads, %scale: f32, %causal: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %height = arith.constant 64 : index
  %log2e = arith.constant 1.44269504 : f32
  %batch, %heads, %group, %m, %n = func.call @sizes(%q, %k, %v, %o, %lse)
      : (!Heads, !Heads, !Heads, !Heads, !Lse) -> (index, index, index, index, index)
  %do_fits = func.call @alike(%do, %q) : (!Heads, !Heads) -> i1
  cf.assert %do_fits, "do must have the shape of q"
  %dq_fits = func.call @alike(%dq, %q) : (!Heads, !Heads) -> i1
  cf.assert %dq_fits, "dq must have the shape of q"
  %dk_fits = func.call @alike(%dk, %k) : (!Heads, !Heads) -> i1
  cf.assert %dk_fits, "dk must have the shape of k"
  %dv_fits = func.call @alike(%dv, %k) : (!Heads, !Heads) -> i1
  cf.assert %dv_fits, "dv must have the shape of k"

  %key_heads = memref.dim %k, %c1 : !Heads
  %tiles = arith.ceildivui %m, %height : index
  %bases = memref.alloc(%batch, %heads, %tiles) : !PerQuery
  %means = memref.alloc(%batch, %heads, %tiles) : !PerQuery
  %sums = memref.alloc(%batch, %heads, %tiles) {tile.zeroed} : !Sums

  // For each query, lse to base 2 and rowsum(do * o).
  scf.forall (%b, %h, %t) in (%batch, %heads, %tiles) {
    %i = arith.muli %t, %height : index
    %logs = tile.load %lse[%b, %h, %i] : !Lse -> !Row
    %factors = tensor.splat %log2e : !Row
    %base = arith.mulf %logs, %factors : !Row
    tile.store %base, %bases[%b, %h, %t, %c0] : !Row -> !PerQuery

    %outs = tile.load %o[%b, %h, %i, %c0] : !Heads -> !Queries
    %douts = tile.load %do[%b, %h, %i, %c0] : !Heads -> !Queries
    %wide_outs = arith.extf %outs : !Queries to !WideQueries
    %wide_douts = arith.extf %douts : !Queries to !WideQueries
    %products = arith.mulf %wide_outs, %wide_douts : !WideQueries
    %mean = tile.reduce add %products [1] : !WideQueries -> !Row
    tile.store %mean, %means[%b, %h, %t, %c0] : !Row -> !PerQuery
  }

  scf.forall (%b, %g, %j) = (0, 0, 0) to (%batch, %key_heads, %n) step (1, 1, 128) {
    %keys = tile.load %k[%b, %g, %j, %c0] : !Heads -> !Keys
    %values = tile.load %v[%b, %g, %j, %c0] : !Heads -> !Keys
    %first_head = arith.muli %g, %group : index
    %end_head = arith.addi %first_head, %group : index
    // If causal, the first query to see key j is j - (n - m).
    %lead = arith.subi %n, %m : index
    %diagonal = arith.subi %j, %lead : index
    %first_query = arith.maxsi %diagonal, %c0 : index
    %skipped = arith.divui %first_query, %height : index
    %first_tile = arith.select %causal, %skipped, %c0 : index

    %none = arith.constant dense<0.0> : !WideKeys
    %all:2 = scf.for %h = %first_head to %end_head step %c1
        iter_args(%head_dk = %none, %head_dv = %none) -> (!WideKeys, !WideKeys) {
      %head:2 = scf.for %t = %first_tile to %tiles step %c1
          iter_args(%old_dk = %head_dk, %old_dv = %head_dv) -> (!WideKeys, !WideKeys) {
        %i = arith.muli %t, %height : index
        %queries = tile.load %q[%b, %h, %i, %c0] : !Heads -> !Queries
        %dots = func.call @dots(%keys, %queries) : (!Keys, !Queries) -> !Scores
        %factor = arith.mulf %scale, %log2e : f32
        %factors = tensor.splat %factor : !Scores
        %scores = arith.mulf %dots, %factors : !Scores
        %base = tile.load %bases[%b, %h, %t, %c0] : !PerQuery -> !Row
        %shifts = tile.broadcast %base [0] : !Row -> !Scores
        %shifted = arith.subf %scores, %shifts : !Scores
        %visible = func.call @mask(%i, %j, %m, %n, %causal)
            : (index, index, index, index, i1) -> !Mask
        %hidden = arith.constant dense<0xFF800000> : !Scores  // -inf
        %masked = arith.select %visible, %shifted, %hidden : !Mask, !Scores
        %p = math.exp2 %masked fastmath<afn> : !Scores

        %douts = tile.load %do[%b, %h, %i, %c0] : !Heads -> !Queries
        %dp = func.call @dots(%values, %douts) : (!Keys, !Queries) -> !Scores
        %mean = tile.load %means[%b, %h, %t, %c0] : !PerQuery -> !Row
        %centres = tile.broadcast %mean [0] : !Row -> !Scores
        %centred = arith.subf %dp, %centres : !Scores
        %ds = arith.mulf %p, %centred : !Scores

        %narrow_p = arith.truncf %p : !Scores to !NarrowScores
        %narrow_ds = arith.truncf %ds : !Scores to !NarrowScores
        %new_dv = tile.mma %narrow_p, %douts, %old_dv : !NarrowScores, !Queries -> !WideKeys
        %keys_t = tile.transpose %keys [1, 0] : !Keys -> !Keys
        %zero = arith.constant dense<0.0> : !Scores
        %dq_t = tile.mma %keys_t, %narrow_ds, %zero : !Keys, !NarrowScores -> !Scores
        %new_dk = tile.mma %narrow_ds, %queries, %old_dk : !NarrowScores, !Queries -> !WideKeys
        tile.atomic add %dq_t, %sums[%b, %h, %t, %c0, %c0]
            : !Scores, !Sums[index, index, index, index, index]
        scf.yield %new_dk, %new_dv : !WideKeys, !WideKeys
      }
      scf.yield %head#0, %head#1 : !WideKeys, !WideKeys
    }

    %scales = tensor.splat %scale : !WideKeys
    %scaled_dk = arith.mulf %all#0, %scales : !WideKeys
    %out_dk = arith.truncf %scaled_dk : !WideKeys to !Keys
    %out_dv = arith.truncf %all#1 : !WideKeys to !Keys
    tile.store %out_dk, %dk[%b, %g, %j, %c0] : !Keys -> !Heads
    tile.store %out_dv, %dv[%b, %g, %j, %c0] : !Keys -> !Heads
  }

  scf.forall (%b, %h, %t) in (%batch, %heads, %tiles) {
    %i = arith.muli %t, %height : index
    %sum = tile.load %sums[%b, %h, %t, %c0, %c0] : !Sums -> tensor<128x64xf32>
    %scales = tensor.splat %scale : tensor<128x64xf32>
    %scaled = arith.mulf %sum, %scales : tensor<128x64xf32>
    %out_t = arith.truncf %scaled : tensor<128x64xf32> to !QueriesT
    %out = tile.transpose %out_t [1, 0] : !QueriesT -> !Queries
    tile.store %out, %dq[%b, %h, %i, %c0] : !Queries -> !Heads
  }
  return
}

func.func @attention_backward(%q: !Heads, %k: !Heads, %v: !Heads, %o: !Heads, %do: !Heads,
                              %lse: !Lse, %dq: !Heads, %dk: !Heads, %dv: !Heads, %scale: f32) {
  %causal = arith.constant false
  func.call @run(%q, %k, %v, %o, %do, %lse, %dq, %dk, %dv, %scale, %causal)
      : (!Heads, !Heads, !Heads, !Heads, !Heads, !Lse, !Heads, !Heads, !Heads, f32, i1) -> ()
  return
}

func.func @causal_attention_backward(%q: !Heads, %k: !Heads, %v: !Heads, %o: !Heads, %do: !Heads,
                                     %lse: !Lse, %dq: !Heads, %dk: !Heads, %dv: !Heads,
                                     %scale: f32) {
  %causal = arith.constant true
  func.call @run(%q, %k, %v, %o, %do, %lse, %dq, %dk, %dv, %scale, %causal)
      : (!Heads, !Heads, !Heads, !Heads, !Heads, !Lse, !Heads, !Heads, !Heads, f32, i1) -> ()
  return
}
