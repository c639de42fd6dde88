"""`ops.linear_attention`, beside a fused Triton kernel and `torch.compile`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernel import Case, Launch, Peer, Shape, timed
from ..operands import BF16, F32, Operand, Values
from ..targets import Target
from ..triton_call import TritonCall
from .base import Op

SIZE, CHUNK = 128, 64
SCALE = SIZE**-0.5
# Columns of the state, warps and stages. The static figures are those of the first.
TRITON_CONFIGURATIONS = ((128, 8, 2), (64, 4, 3), (64, 4, 2), (32, 4, 3))
_MOST_CHECKED_TOKENS = 1 << 15


def recur(q: Values, k: Values, v: Values, log_decay: Values) -> Values:
    """One head, a token at a time."""
    state, o = np.zeros((k.shape[1], v.shape[1])), np.empty(v.shape)
    for t, decay in enumerate(np.exp(log_decay)):
        state = decay * state + np.outer(k[t], v[t])
        o[t] = q[t] @ state
    return o


def attend(q: Any, k: Any, v: Any, log_decay: Any = None) -> Any:
    """The chunked formula in PyTorch, for whole chunks, with no loop over them."""
    q, k, v = (x.unflatten(2, (-1, CHUNK)) for x in (q, k, v))
    if log_decay is None:
        added = (k.mT @ v).float()
        o = (q @ k.mT).tril() @ v + q @ (added.cumsum(2) - added).to(q.dtype)
    else:
        fade = log_decay.unflatten(2, (-1, CHUNK)).cumsum(-1)[..., None]
        last = fade[..., -1:, :]
        added = k.mT @ (v * (last - fade).exp()).to(v.dtype)
        ends = last[..., 0].cumsum(2)
        carry = (ends - last[..., 0] - ends.mT).exp().tril(-1).to(q.dtype)
        states = (carry @ added.flatten(3)).view(added.shape)
        o = (q @ k.mT * (fade - fade.mT).exp()).tril().to(v.dtype) @ v + q @ states * fade.exp()
    return (o * SCALE).to(v.dtype).flatten(2, 3)


@dataclass(frozen=True)
class LinearAttention(Op):
    """Shapes are (batch, heads, tokens). Moving the operands takes longer than the products."""

    op = "linear_attention"
    unit = "TB/s"
    decays: bool = False

    @property
    def name(self) -> str:
        return "ops.linear_attention" + "-decay" * self.decays

    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        batch, heads, tokens = shape
        inputs = [Operand.random(name, BF16, (*shape, SIZE), rng) for name in "qkv"]
        log_decay = Operand.given("log_decay", F32, rng.random(shape) * self.decays / -16)
        count = min(max(_MOST_CHECKED_TOKENS // tokens, 1), batch * heads)
        sample = np.divmod(rng.permutation(batch * heads)[:count], heads)
        parts = zip(*(each.part(sample) for each in (*inputs, log_decay)), strict=True)
        o = SCALE * np.stack([recur(*head) for head in parts])
        # Scores, states and decayed values are rounded to bf16, with independent errors.
        slack = 4 * BF16.roundoff * np.sqrt((o * o).mean(-1, keepdims=True))
        output = Operand.output("o", BF16, o, slack, (*shape, SIZE), sample)
        return [*inputs, output, *[log_decay] * self.decays]

    def work(self, shape: Shape) -> int:
        return math.prod(shape) * (4 * SIZE * BF16.size + self.decays * F32.size)

    def cases(self) -> Sequence[Case]:
        return [
            Case((2, 2, 203), sm_limit=3),
            Case((1, 1, 1)),
            Case((1, 1, 2100)),
            Case((5, 32, 1001), hardware_only=True),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        compiled = Peer("torch.compile", "chunked", self._torch)
        return () if emulated else [compiled, *self.triton_peers()]

    def triton_configurations(self) -> Sequence[Any]:
        return TRITON_CONFIGURATIONS

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        from .triton_linear_attention import calls

        return calls(configuration, target, SCALE, *arrays)

    def _torch(self, q: Any, k: Any, v: Any, _: Any, *log_decay: Any) -> Launch:
        import torch

        compiled = torch.compile(attend, fullgraph=True)
        return lambda: {"o": compiled(q, k, v, *log_decay)}


TARGETS = [
    Target(
        "ops.linear_attention",
        [
            timed(LinearAttention(decays), shape)
            for decays in (False, True)
            for shape in ((8, 32, 4096), (1, 32, 16384), (1, 8, 65536))
        ],
        peers=("Triton", "torch.compile"),
    )
]
