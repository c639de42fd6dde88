"""The emulated PTX of random linalg graphs agrees with NumPy."""

import dataclasses

import pytest

from gpuc._compile import compile_for_emulator
from tools.fuzz.compare import MismatchError
from tools.fuzz.graphs.check import check, compare, make_case
from tools.fuzz.graphs.generate import generate


def test_graphs_are_repeatable_and_mostly_checked_tightly():
    programs = [generate(seed) for seed in range(50)]
    assert generate(7).source == programs[7].source
    results = [result for program in programs for result in program.results]
    assert sum(result.is_exact for result in results) > len(results) / 3


def test_a_wrong_kernel_is_noticed():
    program = next(p for p in map(generate, range(50)) if "linalg.matmul" in p.source)
    emulate = compile_for_emulator(program.source)["f"].emulate
    compare(program, emulate)
    shifted = [result.moved(lambda values: 1.25 * values) for result in program.results]
    with pytest.raises(MismatchError):
        compare(dataclasses.replace(program, results=shifted), emulate)


def test_random_graphs():
    results = [check(make_case(seed, assemble=seed < 4)) for seed in range(60)]
    assert [f"{r.case}: {r.message}" for r in results if r.outcome != "passed"] == []
