"""Causal linear attention, a chunk of tokens at a time.

Every tile is transposed, with a row for each column of the values. The state is then a left
operand, which the tensor cores take from where it was accumulated, and never goes through shared
memory.
"""

from __future__ import annotations

from math import log

import gpuc
import gpuc.language as gl
from gpuc.ops._chip import is_blackwell, sm_count

_CHUNK = 64
# A shorter segment would not repay the launch that finds its first state.
_LEAST_SEGMENT = 16 * _CHUNK
# As good as -inf, and it leaves the sums in a chunk their precision.
_LEAST_LOG_DECAY = -40


@gpuc.kernel
def linear_attention(
    q: gl.Array,
    k: gl.Array,
    v: gl.Array,
    o: gl.Array,
    log_decay: gl.Array | None = None,
    initial_state: gl.Array | None = None,
    final_state: gl.Array | None = None,
    scale: float | None = None,
) -> None:
    """In each head, `S = exp(log_decay[t]) * S + outer(k[t], v[t])` and `o[t] = scale * q[t] @ S`.

    Args:
        q: [batch, heads, tokens, keys] in bfloat16 or float16.
        k: Likewise.
        v: [batch, heads, tokens, values], of the same type.
        o: [batch, heads, tokens, values] of floats.
        log_decay: [batch, heads, tokens], at most 0. A token with -inf forgets all before it.
        initial_state: [batch, heads, keys, values], the first `S`; by default zeros.
        final_state: Another such array, for the last `S`.
        scale: By default `keys ** -0.5`.
    """
    assert q.ndim == v.ndim == 4, "q and v must be [batch, heads, tokens, size]"
    assert q.dtype == k.dtype == v.dtype, "q, k and v must have one type"
    assert q.dtype in (gl.bfloat16, gl.float16), "q must be bfloat16 or float16"
    (batch, heads, tokens), keys, values = q.shape[:3], gl.static(q.shape[3]), v.shape[3]
    assert 0 < keys <= 128, "q must have 1 to 128 elements in a head"
    assert k.shape == q.shape, "k must have the shape of q"
    assert v.shape == (batch, heads, tokens, values), "v must have a row for each of q"
    assert o.shape == v.shape, "o must have the shape of v"
    assert o.dtype.kind == "float", "o must be floats"
    if log_decay is not None:
        assert log_decay.shape == (batch, heads, tokens), "log_decay must be [batch, heads, tokens]"
    for each in (initial_state, final_state):
        if each is not None:
            assert each.shape == (batch, heads, keys, values), "a state must be [..., keys, values]"
            assert each.dtype.kind == "float", "a state must be floats"
    scale = keys**-0.5 if scale is None else scale

    # Where the heads cannot fill the GPU, their tokens are cut into segments.
    width = 128 if is_blackwell() else 64
    points = max(batch * heads * gl.cdiv(values, width), 1)
    segments = max(min(sm_count() // points, tokens // _LEAST_SEGMENT), 1)
    span = gl.cdiv(tokens, segments * _CHUNK) * _CHUNK
    fades = None if log_decay is None else _sum_in_chunks(log_decay, segments * span // _CHUNK)

    def absorb(state: gl.Tile, ks: gl.Tile, vs: gl.Tile, b: int, h: int, t: int) -> gl.Tile:
        if fades is not None:
            fade, last = fades[b, h, t // _CHUNK], fades[b, h, t // _CHUNK, _CHUNK - 1]
            state *= _exp2(last)
            vs = (vs * _exp2(last - fade)).astype(v.dtype)
        return state + vs @ ks

    # What each segment but the last adds to the state, and what it leaves of the earlier one.
    added = gl.scratch((batch, heads, segments - 1, values, keys), gl.float32)
    kept = gl.scratch((batch, heads, segments - 1, gl.cdiv(values, width)), gl.float32)
    for b, h, s, j in gl.grid(batch, heads, segments - 1, range(0, values, width)):
        state, factor = gl.zeros((width, keys)), gl.float32(1)
        for offset in range(0, span, _CHUNK):
            t = s * span + offset
            ks, vs = k[b, h, t : t + _CHUNK, :keys], v[b, h, t : t + _CHUNK, j : j + width].T
            state = absorb(state, ks, vs, b, h, t)
            if fades is not None:
                factor *= _exp2(fades[b, h, t // _CHUNK, _CHUNK - 1])
        added[b, h, s, j : j + width] = state
        kept[b, h, s, j // width] = factor

    for b, h, s, j in gl.grid(batch, heads, segments, range(0, values, width)):
        state = gl.zeros((width, keys))
        if initial_state is not None:
            state = initial_state[b, h, :keys, j : j + width].T.astype(gl.float32)
        for earlier in range(s):
            state = state * kept[b, h, earlier, 0] + added[b, h, earlier, j : j + width]
        for offset in range(0, span, _CHUNK):
            t = s * span + offset
            qs, ks = q[b, h, t : t + _CHUNK, :keys].T, k[b, h, t : t + _CHUNK, :keys]
            vs = v[b, h, t : t + _CHUNK, j : j + width].T
            scores, out = ks @ qs, state.astype(q.dtype) @ qs
            if fades is not None:
                fade = fades[b, h, t // _CHUNK]
                scores, out = scores * _exp2(fade - fade[:, None]), out * _exp2(fade)
            is_past = gl.arange(_CHUNK)[:, None] <= gl.arange(_CHUNK)
            out += vs @ gl.where(is_past, scores, 0).astype(v.dtype)
            state = absorb(state, ks, vs, b, h, t)
            o[b, h, t : t + _CHUNK, j : j + width] = (out * scale).T
        if final_state is not None and s == segments - 1:
            final_state[b, h, :keys, j : j + width] = state.T


def _sum_in_chunks(log_decay: gl.Array, chunks: int) -> gl.Array:
    """[batch, heads, chunks, 64]: the power of two by which a state has faded within its chunk."""
    batch, heads, _ = log_decay.shape
    fades = gl.scratch((batch, heads, chunks, _CHUNK), gl.float32)
    for b, h, c in gl.grid(batch, range(0, heads, 16), chunks):
        own = log_decay[b, h : h + 16, c * _CHUNK : (c + 1) * _CHUNK]
        sums = gl.maximum(own, _LEAST_LOG_DECAY, propagate_nan=True).cumsum()
        fades[b, h : h + 16, c] = sums / log(2)
    return fades


def _exp2(x: gl.Tile) -> gl.Tile:
    with gl.fastmath("afn"):
        return gl.exp2(x)
