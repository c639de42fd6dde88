"""`ops.scaled_matmul` on the layers of DeepSeek-V3, beside cuBLAS and Triton."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..gemm import MAX_EXACT_WORK
from ..gemm_variants import Fp8Gemm
from ..kernel import Case, Launch, Peer, Shape, timed
from ..operands import BF16, E4M3, F32, Operand, spread
from ..targets import Target
from ..triton_call import TritonCall
from .base import Op

BLOCK = 128
# Rows, columns, warps and stages. The static figures are those of the first.
TRITON_CONFIGURATIONS = ((128, 128, 8, 4), (64, 128, 4, 4), (64, 64, 4, 6), (16, 32, 4, 8))


@dataclass(frozen=True)
class ScaledMatmul(Op):
    """Shapes are (M, N, K). The scales lie as cuBLAS needs them, so M is a multiple of 4."""

    op = "scaled_matmul"

    @property
    def name(self) -> str:
        return "ops.scaled_matmul"

    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        m, n, k = shape
        blocks = -(-k // BLOCK)
        a, b = Operand.random("a", E4M3, (m, k), rng), Operand.random("b", E4M3, (n, k), rng)
        a_scales = Operand.given("a_scales", F32, rng.uniform(0.25, 1, (blocks, m)))
        b_scales = Operand.given("b_scales", F32, rng.uniform(0.25, 1, (-(-n // BLOCK), blocks)))

        step = 1 if self.work(shape) <= MAX_EXACT_WORK else 32
        rows, columns = spread(m, step, rng), spread(n, step, rng)
        x = a.part(rows) * a_scales.values().T[rows].repeat(BLOCK, 1)[:, :k]
        w = b.part(columns) * b_scales.values()[columns // BLOCK].repeat(BLOCK, 1)[:, :k]
        sample = np.ix_(rows, columns)
        out = Operand.output("out", BF16, x @ w.T, Fp8Gemm().slack(k), (m, n), sample)
        return [a, a_scales, b, b_scales, out]

    def call(self, shape: Shape, *arrays: Any) -> Sequence[Any]:
        a, a_scales, b, b_scales, out = arrays
        return a, b.T, a_scales.T, b_scales.T, out

    def work(self, shape: Shape) -> int:
        m, n, k = shape
        return 2 * m * n * k

    def cases(self) -> Sequence[Case]:
        return [
            Case((140, 280, 336), sm_limit=2),
            Case((4, 8, 16)),
            # K is split.
            Case((12, 136, 7184)),
            Case((52, 136, 7184), sm_limit=2),
            Case((3004, 3000, 656), hardware_only=True),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        cublas = Peer("cuBLAS", "torch._scaled_mm", self._scaled_mm)
        return () if emulated else [cublas, *self.triton_peers()]

    def triton_configurations(self) -> Sequence[Any]:
        return TRITON_CONFIGURATIONS

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        from .triton_scaled_matmul import call

        return [call(configuration, *arrays)]

    def _scaled_mm(self, *arrays: Any) -> Launch:
        import torch

        a, b, a_scales, b_scales, out = self.call((), *arrays)
        return lambda: {"out": torch._scaled_mm(a, b, a_scales, b_scales, out_dtype=out.dtype)}


TARGETS = [
    Target(
        "ops.scaled_matmul",
        [
            timed(ScaledMatmul(), (tokens, features, 7168))
            for features in (4096, 18432)
            for tokens in (16, 64, 128, 1024, 4096)
        ],
        peers=("cuBLAS", "Triton"),
    )
]
