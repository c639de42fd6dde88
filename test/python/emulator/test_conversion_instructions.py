"""`cvt` against rational arithmetic and ml_dtypes."""

import itertools
import math
import random

import ml_dtypes
import numpy as np
import pytest
from exact import FORMATS, Format
from lanewise import apply, check, run, signed, value_of, width_of

INTEGERS = [sign + str(width) for sign in "us" for width in (8, 16, 32, 64)]
MODES = ["rn", "rz", "rm", "rp"]
TO_INTEGRAL = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}
NARROW = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
}
F32 = FORMATS["f32"]


def integers(width):
    rng = random.Random(width)
    values = [rng.getrandbits(width) >> rng.randrange(width) for _ in range(40)]
    values += [(1 << rng.randrange(width)) + offset for offset in (-1, 0, 1) for _ in range(8)]
    return width, [sign * value % (1 << width) for value in values for sign in (1, -1)]


def floats(t, seed=0):
    f = FORMATS[t]
    ties = [f.encode(x) for x in (0.5, 1.5, 2.5, -0.5, -1.5, 255.5, -128.5, 65520.0)]
    limits = [f.encode(sign * 2.0**n) for n in (31, 32, 63, 64) for sign in (1, -1)]
    return f.width, f.samples(128, seed) + ties + limits


def clamp(value, t):
    n = width_of(t)
    low, high = (-(1 << n - 1), (1 << n - 1) - 1) if t[0] == "s" else (0, (1 << n) - 1)
    return max(low, min(value, high))


@pytest.mark.parametrize("to", INTEGERS)
def test_between_integers_in_wider_registers(to):
    for t in INTEGERS:
        check(f"cvt.{to}.{t}", lambda a, t=t: value_of(value_of(a, t), to), 64, integers(64))
        if any(clamp(x, to) != x for x in (clamp(-math.inf, t), clamp(math.inf, t))):
            check(f"cvt.sat.{to}.{t}", lambda a, t=t: clamp(value_of(a, t), to), 64, integers(64))


@pytest.mark.parametrize("t", FORMATS)
def test_between_integers_and_floats(t):
    f = FORMATS[t]
    for integer, (mode, to_integral) in itertools.product(INTEGERS, TO_INTEGRAL.items()):
        n = width_of(integer)

        def to_integer(a, integer=integer, to_integral=to_integral, n=n):
            if f.is_nan(a):
                return 1 << n - 1 if t == "f64" or n == 64 else 0
            return to_integral(clamp(f.decode(a), integer))

        def to_float(a, integer=integer, mode=mode):
            return f.encode(value_of(a, integer), mode[:2])

        check(f"cvt.{mode}.{integer}.{t}", to_integer, n, floats(t))
        check(f"cvt.{mode[:2]}.{t}.{integer}", to_float, f.width, integers(n))


def without_nans(t):
    width, values = floats(t)
    return width, [bits for bits in values if not FORMATS[t].is_nan(bits)]


@pytest.mark.parametrize(("to", "t"), list(itertools.permutations(FORMATS, 2)))
def test_between_floats(to, t):
    f, g = FORMATS[t], FORMATS[to]
    # Widening may keep a NaN's payload.
    source = without_nans(t) if g.width > f.width else floats(t)
    for mode in MODES if g.width <= f.width else [None]:
        check(
            f"cvt.{mode}.{to}.{t}" if mode else f"cvt.{to}.{t}",
            lambda a, mode=mode: g.encode(f.decode(a), mode or "rn"),
            g.width,
            source,
        )
    assert g.is_nan(
        int(apply(f"cvt{'.rn' * (g.width < f.width)}.{to}.{t}", g.width, (f.width, [f.nan]))[0])
    )


@pytest.mark.parametrize(("t", "mode"), list(itertools.product(FORMATS, TO_INTEGRAL)))
def test_rounding_to_an_integral_value(t, mode):
    f = FORMATS[t]

    def reference(a):
        x = f.decode(a)
        return f.encode(math.copysign(TO_INTEGRAL[mode](x), x) if math.isfinite(x) else x)

    check(f"cvt.{mode}.{t}.{t}", reference, f.width, without_nans(t))


def test_flushing_and_saturation():
    half, double = FORMATS["f16"], FORMATS["f64"]
    single = floats("f32")
    check("cvt.ftz.sat.f32.f32", lambda a: F32.saturate(F32.flush(a)), 32, single)
    check("cvt.rp.ftz.f16.f32", lambda a: half.encode(F32.decode(F32.flush(a)), "rp"), 16, single)
    check("cvt.rn.sat.f16.f32", lambda a: half.saturate(half.encode(F32.decode(a))), 16, single)
    check("cvt.rn.sat.f32.s32", lambda a: F32.one * (signed(a, 32) > 0), 32, integers(32))
    tiny = (64, [double.encode(x) for x in (1e-40, -1e-40, 1e-30)])
    check("cvt.rn.ftz.f32.f64", lambda a: F32.flush(F32.encode(double.decode(a))), 32, tiny)
    assert apply("cvt.rpi.ftz.s32.f32", 32, (32, [1, 1 << 23])).tolist() == [0, 1]


@pytest.mark.parametrize("options", ["", ".relu", ".satfinite", ".relu.satfinite"])
def test_from_single_to_halves_and_tf32(options):
    def converter(f, mode):
        def convert(a):
            bits = f.encode(F32.decode(a), mode)
            bits = f.keep_finite(bits) if "satfinite" in options else bits
            return f.relu(bits) if "relu" in options else bits

        return convert

    a, b = floats("f32", 1), floats("f32", 2)
    for t, mode in itertools.product(["f16", "bf16"], ["rn", "rz"]):
        one = converter(FORMATS[t], mode)
        check(f"cvt.{mode}{options}.{t}.f32", one, 16, a)
        check(f"cvt.{mode}{options}.{t}x2.f32", lambda a, b, f=one: f(a) << 16 | f(b), 32, a, b)
    for mode in ["rn", "rz"] if "relu" in options else ["rn", "rz", "rna"]:
        one = converter(Format(8, 10), mode)
        check(f"cvt.{mode}{options}.tf32.f32", lambda a, f=one: f(a) << 13, 32, a)


def narrow_codes(values, name, relu):
    """What a saturating conversion gives. NaN has all bits set but the sign."""
    dtype = NARROW[name]
    info = ml_dtypes.finfo(dtype)
    with np.errstate(invalid="ignore"):
        values = values.astype(np.float32)
        clipped = np.clip(values, -float(info.max), float(info.max))
        codes = (np.where(clipped > 0, clipped, 0) if relu else clipped).astype(dtype)
    return np.where(np.isnan(values), (1 << info.bits - 1) - 1, codes.view(np.uint8))


@pytest.mark.parametrize("relu", ["", ".relu"])
@pytest.mark.parametrize("name", NARROW)
def test_narrow_formats_exhaustively(name, relu):
    width = width_of(f"{name}x2")
    instruction = f"cvt.rn.satfinite{relu}.{name}x2"

    def pack(codes):
        return codes[1::2].astype(np.uint64) << width // 2 | codes[::2]

    every = np.arange(1 << 16, dtype=np.uint16)
    for t, dtype in {"f16x2": np.float16, "bf16x2": ml_dtypes.bfloat16}.items():
        actual = apply(f"{instruction}.{t}", width, (32, every.view(np.uint32)))
        np.testing.assert_array_equal(actual, pack(narrow_codes(every.view(dtype), name, relu)))

    # Every value and tie of these formats has at most four mantissa bits.
    singles = (np.arange(1 << 13, dtype=np.uint32) << 19)[:, None] + np.uint32([0, 1, 0x7FFFF])
    singles = singles.ravel()
    actual = apply(f"{instruction}.f32", width, (32, singles[1::2]), (32, singles[::2]))
    np.testing.assert_array_equal(actual, pack(narrow_codes(singles.view(np.float32), name, relu)))

    codes = np.arange(1 << ml_dtypes.finfo(NARROW[name]).bits, dtype=np.uint8)
    values = codes.view(NARROW[name]).astype(np.float16)
    expected = (np.where(values > 0, values, np.float16(0)) if relu else values).view(np.uint16)
    actual = apply(f"cvt.rn{relu}.f16x2.{name}x2", 32, (width, pack(codes)))
    np.testing.assert_array_equal(
        actual.astype(np.uint32).view(np.uint16), np.where(np.isnan(values), 0x7FFF, expected)
    )


@pytest.mark.parametrize("options", ["rz", "rp", "rz.satfinite", "rp.satfinite"])
def test_to_block_scales(options):
    def code(x):
        largest = 254 if "satfinite" in options else 255
        if not math.isfinite(x):
            return 255 if math.isnan(x) else largest
        fraction, exponent = math.frexp(max(abs(x), 2.0**-127))
        return min(exponent + 126 + ("rp" in options and fraction > 0.5), largest)

    single, half = F32.decode, FORMATS["bf16"].decode
    a, b = floats("f32", 1), floats("f32", 2)
    instruction = f"cvt.{options}.ue8m0x2"
    check(f"{instruction}.f32", lambda a, b: code(single(a)) << 8 | code(single(b)), 16, a, b)
    check(f"{instruction}.bf16x2", lambda a: code(half(a >> 16)) << 8 | code(half(a)), 16, a)


def test_from_block_scales():
    codes = np.arange(256, dtype=np.uint8)
    actual = apply("cvt.rn.bf16x2.ue8m0x2", 32, (16, codes.view(np.uint16)))
    np.testing.assert_array_equal(
        actual.astype(np.uint32).view(ml_dtypes.bfloat16).astype(np.float32),
        codes.view(ml_dtypes.float8_e8m0fnu).astype(np.float32),
    )


@pytest.mark.parametrize(("t", "dropped"), [("f16", 13), ("bf16", 16)])
def test_stochastic_rounding_adds_the_random_bits(t, dropped):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(1, 99, (2, 512)) * rng.choice([-1, 1], 512)).astype("f").view(np.uint32)
    noise = rng.integers(0, 1 << dropped, 1024, np.uint16).view(np.uint32)

    def one(x, noise):
        return FORMATS[t].encode(F32.decode(x + noise), "rz")

    check(
        f"cvt.rs.{t}x2.f32",
        lambda a, b, noise: one(a, noise >> 16) << 16 | one(b, noise & 0xFFFF),
        32,
        *((32, x) for x in (a, b, noise)),
    )


@pytest.mark.parametrize("name", NARROW)
def test_stochastic_rounding_of_four_values_is_unbiased(name):
    values = np.float32([1 + 3 / 64, -2.75 + 1 / 32, 0.375, 1e9])
    sources = {
        x: (32, [bits] * 256) for x, bits in zip("abef", values.view(np.uint32), strict=True)
    }
    width = width_of(f"{name}x4")
    code = f"cvt.rs.satfinite.{name}x4.f32 d, {{a, b, e, f}}, r"
    (packed,) = run(code, {"d": width}, r=(32, np.arange(256) * 0x01010101), **sources)
    codes = [packed >> width // 4 * i & (1 << width // 4) - 1 for i in (3, 2, 1, 0)]
    means = np.uint8(codes).view(NARROW[name]).astype(np.float64).mean(axis=1)
    assert means.tolist() == [*values[:3], float(ml_dtypes.finfo(NARROW[name]).max)]


@pytest.mark.parametrize("t", ["u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2"])
def test_pack(t):
    n = width_of(t)

    def reference(a, b, c=0):
        high, low = (clamp(signed(x, 32), t) % (1 << n) for x in (a, b))
        return (c << n | high) << n | low

    _, values = integers(32)
    sources = [(32, values), (32, values[::-1]), (32, values[5:] + values[:5])]
    if n == 16:
        check(f"cvt.pack.sat.{t}.s32", reference, 32, *sources[:2])
    else:
        check(f"cvt.pack.sat.{t}.s32.b32", reference, 32, *sources)
