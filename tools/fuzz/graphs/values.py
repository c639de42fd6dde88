"""Values in float64, each with a bound on how far a correct kernel may stray from it.

The bound is zero for as long as nothing has to be rounded, so most indexing is checked exactly.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tools.fuzz.arrays import DTYPES

Array = NDArray[Any]


def is_float(element: str) -> bool:
    return not element.startswith("i")


def stored(values: Array, element: str) -> Array:
    """What an array of this type makes of `values`."""
    return np.asarray(values).astype(DTYPES[element]).astype(np.float64)


@dataclass(frozen=True)
class Value:
    element: str
    exact: Array
    error: Array

    @staticmethod
    def of(values: Any, element: str) -> "Value":
        exact = stored(np.asarray(values, np.float64), element)
        return Value(element, exact, np.zeros_like(exact))

    @property
    def is_exact(self) -> bool:
        return not self.error.any()

    def moved(self, move: Callable[[Array], Array]) -> "Value":
        """After a change that only copies elements."""
        return Value(self.element, np.asarray(move(self.exact)), np.asarray(move(self.error)))

    def mismatches(self, actual: Array) -> Array:
        """Where `actual` is wrong. Twice the bound allows for the repairs of a fused softmax."""
        return np.asarray(~(abs(actual.astype(np.float64) - self.exact) <= 2 * self.error))


def _limits(element: str) -> Any:
    return ml_dtypes.finfo(DTYPES[element])  # type: ignore[no-untyped-call]


def _rounding(magnitude: Array, element: str) -> Array:
    """The most that one rounding changes."""
    limits = _limits(element)
    return magnitude * float(limits.eps) / 2 + float(limits.smallest_normal)


def apply(function: Callable[..., Any], element: str, *operands: Value, ulps: int = 0) -> Value:
    """`function` is monotone in each operand, but for a kink at most. It is correctly rounded,
    or else off by `ulps` of a float32 before that."""
    with np.errstate(all="ignore"):
        exact = np.asarray(function(*(operand.exact for operand in operands)), np.float64)
        error = np.zeros_like(exact)
        ends = [
            [v.exact] if v.is_exact else [v.exact - v.error, v.exact + v.error] for v in operands
        ]
        for corner in itertools.product(*ends):
            other = np.asarray(function(*corner), np.float64)
            error = np.maximum(error, np.where(other == exact, 0, abs(other - exact)))
        if is_float(element):
            size = np.where(np.isinf(exact), 0, abs(exact) + error)
            error = error + (2 * ulps * _rounding(size, "f32") if ulps else 0)
            is_rounded = (error > 0) | (stored(exact, element) != exact)
            error = error + np.where(is_rounded, _rounding(size, element), 0)
    return Value(element, exact, np.asarray(error))


def join(move: Callable[..., Array], *parts: Value) -> Value:
    """Like `Value.moved`, from several."""
    exact, error = move(*(p.exact for p in parts)), move(*(p.error for p in parts))
    return Value(parts[0].element, np.asarray(exact), np.asarray(error))


def summed(total: Callable[..., Array], terms: int, start: Value, *factors: Value) -> Value:
    """`start` and a sum of products of the factors, in any order, as `total` computes it."""
    size = total(*(abs(factor.exact) for factor in factors))
    largest = total(*(abs(factor.exact) + factor.error for factor in factors))
    error = largest - size + start.error
    largest = largest + abs(start.exact) + start.error
    if is_float(start.element):
        is_whole = all((v.exact == np.rint(v.exact)).all() for v in (start, *factors))
        limit = 2.0 ** _limits(start.element).nmant
        is_rounded = (error > 0) | (largest > limit) | (not is_whole)
        error = error + np.where(is_rounded, (terms + 2) * _rounding(largest, start.element), 0)
    exact = total(*(factor.exact for factor in factors)) + start.exact
    return Value(start.element, np.asarray(exact), np.asarray(error))
