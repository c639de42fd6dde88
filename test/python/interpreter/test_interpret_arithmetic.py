"""The ops of arith and math, and tile.cast, against NumPy and Python's integers."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from interpreting import assert_same, check, evaluate

from tools.fuzz.arrays import DTYPES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = ["f8E4M3FN", "f8E5M2", "f16", "bf16", "f32", "f64"]
INTEGERS = ["i8", "i16", "i32", "i64"]
ROUNDINGS = ["to_nearest_even", "to_nearest_away", "toward_zero", "upward", "downward"]


def float_pairs(name):
    """Every pair of some special values, then random bits, then numbers that are close."""
    dtype, rng = np.dtype(DTYPES[name]), np.random.default_rng(0)
    info = ml_dtypes.finfo(dtype)
    special = np.array([0, 1, 2.5, info.max, info.smallest_subnormal, np.inf, np.nan], np.float64)
    special = np.concatenate([special, -special]).astype(dtype)
    return [
        np.concatenate(
            [
                grid.ravel(),
                np.frombuffer(rng.bytes(300 * dtype.itemsize), dtype),
                rng.normal(size=300).astype(dtype),
            ]
        )
        for grid in np.meshgrid(special, special)
    ]


def integer_pairs(name):
    info, rng = np.iinfo(DTYPES[name]), np.random.default_rng(0)
    special = np.array([0, 1, -1, 2, 7, -7, info.min, info.max], info.dtype)
    return [
        np.concatenate([grid.ravel(), rng.integers(info.min, info.max, 100, info.dtype)])
        for grid in np.meshgrid(special, special)
    ]


def wide(x):
    return x.astype(np.float64)


@pytest.mark.parametrize("name", FLOATS)
def test_float_arithmetic(name):
    a, b = float_pairs(name)
    ops = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide}
    for op, function in {**ops, "remf": np.fmod}.items():
        check(f"%r = arith.{op} %a, %b : !a", function(a, b), a, b)
    check("%r = arith.negf %a : !a", -a, a)
    check("%r = math.copysign %a, %b : !a", np.copysign(a, b), a, b)


def test_minimum_and_maximum():
    nan = np.nan
    a, b = np.float32([[1, nan, 2, nan, 0.0, -0.0], [2, 1, nan, nan, -0.0, 0.0]])
    for op, expected in {
        "minimumf": [1, nan, nan, nan, -0.0, -0.0],
        "maximumf": [2, nan, nan, nan, 0.0, 0.0],
        "minnumf": [1, 1, 2, nan, -0.0, -0.0],
        "maxnumf": [2, 1, 2, nan, 0.0, 0.0],
    }.items():
        check(f"%r = arith.{op} %a, %b : !a", np.float32(expected), a, b)
    x, one = np.float32([-3, 0.5, 3, nan]), np.ones(4, np.float32)
    check("%r = math.clampf %a to [%b, %c] : !a", np.clip(x, -1, 1), x, -one, one)


def test_float_comparisons_and_classes():
    a, b = float_pairs("f16")
    unordered = np.isnan(a) | np.isnan(b)
    cases = {"ord": ~unordered, "uno": unordered}
    for relation in ("eq", "ne", "lt", "le", "gt", "ge"):
        holds = getattr(operator, relation)(a, b)
        cases |= {f"o{relation}": holds & ~unordered, f"u{relation}": holds | unordered}
    for predicate, expected in cases.items():
        check(f"%r = arith.cmpf {predicate}, %a, %b : !a", expected, a, b)
    for op in ("isnan", "isinf", "isfinite"):
        check(f"%r = math.{op} %a : !a", getattr(np, op)(a), a)
    check("%r = math.isnormal %a : !a", np.isfinite(a) & (abs(a) >= 2.0**-14), a)
    check("%r = arith.select %c, %a, %b : !c, !a", np.where(a < b, a, b), a, b, a < b)


IN_NUMPY = """acos acosh asin asinh atan atanh cbrt ceil cos cosh exp exp2 expm1 floor log log10
    log1p log2 sin sinh sqrt tan tanh trunc"""
FUNCTIONS = {
    **{name: getattr(np, name) for name in IN_NUMPY.split()},
    "absf": np.abs,
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "roundeven": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def test_math_functions_round_once():
    a, b = float_pairs("f32")

    def expect(body, exact):
        check(body, exact.astype(np.float32), a, b)

    for op, function in FUNCTIONS.items():
        expect(f"%r = math.{op} %a : !a", function(wide(a)))
    expect("%r = math.atan2 %a, %b : !a", np.atan2(wide(a), wide(b)))
    expect("%r = math.powf %a, %b : !a", np.pow(wide(a), wide(b)))
    expect("%r, %other = math.sincos %a : !a", np.sin(wide(a)))
    expect("%other, %r = math.sincos %a : !a", np.cos(wide(a)))
    x, n = np.float32([2, -2, -1, 0]), np.int64([-3, 3, 2**60 + 1, 0])
    check("%r = math.fpowi %a, %b : !a, !b", np.float32([0.125, -8, -1, 1]), x, n)


@pytest.mark.parametrize(
    ("name", "a", "b", "above", "below"),
    [("bf16", 3, 87, 262, 260), ("f32", 4097, 4097, 4097**2 + 1, 4097**2 - 1)],
)
def test_fma_breaks_a_tie_by_a_tiny_addend(name, a, b, above, below):
    arrays = np.array([[above, below], [a, a], [b, b], [2.0**-100, -(2.0**-100)]])
    check("%r = math.fma %a, %b, %c : !a", *arrays.astype(DTYPES[name]))


def truncating_division(a, b):
    return math.trunc(Fraction(a, b))


SIGNED = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.minsi": min,
    "arith.maxsi": max,
    "arith.divsi": truncating_division,
    "arith.remsi": lambda a, b: a - b * truncating_division(a, b),
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": lambda a, b: -(-a // b),
    "arith.shrsi": operator.rshift,
}
UNSIGNED = {
    "arith.minui": min,
    "arith.maxui": max,
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
    "arith.ceildivui": lambda a, b: -(-a // b),
    "arith.shli": operator.lshift,
    "arith.shrui": operator.rshift,
}


def exactly(function, *arrays, unsigned=False):
    """Applies `function` to Python's integers, and wraps the results."""
    size = arrays[0].itemsize
    rows = zip(*((x.view(f"u{size}") if unsigned else x).tolist() for x in arrays), strict=True)
    return np.array([function(*row) % 256**size for row in rows], f"u{size}").view(f"i{size}")


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_arithmetic(name):
    a, given = integer_pairs(name)
    bits = 8 * a.itemsize
    for op, function in (SIGNED | UNSIGNED).items():
        b = given.copy()
        if "div" in op or "rem" in op:
            b[(b == 0) | ((b == -1) & (a == np.iinfo(a.dtype).min) & ("div" in op))] = 3
        elif "sh" in op:
            b &= bits - 1
        check(f"%r = {op} %a, %b : !a", exactly(function, a, b, unsigned=op in UNSIGNED), a, b)


@pytest.mark.parametrize("name", ["i8", "i64"])
def test_integer_functions(name):
    a, b = integer_pairs(name)
    bits, ua, ub = 8 * a.itemsize, a.view(f"u{a.itemsize}"), b.view(f"u{a.itemsize}")
    for op, function in {
        "ctlz": lambda x: bits - x.bit_length(),
        "cttz": lambda x: (x & -x).bit_length() - 1 if x else bits,
        "ctpop": int.bit_count,
    }.items():
        check(f"%r = math.{op} %a : !a", exactly(function, a, unsigned=True), a)
    check("%r = math.absi %a : !a", exactly(abs, a), a)
    check("%r = math.ipowi %a, %b : !a", exactly(pow, a, b & 15), a, b & 15)
    check(
        "%r = math.ipowi %a, %b : !a",
        *np.array([[1, -1, 1, 0], [1, -1, -1, 2], [-3, -3, -2, -1]], a.dtype),
    )
    for sign in "su":
        high = exactly(lambda x, y: x * y >> bits, a, b, unsigned=sign == "u")
        check(f"%low, %r = arith.mul{sign}i_extended %a, %b : !a", high, a, b)
        check(f"%r, %high = arith.mul{sign}i_extended %a, %b : !a", a * b, a, b)
    check("%r, %carry = arith.addui_extended %a, %b : !a, tensor<164xi1>", a + b, a, b)
    check("%sum, %r = arith.addui_extended %a, %b : !a, !r", ua + ub < ua, a, b)
    cases = {"eq": a == b, "ne": a != b}
    for relation in ("lt", "le", "gt", "ge"):
        holds = getattr(operator, relation)
        cases |= {f"s{relation}": holds(a, b), f"u{relation}": holds(ua, ub)}
    for predicate, expected in cases.items():
        check(f"%r = arith.cmpi {predicate}, %a, %b : !a", expected, a, b)


def test_integer_conversions():
    a, _ = integer_pairs("i16")
    unsigned = a.view(np.uint16)
    check("%r = arith.extsi %a : !a to !r", a.astype(np.int64), a)
    check("%r = arith.extui %a : !a to !r", unsigned.astype(np.int64), a)
    check("%r = arith.trunci %a : !a to !r", a.astype(np.int8), a)
    check("%r = arith.bitcast %a : !a to !r", a.view(np.float16), a)
    check("%r = arith.sitofp %a : !a to !r", a.astype(np.float16), a)
    check("%r = arith.uitofp %a : !a to !r", unsigned.astype(np.float16), a)
    for op, expected in {"index_cast": a, "index_castui": unsigned}.items():
        body = f"""%n = arith.{op} %a : !a to tensor<164xindex>
                   %r = arith.index_cast %n : tensor<164xindex> to !r"""
        check(body, expected.astype(np.int32), a)
    for width in (1, 4):
        body = f"""%n = arith.trunci %a : !a to tensor<164xi{width}>
                   %s = arith.muli %n, %n : tensor<164xi{width}>
                   %r = arith.extsi %s : tensor<164xi{width}> to !r"""
        check(body, (a * a) << (16 - width) >> (16 - width), a)
    x = np.float32([-2.9, -0.5, 0.9, 127.9])
    check("%r = arith.fptosi %a : !a to !r", x.astype(np.int8), x)
    check("%r = arith.fptoui %a : !a to !r", np.uint8([0, 255]), np.float32([-0.5, 255.5]))
    # Through the nearest double, this would land on a tie and round down.
    big = np.int64([2**60 + 2**36 + 1, -(2**63)])
    check("%r = arith.sitofp %a : !a to !r", np.float32([2**60 + 2**37, -(2**63)]), big)
    check("%r = arith.uitofp %a : !a to !r", np.float32([2**60 + 2**37, 2**63]), big)


def all_values(dtype):
    dtype = np.dtype(dtype)
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("name", ["f8E4M3FN", "f8E5M2", "f8E8M0FNU", "f16", "bf16"])
def test_every_narrow_value_widens(name):
    a = all_values(DTYPES[name])
    check("%r = arith.extf %a : !a to !r", a.astype(np.float32), a)


def around(values):
    """Sorted `values` and the ties between them, each with its two neighbours in f32."""
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2]).astype(np.float32)
    return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)])


def finite_values(dtype):
    values = wide(all_values(dtype))
    return np.unique(values[np.isfinite(values)])


def round_onto(values, x, rounding):
    """Clamps `x` to sorted `values` and rounds it to one of them. Zero is even."""
    x = np.clip(wide(x), values[0], values[-1])
    low = np.searchsorted(values, x, side="right") - 1
    below, above = values[low], values[np.searchsorted(values, x)]
    tie = x - below == above - x
    is_odd = (low - np.searchsorted(values, 0)) % 2 == 1
    goes_up = {
        "upward": True,
        "downward": False,
        "toward_zero": x < 0,
        "to_nearest_away": np.where(tie, x > 0, above - x < x - below),
        "to_nearest_even": np.where(tie, is_odd, above - x < x - below),
    }[rounding]
    return np.copysign(np.where(goes_up, above, below), x)


@pytest.mark.parametrize("name", ["f8E4M3FN", "f8E5M2", "f16", "bf16"])
def test_truncation_at_every_tie(name):
    a = np.append(around(finite_values(DTYPES[name])), np.float32([500, 7e4, -np.inf, np.nan]))
    check("%r = arith.truncf %a : !a to !r", a.astype(DTYPES[name]), a)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounding_modes(rounding):
    for name, dtype in {
        "f8E4M3FN": ml_dtypes.float8_e4m3fn,
        "f8E5M2": ml_dtypes.float8_e5m2,
        "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    }.items():
        values = finite_values(dtype)
        inside = np.clip(around(values), values[0], values[-1]).astype(np.float32)
        beyond = np.append(inside, np.float32([1e6, -1e6, np.inf, -np.inf]))
        for a, op in (
            (inside, f"arith.truncf %a {rounding} : !a to"),
            (beyond, f"tile.cast %a rounding {rounding} : !a ->"),
        ):
            narrow = f"tensor<{len(a)}x{name}>"
            body = f"%n = {op} {narrow}\n %r = arith.extf %n : {narrow} to !r"
            check(body, round_onto(values, a, rounding).astype(np.float32), a)

    a = around(np.arange(-300.0, 300))
    for sign, dtype in (("", np.int8), ("unsigned", np.uint8)):
        expected = round_onto(finite_values(dtype), a, rounding).astype(dtype)
        check(f"%r = tile.cast %a rounding {rounding} : !a -> {sign} !r", expected, a)
    n = np.arange(-600, 600, dtype=np.int16)
    expected = round_onto(finite_values(DTYPES["f8E4M3FN"]), n, rounding)
    check(f"%r = tile.cast %a rounding {rounding} : !a -> !r", expected.astype("float8_e4m3fn"), n)


def test_cast_corners():
    cast = "%r = tile.cast %a : !a -> !r"
    a = np.float32([np.nan, np.inf, -np.inf, 1e30])
    check(cast, np.int64([0, 2**63 - 1, -(2**63), 2**63 - 1]), a)
    check(cast, np.float16([np.nan, 65504, -65504, 65504]), a)
    check(cast, wide(a), a)
    for name, x, expected in (
        ("f4E2M1FN", [np.nan, -7], [6, -6]),
        ("f8E8M0FNU", [0, -3, 2.9, np.inf, np.nan], [2.0**-127, 4, 2, 2.0**127, np.nan]),
        ("tf32", [1 + 2.0**-11, 1 + 3 * 2.0**-11], [1, 1 + 2.0**-9]),
    ):
        narrow = f"tensor<{len(x)}x{name}>"
        body = f"%n = tile.cast %a : !a -> {narrow}\n %r = arith.extf %n : {narrow} to !r"
        check(body, np.float32(expected), np.float32(x))
    n, _ = integer_pairs("i16")
    for source in (n, n.view(np.uint16)):
        for dtype in (np.int8, np.uint8, np.int16, np.uint16, np.int32):
            signs = ["unsigned" * (np.dtype(t).kind == "u") for t in (source.dtype, dtype)]
            info = np.iinfo(dtype)
            expected = np.clip(source.astype(np.int64), info.min, info.max).astype(dtype)
            check(f"%r = tile.cast %a : {signs[0]} !a -> {signs[1]} !r", expected, source)


def test_block_scaling():
    x = np.float32([1.5, -3, 448]).astype("float8_e4m3fn")
    scale = np.float32([4, 0.25, 2**20]).astype("float8_e8m0fnu")
    scaled = evaluate("%r = arith.scaling_extf %a, %b : !a, !b to !r", np.ones(3, "f4"), x, scale)
    assert_same(scaled, np.float32([6, -0.75, 448 * 2**20]))
    check("%r = arith.scaling_truncf %a, %b : !a, !b to !r", x, scaled, scale)
