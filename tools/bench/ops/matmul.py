"""`ops.matmul` as a linear layer, beside cuBLAS."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..gemm import LLAMA3_8B_WEIGHTS, LLAMA3_70B_WEIGHTS, Gemm
from ..kernel import Case, Shape, timed
from ..targets import Target
from .base import Op


@dataclass(frozen=True)
class Matmul(Op, Gemm):
    """Shapes are (M, N, K). The tile is that of the Triton peer."""

    op = "matmul"
    order: str = "nt"

    @property
    def name(self) -> str:
        return "ops.matmul"

    def call(self, shape: Shape, *arrays: Any) -> Sequence[object]:
        x, weights, y = arrays
        return x, weights.T, y

    def cases(self) -> Sequence[Case]:
        return [
            Case((139, 280, 200), sm_limit=2),
            Case((1, 8, 8)),
            Case((5, 72, 0)),
            # K is split.
            Case((13, 72, 4104)),
            Case((50, 136, 4104), sm_limit=2),
            Case((3001, 3000, 600), hardware_only=True),
            Case((100, 4104, 14344), hardware_only=True),
        ]


TARGETS = [
    Target(
        "ops.matmul",
        [
            timed(Matmul(), (tokens, *weights), without=["Triton"])
            for layers, counts in (
                (LLAMA3_8B_WEIGHTS, (1, 16, 64, 128, 512, 2048, 16384)),
                (LLAMA3_70B_WEIGHTS, (1, 256)),
            )
            for weights in layers
            for tokens in counts
        ],
        peers=("cuBLAS",),
    )
]
