"""Attention's backward pass."""

from __future__ import annotations

from math import e, inf, log2

import gpuc
import gpuc.language as gl
from gpuc.ops._chip import is_blackwell
from gpuc.ops._sequences import Mask, check_options, find_sequences

_LOG2_E = log2(e)


def _choose_tile(size: int) -> tuple[int, int]:
    """The queries and the keys of a step, as many as there is room for beside heads of `size`."""
    if size <= 64 and not is_blackwell():
        return 128, 128
    if size <= 128:
        return 64, 128
    return (64, 64) if size <= 256 else (16, 32)


def _weigh(
    dots: gl.Tile, visible: gl.Tile, base: gl.Tile, scale: float, cap: float | None
) -> tuple[gl.Tile, gl.Tile]:
    """The weights, and the same times the slope of the soft cap."""
    with gl.fastmath("afn"):
        if cap is None:
            p = gl.exp2(gl.where(visible, dots * (scale * _LOG2_E) - base, -inf))
            return p, p
        # Masked here, it is one tile and not two. The filler's square is finite.
        bent = gl.where(visible, gl.tanh(dots * (scale / cap)), -1e19)
        p = gl.exp2(bent * (cap * _LOG2_E) - base)
        return p, p * (1 - bent * bent)


@gpuc.kernel
def attention_backward(
    q: gl.Array,
    k: gl.Array,
    v: gl.Array,
    o: gl.Array,
    do: gl.Array,
    lse: gl.Array,
    dq: gl.Array,
    dk: gl.Array,
    dv: gl.Array,
    query_starts: gl.Array | None = None,
    key_starts: gl.Array | None = None,
    scale: float | None = None,
    window: int | None = None,
    cap: float | None = None,
    *,
    causal: bool = False,
) -> None:
    """The gradients of `attention`, from its `o` and `lse` and the gradient `do` of `o`.

    With the weights `p = exp(scores - lse)`, and but for the slope of a soft cap,

        ds = p * (do @ v.T - (do * o).sum(-1))
        dq = scale * ds @ k        dk = scale * ds.T @ q        dv = p.T @ do

    Each gradient has the shape of its array, and the other arguments are those of the forward
    pass. `dq` is summed atomically, so its last bits may differ from run to run.
    """
    queries, keys = find_sequences(q, k, v, o, lse, query_starts, key_starts)
    check_options(window, cap)
    for name, gradient, x in (("o", do, o), ("q", dq, q), ("k", dk, k), ("v", dv, v)):
        gl.static(gradient.shape[-1:])
        assert gradient.shape == x.shape, f"d{name} must have the shape of {name}"
        assert gradient.dtype in (q.dtype, gl.float32), f"d{name} must be like q, or float32"
    assert do.dtype == q.dtype, "do must have the element type of q"
    size, value_size = q.shape[-1], v.shape[-1]
    scale = size**-0.5 if scale is None else scale
    group = queries.heads // max(keys.heads, 1)
    height, width = _choose_tile(max(size, value_size))

    # For each query, in whole tiles: its lse to base 2, the sum of do * o, and dq. A tile of dq
    # has its longer side first, since warpgroups share the rows of an MMA.
    is_turned = size > height
    query_tiles = queries.batch, queries.heads, queries.count_tiles(height)
    bases = gl.scratch((*query_tiles, height), gl.float32)
    means = gl.scratch((*query_tiles, height), gl.float32)
    sums = gl.scratch((*query_tiles, max(size, height), min(size, height)), gl.float32)
    for b, h, tile in gl.grid(*query_tiles):
        asking, i = queries.locate(b, tile, height)
        outs, douts = (asking.head(x, h)[i : i + height].astype(gl.float32) for x in (o, do))
        logs = asking.lse(lse, h)[i : i + height]
        bases[b, h, tile] = gl.where(logs == -inf, inf, logs * _LOG2_E)
        means[b, h, tile] = (outs * douts).sum(1)
        sums[b, h, tile] = 0

    # Scores have a row for each key, so that p and ds are left operands as they stand.
    for b, g, tile in gl.grid(keys.batch, keys.heads, keys.count_tiles(width)):
        asked, j = keys.locate(b, tile, width)
        asking = queries.get(asked.number)
        mask = Mask(asking.length, asked.length, window, causal)
        start, stop = mask.queries(j, width)
        tiles = range(start // height, 0 if asked.is_spare(j) else gl.cdiv(max(stop, 0), height))
        first = asking.first_tile(height)

        ks, vs = asked.head(k, g)[j : j + width], asked.head(v, g)[j : j + width]
        dks, dvs = gl.zeros((width, size)), gl.zeros((width, value_size))
        # The minima change nothing, and show that a head's number fits in 32 bits.
        for h in range(min(g * group, queries.heads), min((g + 1) * group, queries.heads)):
            own_q, own_do = asking.head(q, h), asking.head(do, h)
            for t in tiles:
                i = t * height
                qs = own_q[i : i + height]
                visible = mask.sees(i + gl.arange(height), j + gl.arange(width)[:, None])
                p, slopes = _weigh(ks @ qs.T, visible, bases[b, h, first + t], scale, cap)
                p, douts = p.astype(q.dtype), own_do[i : i + height]
                # Hopper gains registers by using p at once. On Blackwell, MMAs that share a tile
                # keep their order, and the next one should not wait for p.
                if not is_blackwell():
                    dvs += p @ douts
                ds = (slopes * (vs @ douts.T - means[b, h, first + t])).astype(q.dtype)
                if is_blackwell():
                    dvs += p @ douts
                dqs = ks.T @ ds if is_turned else ds.T @ ks
                dks += ds @ qs
                sums.at[b, h, first + t].atomic("add", dqs)
        asked.head(dk, g)[j : j + width] = dks * scale
        asked.head(dv, g)[j : j + width] = dvs

    for b, h, tile in gl.grid(*query_tiles):
        asking, i = queries.locate(b, tile, height)
        dqs = (sums[b, h, tile] * scale).astype(dq.dtype)
        asking.head(dq, h)[i : i + height] = dqs.T if is_turned else dqs
