"""Triton peers of the memory-bound examples. Each takes their arguments, and then the shape."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import triton
import triton.language as tl

from .kernel import Shape
from .triton_call import TritonCall


@triton.jit
def vector_add(a, b, c, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(c + at, tl.load(a + at, at < n) + tl.load(b + at, at < n), at < n)


@triton.jit
def transpose(x, y, m, n, BLOCK: tl.constexpr):
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[:, None]
    j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = (i < m) & (j < n)
    tl.store(y + j * m + i, tl.load(x + i * n + j, inside), inside)


@triton.jit
def cumsum(x, y, m, n, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + j
    tl.store(y + at, tl.cumsum(tl.load(x + at, j < n, 0.0)), j < n)


@triton.jit
def softmax(x, y, m, n, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + j
    row = tl.load(x + at, j < n, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(y + at, weights / tl.sum(weights), j < n)


@triton.jit
def rmsnorm(x, w, y, scales, m, n, BLOCK: tl.constexpr):
    i, j = tl.program_id(0), tl.arange(0, BLOCK)
    row = tl.load(x + i * n + j, j < n, 0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / n + 1e-6)
    tl.store(scales + i, scale)
    tl.store(y + i * n + j, row * scale * tl.load(w + j, j < n).to(tl.float32), j < n)


@triton.jit
def cross_entropy(logits, labels, losses, m, n, BLOCK: tl.constexpr):
    i = tl.program_id(0)
    largest, total = -float("inf"), 0.0
    for start in range(0, n, BLOCK):
        j = start + tl.arange(0, BLOCK)
        chunk = tl.load(logits + i * n + j, j < n, -float("inf")).to(tl.float32)
        new = tl.maximum(largest, tl.max(chunk))
        total = total * tl.exp(largest - new) + tl.sum(tl.exp(chunk - new))
        largest = new
    label = tl.load(labels + i)
    logit = tl.load(logits + i * n + label, label >= 0, 0.0).to(tl.float32)
    tl.store(losses + i, tl.where(label >= 0, largest - logit + tl.log(total), 0.0))


@triton.jit
def rotary(x, positions, cosines, sines, y, tokens, heads, size, BLOCK: tl.constexpr):
    token, head = tl.program_id(0), tl.program_id(1) * 16 + tl.arange(0, 16)[:, None]
    d, pair = tl.arange(0, BLOCK)[None, :], tl.arange(0, BLOCK // 2)[None, :]
    angle = tl.load(positions + token) * (size // 2) + pair
    cos, sin = tl.load(cosines + angle, pair < size // 2), tl.load(sines + angle, pair < size // 2)
    at, inside = (token * heads + head) * size + d, (head < heads) & (d < size)
    re, im = tl.load(x + at, inside).to(tl.float32).reshape(16, BLOCK // 2, 2).split()
    tl.store(y + at, tl.interleave(re * cos - im * sin, re * sin + im * cos), inside)


def _geometry(name: str, shape: Shape) -> tuple[Shape, int]:
    """The grid, and the value of BLOCK."""
    if name == "vector_add":
        return (triton.cdiv(shape[0], 2048),), 2048
    if name == "transpose":
        return (triton.cdiv(shape[1], 64), triton.cdiv(shape[0], 64)), 64
    grid = (shape[0], triton.cdiv(shape[1], 16)) if name == "rotary" else shape[:1]
    return grid, 4096 if name == "cross_entropy" else triton.next_power_of_2(shape[-1])


def call(name: str, warps: int, *arrays: Any) -> TritonCall:
    shape = tuple(arrays[0].shape)
    grid, block = _geometry(name, shape)
    return TritonCall(
        globals()[name], grid, (*arrays, *shape), {"BLOCK": block, "num_warps": warps}
    )
