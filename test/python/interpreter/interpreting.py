"""Runs fragments of a launch in the interpreter."""

import re

import numpy as np

from gpuc._interpreter import interpret
from tools.fuzz.arrays import DTYPES

NAMES = {np.dtype(dtype).name: name for name, dtype in DTYPES.items()}

# The line of the source on which a fragment starts.
FIRST_LINE = 4


def spell(array):
    """As in "4x8xf32"."""
    return "x".join([*map(str, array.shape), NAMES[array.dtype.name.replace("uint", "int")]])


def run(body, *, max_steps=None, functions="", **arguments):
    """Runs `body` as one iteration of a launch.

    An array `m` is the memref `%m` of type `!m`, and an int is an index. `%c7` is the index 7.
    """
    types = {
        name: "index" if isinstance(value, int) else f"memref<{spell(value)}>"
        for name, value in arguments.items()
    }
    aliases = " ".join(f"!{name} = {type}" for name, type in types.items())
    signature = ", ".join(f"%{name}: !{name}" for name in types)
    numbers = sorted(set(re.findall(r"%c(-?\d+)", body)))
    constants = " ".join(f"%c{n} = arith.constant {n} : index" for n in numbers)
    source = f"""{aliases}
        func.func @f({signature}) {{
          {constants} scf.forall (%iteration) in (1) {{
            {body}
          }}
          return
        }}
        {functions}"""
    interpret(source, "f", *arguments.values(), max_steps=max_steps)


def evaluate(body, result, *inputs, **options):
    """The tile `%r` that `body` computes from the tiles `%a`, `%b` and `%c`.

    `result` is an array like it. `!a` and so on stand for the tiles' types.
    """
    arrays = dict(zip("abc", (np.array(x, order="C") for x in inputs), strict=False))
    arrays["r"] = np.zeros(np.shape(result), result.dtype)
    places = {name: f"%m{name}[{', '.join(['%c0'] * x.ndim)}]" for name, x in arrays.items()}
    loads = [f"%{name} = tile.load {places[name]} : !m{name} -> !{name}" for name in arrays][:-1]
    text = f"{' '.join(loads)} {body}\ntile.store %r, {places['r']} : !r -> !mr"
    text = re.sub(r"!([abcr])\b", lambda name: f"tensor<{spell(arrays[name[1]])}>", text)
    run(text, **{f"m{name}": array for name, array in arrays.items()}, **options)
    return arrays["r"]


def assert_same(actual, expected):
    """Equal bits, but any NaN equals any other."""
    assert actual.dtype == expected.dtype
    if actual.dtype.kind not in "biu":
        with np.errstate(invalid="ignore"):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_array_equal(actual, expected)
        actual, expected = (np.signbit(x) & ~np.isnan(x) for x in (actual, expected))
    np.testing.assert_array_equal(actual, expected)


def check(body, expected, *inputs, **options):
    expected = np.asarray(expected)
    assert_same(evaluate(body, expected, *inputs, **options), expected)
