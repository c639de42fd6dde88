"""docs/ops.md follows the op definitions, and its examples are valid."""

import re

import pytest

import op_reference


@pytest.fixture(scope="module")
def ops():
    return op_reference.read_ops()


def test_the_page_is_current(ops):
    current = op_reference.PAGE.read_text() == op_reference.render(ops)
    assert current, "run tools/dev/op_reference.py"


def wrap(example, types):
    """A function that takes the values which `example` uses but does not define."""
    defined = " ".join(re.findall(r"^ *%[%\w, ]+ =|^\^bb0.*", example, re.M))
    free = sorted(set(re.findall(r"%\w+", example)) - set(re.findall(r"%\w+", defined)))
    signature = ", ".join(f"{name}: {types.get(name, 'none')}" for name in free)
    return f"func.func @f({signature}) {{\n{example}return\n}}\n"


def test_every_op_has_a_valid_example(ops, run_tool):
    for op in ops:
        (example,) = re.findall(r"```mlir\n(.*?)```", op.description, re.S)
        assert op.name in example
        # The parser names the type that an argument should have had.
        types = {}
        while True:
            result = run_tool("gpuc-opt", input=wrap(example, types))
            wanted = re.search(r"value '(%\w+)' expects .*: '(.*)' vs 'none'", result.stderr)
            if not wanted:
                break
            types[wanted[1]] = wanted[2]
        assert result.returncode == 0, result.stderr
