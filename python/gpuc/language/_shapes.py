"""Making tiles, and rearranging their elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gpuc.language import _conversions, _types, _values
from gpuc.language._builder import Mistake, Operand, commas, current, types_of
from gpuc.language._tile import Shape, Tile, Value
from gpuc.language._types import DType


def full(shape: Shape, value: Value, dtype: DType | None = None) -> Tile:
    """A tile of `value`, which is a number or a tile that broadcasts to `shape`."""
    tile = _values.as_tile(value) if dtype is None else _conversions.convert(value, dtype)
    return _values.broadcast(tile, _values.tile_shape(shape))


def zeros(shape: Shape, dtype: DType = _types.float32) -> Tile:
    """A tile of zeros."""
    return full(shape, 0, dtype)


def arange(length: int, dtype: DType = _types.index) -> Tile:
    """The integers from 0 to `length - 1`."""
    if isinstance(dtype, int | Tile):
        raise Mistake("gl.arange takes a length and a type; write start + gl.arange(length)")
    shape = _values.tile_shape([length])
    dtype = _types.as_dtype(dtype)
    if not _types.is_integer(dtype):
        return arange(length, _types.int32).astype(dtype)
    last = _values.constant(shape[0] - 1, dtype)
    name = current().value("tile.iota", _values.spell_type(dtype, shape))
    tile = _values.result(name, dtype, shape)
    tile._bound = last._bound
    return tile


def rearranged(head: str, sources: Sequence[Operand], dtype: DType, shape: Sequence[int]) -> Tile:
    """The result of an op that is written `head : source types -> result type`."""
    types = f"{types_of(sources)} -> {_values.spell_type(dtype, shape)}"
    return _values.result(current().value(head, types), dtype, shape)


def reshape(x: Tile, shape: Sequence[int]) -> Tile:
    size, given = math.prod(x.shape), list(shape)
    if given.count(-1) == 1 and 0 not in given:
        shape = [size // -math.prod(given) if extent == -1 else extent for extent in given]
    if math.prod(shape) != size or any(extent < 1 for extent in shape):
        raise Mistake(f"cannot reshape {x} to {given}")
    if tuple(shape) == x.shape:
        return x
    old = [axis for axis, extent in enumerate(x.shape) if extent > 1]
    new = [axis for axis, extent in enumerate(shape) if extent > 1]
    if not x._held or [x.shape[axis] for axis in old] == [shape[axis] for axis in new]:
        x = _values.only(x, old)
        return _values.relabel(x, shape, (new[old.index(axis)] for axis in x._held))
    source = _values.operand(x)
    return rearranged(f"tile.reshape {source}", [source], x.dtype, shape)


def transpose(x: Tile, axes: Sequence[int]) -> Tile:
    order = [_values.axis_of(x, axis) for axis in axes or range(x.ndim - 1, -1, -1)]
    if sorted(order) != list(range(x.ndim)):
        raise Mistake(f"{list(axes)} is not a permutation of the axes of {x}")
    shape = [x.shape[axis] for axis in order]
    held = [place for place, axis in enumerate(order) if axis in x._held]
    permutation = [x._held.index(order[place]) for place in held]
    if permutation != sorted(permutation):
        source = _values.operand(x, x._held)
        extents = [shape[place] for place in held]
        x = rearranged(f"tile.transpose {source} {permutation}", [source], x.dtype, extents)
    return _values.relabel(x, shape, held)


def concatenate(tiles: Sequence[Tile], axis: int = 0) -> Tile:
    """Joins tiles that agree in all extents but that of `axis`."""
    if len(tiles) == 0:
        raise Mistake("there are no tiles to concatenate")
    tiles = _conversions.unify(*tiles)
    axis = _values.axis_of(tiles[0], axis)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in tiles}) > 1:
        raise Mistake(f"cannot concatenate {commas(tiles)} along axis {axis}")
    shape = list(tiles[0].shape)
    shape[axis] = sum(x.shape[axis] for x in tiles)
    sources = [_values.operand(x) for x in tiles]
    head = f"tile.concatenate {commas(sources)} [{axis}]"
    return rearranged(head, sources, tiles[0].dtype, shape)


def signed_indices(indices: Value) -> Tile:
    """Integers in a type that MLIR, which reads indices as signed, reads rightly."""
    indices = _values.as_tile(indices)
    if not _types.is_integer(indices.dtype):
        hint = "; gl.where and mask= take masks" if indices.dtype is _types.bool_ else ""
        raise Mistake(f"an index must be an integer, not {indices}{hint}")
    if indices.dtype.kind == "int":
        return indices
    return indices.astype(_types.int32 if indices.dtype.bits < 32 else _types.index)


def take_along_axis(x: Tile, indices: Tile, axis: int = -1) -> Tile:
    """The elements of `x` at `indices` along `axis`. An index outside `x` gives zero."""
    x, indices = _values.as_tile(x), signed_indices(indices)
    axis = _values.axis_of(x, axis)
    if indices.ndim != x.ndim:
        raise Mistake(f"the indices {indices} must have as many dimensions as {x}")
    shape = (*x.shape[:axis], indices.shape[axis], *x.shape[axis + 1 :])
    sources = [_values.operand(x), _values.operand(_values.broadcast(indices, shape))]
    return rearranged(f"tile.take {commas(sources)} [{axis}]", sources, x.dtype, shape)
