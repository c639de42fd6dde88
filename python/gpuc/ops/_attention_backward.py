"""Attention's backward pass."""

from __future__ import annotations

from math import e, inf, log2

import gpuc
import gpuc.language as gl
from gpuc.ops._sequences import Mask, check_options, find_sequences

_LOG2_E = log2(e)


def _choose_tile(size: int) -> tuple[int, int]:
    """The queries and the keys of a step, as many as there is room for beside heads of `size`."""
    if size <= 64:
        return 128, 128
    if size <= 128:
        return 64, 128
    return (64, 64) if size <= 256 else (16, 32)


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

    # For each query, in whole tiles: its lse to base 2, the sum of do * o, and dq transposed.
    query_tiles = queries.batch, queries.heads, queries.count_tiles(height)
    bases = gl.scratch((*query_tiles, height), gl.float32)
    means = gl.scratch((*query_tiles, height), gl.float32)
    sums = gl.scratch((*query_tiles, size, height), gl.float32)
    for b, h, tile in gl.grid(*query_tiles):
        s, i = queries.locate(b, tile, height)
        outs, douts = (queries.head(x, s, h)[i : i + height].astype(gl.float32) for x in (o, do))
        bases[b, h, tile] = queries.lse(lse, s, h)[i : i + height] * _LOG2_E
        means[b, h, tile] = (outs * douts).sum(1)
        sums[b, h, tile] = 0

    # Scores have a row for each key, so that p and ds are left operands as they stand.
    for b, g, tile in gl.grid(keys.batch, keys.heads, keys.count_tiles(width)):
        s, j = keys.locate(b, tile, width)
        own_k, own_v = keys.head(k, s, g), keys.head(v, s, g)
        mask = Mask(len(queries.head(q, s, g)), len(own_k), window, causal)
        start, stop = mask.queries(j, width)
        stop = 0 if keys.is_spare(s, j) else stop
        first = queries.first_tile(s, height)

        ks, vs = own_k[j : j + width], own_v[j : j + width]
        dks, dvs = gl.zeros((width, size)), gl.zeros((width, value_size))
        for h in range(g * group, (g + 1) * group):
            own_q, own_do = queries.head(q, s, h), queries.head(do, s, h)
            for t in range(start // height, gl.cdiv(stop, height)):
                i = t * height
                qs = own_q[i : i + height]
                dots = ks @ qs.T
                with gl.fastmath("afn"):
                    if cap is None:
                        scores = dots * (scale * _LOG2_E)
                    else:
                        capped = gl.tanh(dots * (scale / cap))
                        scores = capped * (cap * _LOG2_E)
                    visible = mask.sees(i + gl.arange(height), j + gl.arange(width)[:, None])
                    p = gl.exp2(gl.where(visible, scores - bases[b, h, first + t], -inf))
                douts = own_do[i : i + height]
                slopes = p if cap is None else p * (1 - capped * capped)
                ds = slopes * (vs @ douts.T - means[b, h, first + t])
                p, ds = p.astype(q.dtype), ds.astype(q.dtype)
                dvs += p @ douts
                dqs = ks.T @ ds
                dks += ds @ qs
                sums.at[b, h, first + t].atomic("add", dqs)
        keys.head(dk, s, g)[j : j + width] = dks * scale
        keys.head(dv, s, g)[j : j + width] = dvs

    for b, h, tile in gl.grid(*query_tiles):
        s, i = queries.locate(b, tile, height)
        queries.head(dq, s, h)[i : i + height] = (sums[b, h, tile] * scale).astype(dq.dtype).T
