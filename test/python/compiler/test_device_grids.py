"""Grids whose extents are read on the device."""

import numpy as np
import pytest
from kernels import Guarded, small_integers, wide
from ml_dtypes import bfloat16

import gpuc
import gpuc.language as gl
from gpuc._compile import compile_for_emulator


@gpuc.kernel
def multiply_some(a, b, count, out, columns: int):
    for i, j in gl.grid(range(0, count[0], 128), range(0, columns, 128)):
        out[i : i + 128, j : j + 128] = a[i : i + 128, :64] @ b[:64, j : j + 128]


@pytest.mark.parametrize("columns", [0, 256])
def test_nothing_is_launched_if_the_host_knows_the_grid_to_be_empty(target, columns):
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, shape, bfloat16) for shape in ((384, 64), (64, 256)))
    out = Guarded((384, 256), np.float32)
    out.array[...] = 0
    arguments = a, b, np.array([256], np.int32), out.array, columns
    module = compile_for_emulator(multiply_some.source(*arguments, target=target), target)
    profile = module["multiply_some"].emulate(*arguments, sm_count=2, profile=True)
    expected = np.zeros((384, 256))
    expected[:256, :columns] = wide(a[:256]) @ wide(b[:, :columns])
    np.testing.assert_array_equal(out.result(), expected)
    assert len(profile.launches) == (columns > 0)
