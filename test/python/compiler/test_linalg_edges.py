"""Functions of tensors on values and shapes at the edges of what they may be given."""

import numpy as np
import pytest
from named_axes import Program

import gpuc
from gpuc._compile import compile_for_emulator


@pytest.mark.parametrize("dynamic", ["", "j"], ids=["static", "dynamic"])
def test_a_hash_of_positions_wraps(dynamic):
    p = Program(dynamic, j=40)
    p.input("j")
    positions, factor = np.arange(40), 6364136223846793005
    body = f"""%factor = arith.constant {factor} : i64
    %modulus = arith.constant 1000 : i64
    %hash = arith.muli %x0, %factor : i64
    %y0 = arith.remsi %hash, %modulus : i64
    %y1 = arith.remui %hash, %modulus : i64
    %y2 = arith.divui %hash, %factor : i64"""
    signed, unsigned = positions * factor, (positions * factor).astype(np.uint64)
    expected = [np.fmod(signed, 1000), unsigned % 1000, unsigned // factor]
    p.check(*p.generic([p.iota("j")], "j", [("i64", None, x) for x in expected], body))
