"""The options of `attention` and `attention_backward`, their edges and their refusals."""

import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gpuc
from gpuc import ops
from tools.bench.attention_formula import Formula

ROUNDOFF = {bfloat16: 2.0**-8, np.float16: 2.0**-11}


def array(values, dtype, skew=0):
    """A copy that starts `skew` elements after an aligned address."""
    size = np.dtype(dtype).itemsize
    memory = np.empty(values.size + 16 // size + skew, dtype)
    start = -memory.ctypes.data % 16 // size + skew
    result = memory[start : start + values.size].reshape(values.shape)
    result[...] = values
    return result


class Problem:
    """`lengths` has those of the queries and the keys of each sequence."""

    def __init__(self, lengths, packed=False, sizes=(128, 128), dtype=bfloat16, skew=0, **options):
        rng = np.random.default_rng(0)
        self.packed, self.roundoff, self.options = packed, ROUNDOFF[dtype], options
        # Packed arrays have tokens before the first sequence and after the last, which are NaN.
        self.starts = [np.cumsum([3, *each], dtype=np.int32) for each in zip(*lengths, strict=True)]

        def make(side, heads, size, is_input):
            shape = (len(lengths), heads, lengths[0][side], size)
            values = np.full((self.starts[side][-1] + 2, heads, size) if packed else shape, np.nan)
            own = values[3:-2] if packed else values
            if is_input:
                own[...] = rng.standard_normal(own.shape)
            return array(values, dtype, skew)

        kinds = [(0, 4, sizes[0]), (1, 2, sizes[0]), (1, 2, sizes[1]), (0, 4, sizes[1])]
        self.q, self.k, self.v, self.do = (make(*kind, True) for kind in kinds)
        self.dq, self.dk, self.dv, self.o = (make(*kind, False) for kind in kinds)
        rows = self.q.shape[1::-1] if packed else self.q.shape[:3]
        self.lse = array(np.full(rows, np.nan), np.float32, skew)
        self.formula = Formula(**{"scale": sizes[0] ** -0.5} | options, roundoff=self.roundoff)
        self.heads = list(itertools.product(range(len(lengths)), range(4)))

    def keywords(self):
        names = ("query_starts", "key_starts")
        return self.options | (dict(zip(names, self.starts, strict=True)) if self.packed else {})

    def part(self, x, s, h):
        """Of sequence `s`, what belongs to head `h` of the queries."""
        side = any(x is each for each in (self.k, self.v, self.dk, self.dv))
        h //= 1 + side
        if not self.packed:
            return x[s, h]
        own = slice(*self.starts[side][s : s + 2])
        return x[h, own] if x is self.lse else x[own, h]

    def wide(self, s, h, *arrays):
        return [self.part(x, s, h).astype(np.float64) for x in arrays]

    def compare(self, x, s, h, expected, slack):
        (actual,) = self.wide(s, h, x)
        assert (np.abs(actual - expected) <= self.roundoff * np.abs(expected) + slack).all()
        if self.packed:
            assert np.isnan(np.concatenate([x[:3], x[-2:]]).astype(np.float32)).all()

    def check_forward(self, emulate):
        emulate(ops.attention, self.q, self.k, self.v, self.o, self.lse, **self.keywords())
        for s, h in self.heads:
            o, slack, lse = self.formula.forward(*self.wide(s, h, self.q, self.k, self.v))
            self.compare(self.o, s, h, o, slack)
            np.testing.assert_allclose(self.part(self.lse, s, h), lse, atol=self.formula.lse_slack)

    def check_backward(self, emulate):
        inputs = self.q, self.k, self.v, self.o, self.do
        for s, h in self.heads:
            o, _, lse = self.formula.forward(*self.wide(s, h, *inputs[:3]))
            self.part(self.o, s, h)[...], self.part(self.lse, s, h)[...] = o, lse
        outputs = self.dq, self.dk, self.dv
        emulate(ops.attention_backward, *inputs, self.lse, *outputs, **self.keywords())
        for s, h in self.heads[::2]:
            first, second = (self.formula.backward(*self.wide(s, h + n, *inputs)) for n in (0, 1))
            self.compare(self.dq, s, h, *first[:2])
            self.compare(self.dq, s, h + 1, *second[:2])
            shared = [a + b for a, b in zip(first[2:], second[2:], strict=True)]
            self.compare(self.dk, s, h, *shared[:2])
            self.compare(self.dv, s, h, *shared[2:])


# No queries, no keys, neither, queries before the first key, and a cache before the first query.
RAGGED = [(0, 9), (5, 0), (0, 0), (140, 30), (20, 400)]
PROBLEMS = {
    "packed-causal": lambda: Problem(RAGGED, packed=True, sizes=(64, 64), causal=True),
    "packed-window": lambda: Problem(RAGGED, packed=True, window=40, scale=0.05),
    "cap-f16": lambda: Problem([(130, 420)], dtype=np.float16, causal=True, window=270, cap=1.5),
    "small-cap": lambda: Problem(RAGGED, packed=True, causal=True, window=300, cap=2.0),
    "256": lambda: Problem([(70, 100)], sizes=(256, 256), causal=True),
    "192-and-128": lambda: Problem([(40, 130)], sizes=(192, 128), window=1 << 62),
    "unaligned": lambda: Problem([(33, 70)] * 2, sizes=(20, 36), skew=1, scale=-0.2),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_forward(name, emulate):
    PROBLEMS[name]().check_forward(emulate)


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name != "192-and-128"])
def test_backward(name, emulate):
    PROBLEMS[name]().check_backward(emulate)


@pytest.mark.parametrize("cap", [60.0, 200.0])
@pytest.mark.parametrize("sign", [1, -1])
def test_scores_at_the_cap_neither_overflow_nor_vanish(cap, sign, emulate):
    p = Problem([(5, 0), (9, 9)], packed=True, causal=True, window=300, cap=cap)
    p.q[3:-2], p.k[3:-2] = 16, 16 * sign
    p.check_forward(emulate)


def test_an_odd_group_of_heads(emulate):
    """On Blackwell its pairs are tiles of one head."""
    p = Problem([(300, 420)], dtype=np.float16, causal=True, window=270, cap=1.5)
    k, v = (array(np.repeat(x, 2, axis=1), x.dtype) for x in (p.k, p.v))
    emulate(ops.attention, p.q, k, v, p.o, p.lse, **p.options)
    for s, h in p.heads:
        p.compare(p.o, s, h, *p.formula.forward(*p.wide(s, h, p.q, p.k, p.v))[:2])


@pytest.mark.parametrize("starts", [[-5, 9000, 3, -(2**31), 2**31 - 1, 20], [7], []], ids=str)
def test_starts_of_any_value_stay_inside_the_arrays(starts, emulate):
    """The emulator refuses an access outside them. Sequences that overlap race."""
    p = PROBLEMS["packed-causal"]()
    p.starts = [np.array(starts, np.int32), np.array(starts[::-1], np.int32)]
    keywords = p.keywords() | {"check_races": False}
    emulate(ops.attention, p.q, p.k, p.v, p.o, p.lse, **keywords)
    emulate(ops.attention_backward, p.q, p.k, p.v, p.o, p.do, p.lse, p.dq, p.dk, p.dv, **keywords)
    if len(starts) < 2:
        assert all(np.isnan(x.astype(np.float32)).all() for x in (p.o, p.dq, p.dk, p.dv))


def test_the_scale_has_a_default_and_the_lse_may_be_left_out():
    p = Problem([(9, 9), (4, 4)], packed=True, sizes=(16, 16))
    ops.attention.interpret(p.q, p.k, p.v, p.o, query_starts=p.starts[0].astype(np.int64))
    for s, h in p.heads:
        p.compare(p.o, s, h, *p.formula.forward(*p.wide(s, h, p.q, p.k, p.v))[:2])


def zeros(*shape, dtype=bfloat16):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q": zeros(4, 5, 16)}, r"must be \[batch, heads, length, size\]"),
        ({"k": zeros(1, 2, 7, 8)}, "heads of one size"),
        ({"v": zeros(1, 2, 6, 16)}, "a row for each row of k"),
        ({"v": zeros(1, 2, 7, 16, dtype=np.float16)}, "one element type"),
        ({"o": zeros(1, 4, 6, 16)}, "the rows of q"),
        ({"k": zeros(1, 3, 7, 16), "v": zeros(1, 3, 7, 16)}, "a multiple of those of k"),
        ({"k": zeros(2, 2, 7, 16), "v": zeros(2, 2, 7, 16)}, "the batch of q"),
        ({"lse": zeros(1, 5, 4, dtype=np.float32)}, "lse must be"),
        ({"key_starts": zeros(2, dtype=np.int32)}, "needs query_starts"),
        ({"window": 0}, "window must be at least 1"),
        ({"cap": 0.0}, "cap must be positive"),
    ],
)
def test_refusals(change, message):
    p = Problem([(5, 7)], sizes=(16, 16))
    with pytest.raises(gpuc.Error, match=message):
        ops.attention.interpret(**{"q": p.q, "k": p.k, "v": p.v, "o": p.o} | change)
