"""Small integers become 16-bit floats in pairs, straight from the words that hold them."""

import numpy as np
import pytest
from kernels import aligned, wide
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
