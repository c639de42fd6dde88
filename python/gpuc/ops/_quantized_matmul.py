"""Products with weights of 1 to 8 bits, and the format in which those are stored."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpuc
import gpuc.language as gl
from gpuc.ops._split import Tiling, multiply

# The levels of a column of weights go in turn to 8 streams of bits, which are cut into words of 16.
# The two neighbours that a thread gives to the tensor cores then lie alike in the halves of one
# register, and are unpacked together. A block of K has whole words of each stream, for any width.
_STREAMS, _WORD = 8, 16
_BLOCK = _STREAMS * _WORD
# The words of so many columns share a cache line.
_LINE_COLUMNS = 8
_LINE = _LINE_COLUMNS * _STREAMS


def pack_weights(levels: ArrayLike, bits: int) -> NDArray[np.int16]:
    """Packs `levels` [k, n], integers from 0 to `2**bits - 1`, for `quantized_matmul`.

    With zeros that fill k to a multiple of 128 and n to one of 8, the result is
    [k / 128 * bits, n / 8, 64]. The words `packed[:, c // 8, c % 8 * 8 + s]` are the string of the
    levels `levels[s::8, c]`, with the low bits of each word and each level first.
    """
    given: NDArray[Any] = np.asarray(levels)
    if not isinstance(bits, int | np.integer) or not 1 <= bits <= 8:
        raise ValueError(f"bits must be from 1 to 8, not {bits!r}")
    if given.ndim != 2 or given.dtype.kind not in "biu":
        raise ValueError(f"levels must be a matrix of integers, not {given.dtype}{[*given.shape]}")
    (k, n), bits = given.shape, int(bits)
    if given.size and not 0 <= int(given.min()) <= int(given.max()) < 2**bits:
        raise ValueError(f"levels of {bits} bits must be from 0 to {2**bits - 1}")
    blocks, lines = -(-k // _BLOCK), -(-n // _LINE_COLUMNS)
    fields = np.pad(given.astype(np.uint16), ((0, -k % _BLOCK), (0, -n % _LINE_COLUMNS)))
    fields = fields.reshape(blocks, _WORD, _STREAMS, lines * _LINE_COLUMNS).transpose(1, 0, 3, 2)
    words = np.zeros((blocks, bits, *fields.shape[2:]), np.uint16)
    for position, field in enumerate(fields):
        word, shift = divmod(position * bits, _WORD)
        words[:, word] |= field << shift
        if shift + bits > _WORD:
            words[:, word + 1] |= field >> _WORD - shift
    return words.reshape(blocks * bits, lines, _LINE).view(np.int16)


def _unpack(words: gl.Tile, bits: int) -> gl.Tile:
    """The levels [columns, depth] that `words` [count, columns, streams] hold."""
    fields = []
    for first in gl.static(range(0, words.shape[0] * _WORD, bits)):
        word, shift = divmod(first, _WORD)
        field = words[word] >> shift
        if shift + bits > _WORD:
            field |= words[word + 1] << _WORD - shift
        fields.append(field & 2**bits - 1)
    return gl.concatenate(fields, axis=1)


def _list_tilings(group_size: int) -> list[Tiling]:
    # Few rows leave little time for a step, so it is deeper, unless a group could end inside it.
    deep = _BLOCK if group_size % (2 * _BLOCK) and group_size > _BLOCK else 2 * _BLOCK
    return [
        Tiling(16, 128, deep, splits=True),
        Tiling(64, 128, deep, splits=True),
        Tiling(128, 128, _BLOCK, splits=True),
        Tiling(128, 256, _BLOCK),
    ]


@gpuc.kernel
def quantized_matmul(
    a: gl.Array,
    packed: gl.Array,
    scales: gl.Array,
    out: gl.Array,
    zeros: gl.Array | None = None,
    *,
    bits: int = 4,
    group_size: int = 128,
) -> None:
    """`out = a @ b`, where `b[r, c] = (levels[r, c] - zeros[g, c]) * scales[g, c]`.

    Args:
        a: [m, k] of bfloat16 or float16. The difference and `b` are rounded to that type.
        packed: `pack_weights(levels, bits)`, for levels [k, n].
        scales: [groups, n] of the type of `a`. Row `r` is in the group `g = r // group_size`.
        out: [m, n] of any floating-point type.
        zeros: [groups, n] of the type of `a`, or levels as uint8. By default `2**(bits - 1)`.
        bits: From 1 to 8.
        group_size: 32, 64 or a multiple of 128.
    """
    assert bits in range(1, 9), "bits must be from 1 to 8"
    assert group_size in (32, 64) or (group_size > 0 and group_size % _BLOCK == 0), (
        "group_size must be 32, 64 or a multiple of 128"
    )
    assert a.ndim == scales.ndim == out.ndim == 2, "a, scales and out must be matrices"
    assert a.dtype in (gl.bfloat16, gl.float16), "a must be bfloat16 or float16"
    assert scales.dtype == a.dtype, "scales must have the type of a"
    assert out.dtype.kind == "float", "out must have a floating-point type"
    assert packed.ndim == 3 and packed.dtype == gl.int16, "packed must come from pack_weights"
    (m, k), n = a.shape, out.shape[1]
    assert len(out) == m, "out must have as many rows as a"
    assert packed.shape == (gl.cdiv(k, _BLOCK) * bits, gl.cdiv(n, _LINE_COLUMNS), _LINE), (
        "packed must have these bits, a row for each column of a, and the columns of out"
    )
    assert scales.shape == (gl.cdiv(k, group_size), n), "scales must be [groups, columns of out]"
    if zeros is not None:
        assert zeros.dtype in (gl.uint8, a.dtype), "zeros must be uint8, or have the type of a"
        assert zeros.shape == scales.shape, "zeros must have the shape of scales"

    def step(acc: gl.Tile, rows: slice, columns: slice, depth: slice) -> gl.Tile:
        x = a[rows, depth]
        length, width = x.shape[1], acc.shape[1]
        groups = gl.cdiv(length, group_size)

        def per_group(array: gl.Array) -> gl.Tile:
            first = depth.start // group_size
            return array[first : first + groups, columns].T[:, :, None]

        count = length // _BLOCK * bits
        word, line = depth.start // _BLOCK * bits, columns.start // _LINE_COLUMNS
        words = packed[word : word + count, line : line + width // _LINE_COLUMNS, :_LINE]
        levels = _unpack(words.bitcast(gl.uint16).reshape(count, width, _STREAMS), bits)
        levels = levels.bitcast(gl.int16).reshape(width, groups, -1)
        if zeros is None:
            levels -= 2 ** (bits - 1)
        elif zeros.dtype == gl.uint8:
            levels -= per_group(zeros) & 2**bits - 1
        else:
            levels -= per_group(zeros)
        weights = levels.astype(a.dtype) * per_group(scales)
        return acc + x @ weights.reshape(width, length).T

    multiply(out, k, step, _list_tilings(group_size), bits=(16, bits))
