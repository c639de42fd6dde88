"""Expressions on tiles compute what they compute on NumPy's arrays."""

import itertools
import math
import operator

import ml_dtypes
import numpy as np
import pytest
from calling import run

import gpuc
import gpuc.language as gl


@gpuc.kernel
def evaluate(x, y, out, *, function):
    gl.static(x.shape + y.shape + out.shape)
    for _ in gl.grid(1):
        result = function(gl, x[...], y[...])
        assert result.shape == out.shape, f"{result} is not {out.shape}"
        out[...] = result


def check(function, x, y, reference=None, emulate=False):
    with np.errstate(all="ignore"):
        expected = np.asarray((reference or function)(np, x, y))
    out = np.zeros(expected.shape, expected.dtype)
    run(evaluate, x, y, out, function=function, emulate=emulate)
    if out.dtype.kind in "biu":
        np.testing.assert_array_equal(out, expected)
    else:
        np.testing.assert_allclose(out.astype(float), expected.astype(float), 2e-6, 1e-6)


def integers(seed, shape, dtype, low=-9, high=10):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


SHAPING = [
    lambda xp, x, y: x + y,
    lambda xp, x, y: y[:, None] * y[None, :] - y,
    lambda xp, x, y: x[1:, None, -2] + x[0, ::2, 3::3].sum(),
    lambda xp, x, y: x[..., ::-1][:, 1::2, 1::2] * x[-1, -1, -1],
    lambda xp, x, y: x.transpose(2, 0, 1).reshape(4, -1),
    lambda xp, x, y: (y[:, None, None] + x[0, :, :1]).transpose(),
    lambda xp, x, y: x - x.max(1, keepdims=True) + x.min((0, 2))[:, None],
    lambda xp, x, y: x[:1, :, :1] * y,
    lambda xp, x, y: x[:1, :1, :1] + x[:, :1].sum(1)[:, None],
    lambda xp, x, y: xp.full((2, 8), 3.0).sum(0) + xp.full((6, 8), y).cumsum(0),
    lambda xp, x, y: xp.where((x > 0) & ~(y < 0), x, -1) + xp.where(x[0, 0, 0] > 0, y, x),
    lambda xp, x, y: xp.concatenate([x[0], y[None], x[2] * 2]),
    lambda xp, x, y: x.argmax(2) * 100 + x.argmin(-1) + x.argmax() * 10000,
    lambda xp, x, y: xp.take_along_axis(x, x.argmin(1, keepdims=True), 1),
    lambda xp, x, y: (x > 7).any(1) ^ (x > -9).all(1),
    lambda xp, x, y: (x > 0).sum(0) + xp.arange(8) // 3,
    lambda xp, x, y: x[0] @ x[1, :5].transpose() + x[0, :, :5],
    lambda xp, x, y: x[0, :, :6] + x[:, :, :4] @ x[1, :4, :6] + x[:, :, :6] @ x[:, :, 2:],
    lambda xp, x, y: xp.clip(x / 4, -1, y * y) ** 2,
    lambda xp, x, y: sum(row * place for place, row in enumerate(x)),
]


@pytest.mark.parametrize("function", SHAPING)
def test_broadcasting_slicing_and_reducing(function):
    check(function, integers(0, (3, 6, 8), np.float32), integers(1, 8, np.float32), emulate=True)


def assign_parts(xp, x, y):
    z = x * 1
    z[1, 2:4] = y
    z[0, :, -1] += 5
    for row in range(1, 3):
        z[row, row : row + 2, 0] = x[row, 0, row] + y[row : row + 2]
    return z - x


def test_assigning_a_part_changes_only_that_variable():
    check(assign_parts, integers(0, (3, 6, 8), np.int32), integers(1, 8, np.int32), emulate=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint64, np.float32])
def test_operators(dtype):
    names = ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]
    is_float = dtype is np.float32
    x = (
        integers(2, 64, dtype, -100, 100) / dtype(4)
        if is_float
        else integers(2, 64, dtype, -99, 99)
    )
    y = integers(3, 64, dtype, -8, 8)
    y[y == 0] = 3
    for name in names + ([] if is_float else ["and_", "or_", "xor"]):
        op = getattr(operator, name)
        check(lambda xp, x, y, op=op: op(x, y), x, y)
        check(lambda xp, x, y, op=op: op(7, y), x, y)
        check(lambda xp, x, y, op=op: op(x, 4), x, y)
    check(lambda xp, x, y: abs(x) + -y + xp.maximum(x, y) - xp.minimum(x, 2), x, y, emulate=True)
    if not is_float:
        check(lambda xp, x, y: (x >> (y & 3)) ^ (~x << 2) ^ y ** (x & 1), x, y, emulate=True)


FUNCTIONS = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "cbrt",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
    "floor",
    "ceil",
    "trunc",
    "rint",
    "isnan",
    "isinf",
    "isfinite",
]


def test_functions_of_floats():
    x = np.array([-2.5, -0.75, 0, 0.3, 0.5, 1.5, 3, np.inf, np.nan], np.float32)
    y = x[::-1].copy()
    for name in FUNCTIONS:
        check(lambda xp, x, y, name=name: getattr(xp, name)(x), x, y)
    check(lambda xp, x, y: xp.atan2(x, y) + xp.copysign(2, y), x, y)
    check(lambda _, x, y: gl.rsqrt(x), x, y, lambda _, x, y: x**-0.5)
    erf = np.vectorize(math.erf)
    check(lambda _, x, y: gl.erf(x) - gl.erfc(x), x, y, lambda _, x, y: 2 * erf(x) - 1)
    check(lambda _, x, y: gl.maximum(x, y), x, y, lambda _, x, y: np.fmax(x, y))
    check(lambda _, x, y: gl.minimum(x, y, propagate_nan=True), x, y, lambda _, *a: np.minimum(*a))
    check(lambda _, x, y: y.argmax() + y[:1].argmin(), x, y, lambda _, x, y: np.nanargmax(y))


def test_functions_of_integers():
    x, y = integers(4, (2, 16), np.uint32, 1, 2**32)

    def bits(_, x, y):
        return gl.popcount(x) + (gl.leading_zeros(x) << 8) + (gl.trailing_zeros(x) << 16)

    def reference(_, x, y):
        counts = [
            (n.bit_count(), 32 - n.bit_length(), (n & -n).bit_length() - 1) for n in x.tolist()
        ]
        return np.array(counts) @ [1, 1 << 8, 1 << 16]

    check(bits, x, y, reference, emulate=True)
    for narrow, wide in ((np.uint32, np.uint64), (np.int32, np.int64)):
        a, b = x.view(narrow), y.view(narrow)
        high = a.astype(wide) * b >> 32
        check(lambda _, x, y: gl.mulhi(x, y), a, b, lambda *_, high=high: high, emulate=True)


TYPES = [np.bool_, np.int8, np.uint8, np.uint32, np.int64, np.float16, np.float32, np.float64]
TYPES += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


def test_conversions_between_all_types():
    for source, target in itertools.product(TYPES, TYPES):
        x = np.array([0, 1, 2.5, 7, 100.25, 115]).astype(source)
        expected = x.astype(np.float64).astype(target)
        check(lambda _, x, y, to=target: x.astype(to), x, x, lambda *_, wanted=expected: wanted)


def test_signs_saturation_and_rounding():
    x = np.array([-300.7, -1.5, 2.5, 200.5, 500], np.float32)
    u = np.array([0, 1, 127, 128, 255], np.uint8)
    for function, expected in [
        (lambda _, x, u: x.astype(gl.uint8, saturate=True), [0, 0, 2, 200, 255]),
        (
            lambda _, x, u: x.astype(gl.int8, saturate=True, rounding="upward"),
            [-128, -1, 3, 127, 127],
        ),
        (lambda _, x, u: x.astype(gl.float8_e4m3fn, saturate=True), [-288, -1.5, 2.5, 208, 448]),
        (lambda _, x, u: x.astype(gl.bfloat16, rounding="downward"), [-302, -1.5, 2.5, 200, 500]),
        (lambda _, x, u: u.astype(gl.int8, saturate=True), [0, 1, 127, 127, 127]),
        (lambda _, x, u: u.astype(gl.int8) * 1.0, [0, 1, 127, -128, -1]),
        (lambda _, x, u: u + gl.int32(1), [1, 2, 128, 129, 256]),
        (lambda _, x, u: u[2:].bitcast(gl.int4), [-1, 7, 0, -8, -1, -1]),
        (lambda _, x, u: u[2:].bitcast(gl.uint4).astype(gl.bfloat16), [15, 7, 0, 8, 15, 15]),
        (lambda _, x, u: u[2:3].bitcast(gl.float4_e2m1fn), [-6, 6]),
        (lambda _, x, u: x.bitcast(gl.uint32) >> 31, [1, 1, 0, 0, 0]),
    ]:
        check(function, x, u, lambda *_, wanted=expected: np.array(wanted, float), emulate=True)


@gpuc.kernel
def promotes(*, a, b, to):
    for _ in gl.grid(1):
        assert (a(1) + (b(1) if isinstance(b, gl.DType) else b)).dtype is to


@pytest.mark.parametrize(
    ("a", "b", "to"),
    [
        (gl.bfloat16, 0.5, gl.bfloat16),
        (gl.bfloat16, gl.float16, gl.float32),
        (gl.float8_e4m3fn, gl.float16, gl.float16),
        (gl.float8_e8m0fnu, gl.float16, gl.float32),
        (gl.int64, gl.float16, gl.float16),
        (gl.int8, 1, gl.int8),
        (gl.int8, 0.5, gl.float32),
        (gl.uint8, gl.int16, gl.int16),
        (gl.int64, gl.index, gl.index),
        (gl.bool_, gl.uint8, gl.uint8),
    ],
)
def test_promotion(a, b, to):
    assert "func.func" in promotes.source(a=a, b=b, to=to)


def test_reductions_and_scans_by_functions():
    x, y = integers(5, (2, 3, 40), np.int32, -2, 3)

    def recurrence(_, decay, x):
        compose = lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1])  # noqa: E731
        return gl.scan(compose, (decay, x), reverse=True)[1]

    def reference(_, decay, x):
        states = x.copy()
        for t in reversed(range(39)):
            states[:, t] += states[:, t + 1] * decay[:, t]
        return states

    def larger(a, b):
        if abs(a) > abs(b):
            return abs(a)
        return abs(b)

    check(recurrence, x, y, reference, emulate=True)
    largest = lambda _, x, y: abs(x * y).max(0)  # noqa: E731
    check(lambda _, x, y: gl.reduce(larger, x * y, 0), x, y, largest, emulate=True)
    parity = lambda _, x, y: np.bitwise_xor.reduce(x, None)  # noqa: E731
    check(lambda _, x, y: gl.reduce("xor", x), x, y, parity, emulate=True)


def test_inline_ptx():
    @gpuc.kernel
    def kernel(x, low, high):
        for _ in gl.grid(1):
            text = "mov.b32 {$0, $1}, $2;"
            low[:40], high[:40] = gl.inline_ptx(text, "=h,=h,r", x[:40], dtype=[gl.uint16] * 2)

    x = integers(6, 40, np.uint32, 0, 2**32)
    low, high = np.zeros((2, 40), np.uint16)
    kernel.emulate(x, low, high)
    assert (low == x & 0xFFFF).all() and (high == x >> 16).all()
