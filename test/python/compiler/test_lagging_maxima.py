"""Loops whose shift lags behind their running maximum, against NumPy in float64."""

import numpy as np
import pytest
from kernels import Guarded, aligned, wide

import gpuc
import gpuc.language as gl

M, N, D = 128, 64, 32
LOWEST, MINUS_INFINITY = "0xFF7FFFFF", "0xFF800000"

# Each makes %max, %decay and %weights from %old and %x, and gives the exponent's factor.
PLAIN = """%top = tile.reduce maxnumf %x [1] : !S -> !Rows
      %max = arith.maxnumf %old, %top : !Rows
      %drop = arith.subf %old, %max : !Rows
      %decay = math.exp %drop fastmath<afn> : !Rows
      %maxes = tile.broadcast %max [1] : !Rows -> !S
      %gap = arith.subf %x, %maxes fastmath<reassoc> : !S
      %weights = math.exp %gap fastmath<afn> : !S"""
GUARDED = f"""%top = tile.reduce maximumf %x [1] : !S -> !Rows
      %max = arith.maximumf %top, %old : !Rows
      %least = arith.constant dense<{MINUS_INFINITY}> : !Rows
      %empty = arith.cmpf oeq, %max, %least : !Rows
      %safe = arith.select %empty, %none, %max : tensor<{M}xi1>, !Rows
      %drop = arith.subf %old, %safe : !Rows
      %decay = math.exp2 %drop fastmath<afn> : !Rows
      %maxes = tile.broadcast %safe [1] : !Rows -> !S
      %gap = arith.subf %x, %maxes fastmath<reassoc> : !S
      %weights = math.exp2 %gap fastmath<afn> : !S"""
SCALED = """%top = tile.reduce maxnumf %x [1] : !S -> !Rows
      %max = arith.maxnumf %old, %top : !Rows
      %twice = arith.addf %c, %c : f32
      %few = tensor.splat %twice : !Rows
      %many = tensor.splat %twice : !S
      %difference = arith.subf %old, %max : !Rows
      %drop = arith.mulf %difference, %few : !Rows
      %decay = math.exp2 %drop fastmath<afn> : !Rows
      %maxes = tile.broadcast %max [1] : !Rows -> !S
      %gap = arith.subf %x, %maxes fastmath<reassoc> : !S
      %scaled = arith.mulf %many, %gap fastmath<reassoc> : !S
      %weights = math.exp2 %scaled fastmath<afn> : !S"""
# Its weights reach e^6, so f16 has no room for 256 times as much.
RAISED = PLAIN.replace(
    "%weights = math.exp %gap",
    """%six = arith.constant dense<6.0> : !S
      %raised = arith.addf %gap, %six : !S
      %weights = math.exp %raised""",
)


def pooling(step, element="bf16", start=LOWEST, more=""):
    """The maximum of each row of x, the sum of its weights, and their product with v."""
    return f"""
!S = tensor<{M}x{N}xf32>
!P = tensor<{M}x{N}x{element}>
!V = tensor<{N}x{D}x{element}>
!Out = tensor<{M}x{D}xf32>
!Rows = tensor<{M}xf32>
func.func @pool(%xs: memref<{M}x?xf32>, %vs: memref<?x{D}x{element}>, %o: memref<{M}x{D}xf32>,
                %stats: memref<?x{M}xf32>, %c: f32) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %step = arith.constant {N} : index
  %n = memref.dim %vs, %c0 : memref<?x{D}x{element}>
  scf.forall (%i) in (1) {{
    %start = arith.constant dense<{start}> : !Rows
    %none = arith.constant dense<0.0> : !Rows
    %zero = arith.constant dense<0.0> : !Out
    %r:3 = scf.for %j = %c0 to %n step %step iter_args(%old = %start, %total = %none, %acc = %zero)
        -> (!Rows, !Rows, !Out) {{
      %x = tile.load %xs[%c0, %j] : memref<{M}x?xf32> -> !S
      {step}
      {more}
      %own = tile.reduce add %weights [1] : !S -> !Rows
      %sum = math.fma %total, %decay, %own : !Rows
      %decays = tile.broadcast %decay [1] : !Rows -> !Out
      %kept = arith.mulf %acc, %decays : !Out
      %p = arith.truncf %weights : !S to !P
      %v = tile.load %vs[%j, %c0] : memref<?x{D}x{element}> -> !V
      %next = tile.mma %p, %v, %kept : !P, !V -> !Out
      scf.yield %max, %sum, %next : !Rows, !Rows, !Out
    }}
    tile.store %r#0, %stats[%c0, %c0] : !Rows -> memref<?x{M}xf32>
    tile.store %r#1, %stats[%c1, %c0] : !Rows -> memref<?x{M}xf32>
    tile.store %r#2, %o[%c0, %c0] : !Out -> memref<{M}x{D}xf32>
  }}
  return
}}"""


def lags(module):
    return "rescaling is skipped" in str(module.report["kernels"][0].get("rewrites"))


def scores(trips):
    """Rows whose maximum climbs at rates around the limit, falls, starts late or never starts."""
    rng = np.random.default_rng(trips)
    slopes = np.linspace(-2, 10, M)[:, None]
    x = rng.uniform(-1, 0, (M, trips * N)) + slopes * (np.arange(trips * N) // N)
    x[5::16, : 2 * N] = -np.inf
    x[9::32] = -np.inf
    return aligned(x, np.float32)


@pytest.mark.parametrize(
    ("step", "element", "start", "factor", "offset", "expected"),
    [
        pytest.param(PLAIN, "bf16", LOWEST, 1, 0, True, id="plain"),
        pytest.param(PLAIN, "f8E4M3FN", LOWEST, 1, 0, True, id="fp8"),
        pytest.param(GUARDED, "f16", MINUS_INFINITY, np.log(2), 0, True, id="guarded"),
        pytest.param(SCALED, "f16", "-1.0e3", 3 * np.log(2), 0, True, id="scaled"),
        pytest.param(RAISED, "bf16", LOWEST, 1, 6, True, id="raised"),
        pytest.param(RAISED, "f16", LOWEST, 1, 6, False, id="no headroom"),
    ],
)
def test_results_are_those_of_the_true_maximum(step, element, start, factor, offset, expected):
    module = gpuc.compile(pooling(step, element, start), target="sm_100a")
    assert lags(module) == expected
    dtype, rounding, tiny = {
        "bf16": ("bfloat16", 2**-8, 0),
        "f16": ("float16", 2**-11, 2**-25),
        "f8E4M3FN": ("float8_e4m3fn", 2**-4, 2**-10),
    }[element]
    first = {LOWEST: np.finfo(np.float32).min, MINUS_INFINITY: -np.inf}.get(start, -1e3)
    for trips in (0, 1, 6):
        x = scores(trips)
        v = aligned(np.random.default_rng(0).integers(-3, 4, (trips * N, D)), dtype)
        out, stats = Guarded((M, D), np.float32), Guarded((2, M), np.float32)
        module["pool"].emulate(x, v, out.array, stats.array, 1.5)

        top = wide(x).max(axis=1, initial=first)
        weights = np.exp(factor * (wide(x) - np.where(top == -np.inf, 0, top)[:, None]) + offset)
        np.testing.assert_array_equal(stats.result()[0], top)
        np.testing.assert_allclose(stats.result()[1], weights.sum(axis=1), rtol=2e-5)
        bound = ((rounding + 2e-5) * weights + tiny) @ np.abs(wide(v))
        assert (np.abs(out.result() - weights @ wide(v)) <= bound).all()


def test_a_loop_that_shows_its_maximum_keeps_it():
    more = f"""%trip = arith.divui %j, %step : index
      %c2 = arith.constant 2 : index
      %row = arith.addi %trip, %c2 : index
      tile.store %max, %stats[%row, %c0] : !Rows -> memref<?x{M}xf32>"""
    module = gpuc.compile(pooling(PLAIN, more=more), target="sm_100a")
    x, v = scores(3), aligned(np.ones((3 * N, D)), "bfloat16")
    stats = Guarded((5, M), np.float32)
    module["pool"].emulate(x, v, Guarded((M, D), np.float32).array, stats.array, 1.0)
    tops = np.maximum(wide(x).reshape(M, 3, N).max(axis=2), np.finfo(np.float32).min)
    np.testing.assert_array_equal(stats.result()[2:], np.maximum.accumulate(tops, axis=1).T)


def test_only_where_it_pays_and_is_allowed():
    assert not lags(gpuc.compile(pooling(PLAIN), target="sm_90a"))
    strict = PLAIN.replace("fastmath<reassoc>", "")
    assert not lags(gpuc.compile(pooling(strict), target="sm_100a"))


@gpuc.kernel
def pool_widely(x, v, o):
    for _ in gl.grid(1):
        top, acc = gl.full(64, gl.float32.min), gl.zeros((64, 256))
        for j in range(0, len(v), 32):
            scores = x[:64, j : j + 32]
            higher = gl.maximum(top, scores.max(1))
            with gl.fastmath("reassoc", "afn"):
                decay, weights = gl.exp(top - higher), gl.exp(scores - higher[:, None])
            top, acc = higher, acc * decay[:, None] + weights.astype(v.dtype) @ v[j : j + 32, :256]
        o[:64, :256] = acc


def test_a_wide_accumulator_lags_in_registers_too():
    """The maxima of some warps never move, those of others a little, and some far in every trip."""
    rng = np.random.default_rng(0)
    slopes = np.repeat([0, 0.02, 1, 0], 16)[:, None]
    slopes[63] = 0.5
    x = aligned(rng.standard_normal((64, 192)) + slopes * np.arange(192), np.float32)
    v, o = aligned(rng.standard_normal((192, 256)), np.float16), Guarded((64, 256), np.float32)
    module = gpuc.compile(pool_widely.source(x, v, o.array, target="sm_90a"), target="sm_90a")
    assert lags(module) and "vote.sync" in module.ptx
    assert not any(kernel["ptxas_messages"] for kernel in module.report["kernels"])
    module["pool_widely"].emulate(x, v, o.array)
    weights = np.exp(wide(x) - x.max(1, keepdims=True))
    assert (np.abs(o.result() - weights @ wide(v)) <= 2**-10 * weights @ np.abs(wide(v))).all()
