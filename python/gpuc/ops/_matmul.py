"""A matrix product of any size."""

import gpuc
import gpuc.language as gl
from gpuc.ops._split import Tiling, multiply

_TILINGS = (
    Tiling(16, 64, 128, splits=True),
    Tiling(64, 64, 128, splits=True),
    Tiling(128, 96, 64, splits=True),
    Tiling(128, 128, 64, splits=True),
    Tiling(128, 160, 64),
    Tiling(128, 192, 64),
    Tiling(128, 256, 64),
)


@gpuc.kernel
def matmul(a: gl.Array, b: gl.Array, out: gl.Array) -> None:
    """`out = a @ b`, summed in float32.

    Args:
        a: [m, k] of bfloat16 or float16.
        b: [k, n] of the same type. For the weights of `torch.nn.Linear`, pass `weight.T`.
        out: [m, n] of any floating-point type.
    """
    assert a.ndim == b.ndim == out.ndim == 2, "a, b and out must be matrices"
    assert a.dtype == b.dtype, "a and b must have the same type"
    assert a.dtype in (gl.bfloat16, gl.float16), "a and b must be bfloat16 or float16"
    (m, k), n = a.shape, b.shape[1]
    assert b.shape[0] == k, "b must have as many rows as a has columns"
    assert out.shape == (m, n), "out must have a's rows and b's columns"

    def step(acc: gl.Tile, rows: slice, columns: slice, depth: slice) -> gl.Tile:
        return acc + a[rows, depth] @ b[depth, columns]

    multiply(out, k, step, _TILINGS, bits=(16, 16))
