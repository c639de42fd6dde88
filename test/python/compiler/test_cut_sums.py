"""A sum that leaves no registers for the product that is added to it is carried in parts."""

import numpy as np
import pytest
from kernels import Guarded, compiled, small_integers, wide

import gpuc
import gpuc.language as gl


def is_cut(module):
    rewrites = module.report["kernels"][0].get("rewrites", [])
    return any("a part at a time" in entry["effect"] for entry in rewrites)


@gpuc.kernel
def grouped(a, b, row_scales, column_scales, c, *, tile):
    """Integer products with a scale for each step of a row, and one for each column."""
    height, width = tile
    for i, j in gl.grid(range(0, c.shape[0], height), range(0, c.shape[1], width)):
        acc = gl.full(tile, 1.0)
        for p in range(0, a.shape[1], 128):
            product = a[i : i + height, p : p + 128] @ b[j : j + width, p : p + 128].T
            acc += product * row_scales[i : i + height, p // 128, None]
        c[i : i + height, j : j + width] = acc * column_scales[j : j + width]


@pytest.mark.parametrize("tile", [(256, 128), (128, 256)], ids=str)
def test_large_tiles_fit_the_registers(tile, target):
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, (n, 400), np.int8) for n in (270, 264))
    rows, columns = small_integers(rng, (270, 4), np.float32), small_integers(rng, (264,), "f4")
    c = Guarded((270, 264), np.float32)
    arrays = (a, b, rows, columns, c.array)
    module = compiled(grouped.source(*arrays, tile=tile, target=target))
    assert is_cut(module)
    fast = module.report["kernels"][0]
    assert (fast["spill_bytes"], fast["ptxas_messages"]) == (0, [])
    assert fast["loops"][0]["schedule"] != "sequential"
    module["grouped"].emulate(*arrays, sm_count=2)
    expected = (1 + wide(a) * rows.repeat(128, 1)[:, :400] @ wide(b).T) * columns
    np.testing.assert_array_equal(c.result(), expected)


@gpuc.kernel
def running(a, b, c, totals):
    for _ in gl.grid(1):
        acc = gl.zeros((128, 256))
        for p in range(0, a.shape[1], 64):
            acc += (a[:128, p : p + 64] @ b[:256, p : p + 64].T) * 0.5
            totals[p // 64, :128] = acc.sum(1)
        c[:128, :256] = acc


def test_a_sum_that_the_loop_needs_whole_is_left():
    a, c = np.zeros((8, 8), np.float16), np.zeros((8, 8), np.float32)
    text = gpuc.parse(running.source(a, a, c, c))
    passes = "tile-set-target,tile-outline-launches,tile-cut-sums"
    assert str(text.run(passes)).count("tile.mma") == 1
