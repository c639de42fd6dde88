"""The assignment step of k-means."""

from __future__ import annotations

from math import inf

import gpuc
import gpuc.language as gl
from gpuc.ops._chip import is_blackwell


@gpuc.kernel
def kmeans_assign(
    points: gl.Array, centres: gl.Array, labels: gl.Array, distances: gl.Array | None = None
) -> None:
    """`labels[i] = argmin_j |points[i] - centres[j]|²`, the lowest `j` of equally near ones.

    Args:
        points: [n, features] in bfloat16 or float16.
        centres: [k, features], of the same type.
        labels: [n] of int32 or int64.
        distances: [n] of floats: the squared distance to that centre.
    """
    assert points.ndim == centres.ndim == 2, "points and centres must be matrices"
    assert points.dtype == centres.dtype, "points and centres must have one type"
    assert points.dtype in (gl.bfloat16, gl.float16), "points must be bfloat16 or float16"
    assert labels.dtype in (gl.int32, gl.int64), "labels must be int32 or int64"
    n, k, features = len(points), len(centres), gl.static(points.shape[1])
    assert 0 < features <= 256, "points must have 1 to 256 features"
    assert centres.shape[1] == features, "centres must have as many features as points"
    assert 0 < k < 2**31, "there must be 1 to 2^31 - 1 centres"
    assert labels.shape == (n,), "labels must be [n]"
    if distances is not None:
        assert distances.shape == (n,), "distances must be [n]"
        assert distances.dtype.kind == "float", "distances must be floats"

    # With few features the search takes longer than the product, so the tensor cores add the bias.
    folds = features <= (128 if is_blackwell() else 64)
    rows, columns = (128, 256) if folds or is_blackwell() else (192, 128 if features <= 128 else 96)

    # |x - c|² = |x|² - 2 (x·c - |c|² / 2). No point is near the centres that fill the last tile.
    padded = gl.cdiv(k, columns) * columns
    biases = gl.scratch((padded, 16), gl.bfloat16) if folds else gl.scratch((padded,), gl.float32)
    for j in gl.grid(range(0, padded, 32)):
        bias = gl.where(j + gl.arange(32) < k, _squares(centres[j : j + 32, :features]) / -2, -inf)
        biases[j : j + 32] = _as_terms(bias) if folds else bias

    for i in gl.grid(range(0, n, rows)):
        x, ones = points[i : i + rows], gl.full((rows, 16), 1, gl.bfloat16)
        best, label = gl.full(rows, -inf), gl.zeros(rows, gl.int32)
        for j in range(0, k, columns):
            scores, bias = x @ centres[j : j + columns, :features].T, biases[j : j + columns]
            scores = scores + ones @ bias.T if folds else scores + bias
            top = scores.max(1)
            label = gl.where(top > best, gl.int32(j) + scores.argmax(1), label)
            best = gl.maximum(best, top)
        labels[i : i + rows] = label
        if distances is not None:
            distances[i : i + rows] = gl.maximum(_squares(x) - 2 * best, 0, propagate_nan=True)


def _as_terms(x: gl.Tile) -> gl.Tile:
    """For each float32 a row of 16 bfloat16, of which the first three sum to it exactly."""
    terms = gl.zeros((len(x), 16), gl.bfloat16)
    for place in gl.static(range(3)):
        term = x.astype(gl.bfloat16)
        terms = gl.where(gl.arange(16) == place, term[:, None], terms)
        x = gl.where(gl.isinf(x), 0, x - term)
    return terms


def _squares(x: gl.Tile) -> gl.Tile:
    wide = x.astype(gl.float32)
    return (wide * wide).sum(1)
