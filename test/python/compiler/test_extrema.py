"""Threads search for the place of an extremum on their own, and find what the source says."""

import kernels
import numpy as np
import pytest
from kernels import build_all, small_integers

import gpuc
import gpuc.language as gl

SEARCH, DEFERRAL = "searches only the group", "combine their parts after the loop"


def compare(kernel, inputs, outputs, **constants):
    """Against the interpreter. Returns the effects of the rewrites."""
    source = kernel.source(*inputs, *outputs, **constants, target=kernels.Current.target)
    module = build_all(source)
    expected = [x.copy() for x in outputs]
    module[kernel.__name__].emulate(*inputs, *outputs)
    module[kernel.__name__].interpret(*inputs, *expected)
    for got, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    return str(module.report["kernels"][0].get("rewrites"))


def draw(shape, dtype):
    """Many ties, and the extremes are rare enough to lie anywhere."""
    rng = np.random.default_rng(0)
    values = (rng.standard_normal(shape) * 1.5).round().astype(np.int64).astype(dtype)
    if values.dtype.kind == "f":
        values[rng.random(shape) < 0.3] = np.nan
        values[0, 1] = values[0, ..., 2] = np.nan
    return values


@gpuc.kernel
def locate(x, places, *, axis, largest):
    for i in gl.grid(len(x)):
        t = x[i, : gl.static(x.shape[1]), : gl.static(x.shape[2])]
        places[i, : t.shape[1 - axis]] = t.argmax(axis) if largest else t.argmin(axis)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "largest"),
    [
        ((4, 3072), 1, np.float32, False),
        ((96, 128), 0, np.float16, True),
        ((67, 64), 1, np.float32, True),
        ((16, 256), 1, np.int8, False),
        ((512, 16), 0, np.uint32, True),
    ],
    ids=str,
)
def test_one_tile(shape, axis, dtype, largest):
    places = np.zeros((2, shape[1 - axis]), np.int32)
    x = draw((2, *shape), dtype)
    assert SEARCH in compare(locate, [x], [places], axis=axis, largest=largest)


def by_minimum(best, at, own, place):
    return gl.minimum(best, own), gl.where(own < best, place, at)


def by_selects(best, at, own, place):
    better = best > own
    return gl.where(better, own, best), gl.where(better, place, at)


def by_the_new_best(best, at, own, place):
    new = gl.minimum(own, best)
    return new, gl.where(new < best, place, at)


def backwards(best, at, own, place):
    """What is kept says nothing of which came first."""
    return by_selects(best, at, own, gl.int32(own) - 7 * place)


def last_tile_wins(best, at, own, place):
    return gl.minimum(best, own), gl.where(own <= best, place, at)


def sums_places(best, at, own, place):
    return gl.minimum(best, own), gl.where(own < best, at + place, at)


@gpuc.kernel
def search(x, bests, places, *, update, rows):
    """With `rows` of None, the record is a scalar."""
    for b, i in gl.grid(len(x), range(0, x.shape[1], rows or 1)):
        own = i if rows is None else slice(i, i + rows)
        shape = () if rows is None else rows
        best, at = gl.full(shape, 50, x.dtype), gl.full(shape, -1, gl.int32)
        for j in range(0, x.shape[2], 512):
            t = x[b, own, j : j + 512]
            best, at = update(best, at, t.min(-1), gl.int32(j) + t.argmin(-1))
        bests[b, own], places[b, own] = best, at


@pytest.mark.parametrize(
    ("update", "rows", "dtype", "is_deferred"),
    [
        (by_minimum, 8, np.float32, True),
        (by_selects, None, np.float32, True),
        (by_the_new_best, 8, np.int16, True),
        (backwards, 8, np.int32, True),
        (last_tile_wins, 8, np.float32, False),
        (sums_places, 8, np.float32, False),
    ],
)
def test_records(update, rows, dtype, is_deferred):
    x = draw((2, 11, 2048), dtype)
    outputs = [np.zeros((2, 11), dtype), np.zeros((2, 11), np.int32)]
    rewrites = compare(search, [x], outputs, update=update, rows=rows)
    assert SEARCH in rewrites
    assert (DEFERRAL in rewrites) == is_deferred


@gpuc.kernel
def most_alike(a, b, names, found, *, rows):
    """The record goes with a gathered value."""
    for i in gl.grid(range(0, len(a), rows)):
        x, best, name = a[i : i + rows, :32], gl.full(rows, -1e9), gl.zeros(rows)
        for j in range(0, len(b), 176):
            dots = x @ b[j : j + 176, :32].T
            name = gl.where(dots.max(1) > best, names[j + dots.argmax(1)], name)
            best = gl.maximum(best, dots.max(1))
        found[i : i + rows] = name


@pytest.mark.parametrize("rows", [67, 128])
def test_products(rows, target):
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, (n, 32), np.float16) for n in (140, 528))
    b[300:] = b[rng.integers(300, size=228)]
    inputs = [a, b, rng.random(528, np.float32)]
    assert SEARCH in compare(most_alike, inputs, [np.zeros(140, np.float32)], rows=rows)


@gpuc.kernel
def one_hot(labels, out, first: int):
    for _ in gl.grid(1):
        out[:8, :512] = gl.int32(first) + gl.arange(512, gl.int32) == labels[:8, None]


def test_places_that_wrap_still_equal_their_labels():
    labels = np.array([2**31 - 9, 2**31 - 1, -(2**31), 400 - 2**31, 503 - 2**31, 0, 9, -1], "i4")
    out = np.zeros((8, 512), np.int8)
    source = one_hot.source(labels, out, 0, target="sm_90a")
    build_all(source)["one_hot"].emulate(labels, out, 2**31 - 9)
    assert np.argwhere(out).tolist() == [[0, 0], [1, 8], [2, 9], [3, 409]]


COMBINERS = {
    "first minimum": (lambda x, i, y, j: (x < y) | (x == y) & (i < j), True),
    "first maximum": (lambda x, i, y, j: (y <= x) & ((x > y) | (j >= i)), True),
    "last minimum": (lambda x, i, y, j: (x < y) | (x == y) & (i > j), False),
    "least magnitude": (lambda x, i, y, j: (x * x < y * y) | (x * x == y * y) & (i < j), False),
}


@gpuc.kernel
def reduce_pairs(x, bests, places, *, wins):
    def combine(left, right):
        takes_left = wins(*left, *right)
        return [gl.where(takes_left, a, b) for a, b in zip(left, right, strict=True)]

    for _ in gl.grid(1):
        bests[:8], places[:8] = gl.reduce(combine, (x[:8, :512], gl.arange(512, gl.int32)), 1)


@pytest.mark.parametrize("name", COMBINERS)
def test_a_reduction_of_pairs(name):
    wins, is_search = COMBINERS[name]
    x = np.random.default_rng(0).integers(-50, 50, (8, 512)).astype(np.float32)
    outputs = [np.zeros(8, np.float32), np.zeros(8, np.int32)]
    assert (SEARCH in compare(reduce_pairs, [x], outputs, wins=wins)) == is_search
