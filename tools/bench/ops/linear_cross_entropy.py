"""`ops.linear_cross_entropy`, beside a fused Triton kernel and `torch.compile`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernel import Case, Launch, Peer, Shape, timed
from ..operands import BF16, F32, I32, Operand, spread
from ..targets import Target
from ..triton_call import TritonCall
from .base import Op

# Tokens, classes, warps and stages. The static figures are those of the first.
TRITON_CONFIGURATIONS = ((128, 256, 8, 3), (128, 256, 8, 4), (128, 128, 4, 3), (64, 256, 4, 4))
_MOST_EXACT_LOGITS = 1 << 24
_CLASSES_AT_ONCE = 4096


def cross_entropy(x: Any, weight: Any, labels: Any) -> Any:
    """The plain formula in PyTorch."""
    from torch.nn import functional

    return functional.cross_entropy((x @ weight.T).float(), labels.long(), reduction="none")


@dataclass(frozen=True)
class LinearCrossEntropy(Op):
    """Shapes are (tokens, classes, hidden)."""

    op = "linear_cross_entropy"

    @property
    def name(self) -> str:
        return "ops.linear_cross_entropy"

    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        tokens, classes, hidden = shape
        values = rng.standard_normal((tokens, hidden), np.float32) / max(hidden, 1) ** 0.5
        x = Operand.given("x", BF16, values)
        weight = Operand.random("weight", BF16, (classes, hidden), rng)
        labels = np.where(rng.random(tokens) < 0.1, -100, rng.integers(classes, size=tokens))

        is_large = tokens * classes > _MOST_EXACT_LOGITS or classes > _CLASSES_AT_ONCE
        rows = spread(tokens, max(tokens // 128, 1) if is_large else 1, rng)
        own, wanted = x.part(rows), labels[rows]
        starts = range(0, classes, _CLASSES_AT_ONCE)
        z = np.hstack([own @ weight.part(slice(j, j + _CLASSES_AT_ONCE)).T for j in starts])
        picked = z[np.arange(len(rows)), np.maximum(wanted, 0)]
        loss = np.where(wanted < 0, 0, np.log(np.exp(z).sum(1)) - picked)
        # The timed sizes also judge PyTorch, which rounds logits of about 1 to bf16.
        slack = BF16.roundoff if is_large else 1e-4
        return [
            *(x, weight, Operand.given("labels", I32, labels)),
            Operand.output("loss", F32, loss, slack, (tokens,), rows),
        ]

    def work(self, shape: Shape) -> int:
        return 2 * shape[0] * shape[1] * shape[2]

    def cases(self) -> Sequence[Case]:
        return [
            Case((140, 601, 200), sm_limit=2),
            Case((1, 1, 8)),
            Case((1300, 4001, 328), hardware_only=True),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        compiled = Peer("torch.compile", "cross_entropy", self._torch)
        return () if emulated else [compiled, *self.triton_peers()]

    def triton_configurations(self) -> Sequence[Any]:
        return TRITON_CONFIGURATIONS

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        from .triton_linear_cross_entropy import calls

        return calls(configuration, *arrays)

    def _torch(self, *tensors: Any) -> Launch:
        import torch

        compiled = torch.compile(cross_entropy, fullgraph=True)
        return lambda: {"loss": compiled(*tensors[:3])}


TARGETS = [
    Target(
        "ops.linear_cross_entropy",
        [timed(LinearCrossEntropy(), (tokens, 128256, 4096)) for tokens in (64, 1024, 8192)],
        peers=("Triton", "torch.compile"),
    )
]
