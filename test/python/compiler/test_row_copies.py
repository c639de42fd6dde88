"""Rows that the copying roles gather for an MMA, and scatter from its result."""

import numpy as np
import pytest
from kernels import Guarded, aligned, small_integers, wide
from ml_dtypes import bfloat16

import gpuc
import gpuc.language as gl
from gpuc._compile import compile_for_emulator


def run(kernel, target, *arguments, **constants):
    source = kernel.source(*arguments, **constants, target=target)
    module = compile_for_emulator(source, target)
    module[kernel.__name__].emulate(*arguments, sm_count=2)
    return module


def take(matrix, rows, pad=0):
    inside = (rows >= 0) & (rows < len(matrix))
    return np.where(inside[:, None], wide(matrix)[np.where(inside, rows, 0)], pad)


@gpuc.kernel
def embed(table, words, w, out, *, rows, depth, pad):
    """The index stays the same in the loop, and every third row is masked."""
    for i in gl.grid(range(0, len(out), rows)):
        own, acc = words[i : i + rows] // 2, 0
        for p in range(0, len(w), depth):
            x = table.at[own, p : p + depth].load(pad=pad, mask=gl.arange(rows)[:, None] % 3 != 1)
            acc += x @ w[p : p + depth, :64]
        out[i : i + rows, :64] = acc


@pytest.mark.parametrize(
    ("rows", "depth", "k", "pad"),
    [(128, 64, 136, None), (128, 64, 99, None), (72, 72, 152, None), (64, 128, 136, 2)],
    ids=["aligned", "unaligned", "padded tile", "padding"],
)
def test_left_operand(target, rows, depth, k, pad):
    rng = np.random.default_rng(0)
    table, w = small_integers(rng, (50, k), bfloat16), small_integers(rng, (k, 64), bfloat16)
    words = rng.integers(-10, 110, 300)
    words[:2] = -(2**62), 2**62
    out = Guarded((300, 64), np.float32)
    module = run(embed, target, table, words, w, out.array, rows=rows, depth=depth, pad=pad)
    visible = np.where(np.arange(300) % rows % 3 != 1, words // 2, -1)
    np.testing.assert_array_equal(out.result(), take(table, visible, pad or 0) @ wide(w))
    assert "cp.async.cg" in module.ptx


@gpuc.kernel
def look_up(a, cache, pages, picks, out):
    """Each trip has other rows, which two indices name, and one comes from a gather."""
    for h in gl.grid(cache.shape[2]):
        acc = 0
        for p in range(0, len(picks), 64):
            own = picks[p : p + 64]
            acc += a[:128, p : p + 64] @ cache[pages[own // 4], own % 4, h, :128]
        out[h, :128, :128] = acc


def test_right_operand_with_new_rows_in_each_trip(target):
    rng = np.random.default_rng(0)
    a, cache = (small_integers(rng, shape, bfloat16) for shape in ((128, 200), (9, 4, 3, 128)))
    pages, picks = rng.permutation(9).astype(np.int32), rng.integers(36, size=200, dtype=np.int32)
    out = Guarded((3, 128, 128), np.float32)
    module = run(look_up, target, a, cache, pages, picks, out.array)
    rows = wide(cache)[pages[picks // 4], picks % 4]
    np.testing.assert_array_equal(out.result(), np.einsum("mk,khn->hmn", wide(a), rows))
    assert "cp.async.cg" in module.ptx


@gpuc.kernel
def route(a, b, places, out, *, rows, columns, adds):
    for i in gl.grid(range(0, len(a), rows)):
        place = out.at[places.at[i : i + rows].load(pad=-1), :columns]
        product = a[i : i + rows, :64] @ b[:64, :columns]
        if adds:
            place.atomic("add", product)
        else:
            place.store(product)


@pytest.mark.parametrize(
    ("rows", "columns", "n", "dtype", "adds"),
    [
        (128, 128, 120, bfloat16, False),
        (128, 128, 77, bfloat16, False),
        (256, 64, 64, np.float32, False),
        (128, 64, 60, np.float32, True),
        (128, 64, 56, np.float16, True),
        (128, 64, 33, np.float32, True),
    ],
)
def test_scatter(target, rows, columns, n, dtype, adds):
    rng = np.random.default_rng(0)
    a, b = (aligned(rng.integers(-1, 2, shape), bfloat16) for shape in ((600, 64), (64, n)))
    places = (rng.integers(-5, 520, 600) if adds else rng.permutation(600) - 5).astype(np.int32)
    out = Guarded((500, n), dtype)
    out.array[...] = 1
    module = run(route, target, a, b, places, out.array, rows=rows, columns=columns, adds=adds)
    expected, inside = np.ones((500, n)), (places >= 0) & (places < 500)
    np.add.at(expected, places[inside], (wide(a) @ wide(b))[inside] - (not adds))
    np.testing.assert_array_equal(out.result(), expected)
    assert "ld.shared" in module.ptx


@gpuc.kernel
def overwrite(a, b, places, out):
    for _ in gl.grid(1):
        for i in range(0, len(a), 128):
            out[places[i : i + 128], :32] = a[i : i + 128, :64] @ b[:64, :32]


def test_a_later_trip_overwrites_the_rows_of_an_earlier_one(target):
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, shape, bfloat16) for shape in ((640, 64), (64, 32)))
    places = np.concatenate([rng.permutation(128) for _ in range(5)]).astype(np.int32)
    out = Guarded((128, 32), np.float32)
    run(overwrite, target, a, b, places, out.array)
    np.testing.assert_array_equal(out.result()[places[-128:]], wide(a)[-128:] @ wide(b))
    source = overwrite.source(a, b, places, out.array, target=target)
    assert "ring<tensor<128xi32" not in gpuc.parse(source).lower("pipe", target)


@gpuc.kernel
def chase(table, w, out):
    """The rows come from a product, so that no other role can know them."""
    for _ in gl.grid(1):
        scores = table[:64, :64] @ w[:64, :64]
        out[:64, :64] = table[scores.argmax(1), :64] @ w[:64, :64]


def test_computed_rows_stay_with_the_compute_role(target):
    rng = np.random.default_rng(0)
    table, w = (small_integers(rng, (64, 64), bfloat16) for _ in range(2))
    out = Guarded((64, 64), np.float32)
    run(chase, target, table, w, out.array)
    scores = wide(table) @ wide(w)
    np.testing.assert_array_equal(out.result(), scores[scores.argmax(1)])


@gpuc.kernel
def replace(state, rows, w, out):
    """Each point overwrites the rows that it has gathered, before it multiplies them."""
    for i in gl.grid(range(0, len(rows), 128)):
        own = rows.at[i : i + 128].load(pad=-1)
        old = state[own, :64]
        state[own, :64] = 5
        out[i : i + 128, :64] = old @ w[:64, :64]


def test_a_gather_ends_before_its_rows_are_written(target):
    rng = np.random.default_rng(0)
    state, w = (aligned(rng.integers(-1, 2, (n, 64)), bfloat16) for n in (700, 64))
    rows, old, out = rng.permutation(700)[:600], wide(state), Guarded((600, 64), np.float32)
    run(replace, target, state, rows, w, out.array)
    np.testing.assert_array_equal(out.result(), old[rows] @ wide(w))
    old[rows] = 5
    np.testing.assert_array_equal(wide(state), old)


@gpuc.kernel
def attend_to_some(q, k, v, picks, out):
    for i in gl.grid(range(0, len(q), 128)):
        queries, total, acc = q[i : i + 128, :64], 0, 0
        for p in range(0, len(picks), 128):
            own = picks[p : p + 128]
            weights = gl.exp2(queries @ k[own, :64].T / 64)
            total += weights.sum(1, keepdims=True)
            acc += weights.astype(v.dtype) @ v[own, :64]
        out[i : i + 128, :64] = acc / total


def test_the_pipe_dialect_of_gathered_keys_and_values_is_an_input(target):
    rng = np.random.default_rng(0)
    q, k, v = (small_integers(rng, (200, 64), bfloat16) for _ in range(3))
    picks, out = rng.integers(200, size=384, dtype=np.int32), Guarded((200, 64), np.float32)
    source = attend_to_some.source(q, k, v, picks, out.array, target=target)
    pipe = gpuc.parse(source).lower("pipe", target)
    assert "pipe.fetch" in pipe and "tile.gather" not in pipe
    compile_for_emulator(pipe, target)["attend_to_some"].emulate(q, k, v, picks, out.array)
    weights = np.exp2(wide(q) @ wide(k)[picks].T / 64)
    expected = weights @ wide(v)[picks] / weights.sum(1, keepdims=True)
    np.testing.assert_allclose(out.result(), expected, atol=3 * 2**-8)
