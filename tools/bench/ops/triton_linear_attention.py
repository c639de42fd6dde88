"""The Triton peer of `ops.linear_attention`: one pass with TMA, and the state in registers."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import triton
import triton.language as tl

from ..triton_call import Descriptor, TritonCall


@triton.jit
def attend(q, k, v, o, log_decay, tokens, scale):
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
        o.store([h, t, column], (out * scale).to(o.dtype).reshape(1, CHUNK, WIDTH))


def calls(
    tiling: tuple[int, ...], scale: float, q: Any, k: Any, v: Any, o: Any, log_decay: Any = None
) -> list[TritonCall]:
    width, warps, stages = tiling
    batch, heads, tokens, size = q.shape
    tiles = [
        Descriptor(array.reshape(batch * heads, tokens, size), (1, 64, columns))
        for array, columns in ((q, size), (k, size), (v, width), (o, width))
    ]
    arguments = (*tiles, log_decay, tokens, scale)
    options = {"num_warps": warps, "num_stages": stages}
    return [TritonCall(attend, (size // width, batch * heads), arguments, options)]
