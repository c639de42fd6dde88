"""The block-scaled GEMM examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .gemm import MAX_EXACT_WORK, Gemm
from .kernel import Case, Launch, Peer, Shape, is_on_blackwell
from .operands import BF16, E4M3, E8M0, I8, Element, Operand, Values, spread

_E2M1_VALUES = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()


@dataclass(frozen=True)
class ScaledGemm(Gemm):
    """C = A B^T. An `element` of i8 stands for two 4-bit floats, and K counts those singly."""

    order: str = "nt"
    scale: Element = E8M0
    block: int = 32

    @property
    def result(self) -> Element:
        return BF16

    @property
    def _packing(self) -> int:
        return 2 if self.element == I8 else 1

    def _draw(
        self, name: str, rows: int, k: int, step: int, rng: np.random.Generator
    ) -> tuple[list[Operand], Any, Values]:
        """A matrix and its scales, a sample of its rows, and what those count as."""
        data = Operand.random(name, self.element, (rows, k // self._packing), rng)
        down, across = -(-rows // 128), -(-k // (4 * self.block))
        choices = [0.25, 0.5, 1] if self.scale == E8M0 else [0.25, 0.375, 0.625, 0.875]
        scales = rng.choice(np.array(choices, np.float32), (down * 128, across * 4))
        blocks = scales.reshape(down, 4, 32, across, 4).transpose(0, 3, 2, 1, 4)
        stored = Operand.given(f"{name}_scales", self.scale, blocks.reshape(down, across, 2, 256))

        sample = spread(rows, step, rng)
        values = data.part(sample)
        if self._packing == 2:
            codes = values.astype(np.int64)
            pairs = np.stack([codes & 15, codes >> 4 & 15], -1)
            values = _E2M1_VALUES[pairs.reshape(len(sample), k)]
        return [data, stored], sample, values * scales[sample].repeat(self.block, 1)[:, :k]

    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        m, n, k = shape
        step = 1 if self.work(shape) <= MAX_EXACT_WORK else 32
        a, rows, x = self._draw("a", m, k, step, rng)
        b, columns, y = self._draw("b", n, k, step, rng)
        sample = ... if step == 1 else np.ix_(rows, columns)
        # The slack of a plain GEMM is for elements whose mean square is 1.
        size = math.sqrt(np.square(x).mean() * np.square(y).mean()) if k else 0
        return [*a, *b, Operand.output("c", BF16, x @ y.T, size * self.slack(k), (m, n), sample)]

    def scalars(self, shape: Shape) -> Sequence[float]:
        return [1.0] if self.scale == E4M3 else []

    def aligned(self, m: int, n: int, k: int) -> Shape:
        return m, n + -n % 8, k + -k % (16 * self._packing)

    def cases(self) -> Sequence[Case]:
        """K fills whole bytes."""
        return [
            Case((m, n, k + k % self._packing), case.sm_limit, case.hardware_only)
            for case in super().cases()
            for m, n, k in [case.shape]
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return () if emulated else [Peer("cuBLAS", "torch._scaled_mm", self._scaled_mm)]

    def triton_configurations(self) -> tuple[()]:
        return ()

    def _scaled_mm(self, a: Any, a_scales: Any, b: Any, b_scales: Any, c: Any) -> Launch:
        import torch

        if not is_on_blackwell(c):
            raise NotImplementedError("cuBLAS takes block scales only on Blackwell")
        if self._packing == 2:
            a, b = a.view(torch.float4_e2m1fn_x2), b.view(torch.float4_e2m1fn_x2)
        scales = a_scales.flatten(), b_scales.flatten()
        return lambda: {"c": torch._scaled_mm(a, b.T, *scales, out_dtype=c.dtype)}


MXFP8 = ScaledGemm(E4M3, (128, 128, 128), example="gemm_mxfp8.mlir")
MXFP4 = ScaledGemm(I8, (128, 128, 256), example="gemm_mxfp4.mlir")
NVFP4 = ScaledGemm(I8, (128, 128, 256), example="gemm_nvfp4.mlir", scale=E4M3, block=16)
