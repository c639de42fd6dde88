"""`ops.matmul` and `ops.scaled_matmul`: each tiling, the choice among them, and other arguments."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import gpuc
from gpuc import ops
from gpuc.ops import _matmul, _scaled_matmul, _split


def small(seed, shape, dtype):
    """Values whose products sum exactly."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


def wide(x):
    return x.astype(np.float64)


def check_matmul(emulate, a, b, out):
    out[...] = np.nan
    emulate(ops.matmul, a, b, out, sm_count=2)
    np.testing.assert_array_equal(out, (wide(a) @ wide(b)).astype(np.float32).astype(out.dtype))


def check_scaled(emulate, a, b, out):
    (m, k), n = a.shape, b.shape[1]
    blocks = -(-k // 128)
    a_scales, b_scales = small(2, (m, blocks), "f4"), small(3, (blocks, -(-n // 128)), "f4")
    out[...] = np.nan
    emulate(ops.scaled_matmul, a, b, a_scales, b_scales, out, sm_count=2)
    x = wide(a) * a_scales.repeat(128, 1)[:, :k]
    w = wide(b) * b_scales.repeat(128, 0).repeat(128, 1)[:k, :n]
    np.testing.assert_array_equal(out, (x @ w).astype(np.float32).astype(out.dtype))


@pytest.mark.parametrize(
    ("module", "tiling"),
    [(module, tiling) for module in (_matmul, _scaled_matmul) for tiling in module._TILINGS[1:]],
    ids=lambda x: getattr(x, "__name__", None) or "x".join(map(str, x[:3])),
)
def test_tilings_that_only_larger_problems_choose(module, tiling, emulate, monkeypatch):
    monkeypatch.setattr(module, "_TILINGS", (tiling,))
    check, dtype = (check_matmul, bfloat16) if module is _matmul else (check_scaled, float8_e4m3fn)
    sizes = [(2 * tiling.rows + 5, tiling.columns + 8, 144)] + [(9, 24, 4112)] * tiling.splits
    for m, n, k in sizes:
        check(
            emulate, small(0, (m, k), dtype), small(1, (n, k), dtype).T, np.empty((m, n), bfloat16)
        )


def test_other_orders_and_types_without_alignment(emulate, monkeypatch):
    monkeypatch.setattr(_matmul, "_TILINGS", _matmul._TILINGS[:2])
    for m, n, k in [(3, 67, 4099), (70, 35, 131), (0, 5, 7), (4, 5, 0)]:
        a, b = (
            small(0, (k + 2, 77), np.float16)[:k, :m].T,
            small(1, (k + 2, 71), np.float16)[:k, :n],
        )
        if a.size and b.size:
            check_matmul(emulate, a, b, np.empty((m, 73), np.float32)[:, :n])
        else:
            out = np.ones((m, n), np.float32)
            ops.matmul.interpret(a, b, out)
            assert not out.any()


def test_mixed_formats_without_alignment(emulate, monkeypatch):
    monkeypatch.setattr(_scaled_matmul, "_TILINGS", _scaled_matmul._TILINGS[:1])
    a, b = small(0, (21, 4099), float8_e5m2), small(1, (131, 4099), float8_e4m3fn).T
    check_scaled(emulate, a, b, np.empty((21, 131), np.float16))


@pytest.mark.parametrize(
    ("shape", "tile", "is_split"),
    [
        ((1, 14336, 4096), (16, 64), False),
        ((16, 1024, 14336), (16, 64), True),
        ((256, 2048, 14336), (128, 128), True),
        ((512, 6144, 4096), (128, 192), False),
        ((16384, 4096, 4096), (128, 256), False),
    ],
    ids=str,
)
def test_the_choice_fills_an_h100(shape, tile, is_split, monkeypatch):
    monkeypatch.setattr(_split, "is_blackwell", lambda: False)
    monkeypatch.setattr(_split, "sm_count", lambda: 132)
    position, parts = _split._Product(*shape, 16, 16).choose(_matmul._TILINGS)
    assert (_matmul._TILINGS[position][:2], parts > 1) == (tile, is_split)


def test_refusals():
    a, fp8 = np.zeros((4, 200), bfloat16), np.zeros((4, 200), float8_e4m3fn)
    out, scales = np.zeros((4, 4), np.float32), np.zeros((4, 2), np.float32)
    for op, arguments, message in [
        (ops.matmul, (a, a, out), "as many rows as a has columns"),
        (ops.matmul, (a, a.T, out[:3]), "a's rows and b's columns"),
        (ops.matmul, (a, a.T.astype(np.float16), out), "the same type"),
        (ops.matmul, (a, a.T, out.astype(np.int32)), "floating-point type"),
        (ops.scaled_matmul, (a, a.T, scales, scales[:2, :1], out), "8-bit floats"),
        (ops.scaled_matmul, (fp8, fp8.T, scales[:, :1], scales[:2, :1], out), "a_scales must be"),
        (ops.scaled_matmul, (fp8, fp8.T, scales, scales[:1], out), "b_scales must be"),
    ]:
        with pytest.raises(gpuc.Error, match=message):
            op.interpret(*arguments)
