"""A product of 8-bit floats with a scale for each block, as in DeepSeek-V3."""

import gpuc
import gpuc.language as gl
from gpuc.ops._split import Tiling, multiply

_BLOCK = 128
# A step lies within one block of b.
_TILINGS = (
    Tiling(32, 128, _BLOCK, splits=True),
    Tiling(64, 128, _BLOCK, splits=True),
    Tiling(128, 128, _BLOCK, splits=True),
    Tiling(256, 128, _BLOCK),
)


@gpuc.kernel
def scaled_matmul(
    a: gl.Array, b: gl.Array, a_scales: gl.Array, b_scales: gl.Array, out: gl.Array
) -> None:
    """`out = (a * a_scales) @ (b * b_scales)`, where a scale counts for its whole block.

    Args:
        a: [m, k] of an 8-bit float type.
        b: [k, n] of an 8-bit float type. It should be contiguous along k, as `weight.T` is.
        a_scales: [m, ceil(k / 128)] of float32.
        b_scales: [ceil(k / 128), ceil(n / 128)] of float32.
        out: [m, n] of any floating-point type.
    """
    arrays = (a, b, a_scales, b_scales, out)
    assert all(x.ndim == 2 for x in arrays), "all arguments must be matrices"
    types = (gl.float8_e4m3fn, gl.float8_e5m2)
    assert a.dtype in types and b.dtype in types, "a and b must be 8-bit floats"
    assert a_scales.dtype == b_scales.dtype == gl.float32, "the scales must be float32"
    (m, k), n = a.shape, b.shape[1]
    assert b.shape[0] == k, "b must have as many rows as a has columns"
    assert out.shape == (m, n), "out must have a's rows and b's columns"
    blocks = gl.cdiv(k, _BLOCK)
    assert a_scales.shape == (m, blocks), "a_scales must be [m, ceil(k / 128)]"
    assert b_scales.shape == (blocks, gl.cdiv(n, _BLOCK)), (
        "b_scales must be [ceil(k / 128), ceil(n / 128)]"
    )

    def step(acc: gl.Tile, rows: slice, columns: slice, depth: slice) -> gl.Tile:
        block = depth.start // _BLOCK
        scales = a_scales[rows, block] * b_scales[block, columns.start // _BLOCK]
        return acc + (a[rows, depth] @ b[depth, columns]) * scales[:, None]

    multiply(out, k, step, _TILINGS, bits=(8, 8))
