"""Indices are computed in 32 bits where that is exact, and give the same results everywhere."""

import itertools
import re

import numpy as np
import pytest
from kernels import Guarded, aligned, gemm, small_integers, wide

import gpuc

# The ranges to which programs clamp their arguments, on both sides of what 32 bits hold.
RANGES = [
    (0, 2**15),
    (0, 2**30),
    (0, 2**31 - 1),
    (0, 2**31),
    (0, 2**32 - 1),
    (0, 2**32),
    (-(2**30), 2**30 - 1),
    (-(2**31), 2**31 - 1),
    (-(2**31) - 1, 0),
]


def unsigned(x):
    return x % 2**64


def signed(x):
    return (x + 2**63) % 2**64 - 2**63


OPS = {
    "addi": lambda x, y: x + y,
    "subi": lambda x, y: x - y,
    "muli": lambda x, y: x * y,
    "minsi": min,
    "maxsi": max,
    "minui": lambda x, y: min(unsigned(x), unsigned(y)),
    "maxui": lambda x, y: max(unsigned(x), unsigned(y)),
    "divsi": lambda x, y: abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1),
    "floordivsi": lambda x, y: x // y,
    "ceildivsi": lambda x, y: -(-x // y),
    "divui": lambda x, y: unsigned(x) // unsigned(y),
    "remui": lambda x, y: unsigned(x) % unsigned(y),
    "ceildivui": lambda x, y: -(-unsigned(x) // unsigned(y)),
}
COMPARISONS = {
    "sle": lambda x, y: x <= y,
    "sge": lambda x, y: x >= y,
    "slt": lambda x, y: x < y,
    "ult": lambda x, y: unsigned(x) < unsigned(y),
}


def program(arguments, body, results):
    """Stores the indices named `results` to %out."""
    stores = "\n".join(
        f"""%at{i} = arith.constant {i} : index
        %stored{i} = arith.index_cast %{name} : index to i64
        tile.store %stored{i}, %out[%at{i}] : i64 -> memref<?xi64>"""
        for i, name in enumerate(results)
    )
    return f"""
      func.func @f({arguments}, %out: memref<?xi64>) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        scf.forall (%point) in (1) {{
          {body}
          {stores}
        }}
        return
      }}"""


def clamped(low, high):
    """Defines %x and %y from the arguments %a and %b, which only the device sees."""
    return f"""%low = arith.constant {low} : index
      %high = arith.constant {high} : index
      %a64 = tile.load %in[%c0] : memref<2xi64> -> i64
      %b64 = tile.load %in[%c1] : memref<2xi64> -> i64
      %a = arith.index_cast %a64 : i64 to index
      %b = arith.index_cast %b64 : i64 to index
      %above_a = arith.maxsi %a, %low : index
      %above_b = arith.maxsi %b, %low : index
      %x = arith.minsi %above_a, %high : index
      %y = arith.minsi %above_b, %high : index
    """


def walk(name, start, end, step):
    """Defines %{name}#0 and %{name}#1 as the count and the sum of a loop's indices."""
    return f"""%{name}:2 = scf.for %i = %{start} to %{end} step %{step}
          iter_args(%count = %c0, %sum = %c0) -> (index, index) {{
        %next_count = arith.addi %count, %c1 : index
        %next_sum = arith.addi %sum, %i : index
        scf.yield %next_count, %next_sum : index, index
      }}
    """


def walked(start, end, step):
    return [len(range(start, end, step)), signed(sum(range(start, end, step)))]


def run(function, count, *arguments):
    out = np.zeros(count, np.int64)
    function.emulate(*arguments, out, max_steps=100_000)
    return out.tolist()


@pytest.mark.parametrize(("low", "high"), RANGES)
def test_arithmetic_at_the_ends_of_ranges(low, high):
    body = clamped(low, high)
    for op in OPS:
        body += f"%{op} = arith.{op} %x, %y : index\n"
    for predicate in COMPARISONS:
        body += f"""%is_{predicate} = arith.cmpi {predicate}, %x, %y : index
          %{predicate} = arith.select %is_{predicate}, %high, %x : index\n"""
    names = [*OPS, *COMPARISONS]
    function = gpuc.compile(program("%in: memref<2xi64>", body, names))["f"]
    ends = {low, low + 1, high - 1, high} | {n for n in (-1, 0, 1, 7) if low <= n <= high}
    for x, y in itertools.product(ends, ends - {0}):
        expected = [signed(op(x, y)) for op in OPS.values()]
        expected += [high if holds(x, y) else x for holds in COMPARISONS.values()]
        assert run(function, len(names), np.array([x, y], np.int64)) == expected, (x, y)


@pytest.mark.parametrize(("low", "high"), RANGES)
def test_counters_pass_the_end_without_wrapping(low, high):
    steps = [1, 2, 2**30, 2**31 - 1, 2**31, 2**32]
    body = clamped(low, high)
    for i, step in enumerate(steps):
        body += f"%step{i} = arith.constant {step} : index\n" + walk(f"w{i}", "x", "y", f"step{i}")
    names = [f"w{i}#{result}" for i in range(len(steps)) for result in range(2)]
    function = gpuc.compile(program("%in: memref<2xi64>", body, names))["f"]
    for x, y in [(high - 5, high), (high - 1, high), (high, high), (low, low + 3), (high, low)]:
        expected = [n for step in steps for n in walked(x, y, step)]
        assert run(function, len(names), np.array([x, y], np.int64)) == expected, (x, y)


def test_a_short_loop_from_a_far_start():
    body = f"""{clamped(-(2**62), 2**62)}
      %most = arith.constant 9 : index
      %least = arith.constant -9 : index
      %above = arith.maxsi %y, %least : index
      %length = arith.minsi %above, %most : index
      %end = arith.addi %x, %length : index
      %wrapped = arith.addi %a, %length : index
      {walk("w", "x", "end", "c1")}
      {walk("v", "a", "wrapped", "c1")}"""
    names = ["w#0", "w#1", "v#0", "v#1"]
    function = gpuc.compile(program("%in: memref<2xi64>", body, names))["f"]
    for start, length in itertools.product([-(2**31) - 2, 2**31 - 2, 2**63 - 3], [-3, 0, 5]):
        x = min(start, 2**62)
        expected = walked(x, x + length, 1) + walked(start, signed(start + length), 1)
        assert run(function, 4, np.array([start, length], np.int64)) == expected


def test_huge_extents_take_the_general_variant():
    long, row = "memref<?xi8, strided<[?]>>", "tensor<1024xf32>"
    # Wide accesses give the launch two variants.
    body = f"""%row = tile.load %from[%c0] : memref<?xf32> -> {row}
      tile.store %row, %to[%c0] : {row} -> memref<?xf32>
      %n = memref.dim %long, %c0 : {long}
      %step = arith.constant {2**20} : index
      %back = arith.constant {3 * 2**20 + 1} : index
      %start = arith.subi %n, %back : index
      {walk("w", "start", "n", "step")}"""
    arguments = f"%long: {long}, %from: memref<?xf32>, %to: memref<?xf32>"
    module = gpuc.compile(program(arguments, body, ["w#0", "w#1"]))
    assert "bounds a loop" in str(module.manifest["functions"])
    rows = [aligned(np.ones(1024), np.float32) for _ in range(2)]
    for n in (0, 2**31 - 2**20, 2**31 - 2**20 + 1, 2**31 - 1, 2**31, 2**32 + 5):
        expected = walked(n - 3 * 2**20 - 1, n, 2**20)
        assert run(module["f"], 2, np.broadcast_to(np.int8(0), n), *rows) == expected, n


def test_the_loops_of_a_gemm_count_in_32_bits():
    module = gpuc.compile(gemm((128, 128, 64), "f16", out="f32"))
    fast, general = module.ptx.split(".entry")[1:]
    comparison = re.compile(r"setp\.\w+\.[sub]64")
    assert comparison.search(general)
    assert not comparison.search(fast)
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, shape, np.float16) for shape in [(200, 136), (136, 264)])
    c = Guarded((200, 264), np.float32)
    module["gemm"].emulate(a, b, c.array, sm_count=2)
    assert (c.result() == wide(a) @ wide(b)).all()
