"""Accumulators whose lifetimes overlap without nesting, in nearly all of tensor memory."""

import numpy as np
import pytest
from kernels import BLACKWELL, small_integers, wide

import gpuc
import gpuc.language as gl
from gpuc._compile import compile_for_emulator


@gpuc.kernel
def row_sums(a, b, c, *, events, widths):
    """The first mention of a number makes that product, and the second reads it."""
    for i in gl.grid(range(0, len(a), 128)):
        live = {}
        for j in events:
            if j in live:
                c[i : i + 128, j] = live[j].sum(1)
            else:
                live = {**live, j: a[i : i + 128, 16 * j : 16 * j + 16] @ b[:16, : widths[j]]}


CASES = {
    "only a search finds room": (
        (0, 1, 2, 0, 3, 4, 5, 4, 1, 5, 6, 2, 3, 6),
        (256, 64, 128, 128, 96, 96, 256),
        True,
    ),
    # No more than 512 columns are ever live.
    "there is no room": (
        (0, 1, 0, 2, 3, 3, 4, 1, 5, 2, 6, 5, 7, 7, 4, 8, 6, 8),
        (256, 256, 128, 128, 128, 128, 256, 128, 256),
        False,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_columns_that_are_free_but_not_adjacent(case):
    events, widths, fits = CASES[case]
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, shape, np.float16) for shape in [(130, 160), (16, 512)])
    c = np.zeros((130, len(widths)), np.float32)
    source = row_sums.source(a, b, c, events=events, widths=widths)
    module = compile_for_emulator(source, BLACKWELL)
    assert ("mma.sync" not in module.ptx) == fits
    module["row_sums"].emulate(a, b, c)
    for j, width in enumerate(widths):
        expected = wide(a[:, 16 * j : 16 * j + 16]) @ wide(b[:, :width])
        np.testing.assert_array_equal(c[:, j], expected.sum(1))
