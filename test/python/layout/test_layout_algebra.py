"""The layout algebra agrees with `tensor-layouts`, an independent implementation of CuTe's."""

import json
import math
import random

import pytest

cute = pytest.importorskip("tensor_layouts", reason="tensor-layouts is not installed; run `make`")


def modes(rng, gaps):
    """Modes that reach no offset twice; with `gaps` they skip some."""
    result, stride = [], 1
    for _ in range(rng.randint(1, 3)):
        stride *= rng.choice([1, 1, 2, 3]) if gaps else 1
        result.append([rng.choice([2, 2, 3, 4, 6]), stride])
        stride *= result[-1][0]
    rng.shuffle(result)
    return result


def layout(pairs):
    return cute.Layout(*map(tuple, zip(*(pairs or [[1, 0]]), strict=True)))


def values(function):
    return [function(index) for index in range(cute.size(function))]


@pytest.mark.parametrize(
    "operation",
    [
        "coalesce",
        "compose",
        "complement",
        "right_inverse",
        "left_inverse",
        "logical_divide",
        "logical_product",
    ],
)
def test_same_function_wherever_both_have_one(run_tool, operation):
    rng = random.Random(0)
    requests = []
    for _ in range(400):
        a, b = modes(rng, gaps=True), modes(rng, gaps=rng.random() < 0.3)[:2]
        requests.append([operation, a, b, max(map(math.prod, a)) * rng.randint(1, 3)])
    text = "\n".join(map(json.dumps, requests))
    answers = map(json.loads, run_tool("layout-algebra", input=text).stdout.splitlines())

    compared = 0
    for (_, a, b, size), answer in zip(requests, answers, strict=True):
        if answer is None:
            continue
        second = {"complement": [size]}.get(operation, [])
        if operation in ("compose", "logical_divide", "logical_product"):
            second = [layout(b)]
        try:
            theirs = getattr(cute, operation)(layout(a), *second)
        except ValueError:
            continue
        compared += 1
        if operation == "left_inverse":
            # It is free where the layout does not reach.
            assert all(layout(answer)(at) == theirs(at) for at in values(layout(a))), a
        else:
            assert values(layout(answer)) == values(theirs), (a, b, size)
    assert compared >= 40
