"""A function of run-time scalars computes what Python computes from the same function."""

import dataclasses
import functools
import itertools
import random
import runpy
from typing import NamedTuple

import numpy as np
import pytest
from calling import run

import gpuc
import gpuc.language as gl


@gpuc.kernel
def on_device(pairs, out, *, function):
    for i in gl.grid(out.shape[0]):
        out[i] = function(int(pairs[i, 0]), int(pairs[i, 1]))


@gpuc.kernel
def on_host(a, b, out, *, function):
    value = function(a, b)
    for _ in gl.grid(1):
        out[0] = value


PAIRS = list(itertools.product([-7, -1, 0, 1, 4, 9], [-3, 0, 1, 2, 12]))
CASES = []


def case(function):
    CASES.append(function)
    return function


def check(function, emulate):
    out = np.zeros(len(PAIRS), np.int64)
    run(on_device, np.array(PAIRS, np.int32), out, function=function, emulate=emulate)
    expected = [function(a, b) for a, b in PAIRS]
    assert out.tolist() == expected
    for (a, b), value in zip(PAIRS[::4], expected[::4], strict=True):
        on_host.interpret(a, b, out, function=function)
        assert out[0] == value


@case
def divisions_round_down(a, b):
    if b == 0:
        return a // 4 + a % 4 * 10 + a % 3 * 100 + a % -4 * 1000 + (a >> 1)
    quotient, rest = divmod(a, b)
    return quotient * 100 + rest + gl.cdiv(a, b) * 10000


@case
def short_circuits_guard(a, b):
    return (b != 0 and a // b > 1) + 2 * (b == 0 or a % b == 0) + 4 * (a or b) + 100 * (a and 5)


@case
def comparisons(a, b):
    chained = -1 <= a < b <= 2
    tuples = ((a, 1) == (b, 1)) + 2 * ((a, b) != (1, 2)) + 4 * (a in (1, b)) + 8 * (b not in [0, 2])
    return chained + 2 * tuples + 64 * all(x > 0 for x in (a, b)) + 128 * any([a < 0, not b])


@case
def built_ins(a, b):
    return max(a, b, 2) * 1000 + min([a, b]) * 100 + abs(a) + sum([a, b]) + round(a / 2) + bool(b)


@case
def early_returns(a, b):
    if a < 0:
        if b < 0:
            return 1
        a = -a
    elif a == 4:
        return b
    c = a * 3
    if c > 20:
        return c
    return c + b


@case
def ranges_go_either_way(a, b):
    total = 0
    for i in range(a, b):
        total = total * 3 + i
    for i in range(a, b, -2):
        total = total * 3 + i
    for i in reversed(range(a, b, 3)):
        total = total * 2 + i
    if b:
        for i in range(0, a, b):
            total += i
    return total


@case
def break_and_continue(a, b):
    total = 0
    for i in range(10):
        if i == b:
            continue
        for j in range(i):
            if j > a:
                break
            total += j
        if total > 30:
            break
        total += 1
    return total


@case
def a_path_that_jumps_need_not_assign(a, b):
    total = 0
    for _ in (1, 2):
        for i in range(5):
            if i < a:
                if i == b:
                    continue
                term = i * a
            else:
                term = b
            total += term
    return total


@case
def unrolled_loops_jump(a, b):
    found = -1
    for place, item in enumerate((9, 4, 1, 12)):
        if item == b:
            continue
        if item == a:
            found = place
            break
        if item < b:
            return 100 + place
    return found


@case
def while_loops(a, b):
    steps, n = 0, abs(a) + 1
    while n != 1 and steps < 15:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    width = 8
    while width > 1:
        width //= 2
        steps += (1, 2, 3, 4, 5)[width]
    while True:
        b += 5
        if b > 6:
            break
    while (a := a + 2) < 3:
        if a == -3:
            continue
        steps += 7
    return steps * 1000 + b * 10 + a


@case
def run_time_loops_return(a, b):
    if a == 9:
        return -1
    for i in range(a, b):
        for j in range(3):
            if i * j == 4:
                return 10 * i + j
        if i == -2:
            return 77
    while True:
        if a > b:
            return a
        a += 5


@case
def a_number_that_a_loop_returns_takes_the_type_of_other_results(a, b):
    def half_unless_between(x):
        for i in range(a, b):
            if i == x:
                return 0
        return x / 2

    return int(8 * half_unless_between(a + 3))


class Pair(NamedTuple):
    low: int
    high: int

    def ordered(self):
        return self if self.low <= self.high else Pair(self.high, self.low)


@dataclasses.dataclass(frozen=True)
class State:
    pair: Pair
    extras: dict
    label: str = "state"


@case
def containers_are_carried(a, b):
    state = State(Pair(a, b).ordered(), {"sums": [0, 1]})
    for i in range(b):
        sums = [x + i * state.pair.low for x in state.extras["sums"]]
        state = dataclasses.replace(state, extras={"sums": sums[::-1]})
    first, *rest = *state.extras["sums"], len(state.label)
    return first * 100 + rest[0] + rest[1] + state.pair.high


def scaled(x, /, factor=2, *more, offset=0, **unused):
    return x * factor + sum(more) + offset if x > 0 else 0


@case
def functions_are_values(a, b):
    def shifted(x, by=3):
        return x + a + by if x else -1

    twice = functools.partial(scaled, offset=b)
    apply = lambda f, x: f(f(x))  # noqa: E731
    return apply(shifted, b) + 100 * twice(a, 3, 1, b, other=1) + sum(map(shifted, (a, 0)))


@case
def a_variable_may_be_reused_as_another_type(a, b):
    x = "text"
    for i in range(b):
        x = (i, a)
        a = x[0] + x[1]
    return a


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_a_function_means_what_it_means_in_python(function):
    check(function, emulate=True)


def test_lambdas_on_one_line_are_told_apart():
    for function in (lambda a, b: a if a > b else b, lambda a, b: (lambda c: c if c else 7)(a - b)):
        check(function, emulate=False)


def random_block(rng, depth, loop):
    """Lines that change a, b and c. `loop` says whether they are in one."""

    def value():
        x, y = rng.choices(["a", "b", "c", "1", "3"], k=2)
        return f"({x} {rng.choice('+-*^')} {y}) % 23"

    def test():
        plain = [f"{value()} {rng.choice(['<', '>', '!='])} {rng.randrange(12)}" for _ in range(2)]
        return rng.choice([plain[0], " and ".join(plain), " or not ".join(plain)])

    def nested(loop):
        return [f"    {line}" for line in random_block(rng, depth - 1, loop)]

    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.randrange(7) if depth else rng.choice([0, 0, 6])
        jumps = ["break", "continue"] * loop + [f"return {value()}"]
        if kind == 1:
            lines += [f"if {test()}:", *nested(loop), "else:", *nested(loop)]
        elif kind == 2:
            lines += [f"if {test()}:", *nested(loop), f"    {rng.choice(jumps)}"]
        elif kind == 3:
            lines += [f"for i in range({value()} % 4):", "    c += i", *nested(True)]
        elif kind == 4:
            lines += ["for i in (1, 2):", "    c += i", *nested(True)]
        elif kind == 5:
            count = f"n{depth}"
            lines += [
                f"{count} = a % 3",
                f"while {count} > 0:",
                f"    {count} -= 1",
                *nested(True),
            ]
        elif kind == 6:
            lines += [f"if {test()}:", f"    {rng.choice(jumps)}"]
        else:
            lines.append(f"{rng.choice('abc')} = {value()}")
    return lines


@pytest.mark.parametrize("seed", range(30))
def test_random_control_flow(seed, tmp_path):
    lines = ["c = 2", *random_block(random.Random(seed), 3, False), "return a + 30 * b + 900 * c"]
    script = tmp_path / "random_function.py"
    script.write_text("def function(a, b):\n" + "".join(f"    {line}\n" for line in lines))
    check(runpy.run_path(str(script))["function"], emulate=seed % 6 == 0)
