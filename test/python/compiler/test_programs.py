"""Programs that are not the plain GEMM, to show that no pass depends on its shape."""

import numpy as np
import pytest
from kernels import DTYPES, Guarded, aligned, build, gemm, rounded, small_integers, wide

import gpuc

F16, F32 = np.float16, np.float32


def program(arguments, body, grid="(%i) in (1)", tight=True):
    """A launch around `body`, in which $H and $S are arrays and $h and $s tiles, of f16 and f32."""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 8, 64, 128))
    source = f"""func.func @f({arguments}) {{
      {constants}
      %zero = arith.constant dense<0.0> : $s
      scf.forall {grid} {{ {body} }}
      return
    }}"""
    for short, text in {
        "$MMA": "$h, $h -> $s",
        "$H": "memref<?x?xf16>",
        "$S": "memref<?x?xf32>",
        "$h": "tensor<64x64xf16>",
        "$s": "tensor<64x64xf32>",
    }.items():
        source = source.replace(short, text)
    return build(source) if tight else gpuc.compile(source)["f"]


def inputs(*shapes, dtype=F16):
    rng = np.random.default_rng(len(shapes))
    return [small_integers(rng, shape, dtype) for shape in shapes]


def test_epilogue_with_scalars_and_a_loaded_tile():
    epilogue = """
      %alphas = tensor.splat %alpha : $T
      %scaled = arith.mulf %sum, %alphas : $T
      %narrow = tile.load %c[%i, %j] : memref<?x?xbf16> -> tensor<128x128xbf16>
      %old = arith.extf %narrow : tensor<128x128xbf16> to $T
      %total = arith.addf %scaled, %old : $T
      %clipped = arith.maximumf %total, %zero : $T
      %value = arith.select %relu, %clipped, %total : $T"""
    function = build(gemm((128, 128, 64), arguments=", %alpha: f32, %relu: i1", epilogue=epilogue))
    for relu in (False, True):
        a, b, c = inputs((140, 200), (200, 264), (140, 264), dtype=DTYPES["bf16"])
        expected = 0.5 * wide(a) @ wide(b) + wide(c)
        function.emulate(a, b, c, 0.5, relu, sm_count=2)
        expected = np.maximum(expected, 0) if relu else expected
        np.testing.assert_array_equal(wide(c), rounded(expected, c.dtype))


@pytest.mark.parametrize("trips", [0, 1, 2, 3, 11])
def test_two_products_of_one_operand(trips):
    function = program(
        "%x: $H, %u: $H, %v: $H, %out: $S",
        """%k = memref.dim %x, %c1 : $H
        %r:2 = scf.for %p = %c0 to %k step %c64 iter_args(%g = %zero, %h = %zero) -> ($s, $s) {
          %xs = tile.load %x[%i, %p] : $H -> $h
          %us = tile.load %u[%p, %c0] : $H -> $h
          %vs = tile.load %v[%p, %c0] : $H -> $h
          %g1 = tile.mma %xs, %us, %g : $MMA
          %h1 = tile.mma %xs, %vs, %h : $MMA
          scf.yield %g1, %h1 : $s, $s
        }
        %d = arith.subf %r#0, %r#1 : $s
        tile.store %d, %out[%i, %c0] : $s -> $S""",
        "(%i) = (0) to (128) step (64)",
    )
    x, u, v = inputs((100, 64 * trips), (64 * trips, 64), (64 * trips, 64))
    out = Guarded((100, 64), F32)
    function.emulate(x, u, v, out.array, sm_count=1, seed=trips)
    np.testing.assert_array_equal(out.result(), wide(x) @ (wide(u) - wide(v)))


@pytest.mark.parametrize("trips", [0, 1, 2, 3, 4, 9])
def test_back_to_back_products_with_a_resident_operand(trips):
    function = program(
        "%q: $H, %k: $H, %v: $H, %out: $S",
        """%n = memref.dim %k, %c0 : $H
        %qs = tile.load %q[%i, %c0] : $H -> $h
        %r = scf.for %p = %c0 to %n step %c64 iter_args(%acc = %zero) -> $s {
          %ks = tile.load %k[%p, %c0] : $H -> $h
          %kt = tile.transpose %ks [1, 0] : $h -> $h
          %scores = tile.mma %qs, %kt, %zero : $MMA
          %positive = arith.maximumf %scores, %zero : $s
          %weights = arith.truncf %positive : $s to $h
          %vs = tile.load %v[%p, %c0] : $H -> $h
          %next = tile.mma %weights, %vs, %acc : $MMA
          scf.yield %next : $s
        }
        tile.store %r, %out[%i, %c0] : $s -> $S""",
        "(%i) = (0) to (192) step (64)",
    )
    q, k, v = inputs((150, 64), (64 * trips, 64), (64 * trips, 64))
    out = Guarded((150, 64), F32)
    function.emulate(q, k, v, out.array, sm_count=1, seed=trips)
    np.testing.assert_array_equal(out.result(), np.maximum(wide(q) @ wide(k).T, 0) @ wide(v))


def test_nested_loops_conditions_and_carried_offsets():
    function = program(
        "%a: $H, %b: $H, %init: $S, %out: $S, %n: index",
        """%start = tile.load %init[%c0, %c0] : $S -> $s
        %r:2 = scf.for %o = %c0 to %n step %c1 iter_args(%acc = %start, %at = %c0) -> ($s, index) {
          %parity = arith.remui %o, %c2 : index
          %even = arith.cmpi eq, %parity, %c0 : index
          %t:2 = scf.if %even -> ($s, index) {
            %u:2 = scf.for %p = %c0 to %o step %c1 iter_args(%s = %acc, %k = %at) -> ($s, index) {
              %x = tile.load %a[%c0, %k] : $H -> $h
              %y = tile.load %b[%k, %c0] : $H -> $h
              %s1 = tile.mma %x, %y, %s : $MMA
              %k1 = arith.addi %k, %c64 : index
              scf.yield %s1, %k1 : $s, index
            }
            scf.yield %u#0, %u#1 : $s, index
          } else {
            %negated = arith.negf %acc : $s
            scf.yield %negated, %at : $s, index
          }
          scf.yield %t#0, %t#1 : $s, index
        }
        tile.store %r#0, %out[%c0, %c0] : $s -> $S""",
    )
    a, b = inputs((64, 384), (384, 64))
    (init,) = inputs((64, 64), dtype=F32)
    out = Guarded((64, 64), F32)
    function.emulate(a, b, init, out.array, 5)
    a, b = wide(a), wide(b)
    expected = init - a[:, :128] @ b[:128] + a[:, 128:] @ b[128:]
    np.testing.assert_array_equal(out.result(), expected)


def test_batches_column_major_arrays_and_a_transposed_result():
    batched, columns = "memref<?x?x?xf16>", "memref<?x?xf16, strided<[1, ?]>>"
    function = program(
        f"%a: {batched}, %b: {columns}, %out: memref<?x?x?xf32>",
        f"""%x = tile.load %a[%i, %c0, %c0] : {batched} -> $h
        %y = tile.load %b[%c0, %c0] : {columns} -> $h
        %p = tile.mma %x, %y, %zero : $MMA
        %t = tile.transpose %p [1, 0] : $s -> $s
        tile.store %t, %out[%i, %c0, %c0] : $s -> memref<?x?x?xf32>""",
        "(%i) in (13)",
    )
    a, b = inputs((13, 60, 56), (50, 56))
    out = Guarded((13, 50, 60), F32)
    function.emulate(a, b.T, out.array, sm_count=3)
    np.testing.assert_array_equal(out.result(), (wide(a) @ wide(b).T).transpose(0, 2, 1))


def test_a_tile_meets_its_own_transpose():
    function = program(
        "%a: $H, %out: $H",
        """%x = tile.load %a[%c0, %c0] : $H -> $h
        %square = arith.mulf %x, %x : $h
        %t = tile.transpose %square [1, 0] : $h -> $h
        %sum = arith.subf %square, %t : $h
        tile.store %sum, %out[%c0, %c0] : $h -> $H""",
    )
    (a,) = inputs((64, 64))
    out = Guarded((64, 64), F16)
    function.emulate(a, out.array)
    np.testing.assert_array_equal(out.result(), wide(a) ** 2 - wide(a).T ** 2)


@pytest.mark.parametrize("seed", range(3))
def test_loads_and_stores_keep_program_order(seed):
    function = program(
        "%m: $S, %n: index",
        """scf.for %p = %c0 to %n step %c1 {
          %x = tile.load %m[%c0, %c0] : $S -> $s
          %y = arith.addf %x, %x : $s
          tile.store %y, %m[%c8, %c0] : $s -> $S
          tile.store %x, %m[%c1, %c8] : $s -> $S
        }""",
    )
    (m,) = inputs((72, 72), dtype=F32)
    expected = m.copy()
    for _ in range(3):
        x = expected[:64, :64].copy()
        expected[8:, :64], expected[1:65, 8:] = 2 * x, x
    function.emulate(m, 3, seed=seed)
    np.testing.assert_array_equal(m, expected)


def test_overlapping_stores_in_a_loop_land_in_order():
    function = program(
        "%out: $S",
        """scf.for %p = %c0 to %c8 step %c1 {
          %int = arith.index_cast %p : index to i32
          %number = arith.sitofp %int : i32 to f32
          %tile = tensor.splat %number : $s
          tile.store %tile, %out[%p, %c0] : $s -> $S
        }""",
    )
    out = Guarded((71, 64), F32)
    function.emulate(out.array)
    np.testing.assert_array_equal(out.result().T, [np.minimum(np.arange(71), 7)] * 64)


@pytest.mark.parametrize(
    ("shape", "row", "column"),
    [((40, 48), -5, -8), ((40, 48), 2**32, 0), ((40, 48), 0, -(2**32)), ((0, 8), 0, 0)],
    ids=str,
)
def test_loads_outside_the_array_give_zeros(shape, row, column):
    function = program(
        "%a: $S, %out: $S, %row: index, %column: index",
        """%x = tile.load %a[%row, %column] : $S -> $s
        tile.store %x, %out[%c0, %c0] : $s -> $S""",
    )
    a, out = aligned(np.ones(shape), F32), Guarded((64, 64), F32)
    function.emulate(a, out.array, row, column)
    rows, columns = np.ogrid[row : row + 64, column : column + 64]
    inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    np.testing.assert_array_equal(out.result(), inside)


def test_two_launches_run_in_order():
    launch = """scf.forall (%i) = (0) to (%n) step (64) {
        %x = tile.load %FROM[%i, %c0] : memref<?x64xi32> -> tensor<64x64xi32>
        %y = arith.muli %x, %x : tensor<64x64xi32>
        tile.store %y, %TO[%i, %c0] : tensor<64x64xi32> -> memref<?x64xi32>
      } {tile.separate}"""
    function = build(f"""
      func.func @f(%a: memref<?x64xi32>, %b: memref<?x64xi32>, %c: memref<?x64xi32>) {{
        %c0 = arith.constant 0 : index
        %n = memref.dim %a, %c0 : memref<?x64xi32>
        {launch.replace("FROM", "a").replace("TO", "b")}
        {launch.replace("FROM", "b").replace("TO", "c")}
        return
      }}""")
    a, b, c = inputs((300, 64), (300, 64), (300, 64), dtype=np.int32)
    function.emulate(a, b, c, sm_count=2)
    assert len(function.launches) == 2
    np.testing.assert_array_equal(c, a**4)


PRODUCT = """%x = tile.load %a[%c0, %p] : $H -> $h
             %y = tile.load %a[%p, %c0] : $H -> $h"""
UNUSUAL_LOOPS = {
    "accumulators swap places": """
        %u1 = tile.mma %x, %y, %u : $MMA
        %v1 = tile.mma %y, %x, %v : $MMA
        scf.yield %v1, %u1 : $s, $s""",
    "an accumulator starts over": """
        %u1 = tile.mma %x, %y, %zero : $MMA
        %v1 = tile.mma %y, %x, %u : $MMA
        %sum = arith.addf %v, %v1 : $s
        scf.yield %u1, %sum : $s, $s""",
    "a condition passes an element on": """
        %u1 = tile.mma %x, %y, %u : $MMA
        %element = tensor.extract %u1[%c0, %c1] : $s
        %second = arith.cmpi eq, %p, %c64 : index
        %chosen = scf.if %second -> f32 {
          scf.yield %element : f32
        } else {
          %loaded = tile.load %side[%c0, %p] : $S -> f32
          scf.yield %loaded : f32
        }
        %tile = tensor.splat %chosen : $s
        %v1 = arith.addf %v, %tile : $s
        scf.yield %u1, %v1 : $s, $s""",
}


# ptxas may serialise MMAs whose registers change places. That is slow, but must be right.
@pytest.mark.filterwarnings("ignore:.*C75")
@pytest.mark.parametrize("name", UNUSUAL_LOOPS)
def test_unusual_loops_agree_with_the_interpreter(name):
    function = program(
        "%a: $H, %side: $S, %out: memref<2x64x64xf32>, %n: index",
        f"""%r:2 = scf.for %p = %c0 to %n step %c64 iter_args(%u = %zero, %v = %zero) -> ($s, $s) {{
          {PRODUCT} {UNUSUAL_LOOPS[name]}
        }}
        tile.store %r#0, %out[%c0, %c0, %c0] : $s -> memref<2x64x64xf32>
        tile.store %r#1, %out[%c1, %c0, %c0] : $s -> memref<2x64x64xf32>""",
        tight=False,
    )
    (a,), (side,) = inputs((320, 320)), inputs((1, 320), dtype=F32)
    emulated, interpreted = Guarded((2, 64, 64), F32), Guarded((2, 64, 64), F32)
    function.emulate(a, side, emulated.array, 320)
    function.interpret(a, side, interpreted.array, 320)
    np.testing.assert_array_equal(emulated.result(), interpreted.result())


def test_a_cast_does_not_make_a_store_index_positive():
    function = program(
        "%a: $H, %at: memref<1xi64>, %out: $S",
        f"""%p = arith.constant 0 : index
        {PRODUCT}
        %product = tile.mma %x, %y, %zero : $MMA
        %number = tile.load %at[%c0] : memref<1xi64> -> i64
        %row = arith.index_castui %number : i64 to index
        tile.store %product, %out[%row, %c0] : $s -> $S""",
    )
    (a,), out = inputs((64, 64)), Guarded((56, 64), F32)
    function.emulate(a, np.array([-8]), out.array)
    np.testing.assert_array_equal(out.result(), (wide(a) @ wide(a))[8:])
