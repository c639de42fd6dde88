"""A graph that picks operands at random."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from tools.fuzz.graphs.builder import (
    Extent,
    Graph,
    Scalar,
    Tensor,
    listed,
    literal,
)
from tools.fuzz.graphs.values import Value, is_float

_T = TypeVar("_T")

SIZES = [1, 2, 3, 4, 5, 8, 12, 16, 17, 24, 31, 32, 40, 64, 70, 96, 128, 130, 200, 257]
MAX_ELEMENTS = 40_000
LARGEST = {"i8": 127, "f16": 2.0**14}


class UnfitError(Exception):
    """The step does not apply to the tensor that it was given."""


def need(condition: object) -> None:
    if not condition:
        raise UnfitError


def _nested(values: Any, element: str) -> str:
    if isinstance(values, list):
        return f"[{listed(_nested(part, element) for part in values)}]"
    return literal(values, element)


class Picker(Graph):
    def __init__(self, seed: int) -> None:
        super().__init__(np.random.default_rng(seed))
        self.tensors: list[Tensor] = []
        self.dynamic_share = self.pick([0, 0, 0.5, 1])

    def pick(self, options: Sequence[_T]) -> _T:
        return options[int(self.rng.integers(len(options)))]

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def size(self, beside: int) -> int:
        """An extent for a tensor whose other extents multiply to `beside`."""
        return self.pick([n for n in SIZES if n * beside <= MAX_ELEMENTS] or [1])

    def axis(self, x: Tensor) -> int:
        need(x.rank)
        return x.rank - 1 if self.chance(0.4) else self.pick(range(x.rank))

    def new(self, shape: Sequence[int], element: str, low: int = -3, high: int = 3) -> Tensor:
        need(math.prod(shape) <= 2 * MAX_ELEMENTS)
        values = self.rng.integers(low, high + 1, shape)
        return self.argument(values, element, [self.chance(self.dynamic_share) for _ in shape])

    def like(self, shape: Sequence[int], element: str) -> Tensor:
        """An earlier tensor, a constant or a new argument."""
        known = [t for t in self.tensors if (t.shape, t.element) == ((*shape,), element)]
        if known and self.chance(0.7):
            return self.pick(known)
        if math.prod(shape) > 64 or self.chance(0.85):
            return self.new(shape, element)
        values = self.rng.integers(-3, 4, shape if self.chance(0.7) else ())
        text = _nested(values.tolist(), element)
        extents = [Extent(size) for size in shape]
        return self.define(f"arith.constant dense<{text}> : $T", extents, Value.of(values, element))

    def small(self, element: str) -> Scalar:
        return self.constant(self.pick([-1, 1, 2, 3, *[0.5, 0.25] * is_float(element)]), element)

    def scaled(self, x: Tensor, factor: float) -> Tensor:
        return self.map(lambda e: self.op("mul", e, self.constant(factor, x.element)), x)

    def convert(self, tensor: Tensor, element: str) -> Tensor:
        """Also inside a step, nothing may overflow."""
        need(abs(tensor.value.exact).max() <= LARGEST.get(element, math.inf))
        return super().convert(tensor, element)

    def tamed(self, x: Tensor) -> Tensor:
        """In f32, and small enough for an exponential."""
        x, peak = self.convert(x, "f32"), abs(x.value.exact).max()
        return self.scaled(x, 2.0 ** -math.ceil(math.log2(peak / 8))) if peak > 8 else x
