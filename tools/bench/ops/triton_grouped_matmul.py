"""The Triton peer of `ops.grouped_matmul`: one launch, with a program for each possible tile."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import triton
import triton.language as tl

from ..triton_call import Descriptor, TritonCall


@triton.jit
def multiply(
    x,
    w,
    sizes,
    out,
    sources,
    targets,
    factors,
    groups,
    n,
    k,
    ROWS: tl.constexpr,
    GROUPS: tl.constexpr,
):
    DEPTH: tl.constexpr = w.block_shape[1]
    COLUMNS: tl.constexpr = w.block_shape[2]
    across = tl.cdiv(n, COLUMNS)
    tile, j = tl.program_id(0) // across, tl.program_id(0) % across * COLUMNS
    each = tl.load(sizes + tl.arange(0, GROUPS), tl.arange(0, GROUPS) < groups, 0)
    tiles = (each + ROWS - 1) // ROWS
    earlier = tl.cumsum(tiles) <= tile
    group = tl.sum(earlier.to(tl.int32))
    if group >= groups:
        return
    own = (tile - tl.sum(tl.where(earlier, tiles, 0))) * ROWS + tl.arange(0, ROWS)
    exists = own < tl.load(sizes + group)
    rows = tl.sum(tl.where(earlier, each, 0)) + own
    read = rows if sources is None else tl.load(sources + rows, exists, 0)
    starts = x + read.to(tl.int64)[:, None] * k
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for p in range(0, k, DEPTH):
        steps = p + tl.arange(0, DEPTH)
        left = tl.load(starts + steps, exists[:, None] & (steps < k), 0)
        total = tl.dot(left, w.load([group, p, j]).reshape(DEPTH, COLUMNS), total)
    if factors is not None:
        total *= tl.load(factors + rows, exists, 0)[:, None]
    written = rows if targets is None else tl.load(targets + rows, exists, 0)
    columns = j + tl.arange(0, COLUMNS)
    places = out + written.to(tl.int64)[:, None] * n + columns
    tl.store(places, total, exists[:, None] & (columns < n))


def call(
    tiling: tuple[int, ...], x: Any, w: Any, sizes: Any, out: Any, *routing: Any
) -> TritonCall:
    rows, columns, depth, warps, stages = tiling
    groups, k, n = w.shape
    tiles = len(out) // rows + min(groups, len(out))
    arrays = x, Descriptor(w, (1, depth, columns)), sizes, out, *(*routing, None, None, None)[:3]
    keywords = {"ROWS": rows, "GROUPS": triton.next_power_of_2(groups)}
    return TritonCall(
        multiply,
        (tiles * triton.cdiv(n, columns),),
        (*arrays, groups, n, k),
        keywords | {"num_warps": warps, "num_stages": stages},
    )
