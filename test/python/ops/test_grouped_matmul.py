"""Routing in every combination, and device data that is out of range."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gpuc
from gpuc import ops


def small(rng, shape, dtype=bfloat16):
    return rng.integers(-2, 3, shape).astype(dtype)


def find_groups(sizes, rows):
    """The group of each row that has one."""
    return np.repeat(np.arange(len(sizes)), np.clip(sizes, 0, rows))[:rows]


def multiply(x, w):
    return np.einsum("rk,rkn->rn", x.astype(float), w.astype(float))


def test_sizes_of_any_kind(emulate):
    rng = np.random.default_rng(0)
    for rows, sizes in (
        (300, [0, 129, 0, 0, 1, 170]),
        (600, [330, 270]),
        (300, [5, -7, 20]),
        (300, [200, 2**31 - 1, 2**31 - 1, 3]),
        (300, [1] * 270 + [0, 30]),
        (40, [0, 0]),
        (40, []),
        (0, [3, 4]),
    ):
        x, w = small(rng, (rows, 72)), small(rng, (len(sizes), 72, 24))
        out = np.full((rows, 24), 7, np.float32)
        emulate(ops.grouped_matmul, x, w, np.array(sizes, np.int32), out, sm_count=5)
        groups = find_groups(np.array(sizes, int), rows)
        np.testing.assert_array_equal(out[: len(groups)], multiply(x[: len(groups)], w[groups]))
        assert (out[len(groups) :] == 7).all()


@pytest.mark.parametrize(
    ("sizes", "k", "n"),
    [([500, 0, 300], 72, 264), ([140, 0, 60], 67, 21)],
    ids=["aligned", "unaligned"],
)
def test_a_token_sums_its_experts(emulate, sizes, k, n):
    rng = np.random.default_rng(0)
    sizes, tokens = np.array(sizes), rng.integers(-3, 53, sum(sizes))
    x, w = small(rng, (50, k), np.float16), small(rng, (3, n, k), np.float16).mT
    factors, out = small(rng, len(tokens)) / 2, np.ones((50, n), np.float32)
    emulate(ops.grouped_matmul, x, w, sizes, out, tokens, tokens, factors, accumulate=True)
    expected, valid = np.ones((50, n)), (tokens >= 0) & (tokens < 50)
    rows = multiply(x[tokens[valid]], w[find_groups(sizes, len(tokens))[valid]])
    np.add.at(expected, tokens[valid], rows * factors[valid, None].astype(float))
    np.testing.assert_array_equal(out, expected)


def test_wrong_calls_are_refused(emulate):
    rng = np.random.default_rng(0)
    x, w, sizes = small(rng, (8, 72)), small(rng, (2, 72, 24)), np.array([4, 4], np.int32)
    out = np.zeros((8, 24), np.float32)
    for arguments, message in (
        ((x, w, np.tile(sizes, 2), out), "sizes must have an element for each matrix"),
        ((x, w, sizes, out[:7]), "must be as long as"),
        ((x[:, :64].copy(), w, sizes, out), "a must have a column for each row"),
    ):
        with pytest.raises(gpuc.LaunchError, match=message):
            emulate(ops.grouped_matmul, *arguments)
    with pytest.raises(gpuc.CompileError, match="vectors of int32 or int64"):
        emulate(ops.grouped_matmul, x, w, sizes.astype(np.float32), out)
