"""The emulated PTX of random programs equals the interpreter's result."""

import re

import pytest

import gpuc
from tools.fuzz.compare import MismatchError, compare, interpret
from tools.fuzz.program import generate


def test_programs_are_valid_and_repeatable():
    programs = [generate(seed) for seed in range(100, 160)]
    for program in programs:
        interpret(program)
    assert generate(100) == programs[0]
    assert 3 * sum(program.has_mma_loop for program in programs) >= len(programs)


@pytest.mark.filterwarnings("ignore:.*spills")
def test_a_wrong_kernel_is_noticed(monkeypatch):
    program = generate(10, most_statements=0)
    # This kernel does not advance its accumulator.
    carried = re.search(r"iter_args\((%\w+)", program.source)[1]
    wrong = gpuc.compile(re.sub(r"scf.yield %\w+", f"scf.yield {carried}", program.source))
    monkeypatch.setattr(gpuc, "compile", lambda source: wrong)
    with pytest.raises(MismatchError):
        compare(program)


@pytest.mark.parametrize("seed", range(30))
def test_random_program(seed):
    compare(generate(seed))
