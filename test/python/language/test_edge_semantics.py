"""Where Python or NumPy and the hardware disagree, a kernel follows the former or is refused."""

import functools
import logging
import runpy
import warnings
from typing import Annotated

import numpy as np
import pytest
from calling import run

import gpuc
import gpuc.language as gl


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64])
def test_a_shift_by_any_count_is_numpys(dtype):
    @gpuc.kernel
    def shift(x, counts, out, n: int):
        on_host = (1 << n) + (-5 >> n)
        for _ in gl.grid(1):
            t, by = x[:8], counts[:8]
            out[0, :8], out[1, :8], out[2, :8] = t << by, t >> by, t >> x.dtype.bits
            out[3, :8] = on_host

    bits = 8 * np.dtype(dtype).itemsize
    x = np.array([1, -8, 3, -3, 5, -7, 9, -1]).astype(dtype)
    counts = np.array([0, 1, bits - 1, bits, bits + 1, 100, -1, bits]).astype(dtype)
    out = np.zeros((4, 8), dtype)
    run(shift, x, counts, out, 70, emulate=bits <= 32)
    minus_one = np.full(8, -1).astype(dtype)
    np.testing.assert_array_equal(out, [x << counts, x >> counts, x >> bits, minus_one])


def test_a_shift_that_is_known_to_fit_is_one_op():
    @gpuc.kernel
    def unpack(x):
        for i in gl.grid(len(x)):
            x[i] = x[i] >> gl.int32(i) % 8 * 4 << (x[0] & 31)

    source = unpack.source(np.zeros(4, np.int32))
    assert "arith.shrsi" in source and "select" not in source and "minui" not in source


def test_an_index_is_not_rounded_to_a_narrow_float():
    @gpuc.kernel
    def mean(x, out, n: int):
        for _ in gl.grid(1):
            out[0], out[1] = x[0] / n, x[0] + n

    out = np.zeros(2, np.float32)
    mean.interpret(np.array([35000], np.float16), out, 70001)
    np.testing.assert_allclose(out, [35008 / 70001, 35008 + 70001], rtol=1e-6)


def test_a_chain_of_comparisons_stops_at_the_first_that_fails():
    @gpuc.kernel
    def chain(out, n: int):
        on_host = 0 < n < 10 // n
        for _ in gl.grid(1):
            out[0], out[1] = on_host, 0 < n < 10 // n
            out[2:5] = 0 < n <= gl.arange(3)

    for n in (0, 2, 4):
        out = np.full(5, 7, np.int32)
        run(chain, out, n, emulate=n == 0)
        assert list(out) == [0 < n < 10 // n] * 2 + [0 < n <= i for i in range(3)]


@pytest.mark.parametrize("dtype", [gl.int8, gl.uint32, gl.int32, gl.int64])
def test_an_integer_argument_must_fit_its_annotation(dtype):
    @gpuc.kernel
    def keep(out, n: Annotated[int, dtype]):
        assert n.dtype is dtype
        for _ in gl.grid(1):
            out[0] = n

    out = np.zeros(1, np.int64)
    for n in (dtype.min, dtype.max):
        run(keep, out, n, emulate=dtype is gl.uint32)
        assert out[0] == n
    for n in (dtype.min - 1, dtype.max + 1):
        with pytest.raises(gpuc.LaunchError, match=r"argument 'n' .*does not fit"):
            keep.interpret(out, n)


class Counter:
    def __init__(self):
        self.count, self.log = 0, []

    def advance(self):
        self.count += 1
        return self.count

    def record(self):
        self.log.append(0)
        return len(self.log)

    @functools.cached_property
    def five(self):
        return 5


def test_an_object_cannot_be_mutated_in_a_run_time_loop():
    @gpuc.kernel
    def fill(out, *, method):
        for _ in gl.grid(1):
            counter = Counter()
            for j in range(3):
                out[j] = method(counter)

    out = np.zeros(3, np.int32)
    for method in (Counter.advance, Counter.record):
        with pytest.raises(gpuc.CompileError, match="'counter' is changed in place"):
            fill.interpret(out, method=method)
    fill.interpret(out, method=lambda counter: counter.five)
    assert (out == 5).all()


def test_logging_is_no_mutation():
    @gpuc.kernel
    def fill(out, *, log):
        for i in gl.grid(3):
            log.debug("translating")
            out[i] = 1

    out = np.zeros(3, np.int32)
    fill.interpret(out, log=logging.getLogger(__name__))
    assert (out == 1).all()


def test_an_update_that_numpy_would_write_through_warns():
    def clear_first(t):
        t[0] = 0

    @gpuc.kernel
    def lost(x):
        for i in gl.grid(len(x)):
            row = x[i, :4]
            clear_first(row)
            row /= row.sum()

    @gpuc.kernel
    def kept(x):
        for i in gl.grid(len(x)):
            ramp, last = gl.zeros(4), gl.zeros(4)
            read = lambda: last  # noqa: B023, E731
            for j in range(2):
                x[i, 4 * j : 4 * j + 4] = ramp
                ramp += 1
            last[0] = 1
            x[i, :4] = read()

    x = np.ones((1, 8), np.float32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lost.interpret(x)
        kept.interpret(x)
    assert [str(each.message).split("'")[1] for each in caught] == ["t", "row"]
    assert x.tolist() == [[1, 0, 0, 0, 1, 1, 1, 1]]


def test_a_helper_is_the_one_that_was_imported(tmp_path):
    @gpuc.kernel
    def apply(x, *, helper):
        for _ in gl.grid(1):
            x[0] = helper(x[0])

    def result(helper):
        x = np.array([10], np.int32)
        apply.interpret(x, helper=helper)
        return x[0]

    def write(name, expression):
        (tmp_path / name).write_text(f"def helper(t):\n    return {expression}\n")
        return runpy.run_path(str(tmp_path / name))["helper"]

    old = write("seen.py", "t + 1")
    assert result(old) == 11
    new = write("seen.py", "t - 100")
    assert (result(old), result(new)) == (11, -90)

    unseen = write("unseen.py", "t + 1")
    write("unseen.py", "t - 1")
    with pytest.raises(gpuc.CompileError, match="has changed since helper was imported"):
        result(unseen)


def test_numpys_bool_is_a_number():
    @gpuc.kernel
    def positive(out, *, enabled):
        for _ in gl.grid(1):
            out[:3] = (gl.arange(3) > 0) & enabled

    out = np.zeros(3, bool)
    positive.interpret(out, enabled=np.int64(3) > 2)
    assert out.tolist() == [False, True, True]
