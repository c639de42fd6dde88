"""The kernels of docs/examples in Python, with their ops in the same order."""

from math import inf

import gpuc.language as gl


def vector_add(a, b, c):
    for i in gl.grid(range(0, c.shape[0], 2048)):
        c[i : i + 2048] = a[i : i + 2048] + b[i : i + 2048]


def transpose(x, y):
    m, n = x.shape
    for i, j in gl.grid(range(0, m, 64), range(0, n, 64)):
        y[j : j + 64, i : i + 64] = x[i : i + 64, j : j + 64].T


def cumsum(x, y):
    m, n = x.shape
    for i in gl.grid(m):
        carry = 0.0
        for j in range(0, n, 2048):
            sums = carry + x[i, j : j + 2048].cumsum()
            y[i, j : j + 2048] = sums
            carry = sums[-1]


def gemm(a, b, c):
    m, n = c.shape
    for i, j in gl.grid(range(0, m, 128), range(0, n, 256)):
        acc = gl.zeros((128, 256))
        for p in range(0, a.shape[1], 64):
            acc += a[i : i + 128, p : p + 64] @ b[p : p + 64, j : j + 256]
        c[i : i + 128, j : j + 256] = acc


def _linear(a, b, c, columns, depth, scale=None, fast=False):
    m, n = c.shape
    for i, j in gl.grid(range(0, m, 128), range(0, n, columns)):
        acc = 0
        for p in range(0, a.shape[1], depth):
            x, w = a[i : i + 128, p : p + depth], b[j : j + columns, p : p + depth]
            acc = gl.mma(x, w.T, acc, fast=fast)
        c[i : i + 128, j : j + columns] = acc if scale is None else acc * scale


def gemm_nt(a, b, c):
    _linear(a, b, c, 256, 64)


def gemm_int8(a, b, c):
    _linear(a, b, c, 256, 128)


def gemm_fp8(a, b, c, scale):
    _linear(a, b, c, 256, 128, scale)


def gemm_fp8_fast(a, b, c, scale):
    _linear(a, b, c, 256, 128, scale, fast=True)


def _exp(x):
    with gl.fastmath("afn"):
        return gl.exp(x)


def softmax(x, y):
    m, n = x.shape
    for i in gl.grid(m):
        head = x.at[i, :4096].load(pad=-inf)
        head_top = gl.maximum(head.max(), gl.float32.min)
        head_weights = _exp(head - head_top)
        top, total = head_top, head_weights.sum()
        for j in range(4096, n, 4096):
            chunk = x.at[i, j : j + 4096].load(pad=-inf)
            old, top = top, gl.maximum(chunk.max(), top)
            added = _exp(chunk - top).sum()
            total = gl.fma(total, _exp(old - top), added)
        inverse = 1 / total
        y[i, :4096] = head_weights * (_exp(head_top - top) * inverse)
        for j in range(4096, n, 4096):
            y[i, j : j + 4096] = _exp(x[i, j : j + 4096] - top) * inverse


def cross_entropy(logits, labels, losses):
    m, n = logits.shape
    for i in gl.grid(m):
        top, total = gl.float32.min, 0.0
        for j in range(0, n, 4096):
            x = logits.at[i, j : j + 4096].load(pad=-inf).astype(gl.float32)
            old, top = top, gl.maximum(top, x.max())
            added = _exp(x - top).sum()
            total = gl.fma(total, _exp(old - top), added)
        label = int(labels[i])
        loss = top - logits[i, label] + gl.log(total)
        losses[i] = 0.0 if label < 0 else loss


def rotary(x, positions, cosines, sines, y):
    tokens, heads, size = x.shape
    for t, h, d in gl.grid(tokens, range(0, heads, 16), range(0, size, 128)):
        row, p = int(positions[t]), d // 2
        cos, sin = cosines[row, p : p + 64], sines[row, p : p + 64]
        cos, sin = cos[None, :, None], sin[None, :, None]
        pairs = x[t, h : h + 16, d : d + 128].astype(gl.float32).reshape(16, 64, 2)
        re, im = pairs[..., :1], pairs[..., 1:]
        turned = gl.concatenate([re * cos - im * sin, gl.fma(im, cos, re * sin)], 2)
        y[t, h : h + 16, d : d + 128] = turned.reshape(16, 128)


def _attend(q, k, v, o, lse, scale, width, causal):
    gl.static((q.shape[3], k.shape[3], v.shape[3], o.shape[3]))
    batch, heads, m, size = q.shape
    _, key_heads, n, _ = k.shape
    group = heads // max(key_heads, 1)
    for b, h, i in gl.grid(batch, heads, range(0, m, 128)):
        g = h // group
        queries = q[b, h, i : i + 128]
        diagonal = i + (n - m) + gl.arange(128)
        top, total, acc = gl.full(128, gl.float32.min), gl.zeros(128), gl.zeros((128, size))
        for j in range(0, min(i + (n - m) + 128, n) if causal else n, width):
            dots = queries @ k[b, g, j : j + width].T
            with gl.fastmath("reassoc"):
                scaled = dots * scale
            columns = j + gl.arange(width)
            scores = gl.where(columns <= diagonal[:, None] if causal else columns < n, scaled, -inf)
            old, top = top, gl.maximum(top, scores.max(1))
            decay = _exp(old - top)
            with gl.fastmath("reassoc"):
                total *= decay
            acc *= decay[:, None]
            with gl.fastmath("reassoc"):
                weights = _exp(scores - top[:, None])
                total += weights.sum(1)
            acc += weights.astype(v.dtype) @ v[b, g, j : j + width]
        divisor = gl.where(total == 0, 1, total)
        with gl.fastmath("arcp", "afn"):
            out = (acc / divisor[:, None]).astype(o.dtype)
        with gl.fastmath("afn"):
            logs = gl.log(total)
        logs = top + logs
        o[b, h, i : i + 128] = out
        lse[b, h, i : i + 128] = logs


def attention(q, k, v, o, lse, scale):
    _attend(q, k, v, o, lse, scale, 176, causal=False)


def causal_attention(q, k, v, o, lse, scale):
    _attend(q, k, v, o, lse, scale, 128, causal=True)
