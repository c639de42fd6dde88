"""The Triton peer for forward attention: TMA, exp2, and masks only on the tiles that need them."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import triton
import triton.language as tl

from .attention import Attention, TritonConfiguration
from .triton_call import Descriptor, TritonCall


@triton.jit
def take_keys(state, queries, k, v, head, first, last, limits, rate, MASKED: tl.constexpr):
    """Folds the keys from `first` to `last` into the state. A row sees those below its limit."""
    peak, norm, total = state
    KEYS: tl.constexpr = k.block_shape[1]
    WIDTH: tl.constexpr = k.block_shape[2]
    for start in range(first, last, KEYS):
        scores = tl.dot(queries, k.load([head, start, 0]).reshape(KEYS, WIDTH).T)
        if MASKED:
            seen = start + tl.arange(0, KEYS)[None, :] < limits[:, None]
            scores = tl.where(seen, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * rate)
        weights = tl.exp2(scores * rate - new_peak[:, None])
        fade = tl.exp2(peak - new_peak)
        norm = norm * fade + tl.sum(weights, 1)
        values = v.load([head, start, 0]).reshape(KEYS, WIDTH)
        total = tl.dot(weights.to(v.dtype), values, total * fade[:, None])
        peak = new_peak
    return peak, norm, total


@triton.jit
def attend(q, k, v, o, lse, length, group, scale, CAUSAL: tl.constexpr):
    QUERIES: tl.constexpr = q.block_shape[1]
    KEYS: tl.constexpr = k.block_shape[1]
    WIDTH: tl.constexpr = q.block_shape[2]
    # The last queries have the most work, and so go first.
    top, head = (tl.num_programs(0) - 1 - tl.program_id(0)) * QUERIES, tl.program_id(1)
    rows = top + tl.arange(0, QUERIES)
    if CAUSAL:
        whole, last, limits = top, tl.minimum(top + QUERIES, length), rows + 1
    else:
        whole, last, limits = length // KEYS * KEYS, length, tl.full((QUERIES,), length, tl.int32)

    queries = q.load([head, top, 0]).reshape(QUERIES, WIDTH)
    rate = scale * 1.4426950408889634
    state = (
        tl.full((QUERIES,), float("-inf"), tl.float32),
        tl.zeros((QUERIES,), tl.float32),
        tl.zeros((QUERIES, WIDTH), tl.float32),
    )
    state = take_keys(state, queries, k, v, head // group, 0, whole, limits, rate, False)
    state = take_keys(state, queries, k, v, head // group, whole, last, limits, rate, True)
    peak, norm, total = state
    o.store([head, top, 0], (total / norm[:, None]).to(o.dtype).reshape(1, QUERIES, WIDTH))
    tl.store(lse + head * length + rows, (peak + tl.log2(norm)) * 0.6931471805599453, rows < length)


def call(attention: Attention, configuration: TritonConfiguration, *arrays: Any) -> TritonCall:
    q, k, _, _, lse = arrays
    (batch, heads, length, width), queries = q.shape, configuration.queries
    blocks = (queries, configuration.keys, configuration.keys, queries)
    descriptors = [
        Descriptor(array.reshape(-1, length, width), (1, rows, width))
        for array, rows in zip(arrays, blocks, strict=False)
    ]
    options = {"num_stages": configuration.stages, "num_warps": configuration.warps}
    return TritonCall(
        attend,
        (triton.cdiv(length, queries), batch * heads),
        (*descriptors, lse, length, heads // k.shape[1], attention.scale),
        {"CAUSAL": attention.causal, **options},
    )
