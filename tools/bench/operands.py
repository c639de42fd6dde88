"""Operands as raw bytes between guard bands, and the checks on them. Needs only NumPy."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Values = NDArray[np.float64]

GUARD_BYTES = 4096
# A NaN in every float type, so that reading a guard or skipping a write spoils the result.
POISON = 0xFF
# A larger array of narrow elements is drawn from a table, which is several times as fast.
_MAX_DRAWN_SINGLY = 1 << 24


def _list_e4m3() -> Values:
    """The value of each byte."""
    exponents, fractions = np.divmod(np.arange(128), 8)
    sizes = np.ldexp(fractions + 8.0 * (exponents > 0), np.maximum(exponents, 1) - 10)
    sizes[-1] = np.nan
    return np.concatenate([sizes, -sizes])


_E4M3_VALUES = _list_e4m3()


def spread(extent: int, step: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """One random index out of every `step`."""
    starts = np.arange(0, extent, step)
    return starts + rng.integers(np.minimum(step, extent - starts))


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
        if self.mlir == "f8E4M3FN":
            unit = np.ldexp(1.0, np.maximum(np.frexp(values)[1], -5) - 4)
            codes = np.searchsorted(_E4M3_VALUES[:126], np.round(np.abs(values) / unit) * unit)
            return np.array(codes + 128 * np.signbit(values), np.uint8)
        if self.mlir == "f8E8M0FNU":
            return np.array((values.view(np.uint32) + (1 << 22)) >> 23, np.uint8)
        return values.astype(self.name).view(np.uint8)

    def decode(self, data: Bytes) -> Values:
        if self.mlir == "bf16":
            return (
                (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32).astype(np.float64)
            )
        if self.mlir == "f8E4M3FN":
            return _E4M3_VALUES[data]
        if self.mlir == "f8E8M0FNU":
            return np.where(data == POISON, np.nan, np.exp2(data - 127.0))
        return data.view(self.name).astype(np.float64)

    def draw(self, count: int, rng: np.random.Generator) -> Bytes:
        """Standard normal values, or for an integer type any bits."""
        if not self.roundoff:
            return rng.integers(256, size=count * self.size, dtype=np.uint8)
        if count <= _MAX_DRAWN_SINGLY or self.size > 2:
            return self.encode(rng.standard_normal(count, dtype=np.float32))
        table = self.draw(1 << 16, rng).view(f"u{self.size}")
        return table[rng.integers(1 << 16, size=count, dtype=np.uint16)].view(np.uint8)


BF16 = Element("bf16", "bfloat16", 2.0**-8)
F16 = Element("f16", "float16", 2.0**-11)
F32 = Element("f32", "float32", 2.0**-24, size=4)
E4M3 = Element("f8E4M3FN", "float8_e4m3fn", 2.0**-4, size=1)
E8M0 = Element("f8E8M0FNU", "float8_e8m0fnu", 0.5, size=1)
I8 = Element("i8", "int8", 0.0, size=1)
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
    slack: float | Values = 0.0
    # A NumPy index of the elements that are `expected`. The others need only have been written.
    sample: Any = ...

    @staticmethod
    def random(
        name: str, element: Element, shape: tuple[int, ...], rng: np.random.Generator
    ) -> "Operand":
        return Operand._holding(name, element, shape, element.draw(math.prod(shape), rng))

    @staticmethod
    def given(name: str, element: Element, values: NDArray[Any]) -> "Operand":
        data = element.encode(values.astype(np.float32, copy=False).ravel())
        return Operand._holding(name, element, values.shape, data)

    @staticmethod
    def _holding(name: str, element: Element, shape: tuple[int, ...], data: Bytes) -> "Operand":
        return Operand(name, element, shape, np.pad(data, GUARD_BYTES, constant_values=POISON))

    @staticmethod
    def output(
        name: str,
        element: Element,
        expected: Values,
        slack: float | Values,
        shape: tuple[int, ...] | None = None,
        sample: Any = ...,
    ) -> "Operand":
        """`shape` is that of `expected`, unless that is a sample."""
        shape = expected.shape if shape is None else shape
        memory = np.full(element.size * math.prod(shape) + 2 * GUARD_BYTES, POISON, np.uint8)
        return Operand(name, element, shape, memory, expected, slack, sample)

    def view(self, memory: Bytes) -> NDArray[Any]:
        """The typed array between the guards of `memory`."""
        import ml_dtypes  # noqa: F401 (gives NumPy the name bfloat16)

        return memory[GUARD_BYTES:-GUARD_BYTES].view(self.element.name).reshape(self.shape)

    def _bits(self, memory: Bytes) -> NDArray[np.unsignedinteger]:
        return memory[GUARD_BYTES:-GUARD_BYTES].view(f"u{self.element.size}").reshape(self.shape)

    def part(self, index: Any, memory: Bytes | None = None) -> Values:
        """The values at a NumPy index, without decoding the others."""
        bits = self._bits(self.memory if memory is None else memory)[index]
        return self.element.decode(bits.ravel().view(np.uint8)).reshape(bits.shape)

    def values(self, memory: Bytes | None = None) -> Values:
        return self.part(..., memory)

    def check(self, memory: Bytes) -> None:
        """Checks `memory` after a launch: its elements, and that nothing else was written."""
        guards = np.concatenate([memory[:GUARD_BYTES], memory[-GUARD_BYTES:]])
        if (guards != POISON).any():
            raise WrongResultError(f"bytes outside {self.name} were written")
        if self.expected is None:
            if not np.array_equal(memory, self.memory):
                raise WrongResultError(f"the input {self.name} was written")
            return
        actual = self.part(self.sample, memory)
        bound = self.element.roundoff * np.abs(self.expected) + self.slack
        wrong = ~(np.abs(actual - self.expected) <= bound)
        if wrong.any():
            index = np.unravel_index(wrong.argmax(), wrong.shape)
            place = [int(axis[self.sample][index]) for axis in self._coordinates()]
            raise WrongResultError(
                f"{wrong.sum()} of {wrong.size} elements are wrong: {self.name}"
                f"{place} is {actual[index]:.6g}, not {self.expected[index]:.6g}"
            )
        # For an integer type, the poison is a value like any other.
        bits = self._bits(memory)
        if self.element.roundoff and bits.max(initial=0) == np.iinfo(bits.dtype).max:
            raise WrongResultError(f"some elements of {self.name} were not written")

    def _coordinates(self) -> list[NDArray[np.intp]]:
        return [np.broadcast_to(axis, self.shape) for axis in np.indices(self.shape, sparse=True)]

    def check_roughly(self, memory: Bytes) -> None:
        """Checks a peer, which may round partial sums, by the norm of its error."""
        if self.expected is not None:
            error = np.linalg.norm(self.part(self.sample, memory) - self.expected)
            bound = 4 * self.element.roundoff * np.linalg.norm(self.expected)
            slack = np.linalg.norm(np.broadcast_to(self.slack, self.expected.shape))
            if not error <= max(bound, slack):
                raise WrongResultError(f"{self.name} is off by {error:.3g} in norm")
