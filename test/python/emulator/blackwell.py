"""Blackwell kernels from other compilers, each with a check of its result against NumPy.

Inputs are small integers and powers of two, so every sum is exact in any order.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import triton_blackwell_kernels as kernels
from foreign import BLACKWELL, Descriptor, Launch, aligned, compile_cuda, compile_triton
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn, float8_e5m2, float8_e8m0fnu

from gpuc.emulator import TensorMap

e2m1, e4m3, e5m2, ue8m0 = float4_e2m1fn, float8_e4m3fn, float8_e5m2, float8_e8m0fnu
FORMATS = {"e2m1": e2m1, "e4m3": e4m3, "e5m2": e5m2}


@dataclass
class Case:
    launch: Launch
    result: np.ndarray
    expected: np.ndarray
    tolerance: float = 0
    # Each is part of an instruction form that the kernel is here to witness.
    forms: tuple = ()

    def __post_init__(self):
        self.initial = self.result.copy()

    def check(self, ptx=None, **options):
        self.result[...] = self.initial
        statistics = self.launch(ptx, **options)
        np.testing.assert_allclose(
            self.result.astype(np.float64), self.expected, rtol=0, atol=self.tolerance
        )
        return statistics


def place(values):
    """A copy that is aligned for any tensor map."""
    values = np.ascontiguousarray(values)
    array = aligned(values.nbytes).view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def integers(shape, dtype, seed):
    low = 0 if np.dtype(dtype).kind == "u" else -3
    return place(np.random.default_rng(seed).integers(low, 4, shape).astype(dtype))


def powers_of_two(shape, dtype, seed):
    return place(np.exp2(np.random.default_rng(seed).integers(-2, 3, shape)).astype(dtype))


def wide(array):
    return array.astype(np.float64)


def stored(array):
    """As memory holds it, which for 4-bit elements is two to a byte."""
    if array.dtype == e2m1:
        return place(array.view(np.uint8)[:, ::2] | array.view(np.uint8)[:, 1::2] << 4)
    return array.view(np.uint8) if array.dtype == ue8m0 else array


def scaled(values, scales):
    return wide(values) * np.repeat(wide(scales), values.shape[1] // scales.shape[1], 1)


def triton(kernel, grid, *args, **options):
    return compile_triton(kernel, grid, *args, target=BLACKWELL, **options)


def gemm(a_type, b_type, c_type, tile, ta=False, tb=False, **options):
    (bm, bn, bk), k = tile, 3 * tile[2]
    a, b = integers((2 * bm, k), a_type, 0), integers((k, bn), b_type, 1)
    c = place(np.zeros((2 * bm, bn), c_type))
    launch = triton(
        kernels.gemm, 2, place(a.T) if ta else a, place(b.T) if tb else b, c, k, M=2 * bm, N=bn,
        BM=bm, BN=bn, BK=bk, TA=ta, TB=tb, **options,
    )  # fmt: skip
    return Case(launch, c, wide(a) @ wide(b))


def tma_gemm(dtype, tile, ta=False, tb=False, specialize=False, **options):
    """Ragged in every dimension, with three tiles for one of the two programs."""
    bm, bn, bk = tile
    m, n, k = 5 * bm - 16, bn - 16, 4 * bk + 16
    a, b = integers((m, k), dtype, 0), integers((k, n), dtype, 1)
    c = place(np.zeros((m, n), np.float16))
    launch = triton(
        kernels.tma_gemm, 2,
        Descriptor(place(a.T), (bk, bm)) if ta else Descriptor(a, (bm, bk)),
        Descriptor(place(b.T), (bn, bk)) if tb else Descriptor(b, (bk, bn)),
        Descriptor(c, (bm, bn)), m, n, k, TA=ta, TB=tb, SPECIALIZE=specialize, **options,
    )  # fmt: skip
    return Case(launch, c, wide(a) @ wide(b))


def attention(rows, specialize=False, keys=256, **options):
    width, rng = 64, np.random.default_rng(0)
    q, k, v = (place(rng.normal(size=(n, width)).astype(np.float16)) for n in (rows, keys, keys))
    out = place(np.zeros_like(q))
    launch = triton(
        kernels.attention, 1, Descriptor(q, (rows, width)), Descriptor(k, (64, width)),
        Descriptor(v, (64, width)), Descriptor(out, (rows, width)), keys, 0.125,
        SPECIALIZE=specialize, **options,
    )  # fmt: skip
    weights = np.exp2(wide(q) @ wide(k).T * 0.125)
    # The weights and the result, which is below 1, are each rounded to f16.
    return Case(launch, out, weights / weights.sum(1, keepdims=True) @ wide(v), 2**-10)


def scaled_inputs(m, n, k, a_type, b_type, block, powers=False):
    scale_type = e4m3 if block == 16 and not powers else ue8m0
    a, b = integers((m, k), a_type, 0), integers((n, k), b_type, 1)
    a_scales = powers_of_two((m, k // block), scale_type, 2)
    b_scales = powers_of_two((n, k // block), scale_type, 3)
    expected = scaled(a, a_scales) @ scaled(b, b_scales).T
    return *map(stored, (a, a_scales, b, b_scales)), expected


def scaled_gemm(a, b, block=32, n=128):
    *inputs, expected = scaled_inputs(128, n, 384, FORMATS[a], FORMATS[b], block)
    c = place(np.zeros((128, n), np.float32))
    launch = triton(kernels.scaled_gemm, 1, *inputs, c, N=n, K=384, BLOCK=block, A=a, B=b)
    return Case(launch, c, expected)


def scaled_tma_gemm(a_format, b_format, block=32, n=128, specialize=False):
    bk, steps = (256 if a_format == b_format == "e2m1" else 128), 4
    a, a_scales, b, b_scales, expected = scaled_inputs(
        128, n, bk * steps, FORMATS[a_format], FORMATS[b_format], block
    )

    def in_blocks(scales):
        blocks = scales.reshape(len(scales) // 128, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4)
        blocks = place(blocks).reshape(1, *blocks.shape[:2], 2, 256)
        return Descriptor(blocks, (1, blocks.shape[1], bk // block // 4, 2, 256))

    c = place(np.zeros((128, n), np.float32))
    launch = triton(
        kernels.scaled_tma_gemm, 1, Descriptor(a, (128, a.shape[1] // steps)), in_blocks(a_scales),
        Descriptor(b, (n, b.shape[1] // steps)), in_blocks(b_scales), Descriptor(c, (128, n)),
        steps, A=a_format, B=b_format, SPECIALIZE=specialize, num_stages=2,
    )  # fmt: skip
    return Case(launch, c, expected)


def gathered_gemm():
    rng = np.random.default_rng(0)
    a, b = integers((100, 64), np.float16, 0), integers((64, 64), np.float16, 1)
    c = place(np.zeros((90, 64), np.float16))
    # Rows outside A are zero, and those outside C are dropped.
    sources = place(rng.integers(-10, 110, 64).astype(np.int32))
    targets = place(rng.permutation(100)[:64].astype(np.int32))
    launch = triton(
        kernels.gathered_gemm, 1, Descriptor(a, (1, 64)), sources, Descriptor(b, (64, 64)),
        Descriptor(c, (1, 64)), targets, ROWS=64,
    )  # fmt: skip
    expected = np.zeros((100, 64))
    expected[targets] = np.pad(wide(a), ((0, 20), (0, 0)))[sources] @ wide(b)
    return Case(launch, c, expected[:90])


def round_trip(dtype, rows, stride, store, load):
    source = place(np.random.default_rng(0).normal(size=(rows, 32)).astype(dtype))
    target = place(np.zeros_like(source))
    launch = triton(
        kernels.round_trip, 1, source, target, M=rows, N=32, STRIDE=stride, STORE=store, LOAD=load
    )
    return Case(launch, target, wide(source))


def copy_and_accumulate(swizzle):
    a, b = integers((128, 32), np.float16, 0), integers((32, 64), np.float16, 1)
    c = integers((128, 64), np.float32, 2)
    launch = triton(kernels.copy_and_accumulate, 1, a, b, c, N=64, K=32, SWIZZLE=swizzle)
    return Case(launch, c, c + wide(a) @ wide(b))


def placed_gemm(a_type, a_place, b_type, b_place):
    """A place is "tensor", or a major axis and a swizzle, as a form names them."""

    def parse(text):
        major, _, swizzle = text.partition(",")
        return (int(swizzle.rstrip("B")) if swizzle else None), major == "MN"

    n, k = 128, 128 // np.dtype(a_type).itemsize
    a, b = integers((128, k), a_type, 0), integers((k, n), b_type, 1)
    c = place(np.zeros((128, n), np.float32))
    launch = triton(kernels.placed_gemm, 1, a, b, c, n, k, *parse(a_place), *parse(b_place))
    return Case(launch, c, wide(a) @ wide(b))


def pair_gemm(m):
    a, b = integers((m, 64), np.float16, 0), integers((64, 128), np.float16, 1)
    c = place(np.zeros((m, 128), np.float32))
    launch = triton(kernels.pair_gemm, 1, a, b, c, M=m, N=128, K=64, num_ctas=2)
    return Case(launch, c, wide(a) @ wide(b))


def cute(name, shape, a_type, b_type, d_type=np.float32, block=None, weights=1):
    """`weights` is what each product along K counts for."""
    m, n, k = shape
    if block:
        a, a_scales, b, b_scales, expected = scaled_inputs(
            m, n, k, a_type, b_type, block, powers="powers" in name
        )
    else:
        a, b, a_scales, b_scales = integers((m, k), a_type, 0), integers((n, k), b_type, 1), 0, 0
        expected = wide(a) * weights @ wide(b).T
    d = place(np.zeros((m, n), d_type))
    ctas = 2 if name.startswith("pair") else 1
    options = {"grid": ctas, "cluster": ctas, "block": 128, "shared_bytes": 65536}
    # Where an MMA reads part of a cell of scales, CuTe leaves stray bits in their address.
    options["strict"] = block != 32
    options["args"] = [a, b, a_scales, b_scales, d]
    return Case(Launch(compile_cuda("cute_mma.cu", BLACKWELL), name, options), d, expected)


def pipeline(name, tiles=5, steps=3):
    ctas = 2 if name == "pair" else 1
    a = integers((tiles * ctas * 128, steps * 16), np.float16, 0)
    b = integers((32, steps * 16), np.float16, 1)
    c = np.zeros((len(a), 32), np.float32)
    maps = TensorMap(a, (128, 16), 32), TensorMap(b, (32 // ctas, 16), 32)
    options = {"grid": ctas, "cluster": ctas, "block": 192, "strict": True}
    options["args"] = [*maps, c, tiles, steps]
    launch = Launch(compile_cuda("tensor_pipeline.cu", BLACKWELL), name, options)
    return Case(launch, c, wide(a) @ wide(b).T)


def signals(name):
    source = place(np.arange(16 * 32, dtype=np.int32).reshape(16, 32))
    inputs, expected = (
        ([TensorMap(source, (8, 32))], source) if name == "pair_load" else ([], [1, 1])
    )
    out = np.zeros(np.shape(expected), np.int32)
    options = {"grid": 2, "cluster": 2, "block": 32, "args": [*inputs, out]}
    return Case(Launch(compile_cuda("cute_signals.cu", BLACKWELL), name, options), out, expected)


def remote_arrivals():
    source, out = place(np.arange(8, dtype=np.int32)), np.zeros(4, np.int32)
    options = {"grid": 2, "cluster": 2, "block": 1, "args": [source, out]}
    launch = Launch(compile_cuda("remote_arrivals.cu", BLACKWELL), "remote_arrivals", options)
    return Case(launch, out, source[:4] + source[4:] + [10, 11, 10, 11])


def steal(name, cluster):
    grid = (4, 6, 2)
    counts, workers = np.zeros((2, np.prod(grid)), np.int32)
    options = {"grid": grid, "cluster": cluster, "block": 64, "strict": True}
    options["args"] = [counts, workers]
    return Case(Launch(compile_cuda("launch_control.cu", BLACKWELL), name, options), counts, 1)


def packed_floats(in_cuda):
    """The inputs are so near 1 that float64 holds each result exactly, before it is rounded."""
    source = place(np.random.default_rng(0).uniform(0.5, 2, (3, 256)).astype(np.float32))
    target = place(np.zeros((4 if in_cuda else 3, 256), np.float32))
    a, b, c = wide(source)
    if not in_cuda:
        launch = triton(kernels.packed_floats, 1, source, target)
        return Case(launch, target, wide(np.float32([a + b, a - b, a * b])))
    nearest = np.float32(a + b)
    down = np.where(nearest > a + b, np.nextafter(nearest, np.float32(0)), nearest)
    options = {"grid": 1, "block": 128, "args": [source, target]}
    launch = Launch(compile_cuda("packed_floats.cu", BLACKWELL), "packed", options)
    return Case(launch, target, wide(np.float32([nearest, down, a * b, a * b + c])))


def microscaling_casts():
    source = place(np.random.default_rng(0).normal(0, 3, 256).astype(np.float32))
    target, exponents = place(np.zeros((3, 256), np.float32)), np.log2(abs(wide(source)))
    expected = [
        wide(source.clip(-6, 6).astype(e2m1)),
        *np.exp2([np.floor(exponents), np.ceil(exponents)]),
    ]
    options = {"grid": 1, "block": 128, "args": [source, target]}
    return Case(
        Launch(compile_cuda("microscaling.cu", BLACKWELL), "casts", options), target, expected
    )


def _case(make, *args, forms, **options) -> Callable[[], Case]:
    @functools.cache
    def build():
        case = make(*args, **options)
        case.forms = forms
        return case

    return build


f16, f32, s8, u8, s32 = np.float16, np.float32, np.int8, np.uint8, np.int32

CASES = {
    "gemm-f16": _case(gemm, f16, f16, f32, (128, 64, 64), forms=["a=f16,K,128B b=f16,MN,128B"]),
    "gemm-bf16-m64": _case(
        gemm, bfloat16, bfloat16, f32, (64, 32, 32), ta=True, tb=True,
        forms=["m=64 a=bf16,MN,128B b=bf16,K,64B"],
    ),
    "gemm-f16-sums": _case(gemm, f16, f16, f16, (128, 16, 16), forms=["MN,32B d=f16"]),
    "gemm-tf32": _case(gemm, f32, f32, f32, (128, 32, 32), tb=True, forms=["kind::tf32"]),
    "gemm-fp8": _case(gemm, e4m3, e5m2, f32, (128, 64, 64), forms=["a=e4m3,K,64B b=e5m2,"]),
    "gemm-pair": _case(gemm, f16, f16, f32, (256, 128, 64), num_ctas=2, forms=["m=256"]),
    "gemm-pair-fp8": _case(
        gemm, e4m3, e4m3, f32, (256, 128, 64), ta=True, num_ctas=2,
        forms=["::2.kind::f8f6f4 m=256 a=e4m3,MN"],
    ),
    "gemm-pair-tf32": _case(
        gemm, f32, f32, f32, (256, 128, 32), tb=True, num_ctas=2, forms=["::2.kind::tf32 m=256"]
    ),
    "tma-gemm": _case(tma_gemm, bfloat16, (128, 128, 64), tb=True, forms=["b=bf16,K,128B"]),
    "tma-gemm-fp8": _case(tma_gemm, e4m3, (128, 64, 64), ta=True, forms=["a=e4m3,MN,128B"]),
    "specialised-gemm": _case(
        tma_gemm, f16, (128, 128, 64), specialize=True, forms=["setmaxnreg", "kind::f16"]
    ),
    "attention": _case(attention, 64, forms=["m=64 a=f16,tensor"]),
    "specialised-attention": _case(
        attention, 128, specialize=True, forms=["setmaxnreg", "m=128 a=f16,tensor"]
    ),
    "mxfp8": _case(scaled_gemm, "e4m3", "e5m2", forms=["kind::mxf8f6f4"]),
    "mxfp4-by-mxfp8": _case(scaled_gemm, "e2m1", "e4m3", n=64, forms=["a=e2m1,K,128B b=e4m3"]),
    "tma-mxfp4": _case(scaled_tma_gemm, "e2m1", "e2m1", n=256, forms=["kind::mxf4", "warpx4"]),
    "tma-nvfp4": _case(scaled_tma_gemm, "e2m1", "e2m1", block=16, forms=["scale=ue4m3"]),
    "specialised-mxfp8-by-mxfp4": _case(
        scaled_tma_gemm, "e4m3", "e2m1", specialize=True, forms=["setmaxnreg", "type=b4x16_p64"]
    ),
    "gather-scatter": _case(gathered_gemm, forms=["gather4", "scatter4"]),
    "shapes-64-256": _case(round_trip, f32, 128, 1, "16x64b", "16x256b", forms=["16x64b"]),
    "shapes-128-32": _case(round_trip, f32, 128, 1, "16x128b", "32x32b", forms=["16x128b"]),
    "shapes-unpacked": _case(
        round_trip, f16, 64, 2, "16x256b", "32x32b", forms=["unpack::16b", "16x32bx2"]
    ),
    "copied-accumulator": _case(copy_and_accumulate, 64, forms=["tcgen05.cp", "a=f16,tensor"]),
    "pair-256": _case(pair_gemm, 256, forms=["::2.kind::f16 m=256"]),
    "pair-128": _case(pair_gemm, 128, forms=["::2.kind::f16 m=128"]),
    "cute-tf32-transposed": _case(
        cute, "tf32_transposed", (64, 32, 16), f32, f32, weights=-1,
        forms=["a=-tf32,MN,128B_atom32B"],
    ),
    "cute-pair-unswizzled": _case(
        cute, "pair_unswizzled", (128, 96, 32), f16, f16, f16, weights=np.repeat([0.5, 1], 16),
        forms=["m=128 a=f16,MN,none b=f16,K,none d=f16,scaled", "pack::16b"],
    ),
    "cute-pair-copied-a": _case(
        cute, "pair_copied_a", (256, 64, 64), u8, s8, s32, forms=["m=256 a=u8,tensor b=s8,MN,32B"]
    ),
    "cute-unswizzled": _case(
        cute, "unswizzled", (128, 48, 32), bfloat16, bfloat16, forms=["b=bf16,MN,none"]
    ),
    "cute-bytes-unswizzled": _case(
        cute, "bytes_unswizzled", (128, 48, 64), s8, u8, s32, forms=["a=s8,K,64B b=u8,MN,none"]
    ),
    "cute-pair-nvfp4": _case(
        cute, "pair_nvfp4", (256, 128, 128), e2m1, e2m1, block=16, forms=["m=256 a=e2m1"]
    ),
    "gluon-pairs": _case(packed_floats, False, forms=["add.f32x2", "sub.f32x2", "mul.f32x2"]),
    "cuda-pairs": _case(packed_floats, True, forms=["add.rm.f32x2", "mul.rn.f32x2"]),
    "cute-pair-mxfp8": _case(
        cute, "pair_mxfp8", (256, 128, 128), e5m2, e4m3, block=32, forms=["m=256 a=e5m2,MN"]
    ),
    "cute-pair-mxfp4": _case(
        cute, "pair_mxfp4", (256, 128, 128), e2m1, e2m1, block=32, forms=["::2.kind::mxf4."]
    ),
    "cute-pair-short-powers": _case(
        cute, "pair_short_powers", (256, 128, 64), e2m1, e2m1, block=16, forms=["scale=ue8m0"]
    ),
    "cute-short-powers": _case(
        cute, "short_powers", (128, 128, 64), e2m1, e2m1, block=16, forms=["scale=ue8m0"]
    ),
    "microscaling-casts": _case(microscaling_casts, forms=["e2m1x2.f32", "rp.satfinite.ue8m0x2"]),
    "steal-ctas": _case(steal, "steal_ctas", 1, forms=["get_first_ctaid::z"]),
    "steal-clusters": _case(steal, "steal_clusters", (2, 2), forms=["get_first_ctaid.v4"]),
}  # fmt: skip

CASES["pair-load"] = _case(signals, "pair_load", forms=["cp.async.bulk.tensor.2d.cta_group::2"])
CASES["remote-arrivals"] = _case(
    remote_arrivals, forms=["arrive.expect_tx.shared::cluster", "arrive.release.cluster"]
)
CASES["shared-release"] = _case(signals, "shared_release", forms=["::1.mbarrier", "multicast"])

# With the cases above, these give each operand every type and layout that gpuc can choose.
for _placed in [
    (bfloat16, "K,64B", bfloat16, "K,32B"),
    (f16, "MN,64B", f16, "K,64B"),
    (f32, "K,64B", f32, "K,32B"),
    (f32, "K,32B", f32, "K,64B"),
    (f32, "tensor", f32, "K,128B"),
    (e5m2, "K,128B", e4m3, "K,128B"),
    (e5m2, "K,32B", e5m2, "K,64B"),
    (e4m3, "MN,64B", e4m3, "K,32B"),
    (e4m3, "tensor", e4m3, "MN,128B"),
]:
    _name = "-".join(x if isinstance(x, str) else np.dtype(x).name for x in _placed)
    CASES[f"placed-{_name}"] = _case(
        placed_gemm, *_placed, forms=[f",{_placed[1]} b=", f",{_placed[3]} d="]
    )

# These encode their own descriptors, so they witness nothing. They keep every rule of strict mode.
PIPELINES = {
    "pipeline": _case(pipeline, "single", forms=["cta_group::1.kind::f16"]),
    "pair-pipeline": _case(pipeline, "pair", forms=["cta_group::2.kind::f16"]),
}
