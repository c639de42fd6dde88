"""Exponentials on the FMA units: their error, their special values, and when they are chosen."""

import re

import numpy as np
import pytest
from kernels import DTYPES, Guarded, aligned, small_integers, wide

import gpuc

# By degree, as docs/rewrites.md gives them.
BOUNDS = {3: 8.6e-5, 4: 3.1e-6}
TINY = np.finfo(np.float32).tiny


def powers(target, name, share, degree, x, width=4096):
    """Each element of `x` through an exponential whose share is set by hand."""
    tile, array = f"tensor<4x{width}xf32>", f"memref<?x{width}xf32>"
    source = f"""
func.func @powers(%in: {array}, %out: {array}) {{
  %c0 = arith.constant 0 : index
  %m = memref.dim %in, %c0 : {array}
  scf.forall (%i) = (0) to (%m) step (4) {{
    %x = tile.load %in[%i, %c0] : {array} -> {tile}
    %y = math.{name} %x fastmath<afn> {{gpuc.polynomial = array<i32: {share}, {degree}>}} : {tile}
    tile.store %y, %out[%i, %c0] : {tile} -> {array}
  }}
  return
}}"""
    module = gpuc.compile(source, target=target)
    assert ("ex2" in module.ptx) == (share < 16)
    padded = aligned(np.resize(x, (-(-x.size // width), width)), np.float32)
    y = Guarded(padded.shape, np.float32)
    module["powers"].emulate(padded, y.array)
    return y.result().ravel()[: x.size]


def neighbours(values, count):
    """The floats within `count` steps of the nonzero `values`."""
    bits = np.float32(values).view(np.int32)[:, None] + np.arange(-count, count + 1, dtype=np.int32)
    return bits.view(np.float32).ravel()


@pytest.mark.parametrize("degree", BOUNDS)
@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_error_and_special_values(target, degree):
    whole = np.arange(-130, 131)
    small = np.geomspace(1e-45, 1, 500)
    special = [0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 3e38, -3e38, 2**23, -(2**23), 256, -256]
    x = np.float32(
        np.r_[
            np.linspace(0, 1, 2**18),
            np.linspace(-140, 140, 2**17 + 3),
            neighbours(whole[whole != 0], 8),
            small,
            -small,
            special,
        ]
    )
    y = powers(target, "exp2", 16, degree, x)
    with np.errstate(over="ignore"):
        exact = np.exp2(wide(x))
    normal = (x >= -126) & (x < 128)
    errors = np.abs(y[normal] / exact[normal] - 1)
    assert 0.9 * BOUNDS[degree] < errors.max() <= BOUNDS[degree]
    assert (y[normal] >= TINY).all()
    assert (y[x <= 0] <= 1).all()
    integral = normal & (x == np.floor(x))
    np.testing.assert_array_equal(y[integral], exact[integral])
    np.testing.assert_array_equal(y[x < -126], 0)
    np.testing.assert_array_equal(y[x >= 128], np.inf)
    np.testing.assert_array_equal(np.isnan(y), np.isnan(x))


@pytest.mark.parametrize("width", [4096, 4001])
def test_a_share_treats_all_rows_alike(width):
    row = np.float32(np.random.default_rng(0).uniform(-20, 20, width))
    y = powers("sm_100a", "exp", 8, 3, np.tile(row, 7), width).reshape(7, width)
    np.testing.assert_array_equal(y, np.broadcast_to(y[0], y.shape))
    errors = np.abs(y[0] / np.exp(wide(row)) - 1)
    assert errors.max() <= BOUNDS[3] + 20 * 2**-23
    assert 0.4 < (errors > 3e-6).mean() < 0.55


def kernel_sums(depth, machine="", flags="afn", summed=False):
    """out = exp2(-(a b)^2 / 64) c, or with `summed` that divided by the sums of the weights."""
    a, b, c = (f"{shape}xbf16" for shape in (f"128x{depth}", f"{depth}x128", "128x64"))
    mean = """%totals = tile.broadcast %r#1 [1] : !Rows -> !Out
    %out = arith.divf %r#0, %totals : !Out"""
    return f"""
!S = tensor<128x128xf32>
!Out = tensor<128x64xf32>
!Rows = tensor<128xf32>
module attributes {{gpuc.machine = {{{machine}}}}} {{
func.func @f(%a: memref<{a}>, %b: memref<{depth}x?xbf16>, %c: memref<?x64xbf16>,
             %o: memref<128x64xf32>) {{
  %c0 = arith.constant 0 : index
  %step = arith.constant 128 : index
  %n = memref.dim %c, %c0 : memref<?x64xbf16>
  scf.forall (%i) in (1) {{
    %x = tile.load %a[%c0, %c0] : memref<{a}> -> tensor<{a}>
    %start = arith.constant dense<0.0> : !Out
    %none = arith.constant dense<0.0> : !Rows
    %r:2 = scf.for %j = %c0 to %n step %step iter_args(%acc = %start, %total = %none)
        -> (!Out, !Rows) {{
      %y = tile.load %b[%c0, %j] : memref<{depth}x?xbf16> -> tensor<{b}>
      %zero = arith.constant dense<0.0> : !S
      %d = tile.mma %x, %y, %zero : tensor<{a}>, tensor<{b}> -> !S
      %k = arith.constant dense<-0.015625> : !S
      %square = arith.mulf %d, %d : !S
      %e = arith.mulf %square, %k : !S
      %w = math.exp2 %e fastmath<{flags}> : !S
      %own = tile.reduce add %w [1] : !S -> !Rows
      %sum = arith.addf %total, %own fastmath<reassoc> : !Rows
      %p = arith.truncf %w : !S to tensor<128x128xbf16>
      %z = tile.load %c[%j, %c0] : memref<?x64xbf16> -> tensor<{c}>
      %next = tile.mma %p, %z, %acc : tensor<128x128xbf16>, tensor<{c}> -> !Out
      scf.yield %next, {"%sum" if summed else "%total"} : !Out, !Rows
    }}
    {mean if summed else ""}
    tile.store {"%out" if summed else "%r#0"}, %o[%c0, %c0] : !Out -> memref<128x64xf32>
  }}
  return
}}
}}"""


def choice(module):
    """The share and the degree that the report names for the fast variant."""
    text = str(module.report["kernels"][0].get("rewrites"))
    found = re.search(r"(\d+) of 16 exponentials are polynomials of degree (\d)", text)
    return tuple(map(int, found.groups())) if found else (0, None)


def choose(target, *args, **options):
    return choice(gpuc.compile(kernel_sums(*args, **options), target=target))


def test_the_share_follows_the_figures():
    slow, slower = (choose("sm_90a", 64, f"sfuPerCycle = {rate}")[0] for rate in (8, 2))
    assert 0 < slow < slower
    assert choose("sm_90a", 64)[0] == 0 < choose("sm_100a", 64)[0]
    # These MMAs take longer than the exponentials do.
    assert choose("sm_100a", 256)[0] == 0
    assert choose("sm_90a", 64, "sfuPerCycle = 8, mmaFlopsPerCycle16 = 1024")[0] == 0
    assert choose("sm_90a", 64, "sfuPerCycle = 2", flags="reassoc")[0] == 0


@pytest.mark.parametrize(("summed", "degree"), [(False, 3), (True, 4)])
@pytest.mark.parametrize(("target", "machine"), [("sm_90a", "sfuPerCycle = 4"), ("sm_100a", "")])
def test_the_degree_follows_the_uses(target, machine, summed, degree):
    module = gpuc.compile(kernel_sums(32, machine, summed=summed), target=target)
    assert choice(module)[1] == degree
    rng = np.random.default_rng(0)
    a, b, c = (small_integers(rng, s, DTYPES["bf16"]) for s in ((128, 32), (32, 384), (384, 64)))
    out = Guarded((128, 64), np.float32)
    module["f"].emulate(a, b, c, out.array)
    weights = np.exp2(-((wide(a) @ wide(b)) ** 2) / 64)
    if summed:
        weights /= weights.sum(axis=1, keepdims=True)
    bound = (2**-8 + 2 * BOUNDS[degree]) * (weights @ np.abs(wide(c)))
    assert (np.abs(out.result() - weights @ wide(c)) <= bound).all()
