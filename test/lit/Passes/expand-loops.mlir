// RUN: gpuc-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics --pipe-expand-loops --canonicalize | FileCheck %s

// CHECK-LABEL: @two_stages(
// CHECK: scf.if
// CHECK:   %[[FIRST:.*]] = "test.make"(%c0)
// CHECK:   %[[LAST:.*]] = scf.for %[[I:.*]] = %c1 to %{{.*}} iter_args(%[[OLD:.*]] = %[[FIRST]])
// CHECK-NEXT: "test.use"(%[[OLD]])
// CHECK-NEXT: %[[NEW:.*]] = "test.make"(%[[I]])
// CHECK-NEXT: scf.yield %[[NEW]]
// CHECK:   "test.use"(%[[LAST]])
// CHECK-NOT: else
func.func @two_stages(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %x = "test.make"(%i) {pipe.stage = 0, pipe.order = 1} : (index) -> f32
    "test.use"(%x) {pipe.stage = 1, pipe.order = 0} : (f32) -> ()
  }
  return
}

// -----

// A value that skips a stage is kept twice, and a loop of one trip runs as it is.
// CHECK-LABEL: @three_stages(
// CHECK: scf.if
// CHECK:   %[[X0:.*]] = "test.make"(%c0)
// CHECK:   %[[X1:.*]] = "test.make"(%c1)
// CHECK:   %[[R:.*]]:3 = scf.for {{.*}} iter_args(%[[SUM:.*]] = %{{.*}}, %[[YOUNG:.*]] = %[[X1]], %[[OLD:.*]] = %[[X0]])
// CHECK:     "test.add"(%[[SUM]], %[[OLD]])
// CHECK:   %[[S:.*]] = "test.add"(%[[R]]#0, %[[R]]#2)
// CHECK:   "test.add"(%[[S]], %[[R]]#1)
// CHECK: else
// CHECK:   scf.for
// CHECK-NEXT: "test.make"
// CHECK-NEXT: "test.add"
func.func @three_stages(%n: index, %zero: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> f32 {
    %x = "test.make"(%i) {pipe.stage = 0, pipe.order = 0} : (index) -> f32
    %next = "test.add"(%sum, %x) {pipe.stage = 2, pipe.order = 1} : (f32, f32) -> f32
    scf.yield %next : f32
  }
  return %r : f32
}

// -----

func.func @use_before_definition(%n: index) {
  scf.for %i = %n to %n step %n {
    %x = "test.make"() {pipe.stage = 0, pipe.order = 1} : () -> f32
    // expected-error @below {{is scheduled before the op that makes its operand}}
    "test.use"(%x) {pipe.stage = 0, pipe.order = 0} : (f32) -> ()
  }
  return
}

// -----

// The epilogue needs only the second of two slots that are held throughout.
// CHECK-LABEL: @held_slots(
// CHECK: scf.for
// CHECK: }
// CHECK-NEXT: pipe.release %[[EARLY:.*]][
// CHECK-NEXT: "test.use"
// CHECK-NEXT: else
// CHECK-NEXT: pipe.release %[[EARLY]][
// CHECK-NEXT: }
// CHECK-NEXT: pipe.release
// CHECK-NOT: pipe.release
func.func @held_slots(%points: index) {
  tile.launch persistent grid(%points) {
  ^bb0(%n: index):
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %early = pipe.channel depth 1
    %late = pipe.channel depth 1
    %first = pipe.wait %early
    %second = pipe.wait %late
    scf.for %i = %c0 to %n step %c1 {
      %x = "test.make"(%first) {pipe.stage = 0, pipe.order = 1} : (!pipe.slot) -> f32
      "test.use"(%x, %second) {pipe.stage = 1, pipe.order = 0} : (f32, !pipe.slot) -> ()
    }
    pipe.release %late[%second]
    pipe.release %early[%first]
  }
  return
}
