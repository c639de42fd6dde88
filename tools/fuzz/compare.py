"""Runs a program in the interpreter and in the emulator."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpuc
from gpuc._interpreter import interpret as interpret_source
from tools.fuzz.program import Program


class MismatchError(Exception):
    """The two left different values in memory."""


def _call(program: Program, function: Callable[..., None]) -> list[NDArray[Any]]:
    """The memory around each array, after a call on the seed's data."""
    rng = np.random.default_rng(program.seed)
    allocations = [array.allocate(rng) for array in program.arrays]
    function(*(view for _, view in allocations), *program.scalars)
    return [memory for memory, _ in allocations]


def interpret(program: Program) -> list[NDArray[Any]]:
    return _call(program, partial(interpret_source, program.source, "f"))


def compare(program: Program) -> None:
    """Raises a `gpuc.Error` or a `MismatchError` unless the compiled program is right."""
    expected = interpret(program)
    # Random programs may well spill.
    with warnings.catch_warnings(action="ignore"):
        function = gpuc.compile(program.source)["f"]
    # With few SMs, a CTA runs several iterations.
    actual = _call(program, partial(function.emulate, seed=program.seed, sm_count=2))
    for array, want, got in zip(program.arrays, expected, actual, strict=True):
        # Zeros of either sign are equal, and so are the NaNs in guards.
        wrong = np.flatnonzero((want != got) & ((want == want) | (got == got)))
        if wrong.size:
            first = wrong[0]
            raise MismatchError(
                f"{wrong.size} elements differ in {array.name}, of shape {array.shape} and strides "
                f"{array.strides}; at offset {first - array.start} is {got[first]}, "
                f"not {want[first]}"
            )
