"""What is tested and what is timed. A new kernel or size is one more entry."""

import itertools

from . import streaming
from .gemm import Gemm
from .kernel import Case, Kernel, Row
from .operands import BF16, F16

GEMM = Gemm(example="gemm.mlir")
GEMM_NT = Gemm(order="nt", example="gemm_nt.mlir")

BENCHMARKS = [
    Row(kernel, [Case(shape, hardware_only=True)], timed=True)
    for kernel, shape in [
        (GEMM, (4096, 4096, 4096)),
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
        *((kernel, kernel.timed_shape) for kernel in streaming.KERNELS),
        # Last, since its reference takes the host longest.
        (GEMM, (8192, 8192, 8192)),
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
KERNELS: list[Kernel] = list(dict.fromkeys([*BENCHMARKED, *_GEMM_MATRIX]))
TESTS = [Row(kernel, kernel.cases()) for kernel in KERNELS]
