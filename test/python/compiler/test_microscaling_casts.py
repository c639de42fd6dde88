"""The casts that quantise, where they are instructions. test_arithmetic.py has them on Hopper."""

import numpy as np
import pytest
from elementwise import MODES, Cases, holds, round_to, sample, tile

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def cast(source, results, modes):
    values = sample(source)
    cases = Cases(len(values))
    x = cases.input(values, source)
    for to in results:
        for mode in modes:
            with np.errstate(all="ignore"):
                expected = round_to(x.values, to, mode, saturate=not holds(to, source))
            cases.expect(f"tile.cast {x} rounding {mode} : {x.type} -> {tile(to)}", to, expected)
    return cases.check(interpret=False, target="sm_100a")


@pytest.mark.parametrize("source", ["f32", "bf16"])
def test_quantising(source):
    ptx = cast(source, ["f4E2M1FN", "f8E8M0FNU"], MODES)
    for form in ("rn.satfinite.e2m1x2", "rp.satfinite.ue8m0x2", "rz.satfinite.ue8m0x2"):
        assert f"cvt.{form}.f32" in ptx


def test_widening():
    ptx = cast("f4E2M1FN", ["f32", "f16", "bf16", "f8E4M3FN"], MODES[:1])
    assert "cvt.rn.f16x2.e2m1x2" in ptx
