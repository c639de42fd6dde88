"""Operands as raw bytes between guard bands, and the checks on them. Needs only NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Values = NDArray[np.float64]

GUARD_BYTES = 4096
# A NaN in every float type, so that reading a guard or skipping a write spoils the result.
POISON = 0xFF


class WrongResultError(Exception):
    """A kernel ran to its end, and left the wrong bytes in memory."""


@dataclass(frozen=True)
class Element:
    """An element type, by its name in MLIR and in NumPy and PyTorch."""

    mlir: str
    name: str
    # The largest relative error of rounding to nearest.
    roundoff: float
    size: int = 2

    def encode(self, values: NDArray[np.float32]) -> Bytes:
        """Rounds finite values to nearest, ties to even."""
        if self.mlir == "bf16":
            bits = values.view(np.uint32)
            return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).view(np.uint8)
        return values.astype(self.name).view(np.uint8)

    def decode(self, data: Bytes) -> Values:
        if self.mlir == "bf16":
            return (
                (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32).astype(np.float64)
            )
        return data.view(self.name).astype(np.float64)


BF16 = Element("bf16", "bfloat16", 2.0**-8)
F16 = Element("f16", "float16", 2.0**-11)
F32 = Element("f32", "float32", 2.0**-24, size=4)
I32 = Element("i32", "int32", 0.0, size=4)


@dataclass(frozen=True)
class Operand:
    """A contiguous array argument. `memory` is what the kernel starts with, guards included."""

    name: str
    element: Element
    shape: tuple[int, ...]
    memory: Bytes
    # For an output: each element may be off by `slack`, and by its rounding to `element`.
    expected: Values | None = None
    slack: float = 0.0

    @staticmethod
    def random(
        name: str, element: Element, shape: tuple[int, ...], rng: np.random.Generator
    ) -> "Operand":
        return Operand.given(name, element, rng.standard_normal(shape, dtype=np.float32))

    @staticmethod
    def given(name: str, element: Element, values: NDArray[Any]) -> "Operand":
        data = element.encode(values.astype(np.float32, copy=False).ravel())
        memory = np.pad(data, GUARD_BYTES, constant_values=POISON)
        return Operand(name, element, values.shape, memory)

    @staticmethod
    def output(name: str, element: Element, expected: Values, slack: float) -> "Operand":
        memory = np.full(element.size * expected.size + 2 * GUARD_BYTES, POISON, np.uint8)
        return Operand(name, element, expected.shape, memory, expected, slack)

    def values(self, memory: Bytes | None = None) -> Values:
        data = (self.memory if memory is None else memory)[GUARD_BYTES:-GUARD_BYTES]
        return self.element.decode(data).reshape(self.shape)

    def check(self, memory: Bytes) -> None:
        """Checks `memory` after a launch: every element, and that nothing else was written."""
        guards = np.concatenate([memory[:GUARD_BYTES], memory[-GUARD_BYTES:]])
        if (guards != POISON).any():
            raise WrongResultError(f"bytes outside {self.name} were written")
        if self.expected is None:
            if not np.array_equal(memory, self.memory):
                raise WrongResultError(f"the input {self.name} was written")
            return
        actual = self.values(memory)
        bound = self.element.roundoff * np.abs(self.expected) + self.slack
        wrong = ~(np.abs(actual - self.expected) <= bound)
        if wrong.any():
            index = np.unravel_index(wrong.argmax(), self.shape)
            raise WrongResultError(
                f"{wrong.sum()} of {wrong.size} elements are wrong: {self.name}"
                f"{[int(i) for i in index]} is {actual[index]:.6g}, not {self.expected[index]:.6g}"
            )

    def check_roughly(self, memory: Bytes) -> None:
        """Checks a peer, which may round partial sums, by the norm of its error."""
        if self.expected is not None:
            error = np.linalg.norm(self.values(memory) - self.expected)
            bound = 4 * self.element.roundoff * np.linalg.norm(self.expected)
            if not error <= max(bound, self.slack * self.expected.size**0.5):
                raise WrongResultError(f"{self.name} is off by {error:.3g} in norm")
