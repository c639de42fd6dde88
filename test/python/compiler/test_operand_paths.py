"""Operands that are rounded to tf32, or lie the wrong way round, and tiles loaded beside them."""

import numpy as np
import pytest
from kernels import HOPPER, Guarded, aligned, small_integers, wide
from ml_dtypes import bfloat16

import gpuc
import gpuc.language as gl
from gpuc._compile import compile_for_emulator


def run(kernel, target, *arrays, **constants):
    """Returns the module, and the profile of its launch."""
    module = compile_for_emulator(kernel.source(*arrays, target=target, **constants), target)
    profile = module[kernel.__name__].emulate(*arrays, sm_count=2, profile=True)
    return module, profile.launches[0]


def roles(module):
    return {role["name"] for role in module.report["kernels"][0]["roles"]}


def to_tf32(x):
    bits = np.ascontiguousarray(x, np.float32).view(np.uint32)
    return ((bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000).view(np.float32)


@gpuc.kernel
def rounded(a, b, c, *, pad=0.0, mode=None):
    for i, j in gl.grid(range(0, len(a), 128), range(0, len(b), 64)):
        acc = gl.zeros((128, 64))
        for p in range(0, a.shape[1], 32):
            x = a.at[i : i + 128, p : p + 32].load(pad=pad).astype(gl.tfloat32, rounding=mode)
            acc += x @ b.at[j : j + 64, p : p + 32].load(pad=pad).T.astype(
                gl.tfloat32, rounding=mode
            )
        c[i : i + 128, j : j + 64] = acc


def ties(shape):
    """Values on and around the points at which tf32 rounds."""
    rng = np.random.default_rng(0)
    bits = rng.standard_normal(shape, np.float32).view(np.uint32) & 0xFFFFE000
    return aligned((bits | rng.choice(np.uint32([0xFFF, 0x1000, 0x1001]), shape)).view("f"), "f")


@pytest.mark.parametrize("depth", [72, 71], ids=["aligned", "general"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_operands_are_rounded_to_nearest_even(side, depth, target):
    x, one = ties((136, depth)), aligned(np.eye(72, depth), np.float32)
    c = Guarded((136, 72) if side == "left" else (72, 136), np.float32)
    run(rounded, target, *((x, one) if side == "left" else (one, x)), c.array)
    result = c.result() if side == "left" else c.result().T
    np.testing.assert_array_equal(result[:, :depth], to_tf32(x))


def test_the_copy_engine_rounds(target):
    a, b, c = ties((128, 64)), ties((64, 64)), Guarded((128, 64), np.float32)
    module, _ = run(rounded, target, a, b, c.array)
    fast = module.ptx.split(".entry")[1]
    assert ".tf32.f32" not in fast.replace("f32.tf32.tf32", "")


def test_another_rounding_is_kept(target):
    x, c = ties((128, 64)), Guarded((128, 64), np.float32)
    run(rounded, target, x, aligned(np.eye(64), np.float32), c.array, mode="toward_zero")
    np.testing.assert_array_equal(c.result(), (x.view(np.uint32) & 0xFFFFE000).view(np.float32))


def test_a_nan_stays_one(target):
    x, c = ties((128, 64)), Guarded((128, 64), np.float32)
    x.view(np.uint32)[:3, 0] = 0x7FC00000, 0x7FFFFFFF, 0xFFFFFFFF
    run(rounded, target, x, aligned(np.ones((64, 64)), np.float32), c.array)
    np.testing.assert_array_equal(np.isnan(c.array).all(1), np.arange(128) < 3)


def test_threads_round_the_tiles_that_they_pad(target):
    """The padding is a tie, and becomes 1 + 2^-9."""
    x, c = ties((130, 60)), Guarded((130, 60), np.float32)
    pad = 1 + 3 * 2**-11
    run(rounded, target, x, aligned(np.eye(60), np.float32), c.array, pad=pad)
    np.testing.assert_allclose(c.result(), wide(to_tf32(x)) + 4 * (1 + 2**-9) ** 2, 2**-22, 2**-22)


@gpuc.kernel
def product(a, b, c, *, tile):
    m, n, k = tile
    for i, j in gl.grid(range(0, len(a), m), range(0, b.shape[1], n)):
        acc = gl.zeros((m, n), c.dtype)
        for p in range(0, a.shape[1], k):
            x, y = a[i : i + m, p : p + k], b[p : p + k, j : j + n]
            if a.dtype == gl.float32:
                x, y = x.astype(gl.tfloat32), y.astype(gl.tfloat32)
            acc += x @ y
        c[i : i + m, j : j + n] = acc


@pytest.mark.parametrize("order", ["nn", "tn", "tt"])
@pytest.mark.parametrize(
    ("dtype", "tile"),
    [
        (np.float32, (128, 128, 32)),
        (np.float32, (64, 48, 24)),
        (np.int8, (128, 128, 128)),
        (np.int8, (192, 96, 32)),
    ],
    ids=str,
)
def test_operands_across_k_are_turned_in_registers(dtype, tile, order, target):
    rng = np.random.default_rng(0)
    a, b = (
        small_integers(rng, shape, dtype)
        if how == "n"
        else small_integers(rng, shape[::-1], dtype).T
        for how, shape in zip(order, [(208, 272), (272, 144)], strict=True)
    )
    c = Guarded((208, 144), np.float32 if dtype == np.float32 else np.int32)
    module, launch = run(product, target, a, b, c.array, tile=tile)
    np.testing.assert_array_equal(c.result(), wide(a) @ wide(b))
    assert "fetch" not in roles(module)
    reasons = [entry["reason"] for entry in module.report["kernels"][0]["fallbacks"]]
    # Blackwell takes bytes either way round, and a left operand of words from tensor memory.
    if target == HOPPER or (dtype == np.float32 and order[1] == "n"):
        assert any("transposed in registers" in reason for reason in reasons)
    # Words need not meet in a bank. Bytes, which move in runs both ways, do.
    if tile[0] == 128:
        allowed = launch["wavefronts"] // 2 if dtype == np.int8 and target == HOPPER else 0
        assert launch["excess_wavefronts"] <= allowed


@gpuc.kernel
def biased(q, k, v, bias, o, *, depth=None):
    for i in gl.grid(range(0, len(q), 128)):
        qs, acc = q[i : i + 128, :128], gl.zeros((128, 128))
        for j in range(0, len(k), 128):
            keys, values = (x.at[j : j + 128, :128].load(depth=depth) for x in (k, v))
            scores = qs @ keys.T + bias[i : i + 128, j : j + 128]
            acc += gl.clip(scores, -8, 8).astype(gl.bfloat16) @ values
        o[i : i + 128, :128] = acc


@pytest.mark.parametrize("depth", [None, 3])
def test_a_large_tile_of_each_trip_is_loaded_ahead_if_the_operands_leave_room(depth, target):
    rng = np.random.default_rng(0)
    shapes = [(136, 128), (520, 128), (520, 128), (136, 520)]
    q, k, v, bias = (small_integers(rng, shape, bfloat16) for shape in shapes)
    o = Guarded((136, 128), np.float32)
    module, _ = run(biased, target, q, k, v, bias, o.array, depth=depth)
    expected = np.clip(wide(q) @ wide(k).T + wide(bias), -8, 8) @ wide(v)
    np.testing.assert_array_equal(o.result(), expected)
    assert ("ld.global" in module.ptx.split(".entry")[1]) == bool(depth)
    assert module.report["kernels"][0]["loops"][0]["schedule"] != "sequential"


@gpuc.kernel
def counters(out, start: int, *, step):
    for i in gl.grid(range(0, len(out), 8)):
        rows = gl.arange(8, out.dtype) + gl.index(i).astype(out.dtype)
        columns = gl.index(start).astype(out.dtype) - gl.arange(40, out.dtype)
        out[i : i + 8, :40] = rows[:, None] * step + columns


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("step", [77, -(2**31) + 1, 2**31 - 1])
def test_a_sum_of_rows_and_columns_wraps(dtype, step):
    out, start = np.zeros((20, 40), dtype), 2**31 - 9
    counters.emulate(out, start, step=step)
    expected = np.arange(20)[:, None] * step + (start - np.arange(40))
    np.testing.assert_array_equal(out, expected.astype(dtype))
