"""Attention of one new token for each sequence, over a paged cache."""

from __future__ import annotations

import gpuc
import gpuc.language as gl
from gpuc.ops._paging import Pages, decode


@gpuc.kernel
def paged_attention(
    q: gl.Array,
    k: gl.Array,
    v: gl.Array,
    table: gl.Array,
    lengths: gl.Array,
    o: gl.Array,
    lse: gl.Array | None = None,
    scale: float | None = None,
) -> None:
    """`o[b, h] = softmax(scale * keys @ q[b, h]) @ values`, over the tokens of sequence b.

    Args:
        q: [batch, heads, size] in bfloat16 or float16.
        k: [pages, page, key heads, size]. Each of its heads is shared by a group of q's.
        v: As k.
        table: [batch, any]. Token t of sequence b is row `t % page` of page `table[b, t // page]`.
        lengths: [batch]. Nothing beyond a length matters, in the table or in the pages.
        o: As q. An empty sequence gets zeros.
        lse: The log of the sum of `exp(score)`, [batch, heads].
        scale: By default `size ** -0.5`.
    """
    assert q.ndim == o.ndim == 3, "q and o must be [batch, heads, size]"
    assert k.ndim == v.ndim == 4, "k and v must be [pages, page, key heads, size]"
    assert q.dtype == k.dtype == v.dtype, "q, k and v must have one element type"
    heads, size = gl.static(q.shape[1:])
    page, key_heads, key_size = gl.static(k.shape[1:])
    gl.static((*v.shape[1:], *o.shape[1:]))
    assert 0 < size == key_size <= 256, "q and k must have heads of one size, from 1 to 256"
    assert 0 < key_heads <= heads and heads % key_heads == 0, (
        "the heads of q must be a multiple of those of k"
    )
    assert v.shape == k.shape, "v must have the shape of k"
    assert o.shape == q.shape, "o must have the shape of q"
    pages = Pages(table, lengths, page, tile=128 if size <= 128 else 64)

    def load(b: int, start: int, length: int, head: int) -> tuple[gl.Tile, gl.Tile]:
        own = slice(head, head + 1)
        return pages.load(k, b, start, length, own), pages.load(v, b, start, length, own)

    decode(q, o, lse, pages, key_heads, size**-0.5 if scale is None else scale, load)
