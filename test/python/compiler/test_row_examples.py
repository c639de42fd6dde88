"""The memory-bound kernels of docs/examples, against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest
from kernels import Guarded, aligned, build, wide

pytestmark = pytest.mark.usefixtures("target")

BF16 = ml_dtypes.bfloat16
BF16_ROUNDOFF = 2.0**-8
# Rows of one element, unaligned rows, and rows of several tiles, aligned or not.
SHAPES = [(2, 1), (5, 301), (3, 4096), (2, 8200), (1, 4099)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def kernel(examples):
    return lambda name: build((examples / f"{name}.mlir").read_text())


@pytest.mark.parametrize("n", [0, 1, 2048, 5001])
def test_vector_add(kernel, rng, n):
    a, b = (aligned(rng.standard_normal(n), np.float32) for _ in range(2))
    c = Guarded((n,), np.float32)
    kernel("vector_add").emulate(a, b, c.array)
    np.testing.assert_array_equal(c.result(), a + b)


@pytest.mark.parametrize("shape", [(1, 1), (132, 72), (67, 129)])
def test_transpose(kernel, rng, shape):
    x, y = aligned(rng.standard_normal(shape), np.float32), Guarded(shape[::-1], np.float32)
    kernel("transpose").emulate(x, y.array)
    np.testing.assert_array_equal(y.result(), x.T)


@pytest.mark.parametrize("shape", SHAPES)
def test_cumsum(kernel, rng, shape):
    x, y = aligned(rng.integers(-99, 99, shape), np.float32), Guarded(shape, np.float32)
    kernel("cumsum").emulate(x, y.array)
    np.testing.assert_array_equal(y.result(), wide(x).cumsum(1))


def logits(rng, shape, dtype):
    """The first row is masked but for its last element."""
    values = 3 * rng.standard_normal(shape) - 50
    values[0, :-1] = -np.inf
    return aligned(values, dtype)


@pytest.mark.parametrize("shape", SHAPES)
def test_softmax(kernel, rng, shape):
    x, y = logits(rng, shape, np.float32), Guarded(shape, np.float32)
    kernel("softmax").emulate(x, y.array)
    weights = np.exp(wide(x))
    np.testing.assert_allclose(y.result(), weights / weights.sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_cross_entropy(kernel, rng, shape):
    m, n = shape
    x, losses = logits(rng, shape, BF16), Guarded((m,), np.float32)
    labels = np.array([n - 1, n // 2, -100, 0, 7][:m], np.int32)
    kernel("cross_entropy").emulate(x, labels, losses.array)
    expected = np.log(np.exp(wide(x)).sum(1)) - wide(x)[np.arange(m), labels.clip(0)]
    np.testing.assert_allclose(losses.result(), expected * (labels >= 0), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("shape", [*SHAPES, (19, 520)])
def test_rmsnorm_and_its_gradients(kernel, rng, shape):
    m, n = shape
    x, dy, w = (aligned(rng.standard_normal(s), BF16) for s in (shape, shape, (n,)))
    y, scales = Guarded(shape, BF16), Guarded((m,), np.float32)
    kernel("rmsnorm").emulate(x, w, y.array, scales.array)
    scale = (np.mean(wide(x) ** 2, 1, keepdims=True) + 1e-6) ** -0.5
    u, g = wide(x) * scale, wide(dy) * wide(w)
    np.testing.assert_allclose(scales.result(), scale[:, 0], rtol=1e-6)
    np.testing.assert_allclose(y.result(), u * wide(w), rtol=BF16_ROUNDOFF)

    dx, dw = Guarded(shape, BF16), Guarded((n,), np.float32)
    kernel("rmsnorm_backward").emulate(x, w, scales.array, dy, dx.array, dw.array)
    expected = (g - u * np.mean(g * u, 1, keepdims=True)) * scale
    np.testing.assert_allclose(dx.result(), expected, rtol=BF16_ROUNDOFF, atol=1e-5)
    np.testing.assert_allclose(dw.result(), (wide(dy) * u).sum(0), atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 1, 2), (2, 20, 128), (2, 3, 150)])
def test_rotary(kernel, rng, shape):
    x, y = aligned(rng.standard_normal(shape), BF16), Guarded(shape, BF16)
    positions = rng.integers(0, 9, shape[0], np.int32)
    angles = rng.uniform(0, 7, (9, shape[2] // 2))
    cos, sin = aligned(np.cos(angles), np.float32), aligned(np.sin(angles), np.float32)
    kernel("rotary").emulate(x, positions, cos, sin, y.array)
    turned = wide(x).view(np.complex128) * np.exp(1j * angles)[positions, None]
    np.testing.assert_allclose(y.result(), turned.view(np.float64), rtol=BF16_ROUNDOFF, atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 8), (6, 301), (3, 1000)])
def test_top_k(kernel, rng, shape):
    # Few distinct values, so that there are ties.
    x = aligned(rng.integers(-60, 5, shape) + 0.5, np.float32)
    x[0, 1::2] = -np.inf
    values, columns = Guarded((shape[0], 8), np.float32), Guarded((shape[0], 8), np.int32)
    kernel("top_k").emulate(x, values.array, columns.array)
    expected = np.argsort(-x, axis=1, kind="stable")[:, :8]
    np.testing.assert_array_equal(columns.result(), expected)
    np.testing.assert_array_equal(values.result(), np.take_along_axis(x, expected, 1))
