"""Grids, ranges, and what a kernel tells the compiler about itself."""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn, TypeVar, overload

from gpuc.language import _arithmetic, _indexing, _types, _values
from gpuc.language._builder import Mistake, check_choice, commas, current, quote
from gpuc.language._memory import Array
from gpuc.language._tile import Tile

Overlap = Literal["serial", "pipelined", "alternating", "interleaved"]
Flag = Literal["reassoc", "afn", "arcp", "contract", "nsz", "nnan", "ninf", "fast", "none"]
Dimension: typing.TypeAlias = "int | Tile | range"
_T = TypeVar("_T")


class Steps(NamedTuple):
    """A loop that counts upwards, and the program's index for a value of its counter."""

    low: Tile
    high: Tile
    step: Tile
    convert: Callable[[Tile], Tile]

    def index_at(self, counter: Tile) -> Tile:
        if self.low._bound is not None:
            counter._bound = self.high._bound or int(_types.index.max)
        return self.convert(counter)


@dataclass(frozen=True, eq=False)
class Range:
    """What `range` gives if a bound is known only at run time."""

    start: int | Tile
    stop: int | Tile
    step: int | Tile
    is_reversed: bool = False

    def __iter__(self) -> NoReturn:
        raise Mistake("a range with run-time bounds can only be what a `for` statement loops over")

    def steps(self) -> Steps:
        start, stop, step = map(_types.index, (self.start, self.stop, self.step))
        if step._bound is not None and not self.is_reversed:
            return Steps(start, stop, step, lambda counter: counter)
        count = _arithmetic.binary("cdiv", stop - start, step)
        zero, one = _types.index(0), _types.index(1)
        if self.is_reversed:
            return Steps(zero, count, one, lambda counter: start + (count - 1 - counter) * step)
        return Steps(zero, count, one, lambda counter: start + counter * step)


def as_range(x: range | Range) -> Range:
    return Range(x.start, x.stop, x.step) if isinstance(x, range) else x


@dataclass(frozen=True, eq=False)
class Grid:
    ranges: list[Range]
    pins: list[str]

    def __iter__(self) -> NoReturn:
        raise Mistake("a grid can only be what a `for` statement loops over")


@overload
def grid(
    dimension: Dimension,
    /,
    *,
    split: tuple[int, int] | None = None,
    overlap: Overlap | None = None,
    pairs: bool = True,
    separate: bool = False,
) -> Iterable[int]: ...
@overload
def grid(
    first: Dimension,
    second: Dimension,
    /,
    *more: Dimension,
    split: tuple[int, int] | None = None,
    overlap: Overlap | None = None,
    pairs: bool = True,
    separate: bool = False,
) -> Iterable[tuple[int, ...]]: ...
def grid(
    *dimensions: Dimension,
    split: tuple[int, int] | None = None,
    overlap: Overlap | None = None,
    pairs: bool = True,
    separate: bool = False,
) -> Iterable[object]:
    """`for i, j in grid(...)` is one launch. Its iterations are independent and unordered.

    Args:
        dimensions: Each is a `range`, or an integer `n` for `range(n)`.
        split: Pins the warpgroups that share the rows and the columns of an MMA.
        overlap: Pins how the work of its loops overlaps.
        pairs: Whether two CTAs may share loads and MMAs.
        separate: Keeps it from being fused with the launches before and after it.
    """
    if not dimensions:
        raise Mistake("a grid needs a dimension; gl.grid(1) has a single point")
    ranges = [
        as_range(each)
        if isinstance(each, range | Range)
        else Range(0, _indexing.scalar("a dimension of a grid that is not a range", each), 1)
        for each in dimensions
    ]
    pins = []
    if split is not None:
        pins.append(f"tile.split = [{commas(_values.integers('split', split))}]")
    if overlap is not None:
        check_choice("overlap", overlap, typing.get_args(Overlap))
        pins.append(f"tile.overlap = {quote(overlap)}")
    if not pairs:
        pins.append("tile.pairs = false")
    if separate:
        pins.append("tile.separate")
    return Grid(ranges, pins)


class Specialize(Exception):
    """Restarts the translation with more extents known. Holds pairs of argument and axis."""


@overload
def static(x: range, /) -> tuple[int, ...]: ...
@overload
def static(x: _T, /) -> _T: ...
def static(x: object, /) -> object:
    """Has something known at compile time.

    For an extent of an argument, or a tuple of them, the kernel is compiled once for each value.
    A `for` over a static `range` is unrolled.
    """
    if isinstance(x, range):
        return tuple(x)
    parts = (x.start, x.stop, x.step) if isinstance(x, Range) else x
    unknown = [n for n in (parts if isinstance(parts, tuple) else [x]) if isinstance(n, Tile)]
    if any(tile._extent is None for tile in unknown):
        raise Mistake(
            "only an extent of an argument can be made static; "
            "a keyword-only parameter is a compile-time value"
        )
    if unknown:
        raise Specialize(*(tile._extent for tile in unknown))
    return x


def fastmath(*flags: Flag) -> AbstractContextManager[None]:
    """`with fastmath():` lets floating-point ops be reassociated and approximated.

    The default flags are "reassoc", "afn", "arcp" and "contract", which keep infinities and NaN.
    They replace those of an outer block, and apply in the functions that the block calls.
    """
    for flag in flags:
        check_choice("a flag", flag, typing.get_args(Flag))
    listed = ",".join(flags or ("reassoc", "afn", "arcp", "contract"))
    return current().changed(fastmath=f" fastmath<{listed}>")


def role(number: int, /) -> AbstractContextManager[None]:
    """`with role(1):` pins the ops on tiles to a second set of warps; 0 keeps them in the first."""
    return current().changed(role=_values.integers("a role", number)[0])


def may_alias(*arrays: Array) -> None:
    """Lets these arguments overlap although one is written, as in an update in place."""
    for array in arrays:
        if not isinstance(array, Array) or array._argument is None:
            raise Mistake("may_alias takes arrays that are arguments of the kernel")
        current().may_alias.add(array._argument)


def target() -> str:
    """The GPU architecture for which the kernel is being compiled, such as "sm_90a"."""
    return current().target
