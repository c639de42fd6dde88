"""Python's built-in functions and statements, for run-time values."""

from __future__ import annotations

import builtins
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

from gpuc.language import _arithmetic, _functions, _indexing, _types, _values
from gpuc.language._builder import Mistake, commas, current, quote, types_of
from gpuc.language._directives import Range
from gpuc.language._memory import Array
from gpuc.language._tile import Tile


class Text(str):
    """An f-string. It reads as the types of its run-time values, which `print` prints."""

    parts: list[str | Tile]

    def __new__(cls, parts: list[str | Tile]) -> Text:
        text = super().__new__(cls, "".join(map(str, parts)))
        text.parts = parts
        return text


def truth(x: object) -> bool | Tile:
    """`x` as a condition."""
    if not isinstance(x, Tile):
        return bool(x)
    if x.shape:
        raise Mistake(
            f"a condition must be a scalar, not {x}; "
            "for tiles there are &, |, ~, gl.where, .any() and .all()"
        )
    known = _values.literal(x)
    return x.astype(_types.bool_) if known is None else bool(known)


def negation(x: object) -> bool | Tile:
    x = truth(x)
    return ~x if isinstance(x, Tile) else not x


def all_of(items: Iterable[object]) -> bool | Tile:
    tests = []
    for item in items:
        test = truth(item)
        if test is False:
            return False
        if isinstance(test, Tile):
            tests.append(test)
    return functools.reduce(operator.and_, tests) if tests else True


def any_of(items: Iterable[object]) -> bool | Tile:
    return negation(all_of(map(negation, items)))


def equal(a: Any, b: Any) -> Any:
    if isinstance(a, tuple | list) and isinstance(b, tuple if isinstance(a, tuple) else list):
        return len(a) == len(b) and all_of(map(equal, a, b))
    if isinstance(a, Array) or isinstance(b, Array):
        raise Mistake("arrays cannot be compared; index one to load a tile")
    return a == b


def unequal(a: Any, b: Any) -> Any:
    return negation(equal(a, b)) if isinstance(a, tuple | list | Array) else a != b


def contains(item: Any, items: Any) -> bool | Tile:
    return any_of(equal(item, x) for x in items) if _has_tiles(item, items) else item in items


def _has_tiles(*values: object) -> bool:
    return any(
        isinstance(x, Tile) or (isinstance(x, tuple | list) and _has_tiles(*x)) for x in values
    )


def check(condition: Tile, message: str) -> None:
    """A run-time `assert`."""
    builder = current()
    test = _arithmetic.guarded(condition.astype(_types.bool_), True)
    value = _values.operand(test, test._held)
    if test._held:
        builder.add(f"tile.assert {value}, {quote(message)} : {value.type}")
    else:
        builder.add(f"cf.assert {value}, {quote(message)}")


def _print(*values: object, sep: str = " ") -> None:
    builder = current()
    if not builder.in_grid:
        print(*values, sep=sep)
        return
    parts: list[object] = []
    for value in values:
        parts += [sep, *(value.parts if isinstance(value, Text) else [value])]
    text = "".join("\0" if isinstance(part, Tile) else str(part) for part in parts[1:])
    # The format has no way to escape its placeholder.
    head = "tile.print " + quote(text.replace("{}", "{ }").replace("\0", "{}"))
    # The op prints integers as signed.
    tiles = [
        x.astype(_types.int64) if x.dtype.kind == "uint" else x
        for x in parts
        if isinstance(x, Tile)
    ]
    shape = _values.common_shape(*tiles) if tiles else ()
    operands = [_values.operand(_values.broadcast(x, shape) if x.shape else x) for x in tiles]
    builder.add(f"{head}, {commas(operands)} : {types_of(operands)}" if tiles else head)


def _range(*bounds: Any) -> range | Range:
    if not _has_tiles(bounds) or len(bounds) > 3:
        return range(*bounds)
    given = [_indexing.scalar("a bound of a range", bound) for bound in bounds]
    start, stop, step = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
    if isinstance(step, int) and step == 0:
        raise Mistake("the step of a range must not be zero")
    return Range(start, stop, step)


def _reversed(x: Any) -> object:
    if isinstance(x, Range):
        return dataclasses.replace(x, is_reversed=not x.is_reversed)
    return x[::-1] if isinstance(x, range) else reversed(x)


def _extreme(name: str) -> Callable[..., object]:
    def function(*values: Any, **options: Any) -> object:
        if len(values) == 1:
            if isinstance(values[0], Tile):
                raise Mistake(f"the method .{name}() reduces a tile")
            values = (list(values[0]),)
        items = values[0] if len(values) == 1 else values
        if options or not any(isinstance(item, Tile) for item in items):
            return getattr(builtins, name)(*values, **options)
        return functools.reduce(functools.partial(_arithmetic.binary, name), items)

    return function


def _on_tiles(function: Callable[..., object], on_tile: Callable[[Tile], object]) -> Any:
    def either(*values: object, **options: object) -> object:
        if len(values) == 1 and not options and isinstance(values[0], Tile):
            return on_tile(values[0])
        return function(*values, **options)

    return either


# By the identity of the built-in, since not all that can be called can be hashed.
REPLACEMENTS: dict[int, Callable[..., object]] = {
    id(all): all_of,
    id(any): any_of,
    id(bool): _on_tiles(bool, _types.bool_),
    id(float): _on_tiles(float, lambda x: x if x.dtype.kind == "float" else _types.float32(x)),
    id(int): _on_tiles(int, _types.index),
    id(len): lambda x: x.__len__() if isinstance(x, Array) else len(x),
    id(max): _extreme("max"),
    id(min): _extreme("min"),
    id(print): _print,
    id(range): _range,
    id(reversed): _reversed,
    id(round): _on_tiles(round, lambda x: _types.index(_functions.rint(x))),
}
