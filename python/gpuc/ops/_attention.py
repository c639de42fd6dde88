"""Attention's forward pass."""

from __future__ import annotations

from math import inf

import gpuc
import gpuc.language as gl
from gpuc.ops._chip import is_blackwell
from gpuc.ops._sequences import Mask, check_options, find_sequences
from gpuc.ops._softmax import BoundedSoftmax, OnlineSoftmax, logits


def _choose_tile(size: int, is_plain: bool) -> tuple[int, int]:
    """The queries and the keys of a step, as many as there is room for beside heads of `size`."""
    if size > 256:
        return 64, 32
    if is_blackwell():
        return 128, 128 if size <= 192 else 64
    if size <= 64:
        return 192, 128
    if size <= 128:
        return 128, 176 if is_plain else 128
    return 128, 96 if size <= 192 else 80


@gpuc.kernel
def attention(
    q: gl.Array,
    k: gl.Array,
    v: gl.Array,
    o: gl.Array,
    lse: gl.Array | None = None,
    query_starts: gl.Array | None = None,
    key_starts: gl.Array | None = None,
    scale: float | None = None,
    window: int | None = None,
    cap: float | None = None,
    *,
    causal: bool = False,
) -> None:
    """`o = softmax(scale * q @ k.T) @ v` for each head, over the keys that each query sees.

    The last query of a sequence stands at its last key. A query that sees no key gets zeros, and
    an lse of -inf.

    Args:
        q: [batch, heads, m, size] in bfloat16 or float16, or packed as [tokens, heads, size].
        k: Likewise, with a length of its own. Its heads are each shared by a group of q's.
        v: A row for each of k, of any size.
        o: A row for each of q, of the size of v.
        lse: The log of the sum of `exp(score)`, [batch, heads, m] or [heads, tokens].
        query_starts: Sequence s has the queries from `query_starts[s]` to `query_starts[s + 1]`.
        key_starts: The same for the keys; by default `query_starts`.
        scale: By default `size ** -0.5`.
        window: A query sees only keys that are fewer than so many positions away.
        cap: Each score becomes `cap * tanh(score / cap)`.
        causal: A query sees no later key.
    """
    queries, keys = find_sequences(q, k, v, o, lse, query_starts, key_starts)
    check_options(window, cap)
    size, value_size = q.shape[-1], v.shape[-1]
    factor = size**-0.5 if scale is None else scale
    group = queries.heads // max(keys.heads, 1)
    is_plain = not causal and window is None and cap is None and query_starts is None
    height, width = _choose_tile(max(size, value_size), is_plain)

    # Two points that take the same keys share their MMAs on Blackwell. They are two heads of a
    # group, or else two tiles of a head, which then both visit the keys that either sees.
    pair = 2 if is_blackwell() and height == 128 else 1
    abreast = 2 - group % 2 if pair == 2 else 1
    span = pair // abreast * height

    def attend(kind: type[OnlineSoftmax]) -> None:
        heads = range(0, queries.heads, abreast)
        for b, first, tile, own in gl.grid(queries.batch, heads, queries.count_tiles(span), pair):
            asking, top = queries.locate(b, tile, span)
            asked, g = keys.get(asking.number), first // group
            h, i = first + own % abreast, top + own // abreast * height
            own_k, own_v = asked.head(k, g), asked.head(v, g)
            mask = Mask(asking.length, asked.length, window, causal)
            start, stop = mask.keys(top, span)

            rows = asking.head(q, h)[i : i + height]
            softmax, acc = kind.start(height), gl.zeros((height, value_size))
            for j in range(start, 0 if asking.is_spare(top) else stop, width):
                scores = logits(rows @ own_k[j : j + width].T, factor, cap)
                visible = mask.sees(i + gl.arange(height)[:, None], j + gl.arange(width))
                softmax, weights, decay = softmax.absorb(gl.where(visible, scores, -inf))
                acc = acc * decay + weights.astype(v.dtype) @ own_v[j : j + width]
            asking.head(o, h)[i : i + height] = softmax.normalise(acc)
            if lse is not None:
                asking.lse(lse, h)[i : i + height] = softmax.lse()

    if cap is not None and v.dtype == gl.bfloat16 and cap <= BoundedSoftmax.LIMIT:
        attend(BoundedSoftmax)
    else:
        attend(OnlineSoftmax)
