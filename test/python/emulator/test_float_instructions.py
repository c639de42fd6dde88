"""Floating-point arithmetic and comparisons against rational arithmetic."""

import itertools
import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from exact import FORMATS
from lanewise import apply, check, run, value_of, width_of

MODES = ["rn", "rz", "rm", "rp"]
COUNT = 192
F32 = FORMATS["f32"]


def format_of(t):
    return FORMATS[t.removesuffix("x2")]


def operand(t, seed):
    f = format_of(t)
    values = f.samples(COUNT, seed)
    if t.endswith("x2"):
        values = [a << f.width | b for a, b in zip(values, reversed(values), strict=True)]
    return width_of(t), values


def check_floats(instruction, reference, arity):
    """`reference` maps the bits of single elements; `.ftz`, `.sat` and `.relu` are added here."""
    *qualifiers, t = instruction.split(".")
    f = format_of(t)
    flush = f.flush if "ftz" in qualifiers else int
    finish = f.saturate if "sat" in qualifiers else f.relu if "relu" in qualifiers else int
    sources = [operand(t, seed) for seed in range(arity)]
    actual = apply(instruction, width_of(t), *sources).tolist()
    for packed in zip(actual, *(values for _, values in sources), strict=True):
        for shift in range(0, width_of(t), f.width):
            got, *operands = ((bits >> shift) % (1 << f.width) for bits in packed)
            expected = finish(flush(reference(*map(flush, operands))))
            # Only double precision carries NaN payloads through.
            assert got == expected or (t == "f64" and f.is_nan(got) and f.is_nan(expected)), (
                f"{instruction} of {[hex(x) for x in operands]}: {got:#x}, expected {expected:#x}"
            )


def fused(f, mode, a, b, c):
    """Rounds `a * b + c` once. `c` is None for a plain product."""
    sign = math.copysign(1, a) * math.copysign(1, b)
    if not (math.isfinite(a) and math.isfinite(b)):
        return f.encode(a * b + (c or 0.0))
    product = Fraction(a) * Fraction(b)
    if c is None:
        return f.encode(product or sign * 0.0, mode)
    if not math.isfinite(c):
        return f.encode(c)
    signs = (sign < 0, math.copysign(1, c) < 0)
    zero = -0.0 if (any(signs) if mode == "rm" else all(signs)) else 0.0
    return f.encode(product + Fraction(c) or zero, mode)


def divide(f, mode, a, b):
    if a and b and math.isfinite(a) and math.isfinite(b):
        return f.encode(Fraction(a) / Fraction(b), mode)
    with np.errstate(all="ignore"):
        return f.encode(float(np.float64(a) / b))


def square_root(f, mode, a):
    if not 0 < a < math.inf:
        return f.encode(math.nan if a < 0 else a)
    square = int(Fraction(a) * 4**700)
    root = math.isqrt(square)
    return f.encode(Fraction(2 * root + (root * root != square), 2**701), mode)


OPERATIONS = {
    "add": (2, lambda f, mode, a, b: fused(f, mode, a, 1.0, b)),
    "sub": (2, lambda f, mode, a, b: fused(f, mode, a, 1.0, -b)),
    "mul": (2, lambda f, mode, a, b: fused(f, mode, a, b, None)),
    "fma": (3, fused),
    "mad": (3, fused),
    "div": (2, divide),
    "rcp": (1, lambda f, mode, a: divide(f, mode, 1.0, a)),
    "sqrt": (1, square_root),
}


def rounded_forms(name):
    suffixes = ["f32", "ftz.f32", "f64"]
    if name in ("add", "sub", "mul", "fma", "mad"):
        suffixes += ["sat.f32"]
    halves = []
    if name in ("add", "sub", "mul", "fma"):
        suffixes += ["f32x2", "ftz.f32x2"]
        halves = ["f16", "ftz.f16", "sat.f16", "f16x2", "ftz.sat.f16x2", "bf16", "bf16x2"]
    if name == "fma":
        halves += ["relu.f16", "ftz.relu.f16x2", "relu.bf16x2"]
    return [*itertools.product(MODES, suffixes), *(("rn", suffix) for suffix in halves)]


@pytest.mark.parametrize("name", OPERATIONS)
def test_correctly_rounded_arithmetic(name):
    arity, operation = OPERATIONS[name]
    for mode, suffix in rounded_forms(name):
        f = format_of(suffix.split(".")[-1])
        check_floats(
            f"{name}.{mode}.{suffix}",
            lambda *bits, f=f, mode=mode: operation(f, mode, *map(f.decode, bits)),
            arity,
        )


def test_a_product_is_not_fused_with_a_later_sum():
    x = (32, [F32.encode(1 + 2.0**-12)])
    code = "mul.f32 d, a, a; fma.rn.f32 e, a, a, 0fbf800000; sub.f32 d, d, 1.0"
    results = run(code, {"d": 32, "e": 32}, a=x)[:, 0].tolist()
    assert list(map(F32.decode, results)) == [2.0**-11, 2.0**-11 + 2.0**-24]


@pytest.mark.parametrize(("t", "mode"), list(itertools.product(["f16", "bf16"], MODES)))
def test_mixed_precision(t, mode):
    half, single = FORMATS[t].decode, F32.decode
    a, b, c = operand(t, 0), operand(t, 1), operand("f32", 2)
    check(f"add.{mode}.f32.{t}", lambda a, c: fused(F32, mode, half(a), 1, single(c)), 32, a, c)
    check(f"sub.{mode}.f32.{t}", lambda a, c: fused(F32, mode, half(a), 1, -single(c)), 32, a, c)
    check(
        f"fma.{mode}.sat.f32.{t}",
        lambda a, b, c: F32.saturate(fused(F32, mode, half(a), half(b), single(c))),
        32,
        a,
        b,
        c,
    )


def test_fma_zeroes_products_with_tensor_padding():
    a, ones = (32, [0x7FF73C00, 0x7FFF3C00]), (32, [0x3C003C00] * 2)
    assert apply("fma.rn.oob.f16x2", 32, a, ones, ones).tolist() == [0x4000, 0x7FFF4000]


@pytest.mark.parametrize("t", ["f32", "ftz.f32", "f64", "f16", "ftz.f16x2", "bf16", "bf16x2"])
def test_sign_operations(t):
    f = format_of(t.split(".")[-1])
    check_floats(f"abs.{t}", lambda a: a & ~f.sign, 1)
    check_floats(f"neg.{t}", lambda a: a ^ f.sign, 1)
    if t in ("f32", "f64"):
        check_floats(f"copysign.{t}", lambda a, b: a & f.sign | b & ~f.sign, 2)


@pytest.mark.parametrize("choose", [min, max])
def test_minimum_and_maximum(choose):
    forms = [("f64", 2), ("ftz.f32", 2), ("ftz.f16x2", 2), ("ftz.f32", 3)]
    for nan in ("", "NaN."):
        forms += [(f"{nan}{absolute}f32", 3) for absolute in ("", "abs.")]
        types = ("f32", "f16", "f16x2", "bf16", "bf16x2")
        forms += [(f"{nan}{xor}{t}", 2) for xor in ("", "xorsign.abs.") for t in types]
    for suffix, arity in forms:
        f = format_of(suffix.split(".")[-1])

        def reference(*bits, f=f, suffix=suffix):
            numbers = [x % f.sign if "abs" in suffix else x for x in bits if not f.is_nan(x)]
            if not numbers or ("NaN" in suffix and len(numbers) < len(bits)):
                return f.nan
            best = choose(numbers, key=lambda x: (f.decode(x), x < f.sign))
            return best | (bits[0] ^ bits[1]) & f.sign if "xorsign" in suffix else best

        check_floats(f"{choose.__name__}.{suffix}", reference, arity)


APPROXIMATIONS = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}


@pytest.mark.parametrize("name", APPROXIMATIONS)
def test_approximations_are_the_rounded_functions(name):
    suffixes = ["f32"] if name == "tanh" else ["f32", "ftz.f32"]
    suffixes += {"ex2": ["f16x2", "ftz.bf16x2"], "tanh": ["f16x2", "bf16x2"]}.get(name, [])
    suffixes += ["f64"] * (name == "rsqrt")
    for suffix in suffixes:
        f = format_of(suffix.split(".")[-1])
        with np.errstate(all="ignore"):
            check_floats(
                f"{name}.approx.{suffix}",
                lambda a, f=f: f.encode(float(APPROXIMATIONS[name](f.decode(a)))),
                1,
            )


def test_approximate_division():
    def full(a, b):
        return divide(F32, "rn", F32.decode(a), F32.decode(b))

    check_floats("div.full.f32", full, 2)
    check_floats("div.full.ftz.f32", full, 2)
    a, b = [3.0, -(2.0**127), math.inf, 2.0**126], [2.0, 2.0**127, 2.0**127, 2.0**126]
    actual = apply("div.approx.f32", 32, (32, [*map(F32.encode, a)]), (32, [*map(F32.encode, b)]))
    assert actual.tolist() == [*map(F32.encode, [1.5, -0.0, math.nan, 1.0])]


def test_upper_word_approximations():
    inputs = np.array([4 + 2.0**-30, 9.0, -1e-310, math.inf, math.nan]).view(np.uint64)
    special = [0xFFF00000, 0, 0x7FFFFFFF]
    for name, words in {"rcp": [0x3FD00000, 0x3FBC71C7], "rsqrt": [0x3FE00000, 0x3FD55555]}.items():
        actual = apply(f"{name}.approx.ftz.f64", 64, (64, inputs))
        assert actual.tolist() == [word << 32 for word in words + special]


@pytest.mark.parametrize(("t", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_every_half_value_against_numpy(t, dtype):
    a = np.arange(1 << 16, dtype=np.uint16)
    b = np.random.default_rng(0).permutation(a)
    for name, operation in {"add": np.add, "mul": np.multiply}.items():
        sources = [(32, x.view(np.uint32)) for x in (a, b)]
        actual = apply(f"{name}.{t}x2", 32, *sources).astype(np.uint32).view(np.uint16)
        with np.errstate(all="ignore"):
            expected = operation(a.view(dtype), b.view(dtype))
            expected = np.where(np.isnan(expected), 0x7FFF, expected.view(np.uint16))
        np.testing.assert_array_equal(actual, expected)


RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def holds(name, a, b):
    if a != a or b != b:
        return name == "nan" or (len(name) == 3 and name.endswith("u"))
    return name == "num" or (name != "nan" and RELATIONS[name[:2]](a, b))


@pytest.mark.parametrize("t", ["f32", "ftz.f32", "f64", "f16", "ftz.f16", "bf16"])
def test_float_comparisons(t):
    f = format_of(t.split(".")[-1])
    flush = f.flush if "ftz" in t else int
    sources = (f.width, f.samples(512, 0)), (f.width, f.samples(512, 1))
    for name in [*RELATIONS, *(name + "u" for name in RELATIONS), "num", "nan"]:
        check(
            f"setp.{name}.{t}",
            lambda a, b, name=name: holds(name, f.decode(flush(a)), f.decode(flush(b))),
            1,
            *sources,
        )


@pytest.mark.parametrize("t", ["u16", "s16", "u32", "s32", "u64", "s64"])
def test_integer_comparisons(t):
    n = width_of(t)
    pairs = itertools.product([0, 1, 1 << n // 2, (1 << n - 1) - 1, 1 << n - 1], repeat=2)
    sources = [(n, column) for column in zip(*pairs, strict=True)]
    names = {name: name for name in RELATIONS}
    if t[0] == "u":
        names |= {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
    for name, meaning in names.items():
        check(
            f"setp.{name}.{t}",
            lambda a, b, meaning=meaning: holds(meaning, value_of(a, t), value_of(b, t)),
            1,
            *sources,
        )


@pytest.mark.parametrize("combine", [operator.and_, operator.or_, operator.xor])
def test_setp_with_two_results_and_a_boolean_operation(combine):
    a, c = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    code = f"setp.eq.{combine.__name__.rstrip('_')}.b32 p|q, a, 1, !c"
    p, q = run(code, {"p": 1, "q": 1}, a=(32, a), c=(1, c))
    assert p.tolist() == combine(a, 1 - c).tolist()
    assert q.tolist() == combine(1 - a, 1 - c).tolist()


def test_comparisons_of_pairs():
    a, b = (32, [0x3C004400, 0x44003C00, 0x7FFF3C00]), (32, [0x40004000] * 3)
    results = run("setp.lt.f16x2 p|q, a, b", {"p": 1, "q": 1}, a=a, b=b)
    assert results.tolist() == [[0, 1, 1], [1, 0, 0]]
    assert apply("set.lt.f16x2.f16x2", 32, a, b).tolist() == [0x3C000000, 0x3C00, 0x3C00]
    assert apply("set.ltu.bf16x2.bf16x2", 32, a, b).tolist() == [0x3F800000, 0x3F80, 0x3F803F80]
    assert apply("set.lt.u32.f16x2", 32, a, b).tolist() == [0xFFFF0000, 0xFFFF, 0xFFFF]


@pytest.mark.parametrize(
    ("t", "truth"),
    [("u32", 0xFFFFFFFF), ("u16", 0xFFFF), ("f16", 0x3C00), ("bf16", 0x3F80), ("f32", F32.one)],
)
def test_set_writes_the_truth_of_its_type(t, truth):
    source = "s16" if t == "f32" else "f16"
    actual = apply(f"set.gt.{t}.{source}", width_of(t), (16, [1, 3]), (16, [2, 2]))
    assert actual.tolist() == [0, truth]


@pytest.mark.parametrize("t", ["f16", "f32", "f64"])
def test_selection(t):
    n = width_of(t)
    a, b, c = operand(t, 0), operand(t, 1), operand("f32", 2)
    check(f"selp.b{n}", lambda a, b, p: a if p else b, n, a, b, (1, [x % 2 for x in c[1]]))
    check(f"slct.b{n}.s32", lambda a, b, c: b if c >> 31 else a, n, a, b, c)
    check(f"slct.b{n}.f32", lambda a, b, c: a if F32.decode(c) >= 0 else b, n, a, b, c)
    check(
        f"slct.ftz.b{n}.f32", lambda a, b, c: a if F32.decode(F32.flush(c)) >= 0 else b, n, a, b, c
    )


@pytest.mark.parametrize("t", ["f32", "f64"])
def test_testp(t):
    f = FORMATS[t]
    properties = {
        "finite": lambda a: math.isfinite(f.decode(a)),
        "infinite": lambda a: math.isinf(f.decode(a)),
        "number": lambda a: not f.is_nan(a),
        "notanumber": f.is_nan,
        "normal": lambda a: math.isfinite(f.decode(a)) and f.flush(a) == a,
        "subnormal": lambda a: f.flush(a) != a,
    }
    for name, reference in properties.items():
        check(f"testp.{name}.{t}", reference, 1, operand(t, 0))
