"""Attention and its gradients in float64, and inputs for the examples that compute them."""

import numpy as np
from kernels import DTYPES, Guarded, aligned, wide

BF16 = DTYPES["bf16"]


def normal(rng, shape, pitch=0):
    return aligned(rng.standard_normal(shape), BF16, pitch)


def spread(keys, queries):
    """`keys` with a head for each head of `queries`."""
    return np.repeat(wide(keys), queries.shape[1] // keys.shape[1], axis=1)


def probabilities(q, k, scale, causal, window=None):
    """The softmax of the scores, and its lse. A query sees at most the last `window` keys."""
    scores = np.float64(np.float32(scale)) * wide(q) @ spread(k, q).swapaxes(-1, -2)
    m, n = scores.shape[-2:]
    if causal:
        scores[..., ~np.tri(m, n, n - m, bool)] = -np.inf
    if window is not None:
        scores[..., np.tri(m, n, n - m - window, bool)] = -np.inf
    lse = np.logaddexp.reduce(scores, axis=-1, initial=-np.inf)
    return np.exp(scores - np.where(lse == -np.inf, 0, lse)[..., None]), lse


def check_forward(o, lse, q, k, v, scale, causal, window=None):
    weights, expected = probabilities(q, k, scale, causal, window)
    values = spread(v, q)
    # Each weight is rounded to bf16, and so is the output.
    bound = 2**-7 * (weights @ np.abs(values))
    assert (np.abs(o - weights @ values) <= bound).all()
    np.testing.assert_allclose(lse, expected, rtol=2e-6, atol=2e-5)


def forward(function, q, k, v, scale, causal, pitch=0, **options):
    """Runs `function` and checks it. Returns the output and the lse."""
    o, lse = Guarded(q.shape, BF16, pitch), Guarded(q.shape[:-1], np.float32, pitch)
    function.emulate(q, k, v, o.array, lse.array, scale, **options)
    check_forward(o.result(), lse.result(), q, k, v, scale, causal)
    return o.result(), lse.result()


def backward(function, q, k, v, do, scale, causal, pitch=0, **options):
    """Runs `function` on the exact forward results, and checks the three gradients."""
    weights, lse = probabilities(q, k, scale, causal)
    keys, values = spread(k, q), spread(v, q)
    o = aligned(weights @ values, BF16, pitch)
    gradients = [Guarded(x.shape, BF16, pitch) for x in (q, k, v)]
    arrays = [x.array for x in gradients]
    function.emulate(q, k, v, o, do, aligned(lse, np.float32, pitch), *arrays, scale, **options)

    means = (wide(do) * wide(o)).sum(axis=-1, keepdims=True)
    ds = scale * weights * (wide(do) @ values.swapaxes(-1, -2) - means)
    products = [(ds, keys), (ds.swapaxes(-1, -2), wide(q)), (weights.swapaxes(-1, -2), wide(do))]
    for gradient, (left, right) in zip(gradients, products, strict=True):
        batch, heads, length, width = gradient.array.shape
        grouped = (batch, heads, q.shape[1] // heads, length, width)
        expected = (left @ right).reshape(grouped).sum(axis=2)
        # The left operand is rounded to bf16, and so is the result.
        bound = 2**-7 * (np.abs(left) @ np.abs(right)).reshape(grouped).sum(axis=2) + 1e-5
        assert (np.abs(gradient.result() - expected) <= bound).all()
