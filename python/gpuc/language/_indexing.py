"""Subscripts, and what they do to tiles."""

from __future__ import annotations

from typing import NamedTuple

from gpuc.language import _arithmetic, _conversions, _shapes, _types, _values
from gpuc.language._builder import Mistake, commas, current
from gpuc.language._tile import Index, Tile, Value


def expand(index: Index, rank: int) -> list[int | Tile | slice | None]:
    """An item for each dimension, among the `None`s."""
    items = list(index) if isinstance(index, tuple) else [index]
    gaps = [place for place, item in enumerate(items) if item is ...]
    count = sum(item is not None for item in items) - len(gaps)
    if count > rank:
        raise Mistake(f"{count} indices are too many for {rank} dimensions")
    if len(gaps) > 1:
        raise Mistake("an index can have only one ellipsis")
    gap = gaps[0] if gaps else len(items)
    items[gap : gap + 1] = [slice(None)] * (rank - count)
    return [item for item in items if item is not ...]


def scalar(what: str, x: object) -> int | Tile:
    """An integer, known at compile time or not."""
    if isinstance(x, Tile):
        if not x.shape and _types.is_integer(x.dtype):
            return x
    elif hasattr(x, "__index__"):
        return int(x.__index__())
    raise Mistake(f"{what} must be an integer scalar, not {x!r}")


def offset(x: int | Tile) -> str:
    """A literal or an `index` value."""
    return str(_values.operand(x.astype(_types.index)) if isinstance(x, Tile) else x)


def length(start: int | Tile, stop: int | Tile) -> int:
    count = _arithmetic.distance(start, stop)
    if count is None:
        extent = isinstance(stop, Tile) and stop._extent is not None
        hint = ", or specialise on the extent with gl.static(x.shape[...])" if extent else ""
        raise Mistake(f"a tile has a fixed shape, so write a slice as i : i + 128{hint}")
    if count < 1:
        raise Mistake("this slice is empty, and a tile cannot be")
    return count


class _Cut(NamedTuple):
    """What an index picks along one dimension."""

    start: int | Tile
    extent: int
    step: int = 1


def _cuts(x: Tile, index: Index) -> tuple[list[_Cut], list[int]]:
    """A cut for each dimension, and the shape of the part."""
    cuts: list[_Cut] = []
    shape = []
    for item in expand(index, x.ndim):
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            cuts.append(_cut_slice(item, x.shape[len(cuts)]))
            shape.append(cuts[-1].extent)
        elif isinstance(item, Tile) and item.shape:
            raise Mistake("a tile cannot index a tile; see gl.take_along_axis and gl.where")
        else:
            at, extent = scalar("an index", item), x.shape[len(cuts)]
            if isinstance(at, int) and not -extent <= at < extent:
                raise Mistake(f"index {at} is outside axis {len(cuts)} of {x}")
            cuts.append(_Cut(at % extent if isinstance(at, int) else at, 1))
    return cuts, shape


def _cut_slice(item: slice, extent: int) -> _Cut:
    if not isinstance(item.start, Tile) and not isinstance(item.stop, Tile):
        picked = range(extent)[item]
        count = length(0, len(picked))
        return _Cut(picked.start, count, picked.step if count > 1 else 1)
    if item.step is not None:
        raise Mistake("a slice of a tile cannot have both a run-time start and a step")
    start = scalar("the start of a slice", 0 if item.start is None else item.start)
    stop = scalar("the end of a slice", extent if item.stop is None else item.stop)
    return _Cut(start, length(start, stop))


def _block(x: Tile, starts: list[int | Tile], extents: list[int]) -> Tile:
    if tuple(extents) == x.shape:
        return x
    source = _values.operand(x)
    head = f"tile.slice {source}[{commas([offset(start) for start in starts])}]"
    return _shapes.rearranged(head, [source], x.dtype, extents)


def _every(x: Tile, axis: int, cut: _Cut) -> Tile:
    """Applies a cut with a step."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if x.shape[axis] == cut.extent * cut.step:
        groups = x.reshape(*before, cut.extent, cut.step, *after)
        return groups[(*[slice(None)] * (axis + 1), cut.start)]
    places = cut.start + cut.step * _shapes.arange(cut.extent, _types.int32)
    return _shapes.take_along_axis(x, places.reshape(*[1] * axis, -1, *[1] * len(after)), axis)


def extract(x: Tile, index: Index) -> Tile:
    cuts, shape = _cuts(x, index)
    if not x._held:
        return _values.relabel(x, shape, ())
    if not shape:
        source = _values.operand(x)
        at = [_values.operand(_types.index(cut.start)) for cut in cuts]
        name = current().value(f"tensor.extract {source}[{commas(at)}]", source.type)
        return _values.result(name, x.dtype)
    for axis, cut in enumerate(cuts):
        if cut.step != 1:
            x, cuts[axis] = _every(x, axis, cut), _Cut(0, cut.extent)
    part = _block(x, [cut.start for cut in cuts], [cut.extent for cut in cuts])
    return _shapes.reshape(part, shape)


def insert(x: Tile, index: Index, value: Value) -> Tile:
    """`x` with a part replaced."""
    cuts, shape = _cuts(x, index)
    if any(cut.step != 1 for cut in cuts):
        raise Mistake("a slice with a step cannot be assigned; use gl.where or gl.concatenate")
    part = _values.broadcast(_conversions.assignable(value, x.dtype), shape)
    part = _shapes.reshape(part, [cut.extent for cut in cuts])
    if part.shape == x.shape:
        return part
    source, whole = _values.operand(part), _values.operand(x)
    head = f"tile.insert {source} into {whole}[{commas([offset(cut.start) for cut in cuts])}]"
    name = current().value(head, f"{source.type} into {whole.type}")
    return _values.result(name, x.dtype, x.shape)
