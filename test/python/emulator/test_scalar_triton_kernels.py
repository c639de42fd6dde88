"""Triton's kernels that need no asynchronous tensor unit give NumPy's answers."""

import math

import ml_dtypes
import numpy as np
import pytest
import triton_scalar_kernels as kernels
from foreign import BLACKWELL, HOPPER, run_triton
from numpy.testing import assert_allclose, assert_array_equal

from gpuc import emulator

pytestmark = pytest.mark.parametrize("target", [HOPPER, BLACKWELL])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_elementwise_math(target, rng):
    x = rng.normal(0, 2, 300).astype(np.float32)
    out = np.zeros((12, 300), np.float32)
    run_triton(kernels.elementwise_math, 3, x, out, 300, BLOCK=128, target=target)
    x = x.astype(np.float64)
    expected = [np.exp(x), np.log(abs(x)), np.sin(x * 2**20), np.tanh(x), abs(x) ** x]
    expected += [[*map(math.erf, x)], np.arctan2(x, 0.5), np.log1p(abs(x)), np.cbrt(x)]
    expected += [1 / (1 + np.exp(-x)), np.sqrt(abs(x)), np.floor(x)]
    assert_allclose(out, expected, rtol=5e-7)


def test_softmax(target, rng):
    x = rng.normal(0, 3, (5, 781)).astype(np.float16)
    out = np.zeros(x.shape, np.float32)
    run_triton(kernels.softmax, 5, x, out, 781, BLOCK=1024, target=target)
    numerators = np.exp(x.astype(np.float64))
    assert_allclose(out, numerators / numerators.sum(1, keepdims=True), rtol=3e-6)


def test_layer_norm(target, rng):
    x = rng.normal(1, 2, (4, 1200)).astype(ml_dtypes.bfloat16)
    weight = rng.normal(size=1200).astype(np.float32)
    out = np.zeros_like(x)
    run_triton(kernels.layer_norm, 4, x, weight, out, 1200, BLOCK=512, target=target)
    x = x.astype(np.float64)
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * weight
    assert_allclose(out.astype(np.float64), expected, rtol=2**-8, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_reductions(target, rng, dtype):
    x = rng.integers(-(10**6), 10**6, (16, 128), dtype)
    rows, columns = np.zeros((2, 16), dtype), np.zeros(128, dtype)
    run_triton(kernels.reductions, 1, x, rows, columns, M=16, N=128, target=target)
    assert_array_equal(rows, [x.sum(1), np.bitwise_xor.reduce(x, 1)])
    assert_array_equal(columns, x.min(0))


def test_argmax(target, rng):
    x = rng.integers(0, 60, (8, 256)).astype(np.float32)
    out = np.zeros(8, np.int32)
    run_triton(kernels.argmax, 1, x, out, M=8, N=256, target=target)
    assert_array_equal(out, x.argmax(1))


def test_scans(target, rng):
    a, b = rng.uniform(0.1, 1, (2, 1024))
    out = np.zeros((2, 1024))
    run_triton(kernels.scans, 1, a, b, out, N=1024, target=target)
    state = 0
    recurrence = [state := state * scale + shift for scale, shift in zip(a, b, strict=True)]
    assert_allclose(out, [b[::-1].cumsum()[::-1], recurrence], rtol=1e-13)


def test_sort(target, rng):
    x = rng.normal(size=(2, 128)).astype(np.float16)
    expected = np.sort(x)[:, ::-1]
    run_triton(kernels.sort_rows, 1, x, M=2, N=128, target=target)
    assert_array_equal(x, expected)


def test_histogram(target, rng):
    x = rng.integers(0, 64, 1536, np.int32)
    counts = np.zeros(64, np.int32)
    run_triton(kernels.histogram, 3, x, counts, BLOCK=512, BINS=64, target=target)
    assert_array_equal(counts, np.bincount(x))


def test_scattered_atomics(target, rng):
    x = rng.integers(-9, 9, 512).astype(np.float32)
    index = rng.integers(0, 100, 512, np.int32)
    sums, maxima = np.zeros(100, np.float16), np.full(100, -99, np.float32)
    expected = maxima.copy()
    np.maximum.at(expected, index, x)
    run_triton(kernels.scatter, 4, x, index, sums, maxima, BLOCK=128, target=target)
    assert_array_equal(sums, np.bincount(index, x, 100))
    assert_array_equal(maxima, expected)


def test_lock(target, rng):
    x = rng.integers(0, 999, (12, 256), np.int32)
    total, lock = np.zeros(256, np.int32), np.zeros(1, np.int32)
    run_triton(kernels.add_under_lock, 12, x, total, lock, BLOCK=256, target=target)
    assert_array_equal(total, x.sum(0))


def test_updating_a_replicated_tile_in_place_is_a_race(target):
    """Spare warps load copies of the tile, with nothing to order that before the store."""
    x = np.zeros(32, np.int32)
    run_triton(kernels.increment, 1, x, BLOCK=32, num_warps=1, target=target)
    assert_array_equal(x, 1)
    with pytest.raises(emulator.RaceError, match=r"read by warp [1-3]"):
        run_triton(kernels.increment, 1, x, BLOCK=32, num_warps=4, target=target)


def philox_4x32(counter, seed):
    words, key = [counter, 0, 0, 0], [seed % 2**32, seed >> 32]
    for _ in range(10):
        (p, q), (r, s) = divmod(0xD2511F53 * words[0], 2**32), divmod(0xCD9E8D57 * words[2], 2**32)
        words = [r ^ words[1] ^ key[0], s, p ^ words[3] ^ key[1], q]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return words[0]


def test_philox(target):
    out, seed = np.zeros(256, np.uint32), 0x123456789ABCDEF
    run_triton(kernels.philox, 1, out, np.int64(seed), BLOCK=256, target=target)
    assert out.tolist() == [philox_4x32(i, seed) for i in range(256)]


@pytest.mark.parametrize("narrow", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("wide", [np.float32, ml_dtypes.bfloat16])
def test_fp8_casts(target, rng, narrow, wide):
    x = (rng.normal(size=1024) * 2.0 ** rng.integers(-18, 18, 1024)).astype(wide)
    largest = float(ml_dtypes.finfo(narrow).max)
    expected = x.astype(np.float32).clip(-largest, largest).astype(narrow)
    out = np.zeros_like(expected)
    run_triton(kernels.cast, 2, x, out, BLOCK=512, target=target)
    assert_array_equal(out.view(np.uint8), expected.view(np.uint8))
    run_triton(kernels.cast, 2, out, x, BLOCK=512, target=target)
    assert_array_equal(x.astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_transpose(target, rng, dtype):
    x = rng.integers(-128, 128, (32, 64)).astype(dtype)
    out = np.zeros((64, 32), dtype)
    run_triton(kernels.transpose, 1, x, out, M=32, N=64, target=target)
    assert_array_equal(out, x.T)


@pytest.mark.parametrize(
    ("dtype", "sum_dtype"),
    [
        (np.float16, np.float16),
        (ml_dtypes.bfloat16, np.float32),
        (np.float32, np.float32),
        (np.float64, np.float64),
        (ml_dtypes.float8_e4m3fn, np.float32),
        (np.int8, np.int32),
    ],
)
def test_pipelined_mma_sync_gemm(target, rng, dtype, sum_dtype):
    a, b = rng.integers(-3, 4, (64, 176)), rng.integers(-3, 4, (176, 32))
    c = np.zeros((64, 32), sum_dtype)
    arguments = a.astype(dtype), b.astype(dtype), c, 176
    forms = run_triton(kernels.small_gemm, 2, *arguments, N=32, BLOCK=32, target=target).forms
    assert_array_equal(c, a @ b)
    # Triton multiplies doubles with plain fma on Blackwell.
    if (dtype, target) != (np.float64, BLACKWELL):
        assert any(form.startswith("mma.sync") for form in forms)
    assert any(form.startswith("cp.async.c") for form in forms)
