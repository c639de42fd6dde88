// RUN: gpuc-opt %s -split-input-file -verify-diagnostics

func.func @convert(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs two tiles with layouts, one of them in registers}}
  %y = tile.convert %x : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @launch_arguments(%n: index) {
  // expected-error @+1 {{needs a block argument for each grid dimension}}
  tile.launch grid(%n) {
  ^bb0(%i: i32):
  }
  return
}

// -----

func.func @persistent(%n: index) {
  // expected-error @+1 {{is persistent, so its grid must have one dimension}}
  tile.launch persistent grid(%n, %n) {
  ^bb0(%i: index, %j: index):
  }
  return
}

// -----

func.func @nested(%n: index) {
  tile.launch grid(%n) {
  ^bb0(%i: index):
    // expected-error @+1 {{cannot be nested}}
    tile.launch grid(%i) {
    ^bb0(%j: index):
    }
  }
  return
}

// -----

// expected-error @+1 {{"tile.target" is for the module}}
func.func @own_target() attributes {tile.target = "sm_100a"} {
  return
}

// -----

// expected-error @+1 {{unknown target "sm_1"}}
module attributes {tile.target = "sm_1"} {
}
