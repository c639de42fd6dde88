"""The GEMM examples that have other types or split K."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .gemm import Gemm
from .kernel import Launch, Peer, Shape
from .operands import BF16, E4M3, I8, I32, Element

H100_SMS = 132


class _BesideCublas(Gemm):
    """It has no Triton peer."""

    def triton_configurations(self) -> tuple[()]:
        return ()


@dataclass(frozen=True)
class Fp8Gemm(_BesideCublas):
    element: Element = E4M3
    tile: tuple[int, int, int] = (128, 256, 128)
    order: str = "nt"
    example: str = "gemm_fp8.mlir"
    # Leaves the whole sum in the tensor cores, which keep 13 bits of it.
    fast: bool = False

    @property
    def name(self) -> str:
        return self.example + "@fast" * self.fast

    @property
    def program(self) -> str:
        return self.example

    @property
    def entry(self) -> str:
        return "gemm_fp8" + "_fast" * self.fast

    @property
    def result(self) -> Element:
        return BF16

    def scalars(self, shape: Shape) -> Sequence[float]:
        return [1.0]

    def slack(self, k: int) -> float:
        # Each product is cut off at 2^-13 of the largest term, which may be the sum so far. Those
        # errors have either sign; that of cutting the sum itself, once in 32 products, has one.
        run = k if self.fast else min(k, 128)
        each_run = (math.sqrt(run) + 4) * (4 * math.sqrt(run) + run / 8) * 2.0**-13
        return math.sqrt(k / max(run, 1)) * each_run + super().slack(k)

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return () if emulated else [Peer("cuBLAS", "torch._scaled_mm", self._cublas)]

    def _cublas(self, a: Any, b: Any, c: Any) -> Launch:
        import torch

        one = torch.ones((), device=c.device)
        options = {"out_dtype": c.dtype, "use_fast_accum": self.fast}
        return lambda: {"c": torch._scaled_mm(a, b.T, one, one, **options)}


@dataclass(frozen=True)
class Int8Gemm(_BesideCublas):
    element: Element = I8
    tile: tuple[int, int, int] = (128, 256, 128)
    order: str = "nt"
    example: str = "gemm_int8.mlir"

    @property
    def result(self) -> Element:
        return I32

    def slack(self, k: int) -> float:
        return 0

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return () if emulated else [Peer("cuBLAS", "torch._int_mm", self._cublas)]

    def _cublas(self, a: Any, b: Any, c: Any) -> Launch:
        import torch

        return functools.partial(torch._int_mm, a, b.T, out=c)


@dataclass(frozen=True)
class SplitKGemm(_BesideCublas):
    tile: tuple[int, int, int] = (128, 128, 64)
    example: str = "gemm_split_k.mlir"

    def scalars(self, shape: Shape) -> Sequence[float]:
        """As many parts as fill the SMs, if K has as many pairs of steps."""
        rows, columns, steps = (-(-e // t) for e, t in zip(shape, self.tile, strict=True))
        return [max(1, min(H100_SMS // (rows * columns), steps // 2))]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return () if emulated else [Peer("cuBLAS", "torch.mm", self._cublas)]
