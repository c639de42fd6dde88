"""Builds one kernel out of many elementwise cases, each with the values that it must give."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

import gpuc

FLOATS = {
    "f64": np.float64,
    "f32": np.float32,
    "tf32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
}
MODES = ["to_nearest_even", "to_nearest_away", "toward_zero", "upward", "downward"]
TILE = 256


def width(element):
    if element in FLOATS:
        return 19 if element == "tf32" else ml_dtypes.finfo(FLOATS[element]).bits
    return 64 if element == "index" else int(element[1:])


def decode(bits, element):
    """Floats as float64, and integers as int64 with their sign extended."""
    bits = np.asarray(bits).astype(np.uint64)
    if element not in FLOATS:
        return (bits << np.uint64(64 - width(element))).view(np.int64) >> 64 - width(element)
    dtype = np.dtype(FLOATS[element])
    return bits.astype(f"u{dtype.itemsize}").view(dtype).astype(np.float64)


def encode(values, element):
    if element not in FLOATS:
        return values.astype(np.uint64) & np.uint64(2 ** width(element) - 1)
    stored = values.astype(FLOATS[element])
    bits = stored.view(f"u{stored.itemsize}").astype(np.uint64)
    return bits >> 13 << 13 if element == "tf32" else bits


def every(element):
    return decode(np.arange(2 ** width(element)), element)


def describe(element):
    """The bits of its fraction, its least exponent and its largest value."""
    info = ml_dtypes.finfo(FLOATS[element])
    if element == "tf32":
        return 10, info.minexp, (2 - 2.0**-10) * 2.0**127
    return info.nmant, info.minexp, float(info.max)


def round_whole(x, mode):
    if mode == "to_nearest_away":
        return np.where(np.abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x))
    return {"toward_zero": np.trunc, "upward": np.ceil, "downward": np.floor}.get(mode, np.rint)(x)


def round_to(values, element, mode="to_nearest_even", saturate=False):
    """Rounds once, as docs/arithmetic.md says. A long double holds any 64-bit integer."""
    fraction, least, largest = describe(element)
    x = np.asarray(values).astype(np.longdouble)
    is_scale = element == "f8E8M0FNU"
    if is_scale:
        x = np.where((x < 0) & (not saturate), np.nan, np.maximum(np.abs(x), 2.0**least))
    unit = np.ldexp(np.longdouble(1), np.maximum(np.frexp(x)[1] - 1, least) - fraction)
    result = round_whole(x / unit, mode) * unit
    inwards = {"toward_zero": True, "upward": x < 0, "downward": x > 0}.get(mode, False)
    stays = (inwards & np.isfinite(x)) | saturate | (element == "f4E2M1FN")
    beyond = np.nan if is_scale or element == "f8E4M3FN" else np.inf
    result = np.where(abs(result) > largest, np.where(stays, largest, beyond), abs(result))
    result = np.copysign(result, x).astype(np.float64)
    return np.where(np.isnan(x), 6, result) if element == "f4E2M1FN" else result


@dataclass
class Value:
    name: str
    element: str
    values: np.ndarray

    def __format__(self, _):
        return self.name

    @property
    def type(self):
        return tile(self.element)


def tile(element):
    return f"tensor<{TILE}x{element}>"


class Cases:
    """All inputs have `size` elements. They and the results travel as rows of 64-bit words."""

    def __init__(self, size):
        self.size = size
        self.padded = -(-size // TILE) * TILE
        self.lines, self.inputs, self.expected = [], [], []

    def emit(self, text):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def input(self, values, element):
        bits = encode(np.resize(values, self.size), element)
        row = self.emit(f"arith.constant {len(self.inputs)} : index")
        self.inputs.append(np.resize(bits, self.padded))
        name = self.emit(f"tile.load %in[{row}, %i] : !in -> {tile('i64')}")
        carrier = "f32" if element == "tf32" else element
        integer = f"i{width(carrier)}"
        if integer != "i64":
            name = self.emit(f"arith.trunci {name} : {tile('i64')} to {tile(integer)}")
        if integer != element:
            cast = "index_cast" if element == "index" else "bitcast"
            name = self.emit(f"arith.{cast} {name} : {tile(integer)} to {tile(carrier)}")
        if carrier != element:
            name = self.emit(f"arith.truncf {name} : {tile(carrier)} to {tile(element)}")
        return Value(name, element, decode(bits, element))

    def expect(self, text, element, expected, *, ulps=0, where=True, result=None):
        """`text` is an op. With `result`, it has two results, and that one is checked."""
        name = self.emit(text)
        if result is not None:
            self.lines[-1] = f"{name}:2 = {text}"
            name += f"#{result}"
        carrier = "f32" if element == "tf32" else element
        if carrier != element:
            name = self.emit(f"arith.extf {name} : {tile(element)} to {tile(carrier)}")
        integer = f"i{width(carrier)}"
        if integer != element:
            cast = "index_cast" if element == "index" else "bitcast"
            name = self.emit(f"arith.{cast} {name} : {tile(carrier)} to {tile(integer)}")
        if integer != "i64":
            name = self.emit(f"arith.extui {name} : {tile(integer)} to {tile('i64')}")
        row = self.emit(f"arith.constant {len(self.expected)} : index")
        self.lines.append(f"tile.store {name}, %out[{row}, %i] : {tile('i64')} -> !out")
        if element not in FLOATS:
            expected = decode(np.asarray(expected).astype(object) % 2**64, element)
        self.expected.append((text, element, expected, ulps, where))

    def source(self):
        body = "\n".join(self.lines)
        return f"""!in = memref<{len(self.inputs)}x{self.padded}xi64>
            !out = memref<{len(self.expected)}x{self.padded}xi64>
            func.func @f(%in: !in {{tile.align = 16}}, %out: !out {{tile.align = 16}}) {{
              scf.forall (%i) = (0) to ({self.padded}) step ({TILE}) {{
                {body}
              }}
              return
            }}"""

    def check(self, interpret=True, **options):
        """Runs the PTX, and the interpreter too. Returns the PTX."""
        module = gpuc.compile(self.source(), **options)
        function = module["f"]
        for run in [function.emulate, function.interpret][: 1 + interpret]:
            out = np.zeros((len(self.expected), self.padded), np.uint64)
            run(np.array(self.inputs), out)
            faults = [
                f"{run.__name__}: {case[0]}: {fault}"
                for bits, case in zip(out, self.expected, strict=True)
                if (fault := self.compare(bits[: self.size], *case[1:]))
            ]
            assert not faults, "\n".join(faults)
        return module.ptx

    def compare(self, bits, element, expected, ulps, where):
        actual = decode(bits, element)
        agrees = actual == expected
        if element in FLOATS:
            agrees &= np.signbit(actual) == np.signbit(expected)
            agrees |= np.isnan(actual) & np.isnan(expected)
        if ulps:
            fraction, least, _ = describe(element)
            exponent = np.maximum(np.frexp(np.maximum(abs(expected), 2.0**least))[1] - 1, least)
            agrees |= abs(actual - expected) <= ulps * np.ldexp(1.0, exponent - fraction)
        for index in np.flatnonzero(~agrees & where)[:1]:
            inputs = ", ".join(hex(row[index]) for row in self.inputs)
            return f"{actual[index]!r}, not {expected[index]!r}, for the bits {inputs}"
        return None


SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 0.5, -0.5, 2, 1.5, 2.5, -2.5, 3]


def random_bits(size, seed=0):
    return np.random.default_rng(seed).integers(0, 2**64, size, np.uint64)


def boundaries(source):
    """Values of `source` at and beside those where rounding to any type changes."""
    points = [np.array(SPECIAL)]
    for element in list(FLOATS)[1:]:
        fraction, least, largest = describe(element)
        ends = [0, 2.0**least, largest]
        size = abs(every(element) if width(element) <= 8 else decode(random_bits(60), element))
        size = np.concatenate([size[np.isfinite(size)], ends])
        exponent = np.frexp(np.maximum(size, 2.0**least))[1] - 1
        points += [size, size + np.ldexp(0.5, exponent - fraction)]
    exact = np.unique(np.concatenate(points)).astype(FLOATS[source])
    near = np.concatenate([exact, np.nextafter(exact, np.inf), np.nextafter(exact, -np.inf)])
    return np.concatenate([near, -near]).astype(np.float64)


def sample(element):
    if width(element) <= 8:
        return every(element)
    return round_to(boundaries("f64" if element == "f64" else "f32"), element)


def holds(wide, narrow):
    (f, e, m), (g, d, n) = describe(wide), describe(narrow)
    return f >= g and e <= d and m >= n


def unsigned(x):
    return x.values.astype(np.uint64) & np.uint64(2 ** width(x.element) - 1)


def integer_range(element, is_unsigned):
    bits = width(element)
    return (0, 2**bits - 1) if is_unsigned else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
