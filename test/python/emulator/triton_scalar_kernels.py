"""Triton kernels that need no asynchronous tensor unit."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def elementwise_math(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, i < n, 1.0)
    magnitude = tl.abs(x)
    results = (
        libdevice.exp(x),
        libdevice.log(magnitude),
        libdevice.sin(x * 1048576.0),
        libdevice.tanh(x),
        libdevice.pow(magnitude, x),
        libdevice.erf(x),
        libdevice.atan2(x, 0.5),
        libdevice.log1p(magnitude),
        libdevice.cbrt(x),
        tl.sigmoid(x),
        tl.sqrt_rn(magnitude),
        tl.floor(x),
    )
    for row in tl.static_range(len(results)):
        tl.store(out_ptr + row * n + i, results[row], i < n)


@triton.jit
def softmax(x_ptr, out_ptr, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + columns
    x = tl.load(x_ptr + offsets, columns < width, float("-inf")).to(tl.float32)
    numerator = tl.exp(x - tl.max(x))
    tl.store(out_ptr + offsets, numerator / tl.sum(numerator), columns < width)


@triton.jit
def layer_norm(x_ptr, weight_ptr, out_ptr, width, BLOCK: tl.constexpr):
    row = tl.program_id(0) * width
    sums = tl.zeros([BLOCK], tl.float32)
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row + i, i < width, 0).to(tl.float32)
        sums += x
        squares += x * x
    mean = tl.sum(sums) / width
    scale = tl.rsqrt(tl.sum(squares) / width - mean * mean + 1e-5)
    for start in range(0, width, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row + i, i < width).to(tl.float32)
        weight = tl.load(weight_ptr + i, i < width)
        tl.store(out_ptr + row + i, (x - mean) * scale * weight, i < width)


@triton.jit
def reductions(x_ptr, rows_ptr, columns_ptr, M: tl.constexpr, N: tl.constexpr):
    i, j = tl.arange(0, M), tl.arange(0, N)
    x = tl.load(x_ptr + i[:, None] * N + j)
    tl.store(rows_ptr + i, tl.sum(x, 1))
    tl.store(rows_ptr + M + i, tl.xor_sum(x, 1))
    tl.store(columns_ptr + j, tl.min(x, 0))


@triton.jit
def argmax(x_ptr, out_ptr, M: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, M)
    tl.store(out_ptr + i, tl.argmax(tl.load(x_ptr + i[:, None] * N + tl.arange(0, N)), 1))


@triton.jit
def _compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@triton.jit
def scans(a_ptr, b_ptr, out_ptr, N: tl.constexpr):
    i = tl.arange(0, N)
    a, b = tl.load(a_ptr + i), tl.load(b_ptr + i)
    tl.store(out_ptr + i, tl.cumsum(b, reverse=True))
    tl.store(out_ptr + N + i, tl.associative_scan((a, b), 0, _compose)[1])


@triton.jit
def sort_rows(x_ptr, M: tl.constexpr, N: tl.constexpr):
    pointers = x_ptr + tl.arange(0, M)[:, None] * N + tl.arange(0, N)
    tl.store(pointers, tl.sort(tl.load(pointers), descending=True))


@triton.jit
def histogram(x_ptr, counts_ptr, BLOCK: tl.constexpr, BINS: tl.constexpr):
    x = tl.load(x_ptr + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.atomic_add(counts_ptr + tl.arange(0, BINS), tl.histogram(x, BINS))


@triton.jit
def scatter(x_ptr, index_ptr, sums_ptr, maxima_ptr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, index = tl.load(x_ptr + i), tl.load(index_ptr + i)
    tl.atomic_add(sums_ptr + index, x.to(tl.float16), sem="relaxed")
    tl.atomic_max(maxima_ptr + index, x, sem="relaxed")


@triton.jit
def add_under_lock(x_ptr, total_ptr, lock_ptr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + tl.program_id(0) * BLOCK + i)
    while tl.atomic_cas(lock_ptr, 0, 1) == 1:
        pass
    tl.store(total_ptr + i, tl.load(total_ptr + i) + x)
    tl.debug_barrier()
    tl.atomic_xchg(lock_ptr, 0)


@triton.jit
def increment(x_ptr, BLOCK: tl.constexpr):
    pointers = x_ptr + tl.arange(0, BLOCK)
    tl.store(pointers, tl.load(pointers) + 1)


@triton.jit
def philox(out_ptr, seed, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.randint(seed, i))


@triton.jit
def cast(x_ptr, out_ptr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.load(x_ptr + i).to(out_ptr.dtype.element_ty))


@triton.jit
def transpose(x_ptr, out_ptr, M: tl.constexpr, N: tl.constexpr):
    i, j = tl.arange(0, M), tl.arange(0, N)
    tl.store(out_ptr + j[:, None] * M + i, tl.load(x_ptr + i[:, None] * N + j).T)


@triton.jit
def small_gemm(a_ptr, b_ptr, c_ptr, k, N: tl.constexpr, BLOCK: tl.constexpr):
    """Tiles of 32 rows are too small for wgmma and tcgen05, so this uses mma.sync."""
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    j, p = tl.arange(0, N), tl.arange(0, BLOCK)
    total = tl.zeros([32, N], c_ptr.dtype.element_ty)
    for start in range(0, k, BLOCK):
        a = tl.load(a_ptr + i[:, None] * k + start + p, start + p < k, 0.0)
        b = tl.load(b_ptr + (start + p[:, None]) * N + j, start + p[:, None] < k, 0.0)
        total = tl.dot(a, b, total, out_dtype=total.dtype)
    tl.store(c_ptr + i[:, None] * N + j, total)
