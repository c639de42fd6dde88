"""A model's last layer and its loss, without the logits in memory."""

from __future__ import annotations

from math import inf, nan

import gpuc
import gpuc.language as gl
from gpuc.ops._chip import sm_count
from gpuc.ops._softmax import OnlineSoftmax

_ROWS, _COLUMNS, _DEPTH = 128, 256, 64
# With this many points for each SM, the last wave hardly counts, and more would only take scratch.
_MOST_WAVES = 256


@gpuc.kernel
def linear_cross_entropy(
    x: gl.Array, weight: gl.Array, labels: gl.Array, loss: gl.Array, lse: gl.Array | None = None
) -> None:
    """With `z = x @ weight.T`: `lse = log(exp(z).sum(1))` and `loss[t] = lse[t] - z[t, labels[t]]`.

    Args:
        x: [tokens, hidden] in bfloat16 or float16.
        weight: [classes, hidden], of the same type.
        labels: [tokens] of int32 or int64. The loss is 0 for a negative one, and NaN for one that
            is too large.
        loss: [tokens] of floats.
        lse: [tokens] of float32.
    """
    assert x.ndim == weight.ndim == 2, "x and weight must be matrices"
    assert x.dtype == weight.dtype, "x and weight must have one type"
    assert x.dtype in (gl.bfloat16, gl.float16), "x must be bfloat16 or float16"
    assert labels.dtype in (gl.int32, gl.int64), "labels must be int32 or int64"
    (tokens, hidden), classes = x.shape, len(weight)
    assert weight.shape[1] == hidden, "weight must have as many columns as x"
    assert 0 < classes < 2**31, "there must be 1 to 2^31 - 1 classes"
    assert labels.shape == loss.shape == (tokens,), "labels and loss must be [tokens]"
    assert loss.dtype.kind == "float", "loss must be floats"
    if lse is not None:
        assert lse.shape == (tokens,), "lse must be [tokens]"
        assert lse.dtype == gl.float32, "lse must be float32"

    # A point takes a slice of the classes, so that few tokens fill the GPU too.
    tiles = gl.cdiv(tokens, _ROWS) * gl.cdiv(classes, _COLUMNS)
    span = _COLUMNS * max(gl.cdiv(tiles, _MOST_WAVES * sm_count()), 1)
    slices = gl.cdiv(classes, span)
    parts = gl.scratch((slices, gl.cdiv(tokens, _ROWS) * _ROWS), gl.float32)
    targets = gl.scratch((tokens,), gl.float32)
    for i, s in gl.grid(range(0, tokens, _ROWS), slices):
        label = labels[i : i + _ROWS].astype(gl.int32)
        softmax, target = OnlineSoftmax.start(_ROWS), gl.zeros(_ROWS)
        for offset in range(0, span, _COLUMNS):
            j, z = s * span + offset, gl.zeros((_ROWS, _COLUMNS))
            for p in range(0, hidden, _DEPTH):
                z += x[i : i + _ROWS, p : p + _DEPTH] @ weight[j : j + _COLUMNS, p : p + _DEPTH].T
            z = gl.where(j + gl.arange(_COLUMNS) < classes, z, -inf)
            softmax, _, _ = softmax.absorb(z)
            is_label = gl.arange(_COLUMNS, gl.int32) == (label - gl.int32(j))[:, None]
            target += gl.where(is_label, z, 0).sum(1)
        parts[s, i : i + _ROWS] = softmax.lse()
        targets.at[i : i + _ROWS].store(target, mask=s * span <= label < (s + 1) * span)

    for i in gl.grid(range(0, tokens, 32)):
        softmax = OnlineSoftmax.start(32)
        for s in range(0, slices, 128):
            softmax, _, _ = softmax.absorb(parts.at[s : s + 128, i : i + 32].load(pad=-inf), axis=0)
        label, total = labels[i : i + 32], softmax.lse()
        target = targets.at[i : i + 32].load(mask=0 <= label < classes, pad=nan)
        loss[i : i + 32] = gl.where(label < 0, 0, total - target)
        if lse is not None:
            lse[i : i + 32] = total
