"""Conversions and tile.cast: the PTX and the interpreter against NumPy."""

import numpy as np
import pytest
from elementwise import (
    FLOATS,
    MODES,
    SPECIAL,
    Cases,
    boundaries,
    every,
    holds,
    integer_range,
    round_to,
    round_whole,
    sample,
    tile,
    unsigned,
    width,
)

SMALL_FLOATS = [element for element in FLOATS if width(element) <= 8]


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("element", [*SMALL_FLOATS, "f16", "bf16"])
def test_the_reference_rounds_as_ml_dtypes_does(element):
    values = boundaries("f32")
    # ml_dtypes has other conventions for what these two types lack.
    if element == "f8E8M0FNU":
        values = values[abs(values) >= 2.0**-126]
    if element == "f4E2M1FN":
        values = values[~np.isnan(values)]
    expected = values.astype(np.float32).astype(FLOATS[element]).astype(np.float64)
    np.testing.assert_array_equal(round_to(values, element), expected)


@pytest.mark.parametrize("source", FLOATS)
def test_floats_to_floats(source):
    values = sample(source)
    cases = Cases(len(values))
    x = cases.input(values, source)
    # All other types round by way of these two.
    modes = MODES if source in ("f32", "f64") else [MODES[0], "upward"]
    for to in (other for other in FLOATS if other != source):
        types = f"{x.type} to {tile(to)}"
        if width(to) > width(source):
            cases.expect(f"arith.extf {x} : {types}", to, round_to(x.values, to))
        for mode in modes:
            if width(to) < width(source):
                cases.expect(f"arith.truncf {x} {mode} : {types}", to, round_to(x.values, to, mode))
            expected = round_to(x.values, to, mode, saturate=not holds(to, source))
            cases.expect(f"tile.cast {x} rounding {mode} : {x.type} -> {tile(to)}", to, expected)
    cases.check()


def test_every_16_bit_float_to_fp8():
    cases = Cases(2**16)
    for source in ("f16", "bf16"):
        x = cases.input(every(source), source)
        for to in ("f8E4M3FN", "f8E5M2"):
            expected = x.values.astype(np.float32).astype(FLOATS[to]).astype(np.float64)
            cases.expect(f"arith.truncf {x} : {x.type} to {tile(to)}", to, expected)
    cases.check()


def test_fp8_overflow(target):
    cases = Cases(1)
    x = cases.input(np.array([500.0]), "f32")
    known = cases.emit(f"arith.constant dense<500.0> : {x.type}")
    for value, to in [(x, tile("f8E4M3FN")), (known, tile("f8E4M3FN"))]:
        cases.expect(f"tile.cast {value} : {x.type} -> {to}", "f8E4M3FN", np.array([448.0]))
        cases.expect(f"arith.truncf {value} : {x.type} to {to}", "f8E4M3FN", np.array([np.nan]))
    assert "cvt.rn.satfinite.e4m3x2.f32" in cases.check(target=target)


@pytest.mark.parametrize("source", ["i1", "i4", "i16", "i32", "i64"])
def test_from_integers(source):
    bits = width(source)
    # Ties of each precision, and their neighbours.
    places = [(top, top - p) for top in range(bits) for p in (1, 3, 4, 8, 11, 24, 53) if top >= p]
    numbers = [(1 << a) + (k << b) + d for a, b in places for k in (1, 3) for d in (-1, 0, 1)]
    numbers = [n % 2**bits for n in [*range(20), *numbers, 2 ** (bits - 1)] for n in (n, -n)]
    cases = Cases(len(numbers))
    x = cases.input(np.array(numbers, np.uint64), source)
    for marker, op, values in [("", "sitofp", x.values), ("unsigned", "uitofp", unsigned(x))]:
        for to in FLOATS:
            cases.expect(f"arith.{op} {x} : {x.type} to {tile(to)}", to, round_to(values, to))
        if source == "i1":
            continue
        for to in ("f64", "f32", "bf16", "f16", "f8E4M3FN"):
            for mode in MODES if width(to) >= 32 else [MODES[0], "downward"]:
                text = f"tile.cast {x} rounding {mode} : {marker} {x.type} -> {tile(to)}"
                cases.expect(text, to, round_to(values, to, mode, saturate=True))
        for to in ("i4", "i16", "i64"):
            for sign in ("", "unsigned"):
                expected = np.clip(values.astype(object), *integer_range(to, sign))
                cases.expect(
                    f"tile.cast {x} : {marker} {x.type} -> {sign} {tile(to)}", to, expected
                )
    cases.check()


@pytest.mark.parametrize("source", ["f64", "f32", "bf16", "f8E4M3FN"])
def test_to_integers(source):
    near = [2.0**n + d for n in (0, 3, 4, 7, 8, 31, 32, 63, 64) for d in (-1, -0.5, 0, 0.25, 0.5)]
    values = round_to([*SPECIAL, 0.49999997, 1e30, *near, *-np.array(near)], source)
    cases = Cases(len(values))
    x = cases.input(values, source)

    def clamp(mode, low, high):
        whole = round_whole(np.nan_to_num(x.values, posinf=1e30, neginf=-1e30), mode)
        return np.array([min(max(int(n), low), high) for n in whole], object)

    for to in ("i1", "i4", "i8", "i32", "i64"):
        for sign, op in [("", "fptosi"), ("unsigned", "fptoui")]:
            low, high = integer_range(to, sign)
            expected = clamp("toward_zero", low, high)
            fits = expected == np.trunc(x.values).astype(object)
            cases.expect(f"arith.{op} {x} : {x.type} to {tile(to)}", to, expected, where=fits)
            for mode in {"i1": [], "i8": MODES, "i64": MODES}.get(to, MODES[:1]):
                text = f"tile.cast {x} rounding {mode} : {x.type} -> {sign} {tile(to)}"
                cases.expect(text, to, clamp(mode, low, high))
    cases.check()


def test_scaling():
    values, scales = np.meshgrid(every("f4E2M1FN"), every("f8E8M0FNU"))
    cases = Cases(values.size)
    x, scale = cases.input(values, "f4E2M1FN"), cases.input(scales, "f8E8M0FNU")
    for wide in ("f32", "f16"):
        factor = round_to(scale.values, wide)
        text = f"arith.scaling_extf {x}, {scale} : {x.type}, {scale.type} to {tile(wide)}"
        cases.expect(text, wide, round_to(x.values * factor, wide))
        y, given = cases.input(values * 1.3, wide), cases.input(factor, wide)
        factor = round_to(round_to(given.values, "f8E8M0FNU"), wide)
        text = f"arith.scaling_truncf {y}, {given} : {y.type}, {y.type} to {x.type}"
        cases.expect(text, x.element, round_to(round_to(y.values / factor, wide), x.element))
    cases.check()
