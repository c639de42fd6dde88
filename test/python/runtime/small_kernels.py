"""Kernels that compile quickly, for the tests of calling, caching and tuning."""

import gpuc
import gpuc.language as gl


def scale(x, out, factor: float = 2.0, bias=None, *, block=64):
    for i in gl.grid(range(0, x.shape[0], block)):
        value = x[i : i + block] * factor
        if bias is not None:
            value = value + bias[i : i + block]
        out[i : i + block] = value.astype(out.dtype)


def accumulate(x, total, *, block, error=0):
    """Running it twice, or with an `error`, gives other results."""
    assert block >= 16
    assert x.shape[0] >= block, "the block is too large"
    for i in gl.grid(range(0, x.shape[0], block)):
        total[i : i + block] = total[i : i + block] + x[i : i + block] + error


def row_sums(x, out):
    width = gl.static(x.shape[1])
    for i in gl.grid(range(0, x.shape[0], 4)):
        out[i : i + 4] = x[i : i + 4, :width].sum(1)


@gpuc.kernel
def gemm(a, b, c, *, rows, columns):
    for i, j in gl.grid(range(0, c.shape[0], rows), range(0, c.shape[1], columns)):
        total = gl.zeros((rows, columns), gl.float32)
        for p in range(0, a.shape[1], 64):
            total = gl.mma(a[i : i + rows, p : p + 64], b[p : p + 64, j : j + columns], total)
        c[i : i + rows, j : j + columns] = total.astype(c.dtype)
