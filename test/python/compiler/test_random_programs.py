"""The emulated PTX of random programs equals the interpreter's result."""

import os
import re
import time

import pytest

from tools.fuzz import campaign
from tools.fuzz.campaign import Case
from tools.fuzz.compare import MismatchError, build, compare, interpret
from tools.fuzz.program import generate


def test_programs_are_valid_and_repeatable():
    programs = [generate(seed) for seed in range(1000, 1060)]
    for program in programs:
        interpret(program)
    assert generate(1000) == programs[0]


def test_a_wrong_kernel_is_noticed():
    program = generate(4, most_statements=0)
    forgetful = re.sub(r"  tile\.(store|atomic) .*", "", program.source)
    wrong = build(forgetful, assemble=False)
    with pytest.raises(MismatchError):
        compare(program, wrong)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_crash_or_a_hang_ends_only_its_program(monkeypatch):
    faults = [lambda: os._exit(3), lambda: time.sleep(600), lambda: None]
    monkeypatch.setattr(
        campaign, "check", lambda case: faults[case.seed]() or campaign.Result(case, "passed")
    )
    results = campaign.run(map(Case, range(3)), timeout=3)
    assert [result.outcome for result in results] == ["crash", "timeout", "passed"]


def test_random_programs(target):
    cases = [Case(seed, assemble=seed // 2 % 10 == 0, target=target) for seed in range(150)]
    summary = campaign.Summary([campaign.check(case) for case in cases])
    assert [f"{result.case}: {result.message}" for result in summary.failures] == []
    assert summary.pipelined_share >= campaign.MIN_PIPELINED_SHARE, str(summary)
    assert summary.refused_share < campaign.MAX_REFUSED_SHARE, str(summary)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(10196, id="a store through an empty view"),
        pytest.param(10256, id="lanes that leave a polling loop to meet at a barrier"),
        pytest.param(1968, id="scratch memory that an inner loop takes over from a ring"),
    ],
)
def test_rare_programs(seed, target):
    result = campaign.check(Case(seed, target=target))
    assert result.outcome == "passed", result.message
