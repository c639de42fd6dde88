"""The Triton peer of `ops.quantized_matmul`: weights as the left operand, and K in parts."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import triton
import triton.language as tl

from ..triton_call import Descriptor, TritonCall, empty, sm_count


@triton.jit
def load_levels(words, stride, exists, BITS: tl.constexpr):
    """`words` points to the first word of each stream of some rows."""
    if 16 % BITS == 0:
        loaded = tl.load(words + tl.arange(0, BITS)[None, :, None] * stride, exists)
        fields = loaded[:, :, None, :] >> (tl.arange(0, 16 // BITS) * BITS).to(tl.int16)[:, None]
    else:
        fields = tl.zeros((words.shape[0], 16, 8), tl.uint32)
        for word in tl.static_range(BITS):
            high = tl.load(words + word * stride, exists).to(tl.uint32) << 16
            shifts = (tl.arange(0, 16) * BITS + 16 - 16 * word)[None, :, None]
            fields |= tl.where((shifts > 0) & (shifts < 32), high >> (shifts & 31), 0)
    return (fields & (1 << BITS) - 1).to(tl.int16).reshape(words.shape[0], 128)


@triton.jit
def multiply(x, packed, scales, zeros, sums, m, n, k, BITS: tl.constexpr, COLUMNS: tl.constexpr):
    ROWS: tl.constexpr = x.block_shape[0]
    i, columns = tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    part, steps = tl.program_id(2), tl.cdiv(k, 128)
    span, stride = tl.cdiv(steps, tl.num_programs(2)), tl.cdiv(n, 8) * 64
    words = packed + columns[:, None, None] * 8 + tl.arange(0, 8)
    exists = columns < n
    total = tl.zeros((COLUMNS, ROWS), tl.float32)
    for step in range(part * span, tl.minimum(part * span + span, steps)):
        levels = load_levels(words + step * BITS * stride, stride, exists[:, None, None], BITS)
        if zeros is None:
            levels -= 1 << BITS - 1
        else:
            levels -= tl.load(zeros + step * n + columns, exists)[:, None]
        scale = tl.load(scales + step * n + columns, exists)
        total = tl.dot(levels.to(scale.dtype) * scale[:, None], x.load([i, step * 128]).T, total)
    rows = i + tl.arange(0, ROWS)
    tl.store(sums + (part * m + rows) * n + columns[:, None], total, exists[:, None] & (rows < m))


@triton.jit
def add_parts(sums, out, count, PARTS: tl.constexpr):
    own = tl.program_id(0) * 512 + tl.arange(0, 512)
    total = tl.zeros((512,), tl.float32)
    for part in tl.static_range(PARTS):
        total += tl.load(sums + part * count + own, own < count)
    tl.store(out + own, total, own < count)


def calls(
    tiling: tuple[int, ...],
    bits: int,
    x: Any,
    packed: Any,
    scales: Any,
    out: Any,
    zeros: Any = None,
) -> list[TritonCall]:
    rows, columns, warps, stages = tiling
    (m, k), n = x.shape, out.shape[1]
    down, across = triton.cdiv(m, rows), triton.cdiv(n, columns)
    # Small tiles leave room for several programs on an SM.
    resident = sm_count(x) * (4 if rows < 64 else 1)
    parts = max(min(resident // (down * across), k // 512), 1)
    sums = empty(x, (parts, m, n)) if parts > 1 else out
    product = TritonCall(
        multiply,
        (down, across, parts),
        (Descriptor(x, (rows, 128)), packed, scales, zeros, sums, m, n, k),
        {"BITS": bits, "COLUMNS": columns, "num_warps": warps, "num_stages": stages},
    )
    adding = TritonCall(add_parts, (triton.cdiv(m * n, 512),), (sums, out, m * n), {"PARTS": parts})
    return [product, adding] if parts > 1 else [product]
