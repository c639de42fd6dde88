// RUN: gpuc-opt %s --linalg-normalize --split-input-file --verify-diagnostics

// expected-error @below {{a function of tensors cannot use memrefs too}}
func.func @mixed(%x: tensor<4xf32>, %out: memref<4xf32>) {
  return
}

// -----

// expected-error @below {{a tensor must have a rank}}
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  return %x : tensor<*xf32>
}

// -----

// expected-error @below {{the type 'complex<f32>' is not supported}}
func.func @complex(%x: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  return %x : tensor<4xcomplex<f32>>
}

// -----

func.func @scatter(%x: tensor<2xf32>, %y: tensor<4xf32>, %at: tensor<2x1xi32>) -> tensor<4xf32> {
  // expected-error @below {{'tensor.scatter' cannot be compiled in a function of tensors}}
  %z = tensor.scatter %x into %y[%at] scatter_dims([0]) unique
      : (tensor<2xf32>, tensor<4xf32>, tensor<2x1xi32>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}

// -----

func.func @shape_from_data(%x: tensor<index>) -> tensor<?xf32> {
  %n = tensor.extract %x[] : tensor<index>
  // expected-error @below {{a shape cannot depend on the elements of a tensor}}
  %y = tensor.empty(%n) : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @reshape_by_data(%x: tensor<4xf32>, %shape: tensor<2xi64>) -> tensor<?x?xf32> {
  // expected-error @below {{its shape depends on the elements of a tensor}}
  %y = tensor.reshape %x(%shape) : (tensor<4xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// -----

func.func @loop(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  // expected-error @below {{loops are unrolled, so their bounds must be constants}}
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> tensor<4xf32> {
    %next = math.exp %t : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @long_loop(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  %n = arith.constant 1000000000000 : index
  // expected-error @below {{this one is too long}}
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> tensor<4xf32> {
    %next = math.exp %t : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @elided() -> tensor<4xf32> {
  // expected-error @below {{the source lacks the data of its resource}}
  %y = arith.constant dense_resource<__elided__> : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @diagonal(%x: tensor<4xf32>, %y: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @below {{an output's indices must be distinct loops, or 0}}
  %z = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<4x4xf32>) {
  ^bb0(%v: f32, %old: f32):
    linalg.yield %v : f32
  } -> tensor<4x4xf32>
  return %z : tensor<4x4xf32>
}

// -----

func.func @recursive(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{they cannot be recursive}}
  %y = func.call @recursive(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @poison_without_a_shape() -> tensor<?xf32> {
  // expected-error @below {{'ub.poison' cannot be compiled}}
  %y = ub.poison : tensor<?xf32>
  return %y : tensor<?xf32>
}
