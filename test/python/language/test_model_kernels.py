"""First drafts of the kernels that models need, untuned, against NumPy at small ragged sizes."""

from math import inf

import numpy as np
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn, float8_e8m0fnu

import gpuc
import gpuc.language as gl


def small(seed, shape, dtype=bfloat16):
    """Values whose products sum exactly."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


def wide(x):
    return x.astype(np.float64)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@gpuc.kernel
def split_k(a, b, c, splits: int):
    (m, k), n = a.shape, b.shape[1]
    parts = gl.scratch((splits, m, n), gl.float32)
    arrivals = gl.scratch((gl.cdiv(m, 64), gl.cdiv(n, 64)), gl.int32, zeroed=True)
    for s, i, j in gl.grid(splits, range(0, m, 64), range(0, n, 64)):
        acc = 0
        for p in range(s * 64, k, splits * 64):
            acc += a[i : i + 64, p : p + 64] @ b[p : p + 64, j : j + 64]
        parts[s, i : i + 64, j : j + 64] = acc
        if arrivals.at[i // 64, j // 64].atomic("add", 1, order="acq_rel") == splits - 1:
            total = 0
            for t in range(splits):
                total += parts[t, i : i + 64, j : j + 64]
            c[i : i + 64, j : j + 64] = total


def test_split_k():
    a, b, c = small(0, (70, 328)), small(1, (328, 72)), np.zeros((70, 72), np.float32)
    split_k.emulate(a, b, c, 3)
    np.testing.assert_array_equal(c, wide(a) @ wide(b))


@gpuc.kernel
def block_scaled(a, a_scales, b, b_scales, c):
    for i, j in gl.grid(range(0, c.shape[0], 64), range(0, c.shape[1], 128)):
        acc = 0
        for p in range(0, a.shape[1], 128):
            scales = a_scales[i : i + 64, p // 128] * b_scales[j // 128, p // 128]
            acc += a[i : i + 64, p : p + 128] @ b[j : j + 128, p : p + 128].T * scales[:, None]
        c[i : i + 64, j : j + 128] = acc


def test_block_scaled_fp8():
    a, b = small(0, (70, 256), float8_e4m3fn), small(1, (256, 256), float8_e4m3fn)
    a_scales, b_scales = small(2, (70, 2), np.float32), small(3, (2, 2), np.float32)
    c = np.zeros((70, 256), np.float32)
    block_scaled.emulate(a, a_scales, b, b_scales, c)
    weights = wide(b) * b_scales.repeat(128, 0).repeat(128, 1)
    np.testing.assert_array_equal(c, wide(a) * a_scales.repeat(128, 1) @ weights.T)


@gpuc.kernel
def microscaled(a, a_scales, b, b_scales, c):
    for _ in gl.grid(1):
        x, w = a[:64, :128], b[:64, :64].bitcast(gl.float4_e2m1fn)
        c[:64, :64] = gl.mma(x, w.T, a_scales=a_scales[:64, :4], b_scales=b_scales[:64, :4].T)


def test_microscaled():
    a, b = small(0, (64, 128), float8_e4m3fn), small(1, (64, 128), float4_e2m1fn)
    a_scales, b_scales = (2.0 ** small(2, (2, 64, 4), int)).astype(float8_e8m0fnu)
    bits, c = b.view(np.uint8), np.zeros((64, 64), np.float32)
    microscaled.emulate(a, a_scales, bits[:, ::2] | bits[:, 1::2] << 4, b_scales, c)
    x, w = wide(a) * wide(a_scales).repeat(32, 1), wide(b) * wide(b_scales).repeat(32, 1)
    np.testing.assert_array_equal(c, x @ w.T)


@gpuc.kernel
def w4a16(x, packed, scales, y):
    for j, i in gl.grid(range(0, y.shape[1], 64), range(0, y.shape[0], 16)):
        acc = 0
        for g in range(scales.shape[1]):
            levels = packed[j : j + 64, 64 * g : 64 * (g + 1)].bitcast(gl.uint4).astype(x.dtype)
            weights = (levels - 8) * scales[j : j + 64, g, None]
            acc += weights @ x[i : i + 16, 128 * g : 128 * (g + 1)].T
        y[i : i + 16, j : j + 64] = acc.T


def test_four_bit_weights():
    levels = np.random.default_rng(0).integers(0, 16, (72, 256), np.uint8)
    x, scales, y = small(1, (5, 256)), small(2, (72, 2)), np.zeros((5, 72), np.float32)
    w4a16.emulate(x, levels[:, ::2] | levels[:, 1::2] << 4, scales, y)
    np.testing.assert_array_equal(y, wide(x) @ ((levels - 8.0) * wide(scales).repeat(128, 1)).T)


@gpuc.kernel
def experts(x, weights, tokens, starts, y):
    for e, j in gl.grid(weights.shape[0], range(0, y.shape[1], 64)):
        own = tokens.at[starts[e] : starts[e + 1]].view()
        for i in range(0, len(own), 64):
            rows = own.at[i : i + 64].load(pad=-1)
            acc = 0
            for p in range(0, x.shape[1], 64):
                acc += x[rows, p : p + 64] @ weights[e, p : p + 64, j : j + 64]
            y[rows, j : j + 64] = acc


def test_grouped_experts():
    x, weights = small(0, (90, 72)), small(1, (3, 72, 40))
    tokens = np.random.default_rng(2).permutation(90).astype(np.int32)
    y = np.zeros((90, 40), np.float32)
    experts.emulate(x, weights, tokens, np.array([0, 70, 70, 90], np.int32), y)
    chosen = weights[[0] * 70 + [2] * 20]
    np.testing.assert_array_equal(y[tokens], np.einsum("tk,tkn->tn", wide(x[tokens]), wide(chosen)))


def absorb(state, scores, values):
    """One step of an online softmax."""
    old, total, acc = state
    top = gl.maximum(old, scores.max(1, keepdims=True))
    weights, decay = gl.exp(scores - top), gl.exp(old - top)
    total = total * decay + weights.sum(1, keepdims=True)
    return top, total, acc * decay + weights.astype(values.dtype) @ values


@gpuc.kernel
def windowed(q, k, v, o, starts, window: int, cap: float):
    """Packed sequences as [token, head, size], with a sliding window and a soft cap."""
    size = gl.static(q.shape[2])
    for s, h in gl.grid(len(starts) - 1, q.shape[1]):
        first, end = starts[s], starts[s + 1]
        qs, ks, vs, os = (x.at[first:end, h].view() for x in (q, k, v, o))
        for i in range(0, len(qs), 64):
            queries, state = qs[i : i + 64, :size], (gl.float32.min, 0.0, 0.0)
            for j in range(max(i - window, 0), i + 64, 64):
                scores = cap * gl.tanh(queries @ ks[j : j + 64, :size].T / cap)
                age = (i + gl.arange(64))[:, None] - (j + gl.arange(64))
                state = absorb(
                    state, gl.where(0 <= age < window, scores, -inf), vs[j : j + 64, :size]
                )
            os[i : i + 64, :size] = state[2] / state[1]


def test_windowed_attention():
    q, k, v = small(0, (3, 170, 2, 32))
    o, starts = np.zeros(q.shape, np.float32), np.array([0, 20, 20, 170], np.int32)
    windowed.emulate(q, k, v, o, starts, 50, 3.0)
    for own in (slice(0, 20), slice(20, 170)):
        qs, ks, vs, os = (wide(x[own]).swapaxes(0, 1) for x in (q, k, v, o))
        age = np.subtract.outer(*[np.arange(qs.shape[1])] * 2)
        scores = np.where((age >= 0) & (age < 50), 3 * np.tanh(qs @ ks.mT / 3), -inf)
        np.testing.assert_allclose(os, softmax(scores) @ vs, atol=1e-2)


@gpuc.kernel
def paged_latent_decode(q, cache, pages, lengths, o):
    """One tile of the cache is the keys, and its first columns are the values."""
    (heads, size), page, latent = gl.static(q.shape[1:]), gl.static(cache.shape[1]), o.shape[2]
    for b in gl.grid(q.shape[0]):
        queries, length, state = q[b], lengths[b], (gl.float32.min, 0.0, 0.0)
        for p in range(gl.cdiv(length, page)):
            keys = cache[pages[b, p], :, :size]
            scores = gl.where(p * page + gl.arange(page) < length, queries @ keys.T / 8, -inf)
            state = absorb(state, scores, keys[:, : gl.static(latent)])
        o[b, :heads] = state[2] / state[1]


def test_paged_latent_decode():
    q, cache, o = small(0, (2, 16, 80)), small(1, (5, 16, 80)), np.zeros((2, 16, 64), np.float32)
    pages, lengths = np.array([[4, 0, 2], [1, 0, 0]], np.int32), np.array([40, 3], np.int32)
    paged_latent_decode.emulate(q, cache, pages, lengths, o)
    for b in range(2):
        keys = wide(cache[pages[b]]).reshape(-1, 80)[: lengths[b]]
        np.testing.assert_allclose(o[b], softmax(wide(q[b]) @ keys.T / 8) @ keys[:, :64], atol=1e-2)


@gpuc.kernel
def linear_attention(q, k, v, o):
    """The arrays are [token, head, 64]."""
    for h in gl.grid(q.shape[1]):
        state = gl.zeros((64, 64))
        for i in range(0, q.shape[0], 64):
            qs, ks, vs = (x[i : i + 64, h, :64] for x in (q, k, v))
            scores = gl.where(gl.arange(64)[:, None] >= gl.arange(64), qs @ ks.T, 0)
            o[i : i + 64, h, :64] = qs @ state.astype(q.dtype) + scores.astype(v.dtype) @ vs
            state += ks.T @ vs


def test_linear_attention():
    q, k, v = small(0, (3, 150, 2, 64))
    o = np.zeros(q.shape, np.float32)
    linear_attention.emulate(q, k, v, o)
    q, k, v = (wide(x).swapaxes(0, 1) for x in (q, k, v))
    np.testing.assert_array_equal(o.swapaxes(0, 1), np.tril(q @ k.mT) @ v)


@gpuc.kernel
def classify(x, weights, labels, losses, guesses):
    """A linear layer with its cross-entropy and its best class, without storing the logits."""
    size, classes = gl.static(x.shape[1]), weights.shape[0]
    for i in gl.grid(range(0, x.shape[0], 64)):
        rows, label = x[i : i + 64], labels[i : i + 64]
        top, total, picked, guess = gl.float32.min, 0.0, 0.0, 0
        for j in range(0, classes, 64):
            columns = j + gl.arange(64)
            logits = gl.where(columns < classes, rows @ weights[j : j + 64, :size].T, -inf)
            old, top = top, gl.maximum(top, logits.max(1))
            total = total * gl.exp(old - top) + gl.exp(logits - top[:, None]).sum(1)
            picked += gl.where(columns == label[:, None], logits, 0).sum(1)
            guess = gl.where(top > old, j + logits.argmax(1), guess)
        losses[i : i + 64], guesses[i : i + 64] = top + gl.log(total) - picked, guess


def test_linear_cross_entropy_and_argmax():
    x, weights = small(0, (70, 32)), small(1, (150, 32))
    labels = np.random.default_rng(2).integers(0, 150, 70, np.int32)
    losses, guesses = np.zeros(70, np.float32), np.zeros(70, np.int32)
    classify.emulate(x, weights, labels, losses, guesses)
    logits = wide(x) @ wide(weights).T
    np.testing.assert_allclose(losses, -np.log(softmax(logits))[range(70), labels], 1e-5, 1e-5)
    np.testing.assert_array_equal(guesses, logits.argmax(1))
