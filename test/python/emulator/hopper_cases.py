"""Foreign kernels for Hopper, each with its inputs and NumPy's answer."""

import functools
import itertools
import math

import numpy as np
import triton_blackwell_kernels as portable
import triton_hopper_kernels as kernels
from foreign import Case, Descriptor, Launch, compile_cuda, compile_triton, small_integers
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from triton.experimental.gluon.language import NVMMASharedLayout

from gpuc.emulator import TensorMap

CASES = {}


def add(build, name, *arguments, **options):
    CASES[f"{build.__name__}-{name}"] = functools.partial(build, *arguments, **options)


def operands(m, n, k, dtype, transposed=(False, False)):
    """A and B as they are stored, and their product."""
    a, b = small_integers((m, k), dtype, 1), small_integers((k, n), dtype, 2)
    stored = [
        np.ascontiguousarray(x.T) if t else x for x, t in zip((a, b), transposed, strict=True)
    ]
    return *stored, a.astype(np.float64) @ b.astype(np.float64)


def gemm(dtype, sums, ta, tb, block=(64, 64, 64), **options):
    m, n, k = 2 * block[0], block[1], 4 * block[2]
    a, b, product = operands(m, n, k, dtype, (ta, tb))
    c = np.zeros((m, n), sums)
    constants = dict(zip(("BM", "BN", "BK"), block, strict=True), M=m, N=n, TA=ta, TB=tb)
    return Case(
        compile_triton(portable.gemm, 2, a=a, b=b, c=c, K=k, **constants, **options), c, product
    )


add(gemm, "f16", np.float16, np.float32, False, False)
add(gemm, "f16-sums", np.float16, np.float16, True, True, (64, 32, 32))
add(gemm, "tf32", np.float32, np.float32, False, True, (64, 64, 32))
add(gemm, "tf32-transposed", np.float32, np.float32, True, False, (64, 32, 16))
add(gemm, "e4m3", float8_e4m3fn, np.float32, False, True, (128, 64, 128))
add(gemm, "s8-128B", np.int8, np.int32, False, True, (64, 64, 128))
add(gemm, "e5m2", float8_e5m2, np.float32, False, False)
add(gemm, "s8", np.int8, np.int32, False, True, (128, 128, 32), num_warps=8)


def ragged_gemm(m, n, k, **options):
    a, b, product = operands(m, n, k, bfloat16)
    c = np.zeros((m, n), bfloat16)
    grid = (math.ceil(m / 128), math.ceil(n / 64))
    launch = compile_triton(
        kernels.ragged_gemm, grid, a, b, c, m, n, k, BM=128, BN=64, BK=32, **options
    )
    return Case(launch, c, product)


add(ragged_gemm, "aligned", 150, 80, 176)
add(ragged_gemm, "odd", 70, 67, 45)
add(ragged_gemm, "cluster", 200, 64, 96, num_ctas=2)


def tma_gemm(dtype, ta, tb, block, shape=(136, 200, 208), specialize=False, ctas=2, **options):
    (m, n, k), (bm, bn, bk) = shape, block
    a, b, product = operands(m, n, k, dtype, (ta, tb))
    c = np.zeros((m, n), dtype if np.dtype(dtype).itemsize > 1 else np.float16)
    maps = (
        Descriptor(a, (bk, bm) if ta else (bm, bk)),
        Descriptor(b, (bn, bk) if tb else (bk, bn)),
        Descriptor(c, (bm, bn)),
    )
    launch = compile_triton(
        portable.tma_gemm, ctas, *maps, m, n, k, TA=ta, TB=tb, SPECIALIZE=specialize, **options
    )
    return Case(launch, c, product)


add(tma_gemm, "bf16", bfloat16, False, False, (128, 256, 64), num_warps=8)
add(tma_gemm, "bf16-transposed", bfloat16, True, True, (64, 128, 32))
add(tma_gemm, "f16-narrow", np.float16, False, False, (64, 16, 16))
add(tma_gemm, "f16-64B", np.float16, True, False, (64, 32, 32))
add(tma_gemm, "tf32", np.float32, False, True, (64, 64, 32))
add(tma_gemm, "e4m3", float8_e4m3fn, False, True, (64, 64, 64))
add(tma_gemm, "cluster", bfloat16, False, False, (128, 64, 64), num_ctas=2)


def split_gemm():
    m, n, k = 72, 96, 264
    a, b, product = operands(m, n, k, np.float16)
    c = np.zeros((m, n), np.float32)
    return Case(
        compile_triton(kernels.split_gemm, (2, 2, 2), a, b, c, m, n, k, BLOCK=64), c, product
    )


add(split_gemm, "device-maps")


def converting_gemm(dtype):
    a, b, product = operands(64, 64, 320, dtype)
    c = np.zeros((64, 64), np.float32)
    return Case(
        compile_triton(kernels.converting_gemm, 1, a.astype(np.int8), b, c, 320), c, product
    )


add(converting_gemm, "f16", np.float16)
add(converting_gemm, "bf16", bfloat16)


def specialised_gemm():
    a, b, product = operands(128, 64, 448, np.float16)
    c = np.zeros((128, 64), np.float16)
    maps = [Descriptor(x, (64, 64), NVMMASharedLayout(128, 16)) for x in (a, b, c)]
    return Case(
        compile_triton(kernels.specialised_gemm, 2, *maps, 7, STAGES=2, maxnreg=128), c, product
    )


add(specialised_gemm, "ring")


def one_mma(dtype, swizzle, a_major, b_major):
    """A major axis of None puts A in registers."""
    bits = 8 * np.dtype(dtype).itemsize
    a, b, product = operands(64, 64, 1024 // bits, dtype)
    c = np.zeros((64, 64), np.int32 if dtype == np.int8 else np.float32)
    layouts = {
        "A": a_major and NVMMASharedLayout(swizzle, bits, transposed=a_major == "MN"),
        "B": NVMMASharedLayout(swizzle, bits, transposed=b_major == "K"),
    }
    return Case(
        compile_triton(kernels.one_mma, 1, a, b, c, N=64, K=1024 // bits, **layouts), c, product
    )


for swizzle, majors in itertools.product((32, 64, 128), [("K", "K"), ("MN", "MN")]):
    add(one_mma, f"bf16-{swizzle}-{majors[0]}", bfloat16, swizzle, *majors)
for dtype in (np.float16, np.float32, float8_e4m3fn, np.int8):
    add(one_mma, f"{np.dtype(dtype)}-registers", dtype, 64, None, "K")


def _attention_operands(queries, keys, causal):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((n, 64)).astype(np.float16) for n in (queries, keys, keys))
    weights = np.exp2(q.astype(np.float64) @ k.astype(np.float64).T / 8)
    weights = np.tril(weights) if causal else weights
    return q, k, v, np.zeros_like(q), weights / weights.sum(1, keepdims=True) @ v


# The weights and the result are each rounded to f16, and no value is beyond 4.
_ATTENTION_ERROR = 2 * 4 * 2.0**-11


def attention(queries=256, keys=320, **options):
    *arrays, expected = _attention_operands(queries, keys, causal=False)
    maps = [Descriptor(x, (rows, 64)) for x, rows in zip(arrays, (128, 64, 64, 128), strict=True)]
    launch = compile_triton(
        portable.attention,
        queries // 128,
        *maps,
        keys,
        0.125,
        SPECIALIZE=False,
        num_warps=8,
        **options,
    )
    return Case(launch, arrays[3], expected, _ATTENTION_ERROR)


def causal_attention():
    *arrays, expected = _attention_operands(200, 200, causal=True)
    launch = compile_triton(kernels.causal_attention, 4, *arrays, 200, 0.125, BLOCK=64, D=64)
    return Case(launch, arrays[3], expected, _ATTENTION_ERROR)


add(attention, "tma")
add(causal_attention, "ragged")


def move_box(dtype, box, fill="zero"):
    source = small_integers((*(n + 1 for n in box[:-1]), 32), dtype, 3)
    target = np.ones(box, dtype)
    margins = [(0, 2)] * (len(box) - 1) + [(16, box[-1])]
    padded = np.pad(
        source.astype(np.float64), margins, constant_values={"zero": 0, "nan": np.nan}[fill]
    )
    expected = padded[(*(slice(2, 2 + n) for n in box[:-1]), slice(box[-1]))]
    maps = Descriptor(source, box, fill=fill), Descriptor(target, box)
    return Case(compile_triton(kernels.move_box, 1, *maps, 2), target, expected)


add(move_box, "1d", np.float32, (64,))
add(move_box, "2d-nan", np.float32, (8, 32), "nan")
add(move_box, "2d-unswizzled", np.float16, (4, 64))
add(move_box, "3d", np.int8, (2, 8, 64))
add(move_box, "4d", np.float16, (2, 2, 8, 64))
add(move_box, "5d", np.int8, (2, 2, 2, 8, 32))


def transpose_after_copies():
    source = small_integers((32, 32), np.float32, 4)
    target = np.zeros_like(source)
    return Case(
        compile_triton(kernels.transpose_after_copies, 1, source, target, N=32), target, source.T
    )


add(transpose_after_copies, "mbarrier")


def multicast_ring():
    rows = small_integers((7, 64), np.int32, 5)
    out = np.zeros(64, np.int32)
    options = {"grid": 2, "block": 96, "args": [rows, len(rows), out]}
    return Case(
        Launch(compile_cuda("hopper_async.cu"), "multicastRing", options), out, 2 * rows.sum(0)
    )


def pass_around():
    words = small_integers((4, 64), np.int32, 6)
    out = np.zeros_like(words)
    options = {"grid": 4, "block": 64, "args": [words, out]}
    expected = 111 * np.roll(words, 1, axis=0) + 1000
    return Case(Launch(compile_cuda("hopper_async.cu"), "passAround", options), out, expected)


def index_arithmetic(entry, dtype):
    """Both operands are positive, so NumPy's division rounds as C's does."""
    a, b = np.random.default_rng(7).integers(
        1, 2 ** (8 * np.dtype(dtype).itemsize - 1), (2, 32), dtype
    )
    b[:16] >>= 20
    b[:4] = a[:4]
    signed = a * np.resize([1, -1, 1], 32).astype(dtype)
    out = np.zeros((18, 32), dtype)
    results = [a // b, a % b, signed * b, signed - b, signed >> 3, signed << 5, signed ^ b, ~signed]
    results += [signed * b + signed, np.where(a & 1, signed, 7)]
    results += [np.minimum(signed, b), np.maximum(signed, b)]
    results += [signed < b, signed <= b, signed > b, signed >= b, signed == b, signed != b]
    launch = Launch(compile_cuda("everyday.cu"), entry, {"block": 32, "args": [a, signed, b, out]})
    # In halves, which f64 holds exactly.
    return Case(launch, out.view(np.uint32), np.array(results, dtype).view(np.uint32))


def float_arithmetic():
    a, b = small_integers((2, 32), np.float32, 8)
    b[b == 0] = 4
    lanes = np.arange(32)
    results = [a.reshape(8, 4).sum(1).repeat(4), a / b, 1 / b, abs(b) ** -0.5, abs(a) ** 0.5]
    results += [np.minimum(a, b), a == b, a < b, a > b, a, a, a, a[lanes ^ 1], lanes - 5]
    results += [a[np.maximum(lanes - 1, 0)], a[np.minimum(lanes + 1, 31)]]
    out = np.zeros((len(results), 32), np.float32)
    options = {"block": 32, "args": [a, b, a.astype(bfloat16), a.astype(np.int64), out]}
    launch = Launch(compile_cuda("everyday.cu"), "floats", options)
    # The reciprocal square root is approximate, and at most 1.
    return Case(launch, out, np.array(results), tolerance=2.0**-22)


def load_box():
    source = small_integers((16, 64), np.float16, 9)
    out = np.zeros((8, 64), np.float16)
    options = {"block": 32, "args": [TensorMap(source, (8, 64), swizzle=128), 3, out]}
    return Case(Launch(compile_cuda("hopper_async.cu"), "loadBox", options), out, source[3:11])


add(float_arithmetic, "nvcc")
add(load_box, "nvcc")
for dtype in (np.int32, np.uint32, np.int64, np.uint64):
    add(index_arithmetic, np.dtype(dtype).name, f"index_{np.dtype(dtype)}", dtype)
add(multicast_ring, "nvcc")
add(pass_around, "nvcc")


def relay(kind, dtype, box, swizzle):
    source, target = (small_integers((2 * box[0], *box[1:]), dtype, seed) for seed in (10, 11))
    expected = source + target if kind == "Add" else source
    maps = [TensorMap(array, box, swizzle) for array in (source, target)]
    options = {"grid": 2, "args": [*maps, box[0]]}
    launch = Launch(compile_cuda("hopper_async.cu"), f"relay{kind}{len(box)}", options)
    return Case(launch, target, expected)


add(relay, "4d-128B", "Copy", np.float16, (2, 2, 2, 64), 128)
add(relay, "4d-64B", "Copy", np.float16, (2, 2, 4, 32), 64)
add(relay, "4d-unswizzled", "Copy", np.float32, (2, 2, 2, 32), 0)
add(relay, "multicast-2d", "Multicast", np.float16, (8, 64), 128)
add(relay, "multicast-4d", "Multicast", np.float16, (2, 2, 2, 64), 128)
add(relay, "add-5d", "Add", np.float32, (2, 1, 2, 2, 32), 128)
