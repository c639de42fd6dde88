"""Scratch memory, host arithmetic, calls, and the limits on programs."""

import itertools

import numpy as np
import pytest

import gpuc

# out = 2 x + the number of blocks, by way of both kinds of scratch memory.
SCRATCH = """
func.func @f(%x: memref<?xf32>, %out: memref<?xf32>, %extra: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %size = arith.addi %n, %extra : index
  %doubled = memref.alloc(%c1, %size) : memref<?x?xf32>
  %count = memref.alloc(%c1) {tile.zeroed} : memref<?xf32>
  scf.forall (%i) = (0) to (%n) step (128) {
    %v = tile.load %x[%i] : memref<?xf32> -> tensor<128xf32>
    %w = arith.addf %v, %v : tensor<128xf32>
    tile.store %w, %doubled[%c0, %i] : tensor<128xf32> -> memref<?x?xf32>
    %one = arith.constant 1.0 : f32
    tile.atomic add %one, %count[%c0] : f32, memref<?xf32>[index]
  }
  %m = memref.dim %out, %c0 : memref<?xf32>
  scf.forall (%i) = (0) to (%m) step (128) {
    %w = tile.load %doubled[%c0, %i] : memref<?x?xf32> -> tensor<128xf32>
    %blocks = tile.load %count[%c0] : memref<?xf32> -> f32
    %splat = tensor.splat %blocks : tensor<128xf32>
    %sum = arith.addf %w, %splat : tensor<128xf32>
    tile.store %sum, %out[%i] : tensor<128xf32> -> memref<?xf32>
  }
  memref.dealloc %doubled : memref<?x?xf32>
  return
}"""


@pytest.fixture(scope="module")
def scratch():
    return gpuc.compile(SCRATCH)["f"]


def test_each_call_has_fresh_scratch_memory(scratch):
    for size in (300, 0, 1000, 300):
        for run in (scratch.emulate, scratch.interpret):
            x, out = np.arange(size, dtype=np.float32), np.zeros(size, np.float32)
            run(x, out, 0)
            np.testing.assert_array_equal(out, 2 * x + -(-size // 128))


def test_unwritten_scratch_memory_is_poisoned(scratch):
    out = np.zeros(200, np.float32)
    scratch.emulate(np.ones(128, np.float32), out, 72)
    assert (out[:128] == 3).all() and np.isnan(out[128:]).all()


@pytest.mark.parametrize(("extra", "message"), [(-5, "the extent -1"), (2**62, "address space")])
def test_impossible_scratch_memory(scratch, extra, message):
    x = np.ones(4, np.float32)
    with pytest.raises(gpuc.LaunchError, match=rf":7:\d+: error: .*{message}"):
        scratch.emulate(x, x.copy(), extra)


def test_branches_on_the_host():
    function = gpuc.compile("""
        func.func @f(%out: memref<?xi32>, %a: index, %b: index) {
          %c0 = arith.constant 0 : index
          %c3 = arith.constant 3 : index
          %divides = arith.cmpi ne, %b, %c0 : index
          %n = scf.if %divides -> index {
            %positive = arith.cmpi sgt, %a, %c0 : index
            cf.assert %positive, "a must be positive"
            %quotient = arith.divsi %a, %b : index
            %size = math.absi %quotient : index
            scf.yield %size : index
          } else {
            scf.yield %c3 : index
          }
          scf.forall (%i) in (%n) {
            %one = arith.constant 1 : i32
            tile.store %one, %out[%i] : i32 -> memref<?xi32>
          }
          return
        }""")["f"]
    for a, b, count in [(14, 2, 7), (14, -3, 4), (-1, 0, 3)]:
        out = np.zeros(10, np.int32)
        function.emulate(out, a, b)
        assert out.sum() == count
    with pytest.raises(gpuc.LaunchError, match=r":8:\d+: error: a must be positive"):
        function.emulate(out, -1, 1)


def test_calls():
    module = gpuc.compile("""
        !m = memref<?xf32>
        !t = tensor<96xf32>
        func.func private @rest(%m: !m) -> !m { return %m : !m }
        func.func private @swap(%a: !t, %b: !t) -> (!t, !t) {
          %sum = arith.addf %a, %b : !t
          return %sum, %a : !t, !t
        }
        func.func private @step(%m: !m, %i: index) -> !t {
          %view = call @rest(%m) : (!m) -> !m
          %x = tile.load %view[%i] : !m -> !t
          %a:2 = call @swap(%x, %x) : (!t, !t) -> (!t, !t)
          %b:2 = call @swap(%a#0, %a#1) : (!t, !t) -> (!t, !t)
          return %b#0 : !t
        }
        func.func @triple(%x: !m) {
          scf.forall (%i) in (1) {
            %y = func.call @step(%x, %i) : (!m, index) -> !t
            tile.store %y, %x[%i] : !t -> !m
          }
          return
        }
        func.func @twice(%x: !m) {
          call @triple(%x) : (!m) -> ()
          call @triple(%x) : (!m) -> ()
          return
        }""")
    assert list(module) == ["triple", "twice"] and len(module["twice"].launches) == 1
    x = np.arange(90, dtype=np.float32)
    module["twice"].emulate(x)
    np.testing.assert_array_equal(x, 9 * np.arange(90))


def chain(length, calls, last=""):
    """Each function calls the next one `calls` times."""
    return "\n".join(
        f"func.func {'private' if i else ''} @f{i}() {{"
        + (f" call @f{i + 1}() : () -> ()" * calls if i < length else f" {last}")
        + " return }"
        for i in range(length + 1)
    )


def nested(levels, inner=""):
    opening, closing = "scf.if %go {" * levels, "}" * levels
    return f"""func.func @f(%go: i1, %out: memref<1xi1>) {{
        scf.forall (%i) in (1) {{
          {opening} {inner} tile.store %go, %out[%i] : i1 -> memref<1xi1> {closing}
        }}
        return }}"""


def test_programs_at_the_limits():
    out = np.zeros(1, np.bool_)
    gpuc.compile(nested(64))["f"].emulate(True, out)
    assert out[0]
    assert gpuc.compile(chain(10_000, 1))["f0"].launches == ()


BRANCH = "func.func private @g(%go: i1) { scf.if %go { } return }"
ALIASES = "#a0 = []\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(50_000))
REFUSED = {
    "recursion": (chain(3, 1, "call @f1() : () -> ()"), "cannot be recursive"),
    "undefined": (chain(0, 1, "call @g() : () -> ()"), "does not reference a valid function"),
    "declared": (chain(0, 1, "call @g() : () -> ()") + " func.func private @g()", "not defined"),
    "exponential": (chain(100, 2), "more than 32768 ops"),
    "levels": (nested(65), "more than 64 levels"),
    "levels of a call": (nested(64, "func.call @g(%go) : (i1) -> ()") + BRANCH, "more than 64"),
    "tile": (nested(0, "%t = tensor.splat %go : tensor<4x65536xi1>"), "at most 131072 elements"),
    "regions": (nested(100_000), "nested too deeply"),
    "types": ("!t = " + "tuple<" * 100_000, "nested too deeply"),
    "negations": ("#m = affine_map<(d) -> (" + "- " * 100_000 + "d)>", "nested too deeply"),
    "aliases": (ALIASES + "func.func @f() attributes {a = #a50000} { return }", "too deeply"),
    "zeroed": (nested(0, "%n = arith.constant {tile.zeroed} 1 : i32"), "is for a 'memref.alloc'"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(name):
    source, message = REFUSED[name]
    with pytest.raises(gpuc.CompileError, match=rf"^<source>:\d+:\d+: error: .*{message}"):
        gpuc.compile(source)


@pytest.mark.parametrize("element", ["f32", "f64"])
def test_the_host_compares_floats(element):
    """Each comparison that holds adds a bit to the number of points."""
    steps = "".join(
        f"""%holds{n} = arith.cmpf {predicate}, %x, {other} : {element}
        %bit{n} = arith.constant {1 << n} : index
        %added{n} = arith.select %holds{n}, %bit{n}, %count0 : index
        %count{n + 1} = arith.addi %count{n}, %added{n} : index
        """
        for n, (predicate, other) in enumerate(
            [("olt", "%y"), ("uge", "%y"), ("oeq", "%y"), ("ogt", "%limit")]
        )
    )
    source = f"""func.func @f(%out: memref<i32>, %x: {element}, %y: {element}) {{
      %count0 = arith.constant 0 : index
      %limit = arith.constant -1.5 : {element}
      {steps}
      scf.forall (%i) in (%count4) {{
        %one = arith.constant 1 : i32
        tile.atomic add %one, %out[] : i32, memref<i32>[]
      }}
      return
    }}"""
    function = gpuc.compile(source)["f"]
    for x, y in itertools.product([-np.inf, -2.0, -0.0, 0.0, 1e-40, np.inf, np.nan], repeat=2):
        out = np.zeros((), np.int32)
        function.emulate(out, x, y)
        assert out == (x < y) + 2 * (not x < y) + 4 * (x == y) + 8 * (x > -1.5), (x, y)
