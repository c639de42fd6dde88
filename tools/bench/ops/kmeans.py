"""`ops.kmeans_assign`, beside a fused Triton kernel and `torch.compile`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernel import Case, Launch, Peer, Shape, timed
from ..operands import BF16, I32, Operand, spread
from ..targets import Target
from ..triton_call import TritonCall
from .base import Op

# Points, centres, warps and stages. The static figures are those of the first.
TRITON_CONFIGURATIONS = ((128, 128, 8, 2), (128, 64, 4, 3), (128, 128, 4, 2), (256, 64, 8, 3))
_MOST_CHECKED = 4096


def assign(points: Any, centres: Any) -> Any:
    """The plain formula in PyTorch."""
    return (centres.float().square().sum(1) / 2 - points @ centres.T).argmin(1)


@dataclass(frozen=True)
class KMeans(Op):
    """Shapes are (points, centres)."""

    op = "kmeans_assign"
    features: int

    @property
    def name(self) -> str:
        return f"ops.kmeans_assign-{self.features}"

    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        n, k = shape
        centres = Operand.random("centres", BF16, (k, self.features), rng)
        c = centres.values()
        # In clusters, so that a peer which rounds its products finds the same centres.
        values = rng.standard_normal((n, self.features), np.float32) / 2
        values += c.astype(np.float32)[rng.integers(k, size=n)]
        points = Operand.given("points", BF16, values)
        rows = spread(n, max(n // _MOST_CHECKED, 1), rng)
        nearest = ((c * c).sum(1) / 2 - points.part(rows) @ c.T).argmin(1)
        return [points, centres, Operand.output("labels", I32, 1.0 * nearest, 0, (n,), rows)]

    def work(self, shape: Shape) -> int:
        return 2 * shape[0] * shape[1] * self.features

    def cases(self) -> Sequence[Case]:
        return [
            Case((555, 410), sm_limit=2),
            Case((1, 1)),
            Case((70_001, 1000), hardware_only=True),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        compiled = Peer("torch.compile", "argmin", self._torch)
        return () if emulated else [compiled, *self.triton_peers()]

    def triton_configurations(self) -> Sequence[Any]:
        return TRITON_CONFIGURATIONS

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        from .triton_kmeans import calls

        return calls(configuration, *arrays)

    def _torch(self, points: Any, centres: Any, _: Any) -> Launch:
        import torch

        compiled = torch.compile(assign, fullgraph=True)
        return lambda: {"labels": compiled(points, centres)}


TARGETS = [
    Target(
        "ops.kmeans_assign",
        [timed(KMeans(features), (1 << 20, 4096)) for features in (64, 128, 256)],
        peers=("Triton", "torch.compile"),
    )
]
