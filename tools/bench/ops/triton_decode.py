"""The Triton peer for decoding: programs attend to equal parts of a sequence, and others merge."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import triton
import triton.language as tl

from ..triton_call import TritonCall, empty, sm_count


@triton.jit
def attend(
    q,
    k,
    v,
    table,
    lengths,
    parts,
    lses,
    table_width,
    scale,
    HEADS: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    VALUE: tl.constexpr,
    REST: tl.constexpr,
    PAGE: tl.constexpr,
    ROWS: tl.constexpr,
    TOKENS: tl.constexpr,
):
    """With a `REST`, keys are that much longer than the values, which are their first columns."""
    GROUP: tl.constexpr = HEADS // KEY_HEADS
    BLOCKS: tl.constexpr = (GROUP + ROWS - 1) // ROWS
    SIZE: tl.constexpr = VALUE + REST
    g, part, b = tl.program_id(0) // BLOCKS, tl.program_id(1), tl.program_id(2)
    rows = tl.program_id(0) % BLOCKS * ROWS + tl.arange(0, ROWS)
    heads, exists = b * HEADS + g * GROUP + rows, rows < GROUP
    columns = tl.arange(0, VALUE)
    queries = tl.load(q + heads[:, None] * SIZE + columns, exists[:, None], 0.0)
    if REST:
        rest = VALUE + tl.arange(0, REST)
        rest_queries = tl.load(q + heads[:, None] * SIZE + rest, exists[:, None], 0.0)

    length = tl.load(lengths + b)
    share = tl.cdiv(length, tl.num_programs(1) * TOKENS) * TOKENS
    rate = scale * 1.4426950408889634
    peak, norm = tl.full((ROWS,), -1e30, tl.float32), tl.zeros((ROWS,), tl.float32)
    total = tl.zeros((ROWS, VALUE), tl.float32)
    for start in range(part * share, tl.minimum((part + 1) * share, length), TOKENS):
        tokens = start + tl.arange(0, TOKENS)
        seen = tokens < length
        pages = tl.load(table + b * table_width + tokens // PAGE, seen, 0).to(tl.int64)
        places = (((pages * PAGE + tokens % PAGE) * KEY_HEADS + g) * SIZE)[:, None]
        keys = tl.load(k + places + columns, seen[:, None], 0.0)
        scores = tl.dot(queries, keys.T)
        if REST:
            scores = tl.dot(rest_queries, tl.load(k + places + rest, seen[:, None], 0.0).T, scores)
            values = keys
        else:
            values = tl.load(v + places + columns, seen[:, None], 0.0)
        scores = tl.where(seen, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1) * rate)
        weights, fade = tl.exp2(scores * rate - higher[:, None]), tl.exp2(peak - higher)
        total = tl.dot(weights.to(values.dtype), values, total * fade[:, None])
        peak, norm = higher, norm * fade + tl.sum(weights, 1)

    own = heads * tl.num_programs(1) + part
    mean = total / tl.maximum(norm, 1e-30)[:, None]
    tl.store(parts + own[:, None] * VALUE + columns, mean, exists[:, None])
    tl.store(lses + own, peak + tl.log2(norm), exists)


@triton.jit
def merge(parts, lses, o, count, VALUE: tl.constexpr, COUNT: tl.constexpr, WIDTH: tl.constexpr):
    """`COUNT` is `count`, rounded up to a power of two."""
    head, columns = tl.program_id(0), tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    own, exists = head * count + tl.arange(0, COUNT), tl.arange(0, COUNT) < count
    logs = tl.load(lses + own, exists, float("-inf"))
    weights = tl.exp2(logs - tl.max(logs))
    means = tl.load(parts + own[:, None] * VALUE + columns, exists[:, None], 0.0)
    tl.store(o + head * VALUE + columns, tl.sum(means * weights[:, None], 0) / tl.sum(weights))


def calls(
    tiling: tuple[int, ...], q: Any, k: Any, v: Any, table: Any, lengths: Any, o: Any, scale: float
) -> list[TritonCall]:
    rows, tokens, warps, stages, programs = tiling
    batch, heads, value = o.shape
    key_heads = k.shape[2] if k.ndim == 4 else 1
    blocks = key_heads * triton.cdiv(heads // key_heads, rows)
    count = max(programs * sm_count(q) // (batch * blocks), 1)
    count = min(count, triton.cdiv(table.shape[1] * k.shape[1], 2 * tokens))
    # A sequence in one part needs no merging.
    parts = o if count == 1 else empty(q, (batch, heads, count, value))
    lses = empty(q, (batch, heads, count))
    sizes = {"HEADS": heads, "KEY_HEADS": key_heads, "VALUE": value, "REST": q.shape[2] - value}
    sizes |= {"PAGE": k.shape[1], "ROWS": rows, "TOKENS": tokens}
    first = TritonCall(
        attend,
        (blocks, count, batch),
        (q, k, v, table, lengths, parts, lses, table.shape[1], scale),
        sizes | {"num_warps": warps, "num_stages": stages},
    )
    rounded = triton.next_power_of_2(count)
    width = min(value, 8192 // rounded)
    sizes = {"VALUE": value, "COUNT": rounded, "WIDTH": width}
    second = TritonCall(merge, (batch * heads, value // width), (parts, lses, o, count), sizes)
    return [first] if count == 1 else [first, second]
