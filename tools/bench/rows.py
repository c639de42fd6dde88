"""What is tested and what is timed. A new kernel or size is one more entry."""

import itertools

from . import llama, ops, streaming
from .attention import Attention, AttentionBackward, VarlenAttention
from .gemm import LLAMA3_8B_WEIGHTS, LLAMA3_70B_WEIGHTS, Gemm
from .gemm_scaled import MXFP4, MXFP8, NVFP4
from .gemm_variants import Fp8Gemm, Int8Gemm, SplitKGemm
from .kernel import BLACKWELL, HOPPER, Kernel, Row, Shape, timed
from .operands import BF16, F16
from .targets import Target

GEMM = Gemm(example="gemm.mlir")
GEMM_NT = Gemm(order="nt", example="gemm_nt.mlir")


_LARGE_GEMMS = [
    *(timed(GEMM, (size, size, size)) for size in (4096, 8192)),
    # Llama-3 8B and 70B, with the weights as PyTorch stores them.
    *(
        timed(GEMM_NT, (tokens, *weights), without=["Triton"])
        for weights in LLAMA3_8B_WEIGHTS + LLAMA3_70B_WEIGHTS
        for tokens in (2048, 8192)
    ),
]


def _heads(length: int, width: int = 128) -> Shape:
    """Always 16,384 tokens, and 2,048 elements in all heads together."""
    return 16384 // length, 2048 // width, length


_MASKS = (False, True)
_ATTENTION = [timed(Attention(128, c), _heads(n)) for n in (4096, 8192, 16384) for c in _MASKS]
_VARLEN = [timed(VarlenAttention(128, causal), _heads(4096)) for causal in _MASKS]
_BACKWARD = [timed(AttentionBackward(128, causal), _heads(4096)) for causal in _MASKS]
_STREAMING = [timed(kernel, kernel.timed_shape) for kernel in streaming.KERNELS]
_SCALED = [timed(kernel, (n, n, n)) for kernel in (MXFP8, MXFP4, NVFP4) for n in (4096, 8192)]

# torch.compile takes its time.
_LLAMA = Row(llama.LLAMA3_8B, llama.LLAMA3_8B.cases(), timed=True, limit_s=300)

_OPS = [row for target in ops.TARGETS for row in target.rows]

_ON_BOTH = [
    Target("GEMM against cuBLAS", _LARGE_GEMMS, ["cuBLAS"], worst=0.95, mean=1.0),
    Target("attention against the faster of cuDNN and Triton", _ATTENTION, ["cuDNN", "Triton"]),
    Target("variable length against dense", _VARLEN, baselines=_ATTENTION[:2], worst=0.9),
    Target("backward against cuDNN", _BACKWARD, ["cuDNN"], worst=0.9),
    Target("memory-bound against a copy", _STREAMING, ["copy"], worst=0.9),
    Target(
        "memory-bound against Triton",
        [row for row, k in zip(_STREAMING, streaming.KERNELS, strict=True) if k.has_triton_peer],
        ["Triton"],
    ),
    *ops.TARGETS,
]
# For an H100, and for a B200.
TARGETS = {
    HOPPER: _ON_BOTH,
    BLACKWELL: [
        *_ON_BOTH,
        Target("block-scaled GEMM against cuBLAS", _SCALED, ["cuBLAS"], worst=0.95),
    ],
}

# The rows of the targets come first, in case the budget runs out.
BENCHMARKS = [*_LARGE_GEMMS, *_ATTENTION, *_VARLEN, *_BACKWARD, *_STREAMING, *_OPS, *_SCALED]
BENCHMARKS += [_LLAMA] + [
    timed(kernel, shape)
    for kernel, shape in [
        *((Attention(w, causal), _heads(8192, w)) for w in (64, 256) for causal in _MASKS),
        (Fp8Gemm(), (8192, 8192, 8192)),
        (Fp8Gemm(fast=True), (8192, 8192, 8192)),
        (Int8Gemm(), (8192, 8192, 8192)),
        (SplitKGemm(), (512, 512, 32768)),
        (SplitKGemm(), (128, 4096, 14336)),
        (GEMM_NT, (4096, 4096, 4096)),
        (Gemm(F16), (4096, 4096, 4096)),
        (Gemm(tile=(128, 128, 64)), (4096, 4096, 4096)),
        (Gemm(tile=(128, 176, 64), order="nt"), (4096, 4096, 4096)),
        (GEMM, (2048, 2048, 2048)),
        (GEMM, (4099, 4104, 4040)),
        (GEMM, (8192, 8192, 512)),
        (GEMM_NT, (128, 8192, 8192)),
        (GEMM, (512, 512, 512)),
        (Gemm(tile=(64, 64, 32)), (512, 512, 512)),
    ]
]

_GEMM_MATRIX = [
    Gemm(element, tile, order)
    for element, tile, order in itertools.product(
        (BF16, F16),
        ((128, 256, 64), (128, 128, 64), (64, 64, 32), (128, 176, 64)),
        ("nn", "nt", "tn", "tt"),
    )
]

BENCHMARKED: list[Kernel] = list(dict.fromkeys(row.kernel for row in BENCHMARKS))
KERNELS: list[Kernel] = list(dict.fromkeys([*BENCHMARKED, *_GEMM_MATRIX, llama.SMALL]))
TESTS = [Row(kernel, kernel.cases()) for kernel in KERNELS]
