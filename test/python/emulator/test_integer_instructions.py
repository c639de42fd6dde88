"""Integer, bit and logic instructions against Python's integers."""

import itertools
import operator
import random

import pytest
from lanewise import apply, check, run, signed, value_of, width_of

INTEGERS = ["u16", "s16", "u32", "s32", "u64", "s64"]
COUNT = 256


def operand(width, seed):
    rng = random.Random(seed)
    top = 1 << width
    edges = [0, 1, 2, top // 2 - 1, top // 2, top - 2, top - 1]

    def draw():
        bits = rng.getrandbits(width)
        return rng.choice([rng.choice(edges), bits, bits >> rng.randrange(width)])

    return width, [draw() for _ in range(COUNT)]


def count_operand(seed):
    """Shift counts and bit positions, in range and out of it."""
    rng = random.Random(seed)
    choices = [*range(66), 0, 0, 31, 32, 32, 64, 255, 256, 259, 1 << 16, 1 << 31, (1 << 32) - 1]
    return 32, rng.choices(choices, k=COUNT)


def check_values(instruction, reference, result_width, *types):
    """Like `check`, with random sources that the reference sees as numbers of these types."""
    check(
        instruction,
        lambda *bits: reference(*map(value_of, bits, types)),
        result_width,
        *(operand(width_of(t), seed) for seed, t in enumerate(types)),
    )


def clamp(value, width=32):
    return max(-(1 << width - 1), min(value, (1 << width - 1) - 1))


def quotient(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


@pytest.mark.parametrize("t", INTEGERS)
def test_arithmetic(t):
    n = width_of(t)
    binary = {
        "add": operator.add,
        "sub": operator.sub,
        "mul.lo": operator.mul,
        "mul.hi": lambda a, b: a * b >> n,
        "div": lambda a, b: quotient(a, b) if b else -1,
        "rem": lambda a, b: a - b * quotient(a, b) if b else -1,
        "min": min,
        "max": max,
    }
    ternary = {
        "mad.lo": lambda a, b, c: a * b + c,
        "mad.hi": lambda a, b, c: (a * b >> n) + c,
        "sad": lambda a, b, c: abs(a - b) + c,
    }
    for name, reference in binary.items():
        check_values(f"{name}.{t}", reference, n, t, t)
    for name, reference in ternary.items():
        check_values(f"{name}.{t}", reference, n, t, t, t)
    if n < 64:
        check_values(f"mul.wide.{t}", operator.mul, 2 * n, t, t)
        check_values(f"mad.wide.{t}", ternary["mad.lo"], 2 * n, t, t, f"u{2 * n}")
    if t[0] == "s":
        check_values(f"abs.{t}", abs, n, t)
        check_values(f"neg.{t}", operator.neg, n, t)


def test_saturation_and_relu():
    s = "s32"
    check_values("add.sat.s32", lambda a, b: clamp(a + b), 32, s, s)
    check_values("sub.sat.s32", lambda a, b: clamp(a - b), 32, s, s)
    check_values("mad.hi.sat.s32", lambda a, b, c: clamp((a * b >> 32) + c), 32, s, s, s)
    check_values("min.relu.s32", lambda a, b: max(min(a, b), 0), 32, s, s)
    check_values("max.relu.s32", lambda a, b: max(a, b, 0), 32, s, s)


@pytest.mark.parametrize(
    ("instruction", "reference"),
    [
        ("add.u16x2", operator.add),
        ("add.s16x2", operator.add),
        ("min.u16x2", min),
        ("min.s16x2", min),
        ("max.u16x2", max),
        ("max.relu.s16x2", lambda a, b: max(a, b, 0)),
    ],
)
def test_packed_halves(instruction, reference):
    t = instruction[-5:-2]

    def both(a, b):
        low, high = (reference(value_of(a >> s, t), value_of(b >> s, t)) for s in (0, 16))
        return high << 16 | low & 0xFFFF

    check_values(instruction, both, 32, "u32", "u32")


@pytest.mark.parametrize(("mode", "t"), [("lo", "u"), ("lo", "s"), ("hi", "u"), ("hi", "s")])
def test_24_bit_products(mode, t):
    def product(a, b):
        return value_of(a, f"{t}24") * value_of(b, f"{t}24") >> (16 if mode == "hi" else 0)

    check_values(f"mul24.{mode}.{t}32", product, 32, "u32", "u32")
    check_values(f"mad24.{mode}.{t}32", lambda a, b, c: product(a, b) + c, 32, *["s32"] * 3)
    if (mode, t) == ("hi", "s"):
        check_values("mad24.hi.sat.s32", lambda a, b, c: clamp(product(a, b) + c), 32, *["s32"] * 3)


@pytest.mark.parametrize(("s", "t"), list(itertools.product("us", repeat=2)))
def test_dot_products(s, t):
    def dot(a_width, first):
        return lambda a, b, c: (
            c
            + sum(
                value_of(a >> i * a_width, f"{s}{a_width}")
                * value_of(b >> (first + i) * 8, f"{t}8")
                for i in range(32 // a_width)
            )
        )

    for name, reference in {
        "dp4a": dot(8, 0),
        "dp2a.lo": dot(16, 0),
        "dp2a.hi": dot(16, 2),
    }.items():
        check_values(f"{name}.{s}32.{t}32", reference, 32, "u32", "u32", "u32")


@pytest.mark.parametrize("t", ["u32", "s32", "u64", "s64"])
def test_carry_chains(t):
    n = width_of(t)
    sources = {name: operand(n, seed) for seed, name in enumerate("abce")}
    chains = {
        "add.cc.T x, a, c; addc.cc.T y, b, e; addc.T z, 0, 0": lambda a, b, c, e: (
            (b << n | a) + (e << n | c)
        ),
        "sub.cc.T x, a, c; subc.cc.T y, b, e; subc.T z, 0, 0": lambda a, b, c, e: (
            (b << n | a) - (e << n | c)
        ),
        "mad.lo.cc.T x, a, b, c; madc.hi.cc.T y, a, b, e; madc.lo.T z, 0, 0, 0": (
            lambda a, b, c, e: value_of(a, t) * value_of(b, t) % (1 << 2 * n) + (e << n | c)
        ),
    }
    for code, reference in chains.items():
        words = run(code.replace("T", t), dict.fromkeys("xyz", n), **sources).T.tolist()
        expected = map(reference, *(values for _, values in sources.values()))
        assert [z << 2 * n | y << n | x for x, y, z in words] == [
            value % (1 << 3 * n) for value in expected
        ]


def test_a_subtraction_carries_when_it_does_not_borrow():
    assert run("sub.cc.u32 d, a, 5; addc.u32 d, 0, 0", {"d": 32}, a=(32, [4, 5])).tolist() == [
        [0, 1]
    ]


def test_inactive_lanes_keep_their_carry():
    code = "add.cc.u32 d, 0xffffffff, 1; @p add.cc.u32 d, 0, 0; addc.u32 d, 0, 0"
    assert run(code, {"d": 32}, p=(1, [0, 1, 1, 0])).tolist() == [[1, 0, 0, 1]]


@pytest.mark.parametrize("n", [32, 64])
def test_counting_and_finding(n):
    u, s = f"u{n}", f"s{n}"
    check_values(f"popc.b{n}", int.bit_count, 32, u)
    check_values(f"clz.b{n}", lambda a: n - a.bit_length(), 32, u)
    check_values(f"brev.b{n}", lambda a: int(f"{a:0{n}b}"[::-1], 2), n, u)
    for t in (u, s):
        check_values(f"bfind.{t}", lambda a: max(a, ~a).bit_length() - 1, 32, t)
        check_values(
            f"bfind.shiftamt.{t}",
            lambda a: n - max(a, ~a).bit_length() if a not in (0, -1) else -1,
            32,
            t,
        )


def test_find_nth_set_bit():
    def reference(mask, base, offset):
        offset = signed(offset, 32)
        positions = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
        found = [i for i in positions if mask >> i & 1][max(abs(offset) - 1, 0) :]
        return found[0] if found else -1

    bases = [i * 7 % 32 for i in range(COUNT)]
    offsets = [(i % 11 - 5) % (1 << 32) for i in range(COUNT)]
    check("fns.b32", reference, 32, operand(32, 0), (32, bases), (32, offsets))


@pytest.mark.parametrize("n", [32, 64])
def test_bit_fields(n):
    def extract(is_signed):
        def reference(a, start, length):
            start, length = start % 256, length % 256
            fill = a >> min(start + length - 1, n - 1) & 1 if is_signed and length else 0
            bits = [a >> start + i & 1 if i < length and start + i < n else fill for i in range(n)]
            return sum(bit << i for i, bit in enumerate(bits))

        return reference

    def insert(field, into, start, length):
        mask = (1 << length % 256) - 1 << start % 256
        return into & ~mask | field << start % 256 & mask

    counts = count_operand(1), count_operand(2)
    check(f"bfe.u{n}", extract(False), n, operand(n, 0), *counts)
    check(f"bfe.s{n}", extract(True), n, operand(n, 0), *counts)
    check(f"bfi.b{n}", insert, n, operand(n, 0), operand(n, 3), *counts)


@pytest.mark.parametrize("mode", ["clamp", "wrap"])
def test_clamped_and_wrapped_counts(mode):
    def limit(count):
        return min(count, 32) if mode == "clamp" else count % 32

    a, b, n = operand(32, 0), operand(32, 1), count_operand(2)
    check(f"shf.l.{mode}.b32", lambda a, b, n: (b << 32 | a) << limit(n) >> 32, 32, a, b, n)
    check(f"shf.r.{mode}.b32", lambda a, b, n: (b << 32 | a) >> limit(n), 32, a, b, n)
    check(f"szext.{mode}.u32", lambda a, n: a % (1 << limit(n)), 32, a, n)
    check(f"szext.{mode}.s32", lambda a, n: limit(n) and signed(a, limit(n)), 32, a, n)
    check(f"bmsk.{mode}.b32", lambda s, n: (1 << limit(n)) - 1 << limit(s), 32, count_operand(3), n)


@pytest.mark.parametrize("n", [16, 32, 64])
def test_logic_and_shifts(n):
    u = f"u{n}"
    for name, reference in {"and": operator.and_, "or": operator.or_, "xor": operator.xor}.items():
        check_values(f"{name}.b{n}", reference, n, u, u)
        check(f"{name}.pred", reference, 1, (1, [0, 0, 1, 1]), (1, [0, 1, 0, 1]))
    check_values(f"not.b{n}", operator.invert, n, u)
    check_values(f"cnot.b{n}", operator.not_, n, u)
    check("not.pred", operator.not_, 1, (1, [0, 1]))
    sources = operand(n, 0), count_operand(1)
    check(f"shl.b{n}", lambda a, count: a << min(count, n), n, *sources)
    check(f"shr.b{n}", operator.rshift, n, *sources)
    check(f"shr.s{n}", lambda a, count: signed(a, n) >> count, n, *sources)


def test_lop3_returns_its_table_for_the_defining_constants():
    code = "; ".join(f"lop3.b32 d{table}, a, 0xcc, 0xaa, {table}" for table in range(256))
    results = run(code, {f"d{table}": 32 for table in range(256)}, a=(32, [0xF0]))
    assert (results[:, 0] & 0xFF).tolist() == list(range(256))


def test_lop3_with_a_predicate():
    code = "lop3.and.b32 d|p, a, 6, 3, 0x80, q; lop3.or.b32 _|r, a, 6, 3, 0x80, q"
    results = run(code, {"d": 32, "p": 1, "r": 1}, a=(32, [1, 1, 3, 3]), q=(1, [0, 1, 0, 1]))
    assert results.tolist() == [[0, 0, 2, 2], [0, 0, 0, 1], [0, 1, 1, 1]]


def test_prmt():
    def reference(a, b, control):
        source = (b << 32 | a).to_bytes(8, "little")
        nibbles = [control >> 4 * i & 15 for i in range(4)]
        picked = [source[n] if n < 8 else 255 * (source[n - 8] > 127) for n in nibbles]
        return int.from_bytes(picked, "little")

    check_values("prmt.b32", reference, 32, "u32", "u32", "u32")


@pytest.mark.parametrize(
    ("mode", "source_byte"),
    [
        ("f4e", lambda c, i: c + i),
        ("b4e", lambda c, i: (c - i) % 8),
        ("rc8", lambda c, i: c),
        ("ecl", max),
        ("ecr", min),
        ("rc16", lambda c, i: c % 2 * 2 + i % 2),
    ],
)
def test_prmt_modes(mode, source_byte):
    sources = (32, [0x03020100] * 8), (32, [0x07060504] * 8), (32, range(8))
    expected = [sum(source_byte(c % 4, i) << 8 * i for i in range(4)) for c in range(8)]
    assert apply(f"prmt.b32.{mode}", 32, *sources).tolist() == expected
