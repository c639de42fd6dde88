"""Runs a program in the interpreter and in the emulator."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpuc
from gpuc._compile import compile_for_emulator
from gpuc._interpreter import interpret as interpret_source
from tools.fuzz import features
from tools.fuzz.program import Program

Memory = list[NDArray[Any]]


class MismatchError(Exception):
    """The two left different values in memory."""


def _call(program: Program, function: Callable[..., Any], skew: int = 0) -> tuple[Memory, Any]:
    """The memory around each array after a call on the seed's data, and the call's result."""
    rng = np.random.default_rng(program.seed)
    allocations = [array.allocate(rng, skew) for array in program.arrays]
    result = function(*(view for _, view in allocations), *program.scalars)
    return [memory for memory, _ in allocations], result


def interpret(program: Program) -> Memory:
    return _call(program, partial(interpret_source, program.source, "f"))[0]


def _check_equal(program: Program, expected: Memory, actual: Memory, kernel: str) -> None:
    for array, want, got in zip(program.arrays, expected, actual, strict=True):
        # Zeros of either sign are equal, and so are the NaNs in guards.
        wrong = np.flatnonzero((want != got) & ((want == want) | (got == got)))
        if wrong.size:
            first = wrong[0]
            raise MismatchError(
                f"after {kernel}, {wrong.size} elements differ in {array.name}, of shape "
                f"{array.shape} and strides {array.strides}; at offset {first - array.start} is "
                f"{got[first]}, not {want[first]}"
            )


def build(source: str, assemble: bool, target: str = "sm_90a") -> gpuc.Module:
    if not assemble:
        return compile_for_emulator(source, target)
    # Random programs may well spill.
    with warnings.catch_warnings(action="ignore"):
        return gpuc.compile(source, target=target, cache=False)


def compare(program: Program, module: gpuc.Module) -> set[str]:
    """The features of the kernels that ran. Raises a `gpuc.Error` or a `MismatchError`."""
    expected = interpret(program)
    # With few SMs, a CTA runs several iterations.
    sm_count = 1 + program.seed // 2 % 4
    emulate = partial(module["f"].emulate, seed=program.seed, sm_count=sm_count, profile=True)
    reports = {kernel["name"]: kernel for kernel in module.report["kernels"]}
    reached: set[str] = set()
    # If the fast variant ran, the same data at odd addresses runs the general one.
    for skew in range(1 + (len(reports) > 1)):
        actual, profile = _call(program, emulate, skew)
        ran = [reports[launch["kernel"]] for launch in profile.launches]
        _check_equal(program, expected, actual, " and ".join(kernel["name"] for kernel in ran))
        for kernel in ran:
            reached |= features.find(program.source, module.ptx, kernel)
        if all(kernel["variant"] != "fast" for kernel in ran):
            break
    return reached
