"""The Triton peer of `ops.kmeans_assign`: the points stay while TMA streams the centres."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import triton
import triton.language as tl

from ..triton_call import Descriptor, TritonCall, empty


@triton.jit
def halve_squares(centres, halves, k, FEATURES: tl.constexpr):
    own = tl.program_id(0) * 32 + tl.arange(0, 32)
    c = tl.load(centres + own[:, None] * FEATURES + tl.arange(0, FEATURES), own[:, None] < k)
    c = c.to(tl.float32)
    tl.store(halves + own, tl.where(own < k, tl.sum(c * c, 1) / 2, float("inf")))


@triton.jit
def assign(points, centres, halves, labels, n, k):
    ROWS: tl.constexpr = points.block_shape[0]
    COLUMNS: tl.constexpr = centres.block_shape[0]
    top = tl.program_id(0) * ROWS
    x = points.load([top, 0])
    best, label = tl.full((ROWS,), float("inf"), tl.float32), tl.zeros((ROWS,), tl.int32)
    for j in range(0, k, COLUMNS):
        half = tl.load(halves + j + tl.arange(0, COLUMNS))
        scores = half[None, :] - tl.dot(x, centres.load([j, 0]).T)
        least, place = tl.min(scores, 1, return_indices=True)
        label = tl.where(least < best, j + place, label)
        best = tl.minimum(best, least)
    rows = top + tl.arange(0, ROWS)
    tl.store(labels + rows, label, rows < n)


def calls(tiling: tuple[int, ...], points: Any, centres: Any, labels: Any) -> list[TritonCall]:
    rows, columns, warps, stages = tiling
    (n, features), k = points.shape, len(centres)
    halves = empty(points, [triton.cdiv(k, columns) * columns])
    tiles = Descriptor(points, (rows, features)), Descriptor(centres, (columns, features))
    options = {"num_warps": warps, "num_stages": stages}
    return [
        TritonCall(
            halve_squares, (len(halves) // 32,), (centres, halves, k), {"FEATURES": features}
        ),
        TritonCall(assign, (triton.cdiv(n, rows),), (*tiles, halves, labels, n, k), options),
    ]
