"""Compiles a graph, and compares its emulated PTX with NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpuc
from tools.fuzz.arrays import DTYPES, GUARD_BYTES
from tools.fuzz.campaign import Case, Result
from tools.fuzz.compare import MismatchError, build
from tools.fuzz.graphs.generate import Program, generate
from tools.fuzz.graphs.values import Array, Value


def _allocate(value: Value) -> tuple[Array, Array]:
    """An aligned array, and the memory around it. All bits are set, which is a NaN."""
    dtype = np.dtype(DTYPES[value.element])
    size = value.exact.size * dtype.itemsize
    memory = np.full(size + 3 * GUARD_BYTES, 0xFF, np.uint8)
    start = GUARD_BYTES + -memory.ctypes.data % GUARD_BYTES
    return memory[start : start + size].view(dtype).reshape(value.exact.shape), memory


def compare(program: Program, run: Callable[..., Any]) -> None:
    """Raises a `MismatchError` unless `run` writes the results, and nothing around them."""
    inputs = [_allocate(value)[0] for value in program.arguments]
    for array, value in zip(inputs, program.arguments, strict=True):
        array[...] = value.exact.astype(array.dtype)
    outputs = [_allocate(value) for value in program.results]
    run(*inputs, *(array for array, _ in outputs))
    for number, (value, (array, memory)) in enumerate(zip(program.results, outputs, strict=True)):
        if len(wrong := np.argwhere(value.mismatches(array))):
            at = tuple(wrong[0].tolist())
            raise MismatchError(
                f"{len(wrong)} elements differ in result {number}, of shape {array.shape}; at "
                f"{at} is {array[at]}, not {value.exact[at]} ± {2 * value.error[at]:.2g}"
            )
        array.reshape(-1).view(np.uint8)[:] = 0xFF
        if (memory != 0xFF).any():
            raise MismatchError(f"memory around result {number} was written")


def check(case: Case) -> Result:
    program = generate(case.seed, case.statements)
    try:
        module = build(program.source, case.assemble, case.target)
        compare(program, partial(module["f"].emulate, seed=case.seed, sm_count=1 + case.seed % 3))
    except (gpuc.Error, MismatchError) as error:
        return Result(case, type(error).__name__, str(error))
    return Result(case, "passed")


def make_case(seed: int, assemble: bool = False, steps: int | None = None) -> Case:
    return Case(seed, assemble, statements=steps, target=("sm_90a", "sm_100a")[seed % 2])
