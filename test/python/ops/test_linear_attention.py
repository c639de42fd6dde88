"""`ops.linear_attention`: states, decays that forget, segments, views and refusals."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gpuc
from gpuc.ops import linear_attention


def recur(q, k, v, log_decay, state):
    """The outputs and the last state."""
    q, k, v, state = (x.astype(np.float64) for x in (q, k, v, state))
    o = np.empty(v.shape)
    for t in range(q.shape[2]):
        state = np.exp(log_decay[:, :, t, None, None]) * state
        state += k[:, :, t, :, None] * v[:, :, t, None]
        o[:, :, t] = (q[:, :, t, None] @ state)[:, :, 0]
    return o, state


@pytest.mark.parametrize(("tokens", "values"), [(0, 8), (152, 136), (3100, 8)])
def test_states_and_decays(tokens, values, emulate):
    """The longest has three segments. In memory, tokens lie before heads."""
    rng = np.random.default_rng(tokens)

    def draw(size, dtype):
        whole = rng.standard_normal((1, tokens + 2, 2, size)).astype(dtype)
        return whole.swapaxes(1, 2)[:, :, :tokens]

    q, k, v = (draw(size, np.float16) for size in (24, 24, values))
    # One head remembers its first state to the end, and the other forgets twice.
    log_decay = (rng.random((1, 2, tokens)) * [[-1e-3], [-0.2]]).astype(np.float32)
    log_decay[0, 1, 70:72] = -np.inf
    first = 30 * rng.standard_normal((1, 2, 24, values), np.float32)
    o, last = draw(values, np.float32), np.full_like(first, np.nan)
    emulate(linear_attention, q, k, v, o, log_decay, first, last, 0.5, sm_count=3)

    expected, state = recur(q, k, v, log_decay, first)
    for got, wanted in ((2 * o, expected), (last, state)):
        size = np.sqrt(np.square(wanted).mean(-1, keepdims=True))
        assert (abs(got - wanted) <= 2**-8 * size).all()


def test_whole_numbers_are_exact_in_unaligned_rows(emulate):
    rng = np.random.default_rng(0)
    q, k, v = (rng.integers(-1, 2, (2, 1, 141, size)).astype(bfloat16) for size in (4, 4, 67))
    o = np.zeros(v.shape, np.float32)
    emulate(linear_attention, q, k, v, o)
    expected, _ = recur(q, k, v, np.zeros(q.shape[:3]), np.zeros((2, 1, 4, 67)))
    np.testing.assert_array_equal(o, expected / 2)

    with pytest.raises(gpuc.LaunchError, match="a row for each"):
        emulate(linear_attention, q, k, v[:, :, :139].copy(), o)


@pytest.mark.parametrize(
    ("shape", "dtype", "message"),
    [
        ((1, 1, 4, 136), bfloat16, "1 to 128 elements"),
        ((1, 4, 8), bfloat16, "batch, heads, tokens"),
        ((1, 1, 4, 8), np.float32, "bfloat16 or float16"),
    ],
)
def test_refusals(shape, dtype, message):
    with pytest.raises(gpuc.CompileError, match=message):
        linear_attention.source(*np.zeros((4, *shape), dtype), target="sm_90a")
