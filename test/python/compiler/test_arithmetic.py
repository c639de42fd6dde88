"""Each op of arith and math: the PTX and the interpreter against NumPy."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest
from elementwise import (
    FLOATS,
    SPECIAL,
    TILE,
    Cases,
    decode,
    describe,
    every,
    random_bits,
    round_to,
    round_whole,
    tile,
    unsigned,
    width,
)

import gpuc

INTEGERS = ["i1", "i4", "i8", "i16", "i32", "i64", "index"]


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def pairs(element):
    """All pairs of a small type; else special and random ones."""
    if width(element) <= 8:
        values = every(element)
    elif element in FLOATS:
        values = np.concatenate([SPECIAL, decode(random_bits(18), element), describe(element)[2:]])
        values = np.concatenate([values, np.random.default_rng(1).normal(0, 3, 15)])
        values = round_to(values, element)
    else:
        least = -(2 ** (width(element) - 1))
        values = [0, 1, -1, 2, -2, 3, 7, -7, 13, least, least + 1, -1 - least]
        values = np.concatenate([values, decode(random_bits(20), element)])
    return np.repeat(values, len(values)), np.tile(values, len(values))


def fused(a, b, c):
    """a b + c, rounded to odd if a long double cannot hold it."""
    result = a.astype(np.longdouble) * b + c
    for i in np.flatnonzero(np.isfinite(result) & (a * b != 0)):
        exact = Fraction(a[i]) * Fraction(b[i]) + Fraction(c[i])
        if exact:
            shift = 62 - exact.numerator.bit_length() + exact.denominator.bit_length()
            whole, rest = divmod(abs(exact) * Fraction(2) ** shift, 1)
            odd = np.int64(whole | (rest != 0)) * (1 if exact > 0 else -1)
            result[i] = np.ldexp(np.longdouble(odd), -shift)
    return result


@pytest.mark.parametrize("element", FLOATS)
def test_exact_float_ops(element):
    left, right = pairs(element)
    cases = Cases(len(left))
    x, y = cases.input(left, element), cases.input(right, element)
    a, b = x.values, y.values
    both_zero = (a == 0) & (b == 0)
    low = np.where(both_zero, -(-a - b), np.minimum(a, b))
    high = np.where(both_zero, a + b, np.maximum(a, b))
    # A sum or a product of doubles is rounded already.
    for op, expected, where in [
        ("arith.addf", a + b, True),
        ("arith.subf", a - b, True),
        ("arith.mulf", a * b, True),
        ("arith.divf", a / b, True),
        ("arith.remf", np.fmod(a, b), True),
        ("arith.minimumf", low, True),
        ("arith.maximumf", high, True),
        ("arith.minnumf", np.fmin(a, b), ~both_zero),
        ("arith.maxnumf", np.fmax(a, b), ~both_zero),
        ("math.copysign", np.copysign(a, b), ~np.isnan(b)),
    ]:
        cases.expect(f"{op} {x}, {y} : {x.type}", element, round_to(expected, element), where=where)
    for op, expected in [
        ("arith.negf", -a),
        ("math.absf", abs(a)),
        ("math.sqrt", np.sqrt(a)),
        ("math.ceil", np.ceil(a)),
        ("math.floor", np.floor(a)),
        ("math.trunc", np.trunc(a)),
        ("math.roundeven", np.rint(a)),
        ("math.round", round_whole(a, "to_nearest_away")),
    ]:
        cases.expect(f"{op} {x} : {x.type}", element, round_to(expected, element))
    for op, expected in [
        ("isnan", np.isnan(a)),
        ("isinf", np.isinf(a)),
        ("isfinite", np.isfinite(a)),
        ("isnormal", np.isfinite(a) & (abs(a) >= 2.0 ** describe(element)[1])),
    ]:
        cases.expect(f"math.{op} {x} : {x.type}", "i1", expected)
    unordered = np.isnan(a) | np.isnan(b)
    for predicate, expected in [("oeq", a == b), ("ult", (a < b) | unordered), ("uno", unordered)]:
        cases.expect(f"arith.cmpf {predicate}, {x}, {y} : {x.type}", "i1", expected)
    less = cases.emit(f"arith.cmpf olt, {x}, {y} : {x.type}")
    text = f"arith.select {less}, {x}, {y} : {tile('i1')}, {x.type}"
    cases.expect(text, element, np.where(a < b, a, b))
    two = cases.emit(f"arith.constant dense<2.0> : {x.type}")
    text = f"math.clampf {x} to [{two}, {y}] : {x.type}"
    cases.expect(text, element, np.maximum(np.minimum(a, b), 2), where=~(b < 2))
    cases.check()


def test_fma_rounds_once():
    cases = Cases(TILE)
    for element in FLOATS:
        fraction, least, _ = describe(element)
        # Products that lie halfway between two values, which a tiny addend decides.
        odd = np.random.default_rng(0).integers(0, 2**fraction, TILE) | 1
        a = round_to((1 + odd * 2.0**-fraction) * 2.0 ** min(-least // 2, 20), element)
        b = round_to(np.resize([1.5, -1.5, 1.25], TILE), element)
        c = round_to(np.resize([1, -1, 0, 3, -0.0], TILE) * 2.0 ** (least - fraction), element)
        x, y, z = (cases.input(values, element) for values in (a, b, c))
        expected = round_to(fused(a, b, c), element)
        cases.expect(f"math.fma {x}, {y}, {z} : {x.type}", element, expected)
    cases.check()


TRIGONOMETRIC = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
POWERS = ["cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"]
FUNCTIONS = {
    **{name: getattr(np, name) for name in TRIGONOMETRIC + POWERS},
    **{f"a{name}": getattr(np, f"arc{name}") for name in TRIGONOMETRIC},
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


@pytest.mark.parametrize(("element", "ulps"), [("f64", 5), ("f32", 4), ("bf16", 1), ("f8E5M2", 1)])
def test_functions(element, ulps):
    """The bounds are the largest that CUDA documents for these functions."""
    rng = np.random.default_rng(0)
    values = np.concatenate(
        [SPECIAL, [1e-30, 1e9, -1e30], rng.normal(0, [[0.5], [4]], (2, 119)).flat]
    )
    cases = Cases(len(values))
    x = cases.input(round_to(values, element), element)
    y = cases.input(round_to(rng.permutation(values), element), element)
    n = cases.input(np.resize([0, 1, 2, 3, -1, -2, 7, 2**40 + 1, -(2**62) - 1], len(values)), "i64")
    a, b = x.values, y.values

    def expect(text, expected, **options):
        cases.expect(text, element, round_to(expected, element), ulps=ulps, **options)

    for name, function in FUNCTIONS.items():
        if element in ("f64", "f32") or name in ("exp", "log", "tanh", "rsqrt"):
            expect(f"math.{name} {x} : {x.type}", function(a))
    expect(f"math.sincos {x} : {x.type}", np.cos(a), result=1)
    expect(f"math.atan2 {x}, {y} : {x.type}", np.arctan2(a, b))
    expect(f"math.powf {x}, {y} : {x.type}", np.power(a, b))
    three = cases.emit(f"arith.constant dense<3.0> : {x.type}")
    expect(f"math.powf {x}, {three} : {x.type}", a**3)
    size = abs(a) ** n.values
    expect(
        f"math.fpowi {x}, {n} : {x.type}, {n.type}",
        np.where(n.values & 1, np.copysign(size, a), size),
    )
    ptx = cases.check()
    assert "tanh.approx" not in ptx and "sin.approx" not in ptx


def test_approximations_need_no_libdevice(monkeypatch):
    monkeypatch.setenv("GPUC_LIBDEVICE", "missing.bc")
    cases = Cases(TILE)
    x, y = (cases.input(np.linspace(0.1, end, TILE), "f32") for end in (0.7, 9))
    functions = {**FUNCTIONS, "sqrt": np.sqrt}
    for name in ["exp", "exp2", "log", "log2", "log10", "sin", "cos", "sqrt", "rsqrt", "tanh"]:
        text = f"math.{name} {x} fastmath<afn> : {x.type}"
        cases.expect(text, "f32", functions[name](x.values), ulps=2**13 if name == "tanh" else 128)
    text = f"arith.divf {x}, {y} fastmath<fast> : {x.type}"
    cases.expect(text, "f32", x.values / y.values, ulps=2)
    found = set(re.findall(r"(\w+)\.approx", cases.check()))
    assert found == {"ex2", "lg2", "sin", "cos", "sqrt", "rsqrt", "tanh", "div"}

    cases.expect(f"math.exp {x} fastmath<nnan,reassoc> : {x.type}", "f32", np.exp(x.values))
    with pytest.raises(
        gpuc.CompileError, match=r":\d+:\d+: error: .*libdevice.*missing.bc.*\n.*exp"
    ):
        cases.check()


def toward_zero(a, b):
    return abs(a) // abs(b) * np.where((a < 0) == (b < 0), 1, -1)


def integer_power(a, b):
    return pow(a, b % 2**64, 2**64) if b >= 0 or abs(a) == 1 else 0


@pytest.mark.parametrize("element", INTEGERS)
def test_integer_ops(element):
    left, right = pairs(element)
    if element == "i8":
        left, right = left[::37], right[::37]
    bits = width(element)
    cases = Cases(len(left))
    x, y = cases.input(left, element), cases.input(right, element)
    a, b, u, v = (z.astype(object) for z in (x.values, y.values, unsigned(x), unsigned(y)))

    def expect(op, expected, operands=f"{x}, {y}", result_type=element, **options):
        cases.expect(f"{op} {operands} : {x.type}", result_type, expected, **options)

    def each(function, *arrays):
        return np.array([function(*items) for items in zip(*arrays, strict=True)], object)

    for op, expected in {
        "addi": a + b,
        "subi": a - b,
        "muli": a * b,
        "andi": a & b,
        "ori": a | b,
        "xori": a ^ b,
        "minsi": np.minimum(a, b),
        "maxsi": np.maximum(a, b),
        "minui": np.minimum(u, v),
        "maxui": np.maximum(u, v),
    }.items():
        expect(f"arith.{op}", expected)
    count = v % bits
    for op, expected in {"shli": a << count, "shrsi": a >> count, "shrui": u >> count}.items():
        expect(f"arith.{op}", expected, where=v < bits)
    expect("arith.cmpi slt,", a < b, result_type="i1")
    expect("arith.cmpi uge,", u >= v, result_type="i1")
    expect("arith.mulsi_extended", a * b >> bits, result=1)
    expect("arith.mului_extended", u * v >> bits, result=1)
    cases.expect(
        f"arith.addui_extended {x}, {y} : {x.type}, {tile('i1')}", "i1", u + v >> bits, result=1
    )
    expect("math.ipowi", each(integer_power, a, b), where=(a != 0) | (b >= 0))
    expect("math.absi", abs(a), f"{x}")
    expect("math.ctpop", each(int.bit_count, u), f"{x}")
    expect("math.ctlz", bits - each(int.bit_length, u), f"{x}")
    expect("math.cttz", each(lambda n: (n & -n).bit_length() - 1 if n else bits, u), f"{x}")

    # The interpreter refuses a division that is undefined, so those are by 1.
    defined = (b != 0) & ~((a == -(2 ** (bits - 1))) & (b == -1))
    z, d = cases.input(np.where(defined, left, 0), element), np.where(defined, right, 1)
    d = cases.input(d, element)
    a, b, u, v = (w.astype(object) for w in (z.values, d.values, unsigned(z), unsigned(d)))
    for op, expected in {
        "divsi": toward_zero(a, b),
        "remsi": a - toward_zero(a, b) * b,
        "floordivsi": a // b,
        "ceildivsi": -(-a // b),
        "divui": u // v,
        "remui": u % v,
        "ceildivui": -(-u // v),
    }.items():
        expect(f"arith.{op}", expected, f"{z}, {d}")
    cases.check()


def test_a_division_by_zero_spares_other_values():
    cases = Cases(TILE)
    x = cases.input(np.arange(TILE) - 100, "i32")
    y = cases.input(np.arange(TILE) % 3 - 1, "i32")
    zero = cases.emit(f"arith.constant dense<0> : {x.type}")
    is_zero = cases.emit(f"arith.cmpi eq, {y}, {zero} : {x.type}")
    quotient = cases.emit(f"arith.divsi {x}, {y} : {x.type}")
    text = f"arith.select {is_zero}, {x}, {quotient} : {tile('i1')}, {x.type}"
    cases.expect(text, "i32", np.where(y.values, x.values * y.values, x.values))
    cases.check(interpret=False)


def test_one_meaning(target):
    """Each case is computed from inputs, and folded from constants."""
    cases = Cases(1)
    nan = "0x7FC00000"

    def operands(element, *literals):
        values = [np.nan if text == nan else float(text) for text in literals]
        yield [cases.input(np.array([x if element in FLOATS else int(x)]), element) for x in values]
        yield [cases.emit(f"arith.constant dense<{text}> : {tile(element)}") for text in literals]

    for op, element, literals, expected in [
        ("divsi", "i32", (-7, 2), -3),
        ("remsi", "i32", (-7, 2), -1),
        ("floordivsi", "i32", (-7, 2), -4),
        ("ceildivsi", "i32", (-7, 2), -3),
        ("remf", "f32", (-5.0, 3.0), -2.0),
        ("addf", "bf16", (256.0, 3.0), 260.0),
        ("maximumf", "f32", (nan, 1.0), np.nan),
        ("maxnumf", "f32", (nan, 1.0), 1.0),
        ("mulf", "f8E4M3FN", (448.0, 2.0), np.nan),
        ("mulf", "f4E2M1FN", (6.0, 2.0), 6.0),
    ]:
        for x, y in operands(element, *literals):
            cases.expect(f"arith.{op} {x}, {y} : {tile(element)}", element, np.array([expected]))
    # Straight to bf16 this would round up.
    for (n,) in operands("i32", 2**30 + 2**22 + 1):
        real = cases.emit(f"arith.sitofp {n} : {tile('i32')} to {tile('f32')}")
        text = f"arith.truncf {real} : {tile('f32')} to {tile('bf16')}"
        cases.expect(text, "bf16", np.array([2.0**30]))
    for (n,) in operands("index", 456):
        for cast, expected in [("index_cast", -56), ("index_castui", 200)]:
            byte = cases.emit(f"arith.{cast} {n} : {tile('index')} to {tile('i8')}")
            text = f"arith.{cast} {byte} : {tile('i8')} to {tile('index')}"
            cases.expect(text, "index", np.array([expected]))
    cases.check(target=target)


def test_constant_tiles():
    cases = Cases(TILE)
    cases.input(np.zeros(1), "f32")
    for element in ("i1", "i4", "index", "f64", "tf32", "bf16", "f4E2M1FN"):
        values = np.random.default_rng(0).normal(0, 2, TILE)
        values = round_to(values, element) if element in FLOATS else (values > 0) * 1
        spelled = [f"{x:.17e}" if element in FLOATS else str(x) for x in values]
        cases.expect(
            f"arith.constant dense<[{', '.join(spelled)}]> : {tile(element)}", element, values
        )
    cases.check()


def test_narrow_scalars_as_arguments_and_loop_values():
    function = gpuc.compile("""
        func.func @f(%x: f8E4M3FN, %s: f8E8M0FNU, %h: bf16, %n: index, %out: memref<2xf32>) {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          scf.forall (%i) in (1) {
            %start = arith.extf %h : bf16 to tf32
            %r:2 = scf.for %k = %c0 to %n step %c1 iter_args(%a = %x, %t = %start)
                -> (f8E4M3FN, tf32) {
              %sum = arith.addf %a, %x : f8E4M3FN
              %square = arith.mulf %t, %t : tf32
              scf.yield %sum, %square : f8E4M3FN, tf32
            }
            %first = arith.scaling_extf %r#0, %s : f8E4M3FN, f8E8M0FNU to f32
            %second = tile.cast %r#1 : tf32 -> f32
            tile.store %first, %out[%c0] : f32 -> memref<2xf32>
            tile.store %second, %out[%c1] : f32 -> memref<2xf32>
          }
          return
        }""")["f"]
    out = np.zeros(2, np.float32)
    function.emulate(-1.5, 4, 1.5, 3, out)
    assert out.tolist() == [-24, round_to(1.5**8, "tf32")]
