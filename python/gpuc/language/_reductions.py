"""Reductions and scans."""

from __future__ import annotations

import math
import typing
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, overload

from gpuc.language import _arithmetic, _conversions, _shapes, _types, _values
from gpuc.language._builder import Block, Mistake, check_choice, commas, current, types_of
from gpuc.language._tile import Axes, Tile, Value

Kind = Literal["add", "mul", "min", "max", "and", "or", "xor"]
Combine: TypeAlias = "Kind | Callable[[Tile, Tile], Value]"
Tiles: TypeAlias = "tuple[Tile, ...]"
CombineMany: TypeAlias = "Callable[[Any, Any], Sequence[Value]]"


def spell_kind(kind: str, dtype: _types.DType) -> str:
    """The dialect's name for a way to combine elements of a type."""
    if kind in ("min", "max"):
        return kind + ("numf", "si", "ui")[_arithmetic.column(dtype)]
    return kind


def widen(x: Tile) -> Tile:
    if x.dtype.bits >= 32:
        return x
    wider = {"float": _types.float32, "uint": _types.uint32}
    return x.astype(wider.get(x.dtype.kind, _types.int32))


@overload
def reduce(combine: Combine, x: Tile, axis: Axes = None, *, keepdims: bool = False) -> Tile: ...
@overload
def reduce(
    combine: CombineMany, x: Tiles, axis: Axes = None, *, keepdims: bool = False
) -> Tiles: ...
def reduce(
    combine: Combine | CombineMany, x: Tile | Tiles, axis: Axes = None, *, keepdims: bool = False
) -> Tile | Tiles:
    """Combines the elements along `axis`, in any order.

    `combine` names an operation, or is an associative and commutative function of two scalars.
    If `x` is a tuple of tiles, the function takes two tuples of scalars and returns one.
    """
    tiles = _sources(x)
    first = tiles[0]
    listed = range(first.ndim) if axis is None else _values.integers("an axis", axis)
    axes = sorted(_values.axis_of(first, each) for each in listed)
    if len(set(axes)) < len(axes):
        raise Mistake(f"an axis is repeated in {axes}")
    if axes:
        shape = [extent for each, extent in enumerate(first.shape) if each not in axes]
        types = [f"tensor<{''.join(f'{n}x' for n in shape)}{t.dtype._mlir}>" for t in tiles]
        names = _apply("tile.reduce", combine, x, tiles, f"{axes}", f" -> {commas(types)}")
        if not shape:
            pairs = zip(names, types, strict=True)
            names = [current().value(f"tensor.extract {name}[]", type) for name, type in pairs]
        tiles = [_values.result(n, t.dtype, shape) for n, t in zip(names, tiles, strict=True)]
    if keepdims:
        kept = [1 if each in axes else extent for each, extent in enumerate(first.shape)]
        tiles = [_shapes.reshape(tile, kept) for tile in tiles]
    return tuple(tiles) if isinstance(x, tuple | list) else tiles[0]


@overload
def scan(combine: Combine, x: Tile, axis: int = -1, *, reverse: bool = False) -> Tile: ...
@overload
def scan(combine: CombineMany, x: Tiles, axis: int = -1, *, reverse: bool = False) -> Tiles: ...
def scan(
    combine: Combine | CombineMany, x: Tile | Tiles, axis: int = -1, *, reverse: bool = False
) -> Tile | Tiles:
    """Combines each element with all before it along `axis`; with `reverse`, all after it.

    `combine` is as for `reduce`, but need not be commutative: its first argument covers the
    elements that the scan meets earlier.
    """
    tiles = _sources(x)
    along = f"[{_values.axis_of(tiles[0], axis)}]{' reverse' if reverse else ''}"
    names = _apply("tile.scan", combine, x, tiles, along, "")
    results = [_values.result(n, t.dtype, t.shape) for n, t in zip(names, tiles, strict=True)]
    return tuple(results) if isinstance(x, tuple | list) else results[0]


def locate(kind: Kind, x: Tile, axis: int | None, keepdims: bool) -> Tile:
    """The place of the first largest ("max") or smallest ("min") element."""
    if axis is None:
        places = _shapes.arange(math.prod(x.shape), _types.int32).reshape(x.shape)
    else:
        axis = _values.axis_of(x, axis)
        places = _shapes.arange(x.shape[axis], _types.int32)
        places = places.reshape(-1, *[1] * (x.ndim - 1 - axis))
    best = reduce(kind, x, axis, keepdims=True)
    # Only NaN differs from itself, and the best is NaN only if all are.
    hits = (x == best) | (best != best)
    return reduce("min", _arithmetic.where(hits, places, _types.int32.max), axis, keepdims=keepdims)


def _sources(x: Tile | Tiles) -> list[Tile]:
    tiles = [_values.as_tile(tile) for tile in (x if isinstance(x, tuple | list) else [x])]
    if not tiles:
        raise Mistake("there are no tiles to combine")
    shape = _values.common_shape(*tiles)
    return [_values.broadcast(tile, shape) for tile in tiles]


def _apply(
    op: str, combine: Combine | CombineMany, x: object, tiles: list[Tile], along: str, results: str
) -> list[str]:
    if combine == "add" and tiles[0].dtype is _types.bool_:
        raise Mistake("bools are counted by .sum() and .cumsum()")
    sources = [_values.operand(tile) for tile in tiles]
    region = ""
    if callable(combine):
        region = " " + _combiner(combine, tiles, isinstance(x, tuple | list))
    else:
        check_choice("combine, unless it is a function,", combine, typing.get_args(Kind))
        op += f" {spell_kind(combine, tiles[0].dtype)}"
    builder = current()
    text = builder.spell(f"{op} {commas(sources)} {along}", types_of(sources) + results)
    return builder.add(text + region, len(tiles), "pure")


def _combiner(combine: Callable[..., Any], tiles: list[Tile], takes_tuples: bool) -> str:
    builder, block = current(), Block()
    with builder.inside(block, in_loop=True, guard=None):
        sides = [tuple(_values.result(builder.fresh(), x.dtype) for x in tiles) for _ in range(2)]
        arguments = [_values.operand(scalar) for side in sides for scalar in side]
        returned = builder.call(combine, *(side if takes_tuples else side[0] for side in sides))
        values = returned if takes_tuples else [returned]
        if not isinstance(values, tuple | list) or len(values) != len(tiles):
            raise Mistake(f"the function must return {len(tiles)} scalars, not {returned!r}")
        yielded = []
        for value, tile in zip(values, tiles, strict=True):
            if isinstance(value, Tile) and (value.shape or value.dtype is not tile.dtype):
                raise Mistake(f"the function must return a scalar of {tile.dtype}, not {value}")
            yielded.append(_values.operand(_conversions.assignable(value, tile.dtype)))
        builder.add(f"tile.yield {commas(yielded)} : {types_of(yielded)}")
    return block.text(f"^bb0({commas([f'{name}: {type}' for name, type in arguments])}):\n")
