"""`ops.kmeans_assign`: ties, distances, other types and sizes, and refusals."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gpuc
from gpuc.ops import kmeans_assign


def squared_distances(points, centres):
    x, c = points.astype(np.float64), centres.astype(np.float64)
    return (x * x).sum(1)[:, None] - 2 * x @ c.T + (c * c).sum(1)


@pytest.mark.parametrize(("features", "dtype"), [(3, np.float16), (200, bfloat16)])
def test_ties_go_to_the_first_centre(features, dtype, emulate):
    """Whole numbers, whose norms need all the terms of a bias that the tensor cores add."""
    rng = np.random.default_rng(features)
    most = 1200 if features == 3 else 3
    distinct = rng.integers(-most, most, (90, features))
    centres = distinct[rng.integers(90, size=601)].astype(dtype)
    points = rng.integers(-most, most, (203, features)).astype(dtype)
    points[5, 1] = np.nan
    labels, distances = np.full(203, -1), np.zeros(203, np.float32)
    emulate(kmeans_assign, points, centres, labels, distances, sm_count=2)
    expected = squared_distances(points, centres)
    np.testing.assert_array_equal(labels, expected.argmin(1))
    np.testing.assert_allclose(distances, expected.min(1), atol=most // 1000, rtol=0)


def test_a_centre_that_is_not_finite_is_near_nothing(emulate):
    points = np.random.default_rng(0).integers(-3, 4, (40, 8)).astype(bfloat16)
    centres, labels = points[:6].copy(), np.zeros(40, np.int32)
    centres[0, 2], centres[3, 0] = np.nan, np.inf
    emulate(kmeans_assign, points, centres, labels)
    finite = np.array([1, 2, 4, 5])
    expected = finite[squared_distances(points, centres[finite]).argmin(1)]
    np.testing.assert_array_equal(labels, expected)

    emulate(kmeans_assign, points[:0], centres, labels[:0])
    with pytest.raises(gpuc.LaunchError, match="1 to 2"):
        emulate(kmeans_assign, points, centres[:0], labels)
    with pytest.raises(gpuc.LaunchError, match="labels must be"):
        emulate(kmeans_assign, points, centres, labels[:8])


@pytest.mark.parametrize(
    ("features", "dtype", "labels", "message"),
    [
        (264, bfloat16, np.int32, "1 to 256 features"),
        (8, np.float32, np.int32, "bfloat16 or float16"),
        (8, bfloat16, np.int16, "int32 or int64"),
    ],
)
def test_refusals(features, dtype, labels, message):
    points = np.zeros((4, features), dtype)
    with pytest.raises(gpuc.CompileError, match=message):
        kmeans_assign.source(points, points, np.zeros(4, labels), target="sm_90a")
