// The softmax of rows of any length. One pass finds both the maximum and the sum.

!Matrix = tensor<?x?xf32>

func.func @softmax(%x: !Matrix) -> !Matrix {
  %y = linalg.softmax dimension(1) ins(%x : !Matrix) outs(%x : !Matrix) -> !Matrix
  return %y : !Matrix
}
