"""A Llama decoder layer, compiled from torch-mlir's linalg and set beside torch.compile."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .kernel import EXAMPLES, Case, Kernel, Launch, Peer, Shape
from .operands import BF16, Operand, Values

# Later tokens do not affect these, which span more than one tile.
_CHECKED_TOKENS = 160


def _to_bf16(values: Values) -> Values:
    data = BF16.encode(np.ascontiguousarray(values, np.float32).reshape(-1))
    return BF16.decode(data).reshape(values.shape)


def evaluate(arrays: Sequence[Values], keep: Callable[[Values], Values]) -> Values:
    """The layer in float64. `keep` is applied where the source rounds to bf16."""
    x, cos, sin, first_norm, wq, wk, wv, wo, second_norm, gate, up, down = arrays
    (batch, length, hidden), width = x.shape, cos.shape[1]

    def normalize(y: Values, weight: Values) -> Values:
        return keep(weight * keep(y / np.sqrt(np.mean(y * y, -1, keepdims=True) + 1e-6)))

    def project(y: Values, weight: Values) -> Values:
        heads = keep(y @ weight.T).reshape(batch, length, -1, width).transpose(0, 2, 1, 3)
        return np.repeat(heads, hidden // len(weight), 1)

    def rotate(y: Values) -> Values:
        turned = np.concatenate([-y[..., width // 2 :], y[..., : width // 2]], -1)
        return keep(keep(y * cos) + keep(turned * sin))

    y = normalize(x, first_norm)
    q, k, v = rotate(project(y, wq)), rotate(project(y, wk)), project(y, wv)
    scores = keep(keep(q @ k.swapaxes(2, 3)) * _to_bf16(np.array([width**-0.5])))
    powers = np.exp(scores) * np.tri(length)
    mixed = keep(keep(powers / powers.sum(-1, keepdims=True)) @ v)
    x = keep(x + keep(mixed.transpose(0, 2, 1, 3).reshape(x.shape) @ wo.T))
    y = normalize(x, second_norm)
    gates = keep(y @ gate.T)
    gated = keep(keep(gates * keep(1 / (1 + np.exp(-gates)))) * keep(y @ up.T))
    return keep(x + keep(gated @ down.T))


@dataclass(frozen=True)
class LlamaLayer(Kernel):
    """Its source has static shapes, so it takes only `shape`."""

    path: Path
    # The sequences, and the tokens of each.
    shape: Shape
    heads: int
    key_heads: int
    width: int
    feed_forward: int
    is_large: bool = False

    @property
    def name(self) -> str:
        return self.path.name

    def source(self, target: str) -> str:
        return self.path.read_text()

    def shapes(self) -> dict[str, Shape]:
        hidden, keys = self.heads * self.width, self.key_heads * self.width
        angles, widening = (self.shape[1], self.width), (self.feed_forward, hidden)
        return {
            "x": (*self.shape, hidden),
            "cos": angles,
            "sin": angles,
            "first_norm": (hidden,),
            "wq": (hidden, hidden),
            "wk": (keys, hidden),
            "wv": (keys, hidden),
            "wo": (hidden, hidden),
            "second_norm": (hidden,),
            "gate": widening,
            "up": widening,
            "down": widening[::-1],
        }

    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        angles = np.tile(rng.uniform(0, 2 * np.pi, (shape[1], self.width // 2)), 2)
        inputs = []
        for name, extents in self.shapes().items():
            if name in ("cos", "sin"):
                values = getattr(np, name)(angles)
            else:
                values = rng.standard_normal(extents, np.float32)
                # Each product keeps the size of its input.
                values *= extents[1] ** -0.5 if len(extents) == 2 else 1
            inputs.append(Operand.given(name, BF16, values))

        arrays = [operand.values() for operand in inputs]
        tokens = np.arange(min(shape[1], _CHECKED_TOKENS))
        arrays[:3] = [array[..., tokens, :] for array in arrays[:3]]
        exact = evaluate(arrays, lambda values: values)
        # The kernel may be twice as far off as the source's own roundings take it.
        slack = 2 * np.abs(evaluate(arrays, _to_bf16) - exact).max()
        y = Operand.output("y", BF16, exact, slack, inputs[0].shape, np.s_[:, : len(tokens)])
        return [*inputs, y]

    def work(self, shape: Shape) -> int:
        (batch, length), hidden = shape, self.heads * self.width
        weights = hidden * (2 * hidden + 2 * self.key_heads * self.width + 3 * self.feed_forward)
        return 2 * batch * length * (weights + length * hidden)

    def cases(self) -> Sequence[Case]:
        return [Case(self.shape, hardware_only=self.is_large)]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        if emulated:
            return ()
        return [
            Peer("torch.compile", "the same source", functools.partial(self._compiled, False)),
            Peer("torch.compile", "with SDPA", functools.partial(self._compiled, True)),
        ]

    def _compiled(self, by_library: bool, *tensors: Any) -> Launch:
        import torch

        from . import torch_llama

        options = {"attend": torch_llama.attend_by_library} if by_library else {}
        layer = torch.compile(functools.partial(torch_llama.layer, **options), fullgraph=True)
        return lambda: {"y": layer(*tensors[:-1])}


SMALL = LlamaLayer(EXAMPLES / "linalg/llama_layer.mlir", (2, 141), 4, 2, 64, 360)
LLAMA3_8B = LlamaLayer(
    Path(__file__).with_name("llama3_8b_layer.mlir"), (2, 2048), 32, 8, 128, 14336, is_large=True
)
