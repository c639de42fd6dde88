"""Multi-head latent attention (MLA) of one new token for each sequence, over a paged cache."""

from __future__ import annotations

import gpuc
import gpuc.language as gl
from gpuc.ops._chip import is_blackwell
from gpuc.ops._paging import Pages, decode


@gpuc.kernel
def latent_attention(
    q: gl.Array,
    cache: gl.Array,
    table: gl.Array,
    lengths: gl.Array,
    o: gl.Array,
    lse: gl.Array | None = None,
    scale: float | None = None,
) -> None:
    """`o[b, h] = softmax(scale * keys @ q[b, h]) @ keys[:, :latent]`, over sequence b's tokens.

    Args:
        q: [batch, heads, size] in bfloat16 or float16.
        cache: [pages, page, size]. All heads share these keys.
        table: [batch, any]. Token t of sequence b is row `t % page` of page `table[b, t // page]`.
        lengths: [batch]. Nothing beyond a length matters, in the table or in the pages.
        o: [batch, heads, latent]. An empty sequence gets zeros.
        lse: The log of the sum of `exp(score)`, [batch, heads].
        scale: By default `size ** -0.5`.
    """
    assert q.ndim == o.ndim == 3, "q must be [batch, heads, size], and o [batch, heads, latent]"
    assert cache.ndim == 3, "cache must be [pages, page, size]"
    assert q.dtype == cache.dtype, "q and cache must have one element type"
    heads, size = gl.static(q.shape[1:])
    page, key_size = gl.static(cache.shape[1:])
    out_heads, latent = gl.static(o.shape[1:])
    assert size == key_size <= 576, "q and cache must have rows of one size, at most 576"
    assert 0 < latent <= min(size, 512), "o must have rows of 1 to 512, and no longer than a key"
    assert len(o) == len(q) and out_heads == heads > 0, "o must have the batch and the heads of q"
    # Beside the queries there is room for 128 tokens. Hopper's warpgroups each take half of a tile,
    # and need it wide. Blackwell works on two at once, so two more must be on their way.
    tile, depth = (32, 4) if is_blackwell() else (64, None)
    pages = Pages(table, lengths, page, tile, depth)

    def load(b: int, start: int, length: int, head: int) -> tuple[gl.Tile, gl.Tile]:
        keys = pages.load(cache, b, start, length)
        return keys, keys[:, :latent]

    decode(q, o, lse, pages, 1, size**-0.5 if scale is None else scale, load)
