"""Fixtures that run a test of `gpuc.ops` for each chip."""

import functools

import pytest

from gpuc._compile import compile_for_emulator

_build = functools.cache(compile_for_emulator)


@pytest.fixture(params=["sm_90a", "sm_100a"])
def target(request):
    return request.param


@pytest.fixture
def emulate(target):
    """`emulate(op, ...)` is `op.emulate(...)` for `target`, without the time that ptxas takes."""

    def run(op, *arguments, **keywords):
        options = ("sm_count", "seed", "check_races", "profile")
        site, chosen = op._bind(arguments, {**keywords, "target": target}, options)
        function = _build(op._source(site, site.constants), target)[op.__name__]
        return function.emulate(*site.values, **chosen)

    return run
