"""`ops.linear_cross_entropy`: odd labels, large logits, long slices and refusals."""

import numpy as np
import pytest

import gpuc
from gpuc.ops import _linear_cross_entropy, linear_cross_entropy


def check(emulate, tokens, classes, hidden):
    rng = np.random.default_rng(tokens)
    # The exponentials of these logits overflow.
    x, weight = (rng.integers(-6, 7, (n, hidden)).astype(np.float16) for n in (tokens, classes))
    labels = rng.integers(classes, size=tokens)
    odd = np.array([-1, -100, 3 - 2**32, classes, 3 + 2**32, classes - 1, 0])[:tokens]
    labels[: len(odd)] = odd
    loss, lse = np.full((2, tokens), 7, np.float32)
    emulate(linear_cross_entropy, x, weight, labels, loss, lse, sm_count=2)

    z = x.astype(np.float64) @ weight.astype(np.float64).T
    total = np.logaddexp.reduce(z, 1)
    picked = np.where(labels < classes, z[range(tokens), labels % classes], np.nan)
    np.testing.assert_allclose(lse, total, atol=1e-4)
    np.testing.assert_allclose(loss, np.where(labels < 0, 0, total - picked), atol=1e-4)


@pytest.mark.parametrize("shape", [(130, 300, 77), (7, 33_000, 3), (0, 5, 3)], ids=str)
def test_labels_outside_the_classes(shape, emulate):
    check(emulate, *shape)


def test_a_point_takes_several_tiles_of_classes(emulate, monkeypatch):
    """At the real limit, that takes a billion logits."""
    monkeypatch.setattr(_linear_cross_entropy, "_MOST_WAVES", 1)
    monkeypatch.setattr(_linear_cross_entropy, "sm_count", lambda: 2)
    check(emulate, 9, 1100, 77)


def test_refusals(emulate):
    x, weight = np.zeros((2, 4, 3), np.float16)
    labels, (loss, lse) = np.zeros(4, np.int64), np.zeros((2, 4), np.float32)
    with pytest.raises(gpuc.LaunchError, match="as many columns"):
        emulate(linear_cross_entropy, x, np.zeros((4, 5), np.float16), labels, loss, lse)
    with pytest.raises(gpuc.LaunchError, match=r"must be \[tokens\]"):
        emulate(linear_cross_entropy, x, weight, labels[:3], loss, lse)
    with pytest.raises(gpuc.CompileError, match="int32 or int64"):
        emulate(linear_cross_entropy, x, weight, lse, loss)
