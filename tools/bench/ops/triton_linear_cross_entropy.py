"""The Triton peer of `ops.linear_cross_entropy`: a GEMM that reduces each tile, and a merge."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import triton
import triton.language as tl

from ..triton_call import Descriptor, TritonCall, empty


@triton.jit
def reduce_tiles(x, weight, labels, parts, targets, tokens, classes, hidden):
    ROWS: tl.constexpr = x.block_shape[0]
    COLUMNS: tl.constexpr = weight.block_shape[0]
    # A band of 16 tiles of tokens stays in L2 while the weights pass.
    band, place = tl.program_id(1) * 16, tl.program_id(0)
    height = tl.minimum(tl.cdiv(tokens, ROWS) - band, 16)
    top, tile = (band + place % height) * ROWS, place // height
    if tile * COLUMNS < classes:
        z = tl.zeros((ROWS, COLUMNS), tl.float32)
        for p in range(0, hidden, 64):
            z = tl.dot(x.load([top, p]), weight.load([tile * COLUMNS, p]).T, z)
        rows, columns = top + tl.arange(0, ROWS), tile * COLUMNS + tl.arange(0, COLUMNS)
        label = tl.load(labels + rows, rows < tokens, -1)
        target = tl.sum(tl.where(columns[None, :] == label[:, None], z, 0.0), 1)
        tl.store(targets + rows, target, (label >= 0) & (label // COLUMNS == tile))
        z = tl.where(columns[None, :] < classes, z, float("-inf"))
        peak = tl.max(z, 1) * 1.4426950408889634
        total = tl.sum(tl.exp2(z * 1.4426950408889634 - peak[:, None]), 1)
        tl.store(parts + tile * tokens + rows, peak + tl.log2(total), rows < tokens)


@triton.jit
def merge(parts, targets, labels, loss, tokens, tiles):
    rows = tl.program_id(0) * 32 + tl.arange(0, 32)
    inside = rows < tokens
    peak, total = tl.full((32,), -1e30, tl.float32), tl.zeros((32,), tl.float32)
    for start in range(0, tiles, 128):
        own = start + tl.arange(0, 128)[:, None]
        part = tl.load(parts + own * tokens + rows, (own < tiles) & inside, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(part, 0))
        total = total * tl.exp2(peak - new_peak) + tl.sum(tl.exp2(part - new_peak), 0)
        peak = new_peak
    counts = tl.load(labels + rows, inside, -1) >= 0
    lse = (peak + tl.log2(total)) * 0.6931471805599453
    tl.store(loss + rows, tl.where(counts, lse - tl.load(targets + rows, counts), 0.0), inside)


def calls(tiling: tuple[int, ...], x: Any, weight: Any, labels: Any, loss: Any) -> list[TritonCall]:
    rows, columns, warps, stages = tiling
    (tokens, hidden), classes = x.shape, len(weight)
    down, across = triton.cdiv(tokens, rows), triton.cdiv(classes, columns)
    parts, targets = empty(x, (across, tokens)), empty(x, [tokens])
    operands = Descriptor(x, (rows, 64)), Descriptor(weight, (columns, 64))
    return [
        TritonCall(
            reduce_tiles,
            (min(down, 16) * across, triton.cdiv(down, 16)),
            (*operands, labels, parts, targets, tokens, classes, hidden),
            {"num_warps": warps, "num_stages": stages},
        ),
        TritonCall(
            merge, (triton.cdiv(tokens, 32),), (parts, targets, labels, loss, tokens, across)
        ),
    ]
