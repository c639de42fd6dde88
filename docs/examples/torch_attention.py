"""The attention examples as a PyTorch operator with autograd, which torch.compile can trace.

Tensors are bf16, [batch, heads, length, 128]. Those on the CPU go through the emulator.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import gpuc

_FORWARD = gpuc.compile(Path(__file__).with_name("attention.mlir"))
_BACKWARD = gpuc.compile(Path(__file__).with_name("attention_backward.mlir"))


def _like(position: int) -> Callable[..., torch.Tensor]:
    return lambda *arguments: arguments[position].new_empty(arguments[position].shape)


def _define(name: str) -> Any:
    forward = gpuc.torch_op(
        f"gpuc_examples::{name}",
        _FORWARD[name],
        outputs={"o": _like(0), "lse": lambda q, *_: q.new_empty(q.shape[:3], dtype=torch.float32)},
        emulate=True,
    )
    backward = gpuc.torch_op(
        f"gpuc_examples::{name}_backward",
        _BACKWARD[f"{name}_backward"],
        outputs={"dq": _like(0), "dk": _like(1), "dv": _like(2)},
        emulate=True,
    )

    def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        *tensors, ctx.scale = inputs
        ctx.save_for_backward(*tensors, *output)

    # `attention` does not return lse, so that has no gradient.
    def differentiate(ctx: Any, do: torch.Tensor, _: torch.Tensor) -> tuple[Any, ...]:
        q, k, v, o, lse = ctx.saved_tensors
        return *backward(q, k, v, o, do, lse, ctx.scale), None

    forward.register_autograd(differentiate, setup_context=save)
    return forward


_FULL, _CAUSAL = _define("attention"), _define("causal_attention")


def attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool = False
) -> torch.Tensor:
    """softmax(q k^T / sqrt(128)) v."""
    o, _ = (_CAUSAL if causal else _FULL)(q, k, v, 128**-0.5)
    return o
