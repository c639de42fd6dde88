// silu(x gate) * (x up), the first half of a gated MLP. Both products use each tile of x.

!Matrix = tensor<?x?xbf16>
!Sums = tensor<?x?xf32>

func.func @gated_mlp(%x: !Matrix, %gate: !Matrix, %up: !Matrix) -> !Matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %m = tensor.dim %x, %c0 : !Matrix
  %n = tensor.dim %gate, %c1 : !Matrix
  %empty = tensor.empty(%m, %n) : !Sums
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !Sums) -> !Sums
  %gates = linalg.matmul ins(%x, %gate : !Matrix, !Matrix) outs(%zeros : !Sums) -> !Sums
  %values = linalg.matmul ins(%x, %up : !Matrix, !Matrix) outs(%zeros : !Sums) -> !Sums
  %gated = linalg.map ins(%gates, %values : !Sums, !Sums) outs(%empty : !Sums)
      (%g: f32, %value: f32, %unused: f32) {
    %negated = arith.negf %g : f32
    %power = math.exp %negated fastmath<afn> : f32
    %divisor = arith.addf %power, %one : f32
    %silu = arith.divf %g, %divisor fastmath<afn> : f32
    %product = arith.mulf %silu, %value : f32
    linalg.yield %product : f32
  }
  %y = arith.truncf %gated : !Sums to !Matrix
  return %y : !Matrix
}
