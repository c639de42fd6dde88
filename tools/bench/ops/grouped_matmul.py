"""`ops.grouped_matmul`, beside `torch._grouped_mm` with index ops and a fused Triton kernel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..kernel import Case, Launch, Peer, Shape, timed
from ..operands import BF16, F32, I32, Operand, spread
from ..targets import Target
from ..triton_call import TritonCall
from .base import Op

# Rows, columns, depth, warps and stages. The static figures are those of the first.
TRITON_CONFIGURATIONS = (
    (128, 256, 64, 8, 4),
    (128, 128, 64, 4, 4),
    (64, 128, 64, 4, 4),
    (16, 128, 128, 4, 4),
)
_MOST_CHECKED = 512


@dataclass(frozen=True)
class GroupedMatmul(Op):
    """Shapes are (tokens, experts of a token, experts, n, k).

    A layer's first product gathers its rows from the tokens. The second scatters them, times their
    routing weights, to their token's places.
    """

    op = "grouped_matmul"
    form: Literal["plain", "gather", "scatter"]

    @property
    def name(self) -> str:
        return f"ops.grouped_matmul-{self.form}"

    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        tokens, chosen, experts, n, k = shape
        # Some experts are several times as popular as the mean, and every eighth gets nothing.
        scores = rng.gumbel(size=(tokens, experts)) + rng.standard_normal(experts) / 2
        scores[:, 1::8] = -np.inf
        choices = np.argsort(-scores)[:, :chosen].ravel()
        places = np.argsort(choices, kind="stable")
        rows = len(places)
        sources = places // chosen if self.form == "gather" else np.arange(rows)
        targets = places if self.form == "scatter" else np.arange(rows)

        x = Operand.random("x", BF16, (tokens if self.form == "gather" else rows, k), rng)
        w = Operand.random("w", BF16, (experts, k, n), rng)
        sample = spread(rows, max(rows // _MOST_CHECKED, 1), rng)
        expected = np.empty((len(sample), n))
        for expert in np.unique(owners := choices[places[sample]]):
            own = owners == expert
            expected[own] = x.part(sources[sample[own]]) @ w.part(expert)

        routing = []
        if self.form == "gather":
            routing = [Operand.given("sources", I32, sources)]
        elif self.form == "scatter":
            factors = Operand.given("factors", F32, rng.random(rows))
            routing = [Operand.given("targets", I32, targets), factors]
            expected *= factors.part(sample)[:, None]
        sizes = Operand.given("sizes", I32, np.bincount(choices, minlength=experts))
        slack = 2 * (k + 64) * math.sqrt(k) * F32.roundoff
        out = Operand.output("out", BF16, expected, slack, (rows, n), targets[sample])
        return [x, w, sizes, out, *routing]

    def call(self, shape: Shape, *arrays: Any) -> Sequence[object]:
        return [*arrays[:4], None, *arrays[4:]] if self.form == "scatter" else arrays

    def work(self, shape: Shape) -> int:
        tokens, chosen, _, n, k = shape
        return 2 * tokens * chosen * n * k

    def cases(self) -> Sequence[Case]:
        return [
            Case((150, 2, 4, 264, 136), sm_limit=2),
            Case((2, 2, 128, 8, 8)),
            Case((3001, 8, 128, 1000, 520), hardware_only=True),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        grouped = Peer("PyTorch", "torch._grouped_mm", self._torch)
        return () if emulated else [grouped, *self.triton_peers()]

    def triton_configurations(self) -> Sequence[Any]:
        return TRITON_CONFIGURATIONS

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        from .triton_grouped_matmul import call

        return [call(configuration, *self.call((), *arrays))]

    def _torch(self, x: Any, w: Any, sizes: Any, out: Any, *routing: Any) -> Launch:
        import torch

        ends = sizes.cumsum(0, dtype=torch.int32)
        if self.form == "plain":
            return lambda: {"out": torch._grouped_mm(x, w, ends)}
        places = routing[0].long()
        if self.form == "gather":
            return lambda: {"out": torch._grouped_mm(x[places], w, ends)}

        # One pass over the products, which reads them in the order of their targets.
        rows = places.argsort()
        route = torch.compile(lambda y: (y[rows] * routing[1][rows, None]).to(out.dtype))
        return lambda: {"out": route(torch._grouped_mm(x, w, ends))}


# The layers of Qwen3-30B-A3B, which sends each token to 8 of 128 experts.
_UP, _DOWN = (8, 128, 1536, 2048), (8, 128, 2048, 768)
TARGETS = [
    Target(
        "ops.grouped_matmul",
        [
            timed(kernel, (tokens, *layer))
            for kernel, layer in (
                (GroupedMatmul("plain"), _UP),
                (GroupedMatmul("gather"), _UP),
                (GroupedMatmul("scatter"), _DOWN),
            )
            for tokens in (64, 8192)
        ],
        peers=("Triton", "PyTorch"),
    )
]
