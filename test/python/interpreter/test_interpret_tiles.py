"""Shape ops, MMAs, reductions and scans, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from interpreting import check

X = np.arange(3 * 5 * 7, dtype=np.int32).reshape(3, 5, 7)


def random_integers(shape, dtype, low=-4, high=5):
    return np.random.default_rng(sum(shape)).integers(low, high, shape).astype(dtype)


def test_making_tiles():
    check("%r = tile.iota : !r", np.arange(200, dtype=np.uint8))
    check("%r = arith.constant dense<[[1.5, -2.0]]> : !r", np.float16([[1.5, -2]]))
    check("%r = arith.constant dense<[true, false, true]> : !r", np.array([True, False, True]))
    body = "%x = tensor.extract %a[%c2, %c0, %c6] : !a\n %r = tensor.splat %x : !r"
    check(body, np.full((2, 3), X[2, 0, 6]), X)


def test_rearranging():
    expected = np.broadcast_to(X[None, :, :, None], (2, 3, 5, 4, 7))
    check("%r = tile.broadcast %a [0, 3] : !a -> !r", expected, X)
    check("%r = tile.broadcast %a [0] : !a -> !r", np.float32([2, 2]), np.float32(2))
    check("%r = tile.reshape %a : !a -> !r", X.reshape(21, 5), X)
    check("%r = tile.transpose %a [2, 0, 1] : !a -> !r", X.transpose(2, 0, 1), X)
    check("%r = tile.slice %a[1, %c2, 3] : !a -> !r", X[1:3, 2:5, 3:5], X)
    block, expected = -X[:2, :2, :3], X.copy()
    expected[1:, 2:4, 4:] = block
    check("%r = tile.insert %b into %a[%c1, 2, %c4] : !b into !a", expected, X, block)
    expected = np.concatenate([X, -X[:, :2], X], axis=1)
    check("%r = tile.concatenate %a, %b, %a [1] : !a, !b, !a -> !r", expected, X, -X[:, :2])


@pytest.mark.parametrize("dim", range(3))
def test_take(dim):
    indices = random_integers((*X.shape[:dim], 9, *X.shape[dim + 1 :]), np.int8, -2, 9)
    inside = (indices >= 0) & (indices < X.shape[dim])
    expected = np.where(inside, np.take_along_axis(X, indices * inside, dim), 0)
    check(f"%r = tile.take %a, %b [{dim}] : !a, !b -> !r", expected, X, indices)


def test_bitcast():
    data = random_integers((3, 8), np.uint8, 0, 256)
    body = "%r = tile.bitcast %a : !a -> !r"
    bits = np.unpackbits(data, axis=1, bitorder="little").astype(bool)
    for other in (bits, data.view(np.int64), data.view(np.float16)):
        check(body, other, data)
        check(body, data, other)
    nibbles = np.stack([data & 15, data >> 4], axis=-1).reshape(3, 16)
    body = """%n = tile.bitcast %a : !a -> tensor<3x16xf4E2M1FN>
              %r = arith.extf %n : tensor<3x16xf4E2M1FN> to !r"""
    check(body, nibbles.view(ml_dtypes.float4_e2m1fn).astype(np.float32), data)


MMA = "%r = tile.mma %a, %b, %c : !a, !b -> !r"


@pytest.mark.parametrize("dtype", ["float8_e5m2", "bfloat16", "float32", "float64"])
def test_batched_mma(dtype):
    a, b, c = (random_integers((2, 3, *s), np.float64) for s in [(5, 19), (19, 7), (5, 7)])
    check(MMA, a @ b + c, a.astype(dtype), b.astype(dtype), c)


def test_sums_are_rounded_once():
    a = np.float16([[2048, 1, 1, -2048]])
    check(MMA, np.float16([[2]]), a, np.ones((4, 1), np.float16), np.float16([[0]]))
    check("%r = tile.reduce add %a [1] : !a -> !r", np.float16([2]), a)
    check("%r = tile.scan add %a [1] : !a", np.float16([[2048, 2048, 2050, 2]]), a)


@pytest.mark.parametrize("left", [np.int8, np.uint8])
@pytest.mark.parametrize("right", [np.int8, np.uint8])
def test_integer_mma_wraps(left, right):
    a, b = random_integers((4, 9), left, 0, 256), random_integers((9, 3), right, 0, 256)
    c = np.full((4, 3), 2**31 - 1, np.int32)
    signs = ["unsigned" * (dtype is np.uint8) for dtype in (left, right)]
    body = f"%r = tile.mma %a, %b, %c : {signs[0]} !a, {signs[1]} !b -> !r"
    check(body, a.astype(np.int32) @ b.astype(np.int32) + c, a, b, c)


KINDS = [
    ("add", np.add, np.int8),
    ("add", np.add, np.float32),
    ("mul", np.multiply, np.int16),
    ("mul", np.multiply, np.float64),
    ("minsi", np.minimum, np.int8),
    ("maxsi", np.maximum, np.int8),
    ("minui", np.minimum, np.uint8),
    ("maxui", np.maximum, np.uint8),
    ("and", np.bitwise_and, np.int32),
    ("or", np.bitwise_or, np.bool_),
    ("xor", np.bitwise_xor, np.int64),
    ("minnumf", np.fmin, np.float32),
    ("maxnumf", np.fmax, np.float32),
    ("minimumf", np.minimum, np.float32),
    ("maximumf", np.maximum, np.float32),
]


@pytest.mark.parametrize(("kind", "ufunc", "dtype"), KINDS)
def test_kinds(kind, ufunc, dtype):
    a = random_integers((3, 4, 5), dtype)
    if kind.endswith("f"):
        a[1, 2, 3] = np.nan
    for dims in ([1], [0, 2], [0, 1, 2]):
        expected = ufunc.reduce(a, tuple(dims), dtype)
        check(f"%r = tile.reduce {kind} %a {dims} : !a -> !r", expected, a)
    check(f"%r = tile.scan {kind} %a [1] : !a", ufunc.accumulate(a, 1, dtype), a)
    expected = ufunc.accumulate(a[::-1], 0, dtype)[::-1]
    check(f"%r = tile.scan {kind} %a [0] reverse : !a", expected, a)


def test_argmax():
    a = random_integers((6, 33), np.float32)
    body = """
      %best, %r = tile.reduce %a, %b [1] : !a, !b -> tensor<6xf32>, !r {
      ^bb0(%x: f32, %i: i64, %y: f32, %j: i64):
        %first = arith.minsi %i, %j : i64
        %tie = arith.cmpf oeq, %x, %y : f32
        %left = arith.cmpf ogt, %x, %y : f32
        %winner = arith.select %left, %i, %j : i64
        %index = arith.select %tie, %first, %winner : i64
        %value = arith.maxnumf %x, %y : f32
        tile.yield %value, %index : f32, i64
      }"""
    check(body, a.argmax(1), a, np.indices(a.shape)[1])


@pytest.mark.parametrize("reverse", ["", "reverse"])
def test_a_scan_keeps_its_order(reverse):
    decay, x = random_integers((9,), np.int32), np.arange(9, dtype=np.int32)
    expected, state = np.zeros_like(x), 0
    for i in range(9)[:: -1 if reverse else 1]:
        expected[i] = state = state * decay[i] + x[i]
    body = f"""
      %decays, %r = tile.scan %a, %b [0] {reverse} : !a, !b {{
      ^bb0(%a0: i32, %h0: i32, %a1: i32, %h1: i32):
        %decay = arith.muli %a0, %a1 : i32
        %kept = arith.muli %h0, %a1 : i32
        %h = arith.addi %kept, %h1 : i32
        tile.yield %decay, %h : i32, i32
      }}"""
    check(body, expected, decay, x)
