"""Small integers become 16-bit floats in pairs, straight from the words that hold them."""

import numpy as np
import pytest
from kernels import HOPPER, aligned, wide
from ml_dtypes import bfloat16

import gpuc
import gpuc.language as gl
from gpuc._compile import compile_for_emulator

ROWS, BYTES = 32, 256


def nibbles(data):
    return np.stack([data & 15, data >> 4], -1).reshape(ROWS, -1)


def signed(values, bits):
    return (values + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def words(data):
    return data.astype(np.uint8).view(np.uint32).astype(np.int64)


def spread(data, zeros):
    shifts = gl.arange(8, gl.uint32) * 4
    return (data.bitcast(gl.uint32)[:, :, None] >> shifts & 15).reshape(ROWS, -1)


def planes(data, zeros):
    halves = data.bitcast(gl.uint16)
    return halves >> 13 | (halves & 3) << 3


def halves(data):
    return data[:, ::2] | data[:, 1::2] << 8


# Each makes integers from bytes and a byte for each row: in a kernel, and in NumPy's int64.
PAIRED = {
    "uint4": (lambda x, z: x.bitcast(gl.uint4), lambda x, z: nibbles(x)),
    "int4": (lambda x, z: x.bitcast(gl.int4), lambda x, z: signed(nibbles(x), 4)),
    "uint8": (lambda x, z: x, lambda x, z: x),
    "int8": (lambda x, z: x.bitcast(gl.int8), lambda x, z: signed(x, 8)),
    "bit": (lambda x, z: x >> 6 & 1, lambda x, z: x >> 6 & 1),
    "sign": (lambda x, z: x.bitcast(gl.int8) >> 7, lambda x, z: -(x >> 7)),
    "words": (spread, lambda x, z: nibbles(x)),
    "planes": (planes, lambda x, z: halves(x) >> 13 | (halves(x) & 3) << 3),
    "constant zero": (lambda x, z: x.astype(gl.int16) - 3, lambda x, z: x - 3),
    "rounded": (lambda x, z: x.astype(gl.int16) + 100, lambda x, z: x + 100),
    "small zero": (
        lambda x, z: x.bitcast(gl.uint4).astype(gl.int16) - (z & 15),
        lambda x, z: nibbles(x) - (z & 15),
    ),
    "large zero": (
        lambda x, z: x.bitcast(gl.uint4).astype(gl.int32) - z,
        lambda x, z: nibbles(x) - z,
    ),
    "signed zero": (
        lambda x, z: x.astype(gl.int16) - z.bitcast(gl.int8),
        lambda x, z: x - signed(z, 8),
    ),
    "wrapping": (
        lambda x, z: x.bitcast(gl.int8) - z.bitcast(gl.int8),
        lambda x, z: signed(x - z, 8),
    ),
    "unsigned wrapping": (
        lambda x, z: (x & 15) - (z & 15),
        lambda x, z: ((x & 15) - (z & 15)) % 256,
    ),
}
WIDE = {
    "int16": (lambda x, z: x.bitcast(gl.int16), lambda x, z: signed(halves(x), 16)),
    "uint32": (lambda x, z: x.bitcast(gl.uint32) >> 17, lambda x, z: words(x) >> 17),
}


@gpuc.kernel
def convert(data, zeros, plain, shifted, *, forms):
    for _ in gl.grid(1):
        for index, form in enumerate(forms):
            floats = form(data[:ROWS, :BYTES], zeros[:ROWS][:, None]).astype(plain.dtype)
            plain[index, :ROWS, : floats.shape[1]] = floats
            shifted[index, :ROWS, : floats.shape[1]] = floats - 101


@pytest.mark.parametrize("dtype", [bfloat16, np.float16])
def test_values(dtype):
    forms = PAIRED | WIDE
    rng = np.random.default_rng(0)
    data = aligned(rng.permuted(np.tile(np.arange(BYTES), (ROWS, 1)), axis=1), np.uint8)
    zeros = aligned(np.array([0, 15, 127, 128, 255, *rng.integers(256, size=ROWS - 5)]), np.uint8)
    plain, shifted = (aligned(np.zeros((len(forms), ROWS, 2 * BYTES)), dtype) for _ in range(2))
    source = convert.source(
        data, zeros, plain, shifted, forms=tuple(form for form, _ in forms.values())
    )
    compile_for_emulator(source, "sm_90a")["convert"].emulate(data, zeros, plain, shifted)
    for (name, (_, reference)), first, second in zip(forms.items(), plain, shifted, strict=True):
        expected = reference(data.astype(int), zeros.astype(int)[:, None])
        expected = expected.astype(np.float32).astype(dtype)
        own = slice(expected.shape[1])
        np.testing.assert_array_equal(first[:, own].view("u2"), expected.view("u2"), name)
        np.testing.assert_array_equal(wide(second[:, own]), wide(expected - dtype(101)), name)


@gpuc.kernel
def linear(x, weights, scales, y, *, form):
    for j in gl.grid(range(0, y.shape[1], 128)):
        acc = 0
        for g in range(len(scales) // 2):
            levels = form(weights, g, j).reshape(2, 32, 128)
            w = levels.astype(x.dtype) * scales[2 * g : 2 * g + 2, None, j : j + 128]
            acc += x[:128, 64 * g : 64 * (g + 1)] @ w.reshape(64, 128)
        y[:128, j : j + 128] = acc


def load_halves(weights, g, j):
    """The first 32 steps of K have the low nibbles of 32 bytes, and the others the high ones."""
    data = weights[j : j + 128, 32 * g : 32 * (g + 1)]
    return gl.concatenate([data[:, :16] & 15, data[:, 16:] & 15, data >> 4], axis=1).T


def split_halves(weights):
    data = weights.reshape(len(weights), -1, 32)
    return np.concatenate([data & 15, data >> 4], -1).reshape(len(weights), -1).T


WEIGHTS = {
    "bytes along N": ((192, 128), lambda w, g, j: w[64 * g : 64 * (g + 1), j : j + 128], wide),
    "nibbles along K": (
        (128, 96),
        lambda w, g, j: w[j : j + 128, 32 * g : 32 * (g + 1)].bitcast(gl.uint4).T,
        lambda w: np.stack([w & 15, w >> 4], -1).reshape(128, -1).T,
    ),
    "slices": ((128, 96), load_halves, split_halves),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_are_unpacked_into_the_operand(name, target):
    shape, form, unpack = WEIGHTS[name]
    rng = np.random.default_rng(0)
    x, scales = (aligned(rng.integers(-2, 3, each), bfloat16) for each in ((128, 192), (6, 128)))
    weights = aligned(rng.integers(256, size=shape), np.uint8)
    y = aligned(np.zeros((128, 128)), np.float32)
    source = linear.source(x, weights, scales, y, form=form, target=target)
    module = compile_for_emulator(source, target)
    module["linear"].emulate(x, weights, scales, y)
    np.testing.assert_array_equal(y, wide(x) @ (unpack(weights) * wide(scales).repeat(32, 0)))
    assert "cvt.rn.bf16" not in module.ptx

    assert "stmatrix" not in module.ptx
    pipe = gpuc.parse(source).lower("pipe", target)
    assert "holds(" in pipe if target == HOPPER else "tcgen05.st" in module.ptx
    channels = [line for line in pipe.split("pipe.role")[0].splitlines() if "pipe.channel" in line]
    assert any("xi8" in line and "128xbf16" in line for line in channels)
