// log(sum(exp(x w))) by rows, as in a cross-entropy loss. The logits are never stored.

!Matrix = tensor<?x?xbf16>
!Logits = tensor<?x?xf32>
!Rows = tensor<?xf32>

func.func @log_sum_exp(%x: !Matrix, %w: !Matrix) -> !Rows {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %minus_infinity = arith.constant 0xFF800000 : f32
  %m = tensor.dim %x, %c0 : !Matrix
  %n = tensor.dim %w, %c1 : !Matrix
  %start = tensor.splat %zero[%m, %n] : !Logits
  %logits = linalg.matmul ins(%x, %w : !Matrix, !Matrix) outs(%start : !Logits) -> !Logits

  %lows = tensor.splat %minus_infinity[%m] : !Rows
  %maxima = linalg.reduce { arith.maxnumf } ins(%logits : !Logits) outs(%lows : !Rows)
      dimensions = [1]
  %shifts = linalg.broadcast ins(%maxima : !Rows) outs(%start : !Logits) dimensions = [1]
  %shifted = arith.subf %logits, %shifts : !Logits
  %powers = math.exp %shifted : !Logits
  %zeros = tensor.splat %zero[%m] : !Rows
  %sums = linalg.reduce { arith.addf } ins(%powers : !Logits) outs(%zeros : !Rows) dimensions = [1]
  %logs = math.log %sums : !Rows
  %y = arith.addf %logs, %maxima : !Rows
  return %y : !Rows
}
