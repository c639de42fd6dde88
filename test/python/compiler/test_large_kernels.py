"""Kernels that are cut into several functions, and input past the limits."""

import re

import numpy as np
import pytest
from kernels import aligned

import gpuc
from gpuc._compile import compile_for_emulator
from tools.bench import compile_time


def check(module):
    """Both variants must agree with the interpreter, bit for bit."""
    assert re.search(r"call.* f_\w+\$\d+", module.ptx)
    rng = np.random.default_rng(0)
    for columns in (1024, 1021):
        a = aligned(rng.integers(-1, 2, (66, columns)), np.float32)
        # Products with a permutation stay small and exact.
        h = aligned(rng.permutation(np.eye(16)), np.float16)
        emulated, interpreted = (aligned(np.zeros(a.shape), np.float32) for _ in range(2))
        module["f"].emulate(a, h, emulated, 1)
        module["f"].interpret(a, h, interpreted, 1)
        np.testing.assert_array_equal(emulated, interpreted)


@pytest.mark.parametrize(
    ("kind", "ops"), [("elementwise", 3300), ("deep_nests", 4500), ("mmas", 6000)]
)
def test_long_kernels(kind, ops):
    check(compile_for_emulator(getattr(compile_time, kind)(ops)))


def test_many_guarded_accesses_are_assembled_in_parts():
    with pytest.warns(UserWarning, match="assembled separately"):
        module = gpuc.compile(compile_time.accesses(1600))
    assert all(kernel["entry_registers"] > 0 for kernel in module.report["kernels"])
    check(module)


def test_too_many_ops():
    with pytest.raises(gpuc.CompileError, match=r"^<source>:\d+:\d+: error: .*32768 ops"):
        gpuc.compile(compile_time.elementwise(100_000))


def test_too_many_iterations():
    a, h, out = (np.zeros((1, 128), t) for t in (np.float32, np.float16, np.float32))
    function = compile_for_emulator(compile_time.elementwise(1))["f"]
    with pytest.raises(gpuc.LaunchError, match=r"fewer than 2\^31 iterations"):
        function.emulate(a, h, out, 64 * 2**31)
