"""A product is computed transposed where the tensor cores take it better that way."""

import numpy as np
import pytest
from kernels import BLACKWELL, Guarded, aligned, gemm, small_integers, wide
from ml_dtypes import bfloat16

import gpuc
import gpuc.language as gl
from gpuc._compile import compile_for_emulator


def is_transposed(module):
    rewrites = module.report["kernels"][0].get("rewrites", [])
    return any("transposed" in entry["effect"] for entry in rewrites)


def run(kernel, target, *arrays):
    module = compile_for_emulator(kernel.source(*arrays, target=target), target)
    module[kernel.__name__].emulate(*arrays, sm_count=2)
    return module


@pytest.mark.parametrize(
    ("tile", "order"), [((8, 64, 64), "nn"), ((5, 128, 32), "nt"), ((80, 128, 64), "tn")], ids=str
)
def test_few_rows_take_the_tensor_cores(tile, order, target):
    module = compile_for_emulator(gemm(tile, order=order, out="f32"), target)
    assert is_transposed(module)
    assert "mma.sync" not in module.ptx
    rng = np.random.default_rng(0)
    a = small_integers(rng, (88, 200) if order[0] == "n" else (200, 88), bfloat16)
    b = small_integers(rng, (200, 136) if order[1] == "n" else (136, 200), bfloat16)
    c = Guarded((88, 136), np.float32)
    module["gemm"].emulate(a, b, c.array, sm_count=3)
    a, b = wide(a if order[0] == "n" else a.T), wide(b if order[1] == "n" else b.T)
    np.testing.assert_array_equal(c.result(), a @ b)


def test_64_rows_fill_only_half_of_blackwell(target):
    module = compile_for_emulator(gemm((64, 128, 64)), target)
    assert is_transposed(module) == (target == BLACKWELL)


@gpuc.kernel
def gated(x, up, gate, start, keep, y):
    """Sums that start from a tile, pass a branch, and meet each other."""
    for j in gl.grid(range(0, y.shape[1], 64)):
        first, second = start[:16, j : j + 64], gl.zeros((16, 64), gl.int32)
        for p in range(0, x.shape[1], 64):
            rows = x[:16, p : p + 64]
            first += rows @ up[j : j + 64, p : p + 64].T
            if keep[p // 64] != 0:
                second += rows @ gate[j : j + 64, p : p + 64].T
        y[:16, j : j + 64] = first * second.max(1, keepdims=True)


def test_sums_in_control_flow_and_operands_of_either_sign(target):
    rng = np.random.default_rng(0)
    x = aligned(rng.integers(0, 256, (11, 208)), np.uint8)
    up, gate = (small_integers(rng, (128, 208), np.int8) for _ in range(2))
    start, keep = small_integers(rng, (11, 128), np.int32), np.array([1, 0, 0, 1], np.int32)
    y = Guarded((11, 128), np.int32)
    assert is_transposed(run(gated, target, x, up, gate, start, keep, y.array))
    tops = (wide(x) * keep.repeat(64)[:208] @ wide(gate).T).reshape(11, 2, 64).max(2)
    np.testing.assert_array_equal(y.result(), (start + wide(x) @ wide(up).T) * tops.repeat(64, 1))


@gpuc.kernel
def with_narrow_weights(x, weights, y):
    for j in gl.grid(range(0, y.shape[1], 128)):
        acc = 0
        for p in range(0, x.shape[1], 64):
            acc += x[:128, p : p + 64] @ weights[j : j + 128, p : p + 64].astype(x.dtype).T
        y[:128, j : j + 128] = acc


def test_a_computed_operand_stays_out_of_shared_memory(target):
    rng = np.random.default_rng(0)
    x, weights = small_integers(rng, (70, 208), bfloat16), small_integers(rng, (136, 208), np.int8)
    y = Guarded((70, 136), np.float32)
    module = run(with_narrow_weights, target, x, weights, y.array)
    assert is_transposed(module)
    assert "stmatrix" not in module.ptx
    np.testing.assert_array_equal(y.result(), wide(x) @ wide(weights).T)


@gpuc.kernel
def best_match(queries, keys, best):
    for _ in gl.grid(1):
        top = gl.full(16, -np.inf)
        for j in range(0, len(keys), 128):
            top = gl.maximum(top, (queries[:16, :64] @ keys[j : j + 128, :64].T).max(1))
        best[:16] = top


def test_reduced_rows_stay_rows_and_still_stream(target):
    rng = np.random.default_rng(0)
    queries, keys = (small_integers(rng, (n, 64), bfloat16) for n in (9, 384))
    best = Guarded((9,), np.float32)
    module = run(best_match, target, queries, keys, best.array)
    assert not is_transposed(module)
    assert "cp.async.bulk.tensor" in module.ptx
    np.testing.assert_array_equal(best.result(), (wide(queries) @ wide(keys).T).max(1))
