"""The Triton peer of `ops.linear_attention`: one pass with TMA, and the state in registers."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import triton
import triton.language as tl

from ..kernel import HOPPER
from ..triton_call import Descriptor, TritonCall


@triton.jit
def attend(q, k, v, o, log_decay, tokens, scale, BY_TMA: tl.constexpr):
    CHUNK: tl.constexpr = q.block_shape[1]
    SIZE: tl.constexpr = q.block_shape[2]
    WIDTH: tl.constexpr = v.block_shape[2]
    column, h, places = tl.program_id(0) * WIDTH, tl.program_id(1), tl.arange(0, CHUNK)
    state = tl.zeros((SIZE, WIDTH), tl.float32)
    for t in range(0, tokens, CHUNK):
        qs = q.load([h, t, 0]).reshape(CHUNK, SIZE)
        ks = k.load([h, t, 0]).reshape(CHUNK, SIZE)
        vs = v.load([h, t, column]).reshape(CHUNK, WIDTH)
        scores, out, added = tl.dot(qs, ks.T), tl.dot(qs, state.to(q.dtype)), vs
        if log_decay is not None:
            own = tl.load(log_decay + h * tokens + t + places, t + places < tokens, 0)
            own *= 1.4426950408889634
            fade, last = tl.cumsum(own), tl.sum(own)
            scores *= tl.exp2(fade[:, None] - fade[None, :])
            out *= tl.exp2(fade)[:, None]
            state *= tl.exp2(last)
            added = (vs * tl.exp2(last - fade)[:, None]).to(v.dtype)
        scores = tl.where(places[:, None] >= places[None, :], scores, 0.0)
        out = tl.dot(scores.to(v.dtype), vs, out)
        state = tl.dot(ks.T, added, state)
        out = (out * scale).to(q.dtype)
        if BY_TMA:
            o.store([h, t, column], out.reshape(1, CHUNK, WIDTH))
        else:
            rows = t + places[:, None]
            start = o + h.to(tl.int64) * tokens * SIZE + column
            tl.store(start + rows * SIZE + tl.arange(0, WIDTH), out, rows < tokens)


def calls(tiling: tuple[int, ...], target: str, scale: float, *arrays: Any) -> list[TritonCall]:
    width, warps, stages = tiling
    q, k, v, o = arrays[:4]
    log_decay = arrays[4] if len(arrays) > 4 else None
    batch, heads, tokens, size = q.shape
    *inputs, output = (
        Descriptor(array.reshape(batch * heads, tokens, size), (1, 64, columns))
        for array, columns in ((q, size), (k, size), (v, width), (o, width))
    )
    # For Blackwell, Triton 3.6 cannot pipeline this loop with a store by TMA.
    by_tma = target == HOPPER
    # With a decay, its pipeline there also overwrites keys that an MMA is still reading.
    stages = stages if by_tma or log_decay is None else 1
    arguments = (*inputs, output if by_tma else o, log_decay, tokens, scale)
    keywords = {"BY_TMA": by_tma, "num_warps": warps, "num_stages": stages}
    return [TritonCall(attend, (size // width, batch * heads), arguments, keywords)]
