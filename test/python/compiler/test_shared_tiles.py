"""Operands that are put together from loads, or cut from one, and never pass through registers."""

import functools
import re

import numpy as np
import pytest
from kernels import BLACKWELL, HOPPER, Guarded, small_integers, wide
from ml_dtypes import bfloat16

import gpuc
import gpuc.language as gl
from gpuc._compile import compile_for_emulator


@functools.cache
def build(source, target):
    return compile_for_emulator(source, target), gpuc.parse(source).lower("pipe", target)


def run(kernel, target, *arguments, **constants):
    """Emulates it, and returns its fast variant in the pipe dialect."""
    source = kernel.source(*arguments, **constants, target=target)
    module, pipe = build(source, target)
    module[kernel.__name__].emulate(*arguments)
    return pipe.split("tile.launch")[1]


def skips_registers(pipe):
    """Whether every tile of bf16 is in a ring."""
    return not re.search(r"xbf16, #registers", pipe)


@gpuc.kernel
def pick_blocks(a, w, blocks, out, *, heights, axis):
    """`a` times the blocks of `w` that `blocks` lists, each with one of `heights` in turn."""
    depth = sum(heights)
    for _ in gl.grid(1):
        acc = 0
        for step in range(len(blocks)):
            own = [w[blocks[step, i], :height, :64] for i, height in enumerate(heights)]
            right = gl.concatenate([x.T for x in own], 1).T if axis else gl.concatenate(own)
            acc += a[:128, step * depth : (step + 1) * depth] @ right
        out[:128] = acc.sum(1)


@pytest.mark.parametrize(
    ("heights", "axis", "pitch", "is_direct"),
    [
        ((16, 16, 16, 16), 0, 0, True),
        ((8, 40, 16), 1, 0, True),
        ((16, 8), 0, 0, True),
        ((16, 16), 0, 3, False),
        ((12, 20), 0, 0, False),
    ],
    ids=["equal", "transposed", "padded", "unaligned rows", "inside a swizzle"],
)
def test_concatenated_loads(target, heights, axis, pitch, is_direct):
    rng = np.random.default_rng(0)
    blocks = rng.integers(-1, 7, (5, len(heights)), np.int32)
    a = small_integers(rng, (128, 5 * sum(heights)), bfloat16)
    w, out = small_integers(rng, (6, 40, 64), bfloat16, pitch), Guarded((128,), np.float32)
    pipe = run(pick_blocks, target, a, w, blocks, out.array, heights=heights, axis=axis)
    beyond = np.concatenate([wide(w), np.zeros((1, 40, 64))])
    right = [beyond[b, :height] for row in blocks for b, height in zip(row, heights, strict=True)]
    np.testing.assert_array_equal(out.result(), (wide(a) @ np.concatenate(right)).sum(1))
    assert not is_direct or skips_registers(pipe)


def test_indices_are_read_a_trip_ahead(target):
    a, w = np.ones((128, 64 * 20), bfloat16), np.ones((2, 64, 64), bfloat16)
    arguments = a, w, np.ones((20, 1), np.int32), np.zeros(128, np.float32)
    pipe = run(pick_blocks, target, *arguments, heights=(64,), axis=0)
    before, loop = pipe.split('pipe.role "load"')[1].split("iter_args", 1)
    assert "tile.load" in before
    loaded = loop.split(" = tile.load")[0].split()[-1]
    assert loop.split("scf.yield")[1].split()[0] == loaded


@gpuc.kernel
def reuse(x, a, b, out, *, first, width):
    """Each tile of `x` is the right operand of one product, and its columns that of another."""
    for _ in gl.grid(1):
        left, other = a[:128, :128], b[:128, :64]
        scores, sums = 0, 0
        for j in range(0, len(x), 64):
            tile = x[j : j + 64, :128]
            scores += left @ tile.T
            sums += other @ tile[:, first : first + width]
        out[:128] = scores.sum(1) + 2 * sums.sum(1)


@pytest.mark.parametrize(
    ("first", "width", "is_shared"),
    [(0, 64, True), (64, 64, True), (32, 32, False), (4, 48, False)],
)
def test_a_slice_is_a_view_of_its_whole(target, first, width, is_shared):
    rng = np.random.default_rng(0)
    x, a, b = (small_integers(rng, s, bfloat16) for s in ((192, 128), (128, 128), (128, 64)))
    out = Guarded((128,), np.float32)
    pipe = run(reuse, target, x, a, b, out.array, first=first, width=width)
    tile = wide(x).reshape(3, 64, 128).sum(0)
    expected = (wide(a) @ tile.T).sum(1) + 2 * (wide(b) @ tile[:, first : first + width]).sum(1)
    np.testing.assert_array_equal(out.result(), expected)
    assert not is_shared or (
        skips_registers(pipe) and len(re.findall("pipe.ring depth.*xbf16", pipe)) == 3
    )


@gpuc.kernel
def flatten(a, w, out, *, lead, rows, size):
    for _ in gl.grid(1):
        acc, left = 0, a[:128, :size]
        for j in range(0, len(w), lead):
            acc += left @ w[j : j + lead, :rows, 1:2, :size].reshape(-1, size).T
        out[:128] = acc.sum(1)


@pytest.mark.parametrize(("lead", "rows", "size"), [(4, 16, 64), (1, 64, 72)])
def test_reshaped_loads(target, lead, rows, size):
    rng = np.random.default_rng(0)
    a, w = (small_integers(rng, s, bfloat16) for s in ((128, size), (7, rows, 2, size)))
    out = Guarded((128,), np.float32)
    pipe = run(flatten, target, a, w, out.array, lead=lead, rows=rows, size=size)
    np.testing.assert_array_equal(out.result(), wide(a) @ wide(w)[:, :, 1].sum((0, 1)))
    assert skips_registers(pipe)


@gpuc.kernel
def fade(a, b, out, *, width):
    """Two accumulators of 64 rows, of which the wide one is rescaled in place."""
    for _ in gl.grid(1):
        acc = gl.zeros((64, width))
        for p in range(0, len(b), 32):
            left = a[:64, p : p + 32]
            signs = gl.where((left @ b[p : p + 32, :32]).sum(1) < 0, -1.0, 1.0)
            acc = acc * signs[:, None] + (-left) @ b[p : p + 32, :width]
        out[:64, :width] = acc


@pytest.mark.parametrize("width", [272, 512, 768])
def test_a_wide_accumulator_of_64_rows_is_folded(width):
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (64, 96), bfloat16), small_integers(rng, (96, width), bfloat16)
    out, expected = Guarded((64, width), np.float32), np.zeros((64, width), np.float32)
    pipe = run(fade, BLACKWELL, a, b, out.array, width=width)
    fade.interpret(a, b, expected, width=width)
    np.testing.assert_array_equal(out.result(), expected)
    assert "tile.mma" not in pipe


@gpuc.kernel
def two_steps(x, a, out):
    """Memory holds two tiles of `x`, and each serves a product before and after some arithmetic."""
    for _ in gl.grid(1):
        left, acc = a[:64, :576], gl.zeros((64, 256))
        for j in range(0, len(x), 64):
            tile = x[j : j + 64, :576]
            acc += gl.tanh(left @ tile.T).astype(x.dtype) @ tile[:, 320:]
        out[:64] = acc.sum(1)


def test_a_slot_is_left_for_the_next_load():
    x, a = np.zeros((64 * 16, 576), bfloat16), np.zeros((64, 576), bfloat16)
    source = two_steps.source(x, a, np.zeros(64, np.float32), target=HOPPER)
    loop = compile_for_emulator(source, HOPPER).report["kernels"][0]["loops"][0]
    starts = {node["name"]: node["start"] for node in loop["nodes"]}
    first = min(node["start"] for node in loop["nodes"] if node["name"] == "mma")
    assert first - starts["copy_in"] > 1000, "the load is taken to be instant"
    assert starts["release"] - first < 1.25 * loop["interval"]


@gpuc.kernel
def sum_prefix(a, x, lengths, out, *, form):
    """`a` times the first rows of `x`, whose other rows may hold anything."""
    for _ in gl.grid(1):
        acc, left = gl.zeros((128, 64)), a[:128, :64]
        for j in range(0, len(x), 64):
            live = (j + gl.arange(64) < lengths[0])[:, None]
            if form == "mask":
                right = x.at[j : j + 64, :64].load(mask=live)
            elif form == "pieces":
                right = gl.where(
                    live, gl.concatenate([x[j : j + 16, :64], x[j + 16 : j + 64, :64]]), 0
                )
            elif form == "transposed":
                right = gl.where(live.T, x[j : j + 64, :64].T, 0).T
            else:
                right = gl.where(live, x[j : j + 64, :64], 0 if form == "where" else 1)
            acc += left @ right
        out[:128] = acc.sum(1)


@pytest.mark.parametrize("form", ["where", "mask", "pieces", "transposed", "ones"])
def test_a_mask_of_rows_is_a_bound(target, form):
    rng = np.random.default_rng(0)
    a, x = (small_integers(rng, shape, bfloat16) for shape in ((128, 64), (150, 64)))
    for length in (2**63 - 1, 70, -(2**63)):
        x[max(length, 0) :], out = np.nan, Guarded((128,), np.float32)
        pipe = run(sum_prefix, target, a, x, np.array([length]), out.array, form=form)
        rows = np.concatenate([wide(x), np.zeros((42, 64))])
        rows[max(length, 0) :] = form == "ones"
        np.testing.assert_array_equal(out.result(), wide(a) @ rows.reshape(3, 64, 64).sum((0, 2)))
        assert skips_registers(pipe) == (form != "ones")
