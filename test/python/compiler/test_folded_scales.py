"""Factors that leave maxima and join exponentials, against NumPy in float64."""

import numpy as np
import pytest
from kernels import Guarded, aligned, build, gemm, small_integers, wide

import gpuc

ROWS = "tensor<64xf32>"
# The softmax of the rows of %x, times its sum: weights whose largest is 1.
WEIGHTS = f"""%top = tile.reduce maxnumf %x [1] : $T -> {ROWS}
    %floor = arith.constant dense<0xFF7FFFFF> : {ROWS}
    %base = arith.maxnumf %top, %floor : {ROWS}
    %bases = tile.broadcast %base [1] : {ROWS} -> $T
    %shifted = arith.subf %x, %bases fastmath<reassoc> : $T
    %value = math.exp %shifted fastmath<afn> : $T"""
SCALINGS = {
    "argument": (
        """%factors = tensor.splat %scale : $T
    %scaled = arith.mulf %factors, %sum fastmath<reassoc> : $T""",
        lambda scale: scale,
    ),
    "derived": (
        """%square = arith.mulf %scale, %scale : f32
    %root = math.sqrt %square : f32
    %divisors = tensor.splat %root : $T
    %third = arith.constant dense<3.0> : $T
    %once = arith.divf %sum, %third fastmath<arcp,reassoc> : $T
    %scaled = arith.mulf %once, %divisors fastmath<reassoc> : $T""",
        lambda scale: abs(scale) / 3,
    ),
    "negative constant": (
        """%factors = arith.constant dense<-0.25> : $T
    %scaled = arith.mulf %sum, %factors fastmath<reassoc> : $T""",
        lambda scale: -0.25,
    ),
}


def weighing(scaling, filler):
    """Weights of the products that are at least %least; the others become `filler` first."""
    masking = f"""%leasts = tensor.splat %least : $T
    %small = arith.cmpf olt, %sum, %leasts : $T
    %filler = arith.constant dense<{filler}> : $T
    %x = arith.select %small, %filler, %scaled : tensor<64x64xi1>, $T"""
    epilogue = "\n".join([SCALINGS[scaling][0], masking, WEIGHTS])
    return gemm((64, 64, 64), out="f32", arguments=", %scale: f32, %least: f32", epilogue=epilogue)


@pytest.mark.parametrize(
    ("scaling", "filler"),
    [*((name, -np.inf) for name in SCALINGS), *(("argument", x) for x in (-1e30, -3.4e38))],
)
def test_weights_for_every_sign_and_filler(scaling, filler):
    function = build(weighing(scaling, "0xFF800000" if filler == -np.inf else f"{filler:.1e}"))
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, shape, "bfloat16") for shape in ((64, 16), (16, 64)))
    products = wide(a) @ wide(b)
    for scale in (0.375, -0.375, 0.0, -0.0, 2.0**-60, 64.0):
        # The second limit hides some rows wholly.
        for least in (-10, 35):
            c = Guarded((64, 64), np.float32)
            function.emulate(a, b, c.array, scale, least)
            x = np.where(products < least, filler, products * SCALINGS[scaling][1](scale))
            base = np.maximum(x.max(axis=1, keepdims=True), np.finfo(np.float32).min)
            error = 1e-5 + 2**-21 * np.abs(products).max() * abs(scale)
            np.testing.assert_allclose(c.result(), np.exp(x - base), rtol=error, atol=1e-37)


def test_a_filler_that_is_scaled_still_equals_its_maximum():
    epilogue = f"""%leasts = tensor.splat %least : $T
    %small = arith.cmpf olt, %sum, %leasts : $T
    %filler = arith.constant dense<-1.0e30> : $T
    %masked = arith.select %small, %filler, %sum : tensor<64x64xi1>, $T
    %factors = tensor.splat %scale : $T
    %x = arith.mulf %masked, %factors fastmath<reassoc> : $T
    {WEIGHTS}"""
    arguments = ", %scale: f32, %least: f32"
    function = build(gemm((64, 64, 64), out="f32", arguments=arguments, epilogue=epilogue))
    a = aligned(np.ones((64, 64)), "bfloat16")
    # Their products with the filler round up, and down.
    for scale in (0.0883, 0.09):
        c = Guarded((64, 64), np.float32)
        function.emulate(a, a, c.array, scale, 100.0)
        np.testing.assert_array_equal(c.result(), 1)


@pytest.mark.parametrize(("name", "power"), [("exp", np.exp), ("exp2", np.exp2)])
def test_factor_outside_the_difference(name, power):
    last = f"""%factors = tensor.splat %scale : $T
    %scaled = arith.mulf %factors, %shifted fastmath<reassoc> : $T
    %value = math.{name} %scaled"""
    epilogue = WEIGHTS.replace("%x", "%sum").replace("%value = math.exp %shifted", last)
    source = gemm((64, 64, 64), out="f32", arguments=", %scale: f32", epilogue=epilogue)
    module = gpuc.compile(source, target="sm_90a")
    assert len(module.report["kernels"][0]["rewrites"]) == 1

    rng = np.random.default_rng(1)
    a, b = (small_integers(rng, shape, "bfloat16") for shape in ((64, 16), (16, 64)))
    products = wide(a) @ wide(b)
    for scale in (0.375, -0.125, 0.0):
        c = Guarded((64, 64), np.float32)
        module["gemm"].emulate(a, b, c.array, scale)
        expected = power((products - products.max(axis=1, keepdims=True)) * scale)
        np.testing.assert_allclose(c.result(), expected, rtol=2e-5)


def test_only_the_fast_variant_assumes_a_sign():
    manifest = gpuc.compile(weighing("argument", "0xFF800000"), target="sm_90a").manifest
    *_, fast, general = manifest["functions"][0]["launches"][0]["variants"]
    reasons = [needed["reason"] for needed in fast["requirements"]]
    assert "argument 'scale' must lie between 2^-40 and 2^40" in reasons
    assert general["requirements"] == []


@pytest.mark.parametrize("by_row", [False, True])
def test_shifts_of_every_size(by_row):
    """Where x is the shift, the power is near 1 for modest shifts, and never out of range."""
    shifts = "%shifts = tile.broadcast %row [1] : tensor<4xf32> -> tensor<4x1024xf32>"
    if not by_row:
        shifts = "%shifts = tensor.splat %first : tensor<4x1024xf32>"
    function = build(f"""
func.func @powers(%in: memref<?x1024xf32>, %by: memref<?xf32>, %out: memref<?x1024xf32>) {{
  %c0 = arith.constant 0 : index
  %m = memref.dim %in, %c0 : memref<?x1024xf32>
  scf.forall (%i) = (0) to (%m) step (4) {{
    %x = tile.load %in[%i, %c0] : memref<?x1024xf32> -> tensor<4x1024xf32>
    %row = tile.load %by[%i] : memref<?xf32> -> tensor<4xf32>
    %first = tile.load %by[%i] : memref<?xf32> -> f32
    {shifts}
    %shifted = arith.subf %x, %shifts fastmath<fast> : tensor<4x1024xf32>
    %y = math.exp %shifted fastmath<fast> : tensor<4x1024xf32>
    tile.store %y, %out[%i, %c0] : tensor<4x1024xf32> -> memref<?x1024xf32>
  }}
  return
}}""")
    sizes = np.geomspace(1e-3, 3e38, 40)
    by = aligned(np.repeat(sizes * np.resize([1, -1], 40), 4), np.float32)
    x = aligned(wide(by)[:, None] - np.linspace(0, 20, 1024), np.float32)
    y = Guarded(x.shape, np.float32)
    function.emulate(x, by, y.array)
    errors = np.abs(np.log(y.result()) - (wide(x) - wide(by)[:, None]))
    assert (errors <= 1e-5 + np.minimum(2**-23 * np.abs(wide(by)), 45)[:, None]).all()
