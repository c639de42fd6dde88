// RUN: gpuc-opt %s --linalg-normalize | FileCheck %s

// The arithmetic that infers an extent of a reshape comes down to that extent.
// CHECK-LABEL: @inferred_extent
// CHECK:       %[[ROWS:.*]] = tensor.dim %arg0
// CHECK-NOT:   arith.
// CHECK-NOT:   cf.assert
// CHECK:       tensor.expand_shape %arg0 {{\[}}[0], [1, 2]] output_shape [%[[ROWS]], 4, 64]
func.func @inferred_extent(%x: tensor<?x256xf32>) -> tensor<?x4x64xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i64
  %heads = arith.constant 4 : i64
  %width = arith.constant 64 : i64
  %row = arith.constant 256 : i64
  %dim = tensor.dim %x, %c0 : tensor<?x256xf32>
  %rows = arith.index_cast %dim : index to i64
  %is_size = arith.cmpi sge, %rows, %zero : i64
  cf.assert %is_size, "negative"
  %size = arith.muli %rows, %row : i64
  %inferred = arith.divsi %size, %row : i64
  %shape = tensor.from_elements %inferred, %heads, %width : tensor<3xi64>
  %y = tensor.reshape %x(%shape) : (tensor<?x256xf32>, tensor<3xi64>) -> tensor<?x4x64xf32>
  return %y : tensor<?x4x64xf32>
}

// A broadcast that is spelled as a gather gets an indexing map.
// CHECK-LABEL: @dynamic_broadcast
// CHECK:       linalg.generic {{.*}} ins(%arg0 :
// CHECK-NOT:   tensor.extract
func.func @dynamic_broadcast(%x: tensor<?xf32>) -> tensor<3x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %y = tensor.generate %n {
  ^bb0(%i: index, %j: index):
    %is_unit = arith.cmpi eq, %n, %c1 : index
    %at = arith.select %is_unit, %c0, %j : index
    %value = tensor.extract %x[%at] : tensor<?xf32>
    tensor.yield %value : f32
  } : tensor<3x?xf32>
  return %y : tensor<3x?xf32>
}

// A maximum loses the index that nothing reads.
// CHECK-LABEL: @unused_index
// CHECK:       arith.maximumf
// CHECK-NEXT:  linalg.yield %{{.*}} : f32{{$}}
func.func @unused_index(%x: tensor<8xf32>, %low: tensor<f32>, %none: tensor<index>) -> tensor<f32> {
  %y:2 = linalg.generic
      {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>],
       iterator_types = ["reduction"]}
      ins(%x : tensor<8xf32>) outs(%low, %none : tensor<f32>, tensor<index>) {
  ^bb0(%value: f32, %best: f32, %place: index):
    %i = linalg.index 0 : index
    %maximum = arith.maximumf %value, %best : f32
    %wins = arith.cmpf ogt, %value, %best : f32
    %winner = arith.select %wins, %i, %place : index
    linalg.yield %maximum, %winner : f32, index
  } -> (tensor<f32>, tensor<index>)
  return %y#0 : tensor<f32>
}
