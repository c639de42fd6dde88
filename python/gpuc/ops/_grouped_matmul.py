"""The matrix products of a mixture of experts."""

from __future__ import annotations

import gpuc
import gpuc.language as gl
from gpuc.ops._chip import is_blackwell

_COLUMNS, _DEPTH = 256, 64
# The sizes that are read at once.
_GROUPS = 128


def _list_tiles(sizes: gl.Array, rows: int, height: int) -> tuple[gl.Array, int]:
    """For each tile of rows, its group, its first row and the group's end; and their number."""
    most = rows // height + min(len(sizes), rows)
    tiles = gl.scratch((most, 3), gl.int32)
    count = gl.scratch(1, gl.int32)
    for group in gl.grid(max(len(sizes), 1)):
        earlier = sizes.at[: min(group, len(sizes))].view()
        start, place = 0, 0
        for first in range(0, group, _GROUPS):
            each = gl.clip(earlier[first : first + _GROUPS].astype(gl.index), 0, rows)
            start, place = start + int(each.sum()), place + int(gl.cdiv(each, height).sum())
        size = min(max(int(sizes[group]), 0), rows)
        end = min(start + size, rows)
        for i in range(start, end, height):
            tiles[place, 0], tiles[place, 1], tiles[place, 2] = group, i, end
            place += 1
        # The last group that starts inside the rows knows how many tiles there are.
        if (start < rows or group == 0) and (end == rows or group + 1 >= len(sizes)):
            count[0] = place
    return tiles, int(count[0])


@gpuc.kernel
def grouped_matmul(
    a: gl.Array,
    b: gl.Array,
    sizes: gl.Array,
    out: gl.Array,
    sources: gl.Array | None = None,
    targets: gl.Array | None = None,
    factors: gl.Array | None = None,
    *,
    accumulate: bool = False,
) -> None:
    """`out[targets[r]] = factors[r] * a[sources[r]] @ b[g]` for each row `r` of each group `g`.

    Args:
        a: [any, k] of bfloat16 or float16.
        b: [groups, k, n] of the same type. For weights [groups, n, k], pass `weights.mT`.
        sizes: [groups] of int32 or int64. The groups take that many rows each, one after another.
        out: [any, n] of bfloat16, float16 or float32.
        sources: [rows] of int32 or int64; by default `r`. A row outside `a` is zeros.
        targets: Likewise. A row outside `out` is left out.
        factors: [rows] of floats; by default 1.
        accumulate: Adds the rows to `out`, in any order, so that several may have one target.
    """
    assert (a.ndim, b.ndim, out.ndim) == (2, 3, 2), "a and out must be matrices, and b have rank 3"
    assert a.dtype == b.dtype, "a and b must have one type"
    assert a.dtype in (gl.bfloat16, gl.float16), "a and b must be bfloat16 or float16"
    assert out.dtype in (gl.bfloat16, gl.float16, gl.float32), "out must be of 16- or 32-bit floats"
    for each in (sizes, sources, targets):
        assert each is None or (each.ndim == 1 and each.dtype in (gl.int32, gl.int64)), (
            "sizes, sources and targets must be vectors of int32 or int64"
        )
    assert factors is None or (factors.ndim == 1 and factors.dtype.kind == "float"), (
        "factors must be a vector of floats"
    )
    groups, k, n = b.shape
    rows = len(a if sources is None else sources)
    assert len(sizes) == groups, "sizes must have an element for each matrix of b"
    assert a.shape[1] == k, "a must have a column for each row of a matrix of b"
    assert out.shape[1] == n, "out must have as many columns as b"
    assert len(out if targets is None else targets) == rows, (
        "targets, or else out, must be as long as sources, or else a"
    )
    assert factors is None or len(factors) == rows, "factors must have an element for each row"
    assert max(rows, groups) < 2**31, "there must be fewer than 2^31 rows and groups"

    def multiply(group: int, i: int, end: int, j: int, height: int) -> None:
        """The rows after the group's `end` are computed too, and then left out."""
        own, columns = slice(i, i + height), slice(j, j + _COLUMNS)
        source = own if sources is None else sources.at[:end].view().at[own].load(pad=-1)
        factor = None if factors is None else factors[own].astype(gl.float32)[:, None]
        acc = gl.zeros((height, _COLUMNS))
        for p in range(0, k, _DEPTH):
            acc += a[source, p : p + _DEPTH] @ b[group, p : p + _DEPTH, columns]
        if factor is not None:
            acc *= factor
        if targets is None:
            place = out.at[:end].view().at[own, columns]
        else:
            place = out.at[targets.at[:end].view().at[own].load(pad=-1), columns]
        if accumulate:
            place.atomic("add", acc)
        else:
            place.store(acc)

    def multiply_all(height: int, parts: int) -> None:
        tiles, count = _list_tiles(sizes, rows, height * parts)
        for tile, j, part in gl.grid(count, range(0, n, _COLUMNS), parts):
            group, i, end = (max(int(tiles[tile, field]), 0) for field in gl.static(range(3)))
            multiply(group, i + part * height, end, j, height)

    # Blackwell keeps up with its tensor cores only if 256 rows share each load of weights. A pair
    # of CTAs does that best, but cannot gather.
    if not is_blackwell() or rows < 256 * groups:
        multiply_all(128, 1)
    elif sources is None:
        multiply_all(128, 2)
    else:
        multiply_all(256, 1)
