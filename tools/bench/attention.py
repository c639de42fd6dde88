"""The attention examples: forward, variable length and backward."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .attention_formula import Formula
from .kernel import EXAMPLES, Case, Kernel, Launch, Peer, Shape
from .operands import BF16, F32, I32, Operand, Values, spread
from .triton_call import TritonCall

Rng = np.random.Generator

# Above this many scores, only a sample of the rows is compared.
MAX_EXACT_SCORES = 1 << 25


@dataclass(frozen=True)
class TritonConfiguration:
    queries: int
    keys: int
    stages: int
    warps: int

    def __str__(self) -> str:
        return f"{self.queries}x{self.keys}, {self.stages} stages, {self.warps} warps"


# By the width of a head. The first of each gives the static figures.
TRITON_CONFIGURATIONS = {
    64: (TritonConfiguration(128, 128, 3, 8), TritonConfiguration(128, 64, 3, 4)),
    128: (
        TritonConfiguration(128, 128, 2, 8),
        TritonConfiguration(128, 128, 3, 8),
        TritonConfiguration(128, 64, 3, 8),
    ),
    256: (TritonConfiguration(128, 64, 2, 8),),
}


@dataclass(frozen=True)
class Attention(Kernel):
    """Shapes are (batch, heads, length), and may end with the heads of k and v."""

    width: int = 128
    causal: bool = False

    @property
    def program(self) -> str:
        return "attention.mlir" if self.width == 128 else f"attention_{self.width}.mlir"

    @property
    def entry(self) -> str:
        return "causal_" * self.causal + "attention"

    @property
    def name(self) -> str:
        return self.program + "@causal" * self.causal

    @property
    def scale(self) -> float:
        return float(np.float32(self.width**-0.5))

    @property
    def formula(self) -> Formula:
        return Formula(self.scale, self.causal)

    def source(self, target: str) -> str:
        return (EXAMPLES / self.program).read_text()

    def scalars(self, shape: Shape) -> Sequence[float]:
        return [self.scale]

    def work(self, shape: Shape) -> int:
        batch, heads, length = shape[:3]
        return 4 * batch * heads * self.formula.count_scores(length) * self.width

    def cases(self) -> Sequence[Case]:
        return [
            Case((1, 1, 1)),
            # Grouped heads, ragged tiles, and rings whose position carries from tile to tile.
            Case((1, 2, 395, 1), sm_limit=2),
            # Several tiles for every SM.
            Case((3, 16, 801, 4), hardware_only=True),
        ]

    def _inputs(self, outer: Shape, key_outer: Shape, rng: Rng) -> list[Operand]:
        shapes = {"q": outer, "k": key_outer, "v": key_outer}
        return [Operand.random(n, BF16, (*s, self.width), rng) for n, s in shapes.items()]

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        batch, heads, length, key_heads = (*shape, shape[1])[:4]
        q, k, v = self._inputs((batch, heads, length), (batch, key_heads, length), rng)
        rows = spread(length, 1 if batch * heads * length**2 <= MAX_EXACT_SCORES else 128, rng)
        o, slack = np.empty((2, batch, heads, len(rows), self.width))
        lse = np.empty(o.shape[:-1])
        for b, h in np.ndindex(batch, heads):
            group = (b, h * key_heads // heads)
            o[b, h], slack[b, h], lse[b, h] = self.formula.forward(
                q.part((b, h, rows)), k.part(group), v.part(group), rows
            )
        sample = np.s_[:, :, rows]
        return [
            *(q, k, v),
            Operand.output("o", BF16, o, slack, q.shape, sample),
            Operand.output("lse", F32, lse, self.formula.lse_slack, q.shape[:-1], sample),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        if emulated:
            return ()
        return [Peer("cuDNN", "scaled_dot_product_attention", self._cudnn), *self.triton_peers()]

    def triton_configurations(self) -> Sequence[TritonConfiguration]:
        return TRITON_CONFIGURATIONS[self.width]

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        from . import triton_attention

        return [triton_attention.call(self, configuration, *arrays)]

    def _attend_with_cudnn(self, q: Any, k: Any, v: Any) -> Any:
        from torch.nn.attention import SDPBackend, sdpa_kernel
        from torch.nn.functional import scaled_dot_product_attention

        # With this backend alone, PyTorch raises an error rather than take another.
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return scaled_dot_product_attention(q, k, v, is_causal=self.causal, scale=self.scale)

    def _cudnn(self, *tensors: Any) -> Launch:
        return lambda: {"o": self._attend_with_cudnn(*tensors[:3])}


class VarlenAttention(Attention):
    """Shapes are (sequences, heads, mean length). Lengths are from half to 1.5 times the mean."""

    @property
    def program(self) -> str:
        return "attention_varlen.mlir"

    @property
    def entry(self) -> str:
        return super().entry + "_varlen"

    @staticmethod
    def lengths(shape: Shape) -> list[int]:
        """Evenly spaced, long and short ones in turn."""
        count, _, mean = shape[:3]
        ranks = [count - 1 - i // 2 if i % 2 else i // 2 for i in range(count)]
        return [math.ceil(mean * (0.5 + (rank + 0.49) / count)) for rank in ranks]

    def work(self, shape: Shape) -> int:
        return sum(Attention.work(self, (1, shape[1], n)) for n in self.lengths(shape))

    def cases(self) -> Sequence[Case]:
        return [
            Case((1, 1, 1)),
            Case((3, 2, 130, 1), sm_limit=2),
            Case((9, 8, 601, 2), hardware_only=True),
        ]

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        _, heads, _, key_heads = (*shape, shape[1])[:4]
        lengths = self.lengths(shape)
        starts = np.cumsum([0, *lengths])
        tokens = int(starts[-1])
        q, k, v = self._inputs((heads, tokens), (key_heads, tokens), rng)
        is_small = heads * sum(n**2 for n in lengths) <= MAX_EXACT_SCORES
        rows = spread(tokens, 1 if is_small else 128, rng)
        o, slack = np.empty((2, heads, len(rows), self.width))
        lse = np.empty(o.shape[:-1])
        for h, s in np.ndindex(heads, len(lengths)):
            own = (starts[s] <= rows) & (rows < starts[s + 1])
            keys = np.s_[h * key_heads // heads, starts[s] : starts[s + 1]]
            o[h, own], slack[h, own], lse[h, own] = self.formula.forward(
                q.part((h, rows[own])), k.part(keys), v.part(keys), rows[own] - starts[s]
            )
        sample = np.s_[:, rows]
        return [
            *(q, k, v),
            Operand.output("o", BF16, o, slack, q.shape, sample),
            Operand.output("lse", F32, lse, self.formula.lse_slack, q.shape[:-1], sample),
            *(Operand.given(name, I32, starts) for name in ("query_starts", "key_starts")),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return ()

    def triton_configurations(self) -> tuple[()]:
        return ()


class AttentionBackward(Attention):
    """Shapes are (batch, heads, length)."""

    @property
    def program(self) -> str:
        return "attention_backward.mlir"

    @property
    def entry(self) -> str:
        return super().entry + "_backward"

    def work(self, shape: Shape) -> int:
        """Five products, where the forward pass has two."""
        return super().work(shape) * 5 // 2

    def cases(self) -> Sequence[Case]:
        return [
            Case((1, 1, 1)),
            Case((1, 2, 203), sm_limit=2),
            Case((3, 16, 523), hardware_only=True),
        ]

    def _head(self, length: int, rng: Rng) -> list[Values]:
        """The six inputs of one head, and then each of its gradients with its slack."""
        shape = (length, self.width)
        q, k, v, do = (Operand.random("", BF16, shape, rng).values() for _ in range(4))
        o, _, lse = self.formula.forward(q, k, v)
        o = Operand.given("", BF16, o).values()
        return [q, k, v, o, do, lse, *self.formula.backward(q, k, v, o, do)]

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        return self._operands(shape[:2], shape[2:], rng)

    def _operands(self, outer: Shape, lengths: Sequence[int], rng: Rng) -> list[Operand]:
        """For heads of the shape `outer`, each of which has sequences of these lengths."""

        def head() -> list[Values]:
            sequences = [self._head(length, rng) for length in lengths]
            return [np.concatenate(parts) for parts in zip(*sequences, strict=True)]

        # Any gradient needs all the scores of its head, so a large problem repeats one head.
        is_small = math.prod(outer) * sum(n**2 for n in lengths) <= MAX_EXACT_SCORES
        distinct = outer if is_small else (1,) * len(outer)
        columns = zip(*(head() for _ in np.ndindex(distinct)), strict=True)
        arrays = [
            np.broadcast_to(np.reshape(c, distinct + c[0].shape), outer + c[0].shape)
            for c in columns
        ]
        inputs = [
            Operand.given(name, F32 if name == "lse" else BF16, array)
            for name, array in zip(("q", "k", "v", "o", "do", "lse"), arrays[:6], strict=True)
        ]
        sample = np.s_[..., spread(sum(lengths), 1 if is_small else 64, rng), :]
        return inputs + [
            Operand.output(name, BF16, array[sample], slack[sample], array.shape, sample)
            for name, array, slack in zip(
                ("dq", "dk", "dv"), arrays[6::2], arrays[7::2], strict=True
            )
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return () if emulated else [Peer("cuDNN", "autograd", self._cudnn)]

    def triton_configurations(self) -> tuple[()]:
        return ()

    def _cudnn(self, *tensors: Any) -> Launch:
        return self._differentiate(self._attend_with_cudnn, *tensors)

    @staticmethod
    def _differentiate(attend: Callable[..., Any], *tensors: Any) -> Launch:
        import torch

        inputs, do = [tensor.detach().requires_grad_() for tensor in tensors[:3]], tensors[4]
        o = attend(*inputs)

        def launch() -> dict[str, Any]:
            gradients = torch.autograd.grad(o, inputs, do, retain_graph=True)
            return dict(zip(("dq", "dk", "dv"), gradients, strict=True))

        return launch
