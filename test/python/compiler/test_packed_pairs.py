"""Arithmetic on pairs of f32, and extrema of three, give what single instructions give."""

import re

import numpy as np
import pytest
from kernels import Guarded, aligned, wide

import gpuc

KINDS = {"add": np.sum, "mul": np.prod, "maxnumf": np.nanmax, "minimumf": np.min}


def reducing(shape, axis):
    """y = fma(x, x, x) - x elementwise, and each kind of reduction of x."""
    m, n = shape
    tile, left = f"tensor<{m}x{n}xf32>", f"tensor<{shape[1 - axis]}xf32>"
    array, rows = f"memref<{m}x{n}xf32>", f"memref<4x{shape[1 - axis]}xf32>"
    reductions = "".join(
        f"""
    %{kind} = tile.reduce {kind} %x [{axis}] : {tile} -> {left}
    %at_{kind} = arith.constant {index} : index
    tile.store %{kind}, %r[%at_{kind}, %i] : {left} -> {rows}"""
        for index, kind in enumerate(KINDS)
    )
    return f"""
func.func @f(%in: {array} {{tile.align = 16}}, %out: {array} {{tile.align = 16}}, %r: {rows}) {{
  scf.forall (%i) in (1) {{
    %x = tile.load %in[%i, %i] : {array} -> {tile}
    %fused = math.fma %x, %x, %x : {tile}
    %y = arith.subf %fused, %x : {tile}
    tile.store %y, %out[%i, %i] : {tile} -> {array}{reductions}
  }}
  return
}}"""


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(32, 128), (6, 1536), (96, 20), (4, 1028), (256, 4)])
def test_every_shape(shape, axis):
    module = gpuc.compile(reducing(shape, axis), target="sm_100a")
    assert "fma.rn.f32x2" in module.ptx
    rng = np.random.default_rng(0)
    # Their sums and products are exact in any order.
    x = aligned(rng.choice([-2, -1, -0.5, 0.5, 1, 2], shape, p=[0.02, 0.46, 0.02] * 2), np.float32)
    x[1, 2] = np.nan
    y, results = Guarded(shape, np.float32), Guarded((4, shape[1 - axis]), np.float32)
    module["f"].emulate(x, y.array, results.array)
    np.testing.assert_array_equal(y.result(), wide(x) ** 2)
    np.testing.assert_array_equal(results.result(), [f(wide(x), axis) for f in KINDS.values()])


def test_a_step_of_a_reduction_takes_two_elements():
    def count(target):
        ptx = gpuc.compile(reducing((16, 1024), 1), target=target).ptx
        return [len(re.findall(rf"\b{op}[.\w]*\.f32(x2)?\s", ptx)) for op in ("add", "mul", "max")]

    for single, packed in zip(count("sm_90a"), count("sm_100a"), strict=True):
        assert packed < 0.7 * single
