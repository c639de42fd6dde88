// RUN: gpuc-opt %s --split-input-file --verify-diagnostics --tile-set-target --pipe-allocate | FileCheck %s

#shared = #tile.layout<dim0 = [(128, 64, 0)], dim1 = [(64, 1, 0)] -> [8192] swizzle(3, 3, 3)>
!ring = !pipe.ring<tensor<128x64xbf16, #shared>>

// CHECK-LABEL: @given_addresses_stay(
// CHECK: pipe.shared_bytes = 49168
// CHECK: pipe.ring depth 1 at 32768
// CHECK: pipe.ring depth 2 at 0
// CHECK: pipe.ring depth 1 at 1024
// CHECK: pipe.channel depth 1 at 49152
func.func @given_addresses_stay(%n: index) {
  tile.launch persistent grid(%n) {
  ^bb0(%cta: index):
    %free = pipe.ring depth 1 : !ring
    %low = pipe.ring depth 2 at 0 : !ring
    %alias = pipe.ring depth 1 at 1024 : !ring
    %token = pipe.channel depth 1
  }
  return
}

// -----

#shared = #tile.layout<dim0 = [(128, 64, 0)], dim1 = [(64, 1, 0)] -> [8192] swizzle(3, 3, 3)>

func.func @misaligned(%n: index) {
  tile.launch persistent grid(%n) {
  ^bb0(%cta: index):
    // expected-error @below {{must lie at a multiple of 1024}}
    %ring = pipe.ring depth 1 at 512 : !pipe.ring<tensor<128x64xbf16, #shared>>
  }
  return
}
