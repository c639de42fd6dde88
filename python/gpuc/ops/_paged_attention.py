"""Attention of one new token for each sequence, over a paged cache."""

from __future__ import annotations

import gpuc
import gpuc.language as gl
from gpuc.ops._paging import Pages, check_paging, decode
from gpuc.ops._sequences import has_shape


@gpuc.kernel
def paged_attention(
    q: gl.Array,
    k: gl.Array,
    v: gl.Array,
    table: gl.Array,
    lengths: gl.Array,
    o: gl.Array,
    scale: float | None = None,
) -> None:
    """`o[b, h] = softmax(scale * keys @ q[b, h]) @ values`, over `lengths[b]` tokens.

    `q` and `o` are [batch, heads, size], and `k` and `v` [pages, page, key heads, size]. Token t
    of sequence b is `k[table[b, t // page], t % page]`. Neighbouring heads share a key head.
    `scale` is `size ** -0.5` unless it is given.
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
    assert has_shape(v, k.shape), "v must have the shape of k"
    assert has_shape(o, q.shape), "o must have the shape of q"
    check_paging(q, table, lengths, page)
    pages = Pages(table, lengths, page, tile=128 if size <= 128 else 64)

    def load(b: int, start: int, length: int, head: int) -> tuple[gl.Tile, gl.Tile]:
        own = slice(head, head + 1)
        return pages.load(k, b, start, length, own), pages.load(v, b, start, length, own)

    decode(q, o, pages, key_heads, size**-0.5 if scale is None else scale, load)
