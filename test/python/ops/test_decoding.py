"""`ops.paged_attention` and `ops.latent_attention`, beyond what the benchmark's cases show."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gpuc
from gpuc import ops


def make_pages(rng, lengths, page, token_shape, dtype, count=1):
    """A table, and caches that hold NaN wherever no token is."""
    needs = [-(-n // page) for n in lengths]
    table = np.full((len(lengths), max(needs) + 1), -7, np.int32)
    caches = np.full((count, sum(needs) + 1, page, *token_shape), np.nan, dtype)
    free = list(rng.permutation(sum(needs) + 1))
    for own, need, length in zip(table, needs, lengths, strict=True):
        own[:need] = [free.pop() for _ in range(need)]
        pages, rows = np.divmod(np.arange(length), page)
        caches[:, own[pages], rows] = rng.standard_normal((count, length, *token_shape))
    return table, *caches


def check(q, k, v, table, lengths, o, lse, scale):
    """`k` and `v` are [pages, page, key heads, size]."""
    q, k, v, o = (x.astype(np.float64) for x in (q, k, v, o))
    heads = np.arange(q.shape[1]) // (q.shape[1] // k.shape[2])
    for b, length in enumerate(lengths):
        pages, rows = np.divmod(np.arange(length), k.shape[1])
        keys, values = (x[table[b, pages], rows][:, heads] for x in (k, v))
        weights = np.exp(scale * np.einsum("hd,thd->ht", q[b], keys))
        total = weights.sum(1)
        expected = np.einsum("ht,thd->hd", weights, values) / np.where(total, total, 1)[:, None]
        np.testing.assert_allclose(o[b], expected, rtol=2**-7, atol=2**-8)
        with np.errstate(divide="ignore"):
            np.testing.assert_allclose(lse[b], np.log(total), atol=1e-4)


def attend(emulate, lengths, page, heads, key_heads, size, dtype=bfloat16, out=None, scale=0.1):
    rng = np.random.default_rng(0)
    table, k, v = make_pages(rng, lengths, page, (key_heads, size), dtype, count=2)
    q = rng.standard_normal((len(lengths), heads, size)).astype(dtype)
    o, lse = np.full(q.shape, np.nan, out or dtype), np.full(q.shape[:2], np.nan, np.float32)
    emulate(ops.paged_attention, q, k, v, table, np.array(lengths), o, lse, scale)
    check(q, k, v, table, lengths, o, lse, scale)


def test_sequences_of_any_length(emulate):
    """Four workers have several sequences each, or parts of one. The scale takes either variant."""
    lengths = [0, 1, 47, 48, 49, 700, 0, 128, 129, 16, 0]
    for scale in (0.1, -0.1):
        attend(emulate, lengths, 48, 66, 33, 16, np.float16, scale=scale)


def test_one_long_sequence(emulate):
    """It has more parts than a step of the merge takes, and rows that TMA cannot load."""
    attend(emulate, [128 * 35 + 3], 256, 3, 1, 36, out=np.float32)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_more_sequences_than_one_step_of_the_prefix_sum(emulate):
    attend(emulate, [b % 3 for b in range(1030)], 256, 3, 1, 36, out=np.float32)


def test_latent_attention_with_small_pages_and_ragged_heads(emulate):
    rng, lengths = np.random.default_rng(0), np.array([37, 0, 150], np.int32)
    table, cache = make_pages(rng, lengths, 16, (576,), np.float16)
    q = rng.standard_normal((3, 70, 576)).astype(np.float16)
    o, lse = np.full((3, 70, 512), np.nan, np.float16), np.full((3, 70), np.nan, np.float32)
    emulate(ops.latent_attention, q, cache, table.astype(np.int64), lengths, o, lse, 0.05)
    check(q, cache[:, :, None], cache[:, :, None, :512], table, lengths, o, lse, 0.05)


def test_data_out_of_range(emulate):
    """A length is clipped to the table, and a page that does not exist holds zeros."""
    q, k = np.zeros((3, 2, 64), bfloat16), np.ones((2, 64, 2, 64), bfloat16)
    table = np.array([[0, 1], [1, 2**31 - 1], [-(2**31), 0]], np.int32)
    lengths, o = np.array([-5, 2**31 - 1, 80], np.int32), np.full_like(q, np.nan)
    emulate(ops.paged_attention, q, k, k, table, lengths, o)
    expected = np.broadcast_to(np.array([0, 0.5, 0.2])[:, None, None], o.shape)
    np.testing.assert_allclose(o.astype(np.float64), expected, rtol=2**-7)
    emulate(ops.paged_attention, q[:0], k, k, table[:0], lengths[:0], o[:0])
    emulate(ops.paged_attention, q, k[:0], k[:0], table, lengths, o)
    assert not o.any()


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "message"),
    [
        ("k", (2, 16, 2, 32), bfloat16, "heads of one size"),
        ("k", (2, 16, 3, 64), bfloat16, "multiple of those of k"),
        ("v", (2, 16, 2, 64), np.float16, "one element type"),
        ("o", (2, 4, 64), np.int16, "o must have the element type"),
        ("table", (2, 2), np.float32, "int32 or int64"),
        ("lengths", (3,), np.int32, r"lengths must be \[batch\]"),
    ],
)
def test_refusals(name, shape, dtype, message):
    q, k = np.zeros((2, 4, 64), bfloat16), np.zeros((2, 16, 2, 64), bfloat16)
    arrays = {"q": q, "k": k, "v": k, "table": np.zeros((2, 2), np.int32)}
    arrays |= {"lengths": np.zeros(2, np.int32), "o": q.copy(), name: np.zeros(shape, dtype)}
    with pytest.raises(gpuc.Error, match=message):
        ops.paged_attention.emulate(*arrays.values())
