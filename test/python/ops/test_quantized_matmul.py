"""Every width of weights, the kinds of zero points, and the format that users store."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gpuc
from gpuc import ops
from gpuc.ops import _quantized_matmul


def test_the_format_is_as_documented():
    levels = np.zeros((10, 200), np.uint8)
    levels[0, 0], levels[0, 8], levels[9, 2 + 8 * 5], levels[3, 199] = 1, 2, 0b101, 7
    expected = np.zeros((6, 2, 64), np.uint16)
    expected[0, 0, 0] = 1 | 2 << 3
    # The sixth level of a stream has one bit in its first word, and two in the next.
    expected[0, 1, 8 + 2], expected[1, 1, 8 + 2] = 1 << 15, 0b10
    expected[4, 0, 3 * 8 + 7] = 7 << 8
    packed = ops.pack_weights(levels.T, 3)
    assert packed.dtype == np.int16
    np.testing.assert_array_equal(packed.view(np.uint16), expected)


@pytest.mark.parametrize(
    ("levels", "bits", "message"),
    [
        ([[0]], 9, "bits must be from 1 to 8"),
        ([[0]], 4.0, "bits must be from 1 to 8"),
        ([[0.0]], 4, "a matrix of integers"),
        ([0], 4, "a matrix of integers"),
        ([[16]], 4, "from 0 to 15"),
        ([[-1]], 8, "from 0 to 255"),
    ],
)
def test_packing_refuses(levels, bits, message):
    with pytest.raises(ValueError, match=message):
        ops.pack_weights(levels, bits)


def keep_tiling(monkeypatch, position):
    """Small sizes would choose only some, and each takes time to compile."""
    every = _quantized_matmul._list_tilings
    monkeypatch.setattr(_quantized_matmul, "_list_tilings", lambda size: [every(size)[position]])


def make_problem(m, n, k, dtype, bits, group_size, zeros):
    """The products and their sums are exact in float32."""
    rng = np.random.default_rng(bits)
    shape = -(-k // group_size), n
    levels = rng.integers(2**bits, size=(k, n))
    x, scales = rng.integers(-2, 3, (m, k)), rng.choice([-0.5, 0.75, 1, 1.25], shape)
    points = np.full(shape, 2 ** (bits - 1)) if zeros is None else rng.integers(0, 2**bits, shape)
    if zeros == dtype:
        points = (points + 0.5).astype(dtype).astype(float)
    shifts, factors = (each.repeat(group_size, 0)[:k] for each in (points, scales))
    w = ((levels - shifts).astype(dtype).astype(float) * factors).astype(dtype).astype(float)
    arguments = [x.astype(dtype), ops.pack_weights(levels, bits), scales.astype(dtype)]
    arguments += [np.full((m, n), np.nan, np.float32), zeros and points.astype(zeros)]
    return arguments, x @ w


@pytest.mark.parametrize(
    ("bits", "dtype", "group_size", "zeros", "tiling", "target"),
    [
        (1, bfloat16, 128, np.uint8, 0, "sm_90a"),
        (2, np.float16, 64, None, 1, "sm_100a"),
        (3, np.float16, 32, np.uint8, 0, "sm_90a"),
        (4, np.float16, 384, np.uint8, 0, "sm_90a"),
        (4, bfloat16, 128, bfloat16, -1, "sm_100a"),
        (5, bfloat16, 256, None, 2, "sm_90a"),
        (6, np.float16, 128, np.float16, 0, "sm_100a"),
        (7, bfloat16, 64, np.uint8, 0, "sm_100a"),
        (8, bfloat16, 128, np.uint8, -1, "sm_90a"),
        (8, np.float16, 128, None, 0, "sm_90a"),
    ],
)
def test_widths(emulate, monkeypatch, bits, dtype, group_size, zeros, tiling):
    keep_tiling(monkeypatch, tiling)
    n, k = (139, 389) if bits % 2 else (144, 392)
    arguments, expected = make_problem(19, n, k, dtype, bits, group_size, zeros)
    emulate(ops.quantized_matmul, *arguments, bits=bits, group_size=group_size)
    np.testing.assert_array_equal(arguments[3], expected)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_wrong_calls_are_refused(emulate, monkeypatch):
    keep_tiling(monkeypatch, 0)
    (x, packed, scales, out, _), _ = make_problem(3, 32, 256, bfloat16, 4, 128, None)
    with pytest.raises(gpuc.LaunchError, match="packed must have these bits"):
        emulate(ops.quantized_matmul, x, packed[:6], scales, out)
    with pytest.raises(gpuc.LaunchError, match="scales must be"):
        emulate(ops.quantized_matmul, x, packed, np.vstack([scales, scales]), out)
    with pytest.raises(gpuc.CompileError, match="group_size must be"):
        emulate(ops.quantized_matmul, x, packed, scales, out, group_size=100)
    with pytest.raises(gpuc.CompileError, match="packed must come from pack_weights"):
        emulate(ops.quantized_matmul, x, packed.view(np.int32), scales, out)
