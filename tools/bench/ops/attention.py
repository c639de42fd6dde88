"""`attention` and `attention_backward`: dense, and packed with a window and a soft cap."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..attention import Attention, AttentionBackward, Rng, VarlenAttention
from ..attention_formula import Formula
from ..kernel import Case, Launch, Peer, Shape, timed
from ..operands import I32, Operand
from ..targets import Target
from .base import Op


class _Dense(Op, Attention):
    """The examples' operands and peers."""

    @property
    def entry(self) -> str:
        return self.op

    @property
    def name(self) -> str:
        return f"ops.{self.op}" + "@causal" * self.causal

    @property
    def program(self) -> str:
        return self.name

    def call(self, shape: Shape, *arrays: Any) -> Sequence[object]:
        return [*arrays, None, None, self.scale]

    def constants(self) -> Mapping[str, object]:
        return {"causal": self.causal}


class Dense(_Dense):
    op = "attention"

    def cases(self) -> Sequence[Case]:
        return [Case((2, 4, 139, 2), sm_limit=2), *super().cases()]


class DenseBackward(_Dense, AttentionBackward):
    op = "attention_backward"

    def cases(self) -> Sequence[Case]:
        return [Case((2, 2, 70)), *super().cases()]


@dataclass(frozen=True)
class _Packed(_Dense):
    """Shapes are those of `VarlenAttention`."""

    causal: bool = True
    window: int = 1024
    cap: float = 50.0

    @property
    def name(self) -> str:
        return f"ops.{self.op}@packed,window,cap"

    @property
    def formula(self) -> Formula:
        return Formula(self.scale, self.causal, self.window, self.cap)

    def call(self, shape: Shape, *arrays: Any) -> Sequence[object]:
        # The operands have their heads first, as flex_attention wants them.
        views = [array.swapaxes(0, 1) if array.ndim == 3 else array for array in arrays]
        return [*views, self.scale, self.window, self.cap]

    def cases(self) -> Sequence[Case]:
        return [
            Case((3, 2, 90), sm_limit=2),
            Case((1, 1, 1)),
            Case((5, 8, 1201), hardware_only=True),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return () if emulated else [Peer("torch.compile", "flex_attention", self._flex)]

    def triton_configurations(self) -> tuple[()]:
        return ()

    @abstractmethod
    def _flex(self, *tensors: Any) -> Launch: ...

    def _compile_flex(self, starts: Any) -> Callable[..., Any]:
        """The function takes and gives arrays of [heads, tokens, size]."""
        import torch
        from torch.nn.attention.flex_attention import create_block_mask, flex_attention

        tokens, window, cap = int(starts[-1]), self.window, self.cap
        first = torch.repeat_interleave(starts[:-1], starts.diff())

        def sees(_b: Any, _h: Any, query: Any, key: Any) -> Any:
            return (first[query] <= key) & (key <= query) & (query - key < window)

        def capped(score: Any, _b: Any, _h: Any, _query: Any, _key: Any) -> Any:
            return cap * torch.tanh(score / cap)

        mask = create_block_mask(sees, None, None, tokens, tokens, device=starts.device)
        compiled = torch.compile(flex_attention, dynamic=False)
        return lambda *qkv: compiled(*(x[None] for x in qkv), capped, mask, self.scale)[0]


class Packed(_Packed, VarlenAttention):
    op = "attention"

    def _flex(self, *tensors: Any) -> Launch:
        attend = self._compile_flex(tensors[-1])
        return lambda: {"o": attend(*tensors[:3])}


class PackedBackward(_Packed, AttentionBackward):
    op = "attention_backward"
    # On Hopper the tiles leave the thread that loads 24 registers, too few for two views.
    known_spill_bytes = 24

    def work(self, shape: Shape) -> int:
        lengths = VarlenAttention.lengths(shape)
        return sum(AttentionBackward.work(self, (1, shape[1], n)) for n in lengths)

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        lengths = VarlenAttention.lengths(shape)
        starts = np.cumsum([0, *lengths])
        return [
            *self._operands(shape[1:2], lengths, rng),
            *(Operand.given(name, I32, starts) for name in ("query_starts", "key_starts")),
        ]

    def _flex(self, *tensors: Any) -> Launch:
        return self._differentiate(self._compile_flex(tensors[-1]), *tensors)


# 16,384 tokens in 16 heads.
_SHORT, _USUAL = (16, 16, 1024), (4, 16, 4096)

TARGETS = [
    Target(
        "ops.attention against the faster of cuDNN and Triton",
        [timed(Dense(causal=c), shape) for c in (False, True) for shape in (_SHORT, _USUAL)],
        ["cuDNN", "Triton"],
    ),
    Target(
        "ops.attention_backward against cuDNN",
        [timed(DenseBackward(causal=True), _USUAL)],
        ["cuDNN"],
    ),
    Target(
        "packed attention with a window and a cap against flex_attention",
        [timed(kernel, _USUAL) for kernel in (Packed(), PackedBackward())],
        ["torch.compile"],
    ),
]
