"""Arrays in global memory, and the accesses to them."""

from __future__ import annotations

import typing
from collections.abc import Sequence
from typing import Literal, NamedTuple, NoReturn

from gpuc.language import (
    _arithmetic,
    _conversions,
    _indexing,
    _reductions,
    _shapes,
    _types,
    _values,
)
from gpuc.language._builder import Mistake, Operand, check_choice, commas, current, types_of
from gpuc.language._tile import Index, Tile, Value
from gpuc.language._types import DType

AtomicKind = Literal["add", "min", "max", "and", "or", "xor", "exchange"]
Order = Literal["relaxed", "acquire", "release", "acq_rel"]
Scope = Literal["cta", "gpu", "system"]


def _or_unknown(number: object) -> str:
    return str(number) if isinstance(number, int) else "?"


def _times(a: object, b: object) -> int | None:
    """A product of numbers that may be unknown, by the rule of MLIR's types."""
    if any(isinstance(x, int) and x == 0 for x in (a, b)):
        return 0
    return a * b if isinstance(a, int) and isinstance(b, int) else None


def spell_memref(
    dtype: DType,
    shape: Sequence[object],
    strides: Sequence[int | None] | None = None,
    offset: int | None = 0,
) -> str:
    """Without `strides` the memref is contiguous."""
    text = "".join(f"{_or_unknown(extent)}x" for extent in shape) + dtype._mlir
    if strides is not None:
        start = "" if offset == 0 else f", offset: {_or_unknown(offset)}"
        text += f", strided<[{commas([_or_unknown(stride) for stride in strides])}]{start}>"
    return f"memref<{text}>"


class Array:
    """Global memory: an argument, `scratch`, or a view of one.

    `x[index]` loads and `x[index] = value` stores. Outside the array, a load gives zeros and a
    store does nothing. `x.at[index]` has the options, the atomics and the views.
    """

    __module__ = "gpuc.language"

    def __init__(
        self,
        name: str,
        dtype: DType,
        shape: Sequence[int | Tile],
        strides: Sequence[int | None] | None = None,
        offset: int | None = 0,
        argument: int | None = None,
    ) -> None:
        self._name, self._block = name, current().blocks[-1]
        self._type = spell_memref(dtype, shape, strides, offset)
        self._dtype, self._shape = dtype, tuple(shape)
        if strides is None:
            products: list[int | None] = [1]
            for extent in reversed(shape):
                products.insert(0, _times(extent, products[0]))
            strides = products[1:]
        self._strides, self._offset = strides, offset
        self._argument = argument

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents: run-time integers, unless `static` has asked for them."""
        return typing.cast("tuple[int, ...]", self._shape)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def at(self) -> _Indexer:
        """`x.at[index]` is the `Place` that `x[index]` would load."""
        return _Indexer(self)

    def __getitem__(self, index: Index) -> Tile:
        return Place(self, index).load()

    def __setitem__(self, index: Index, value: Value) -> None:
        Place(self, index).store(value)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> NoReturn:
        raise Mistake("an array cannot be iterated over or unpacked; loop over a range")

    def __bool__(self) -> bool:
        raise Mistake("an array is not a condition; an optional one is tested with `is None`")

    def __repr__(self) -> str:
        return f"an array of {self._dtype}[{commas([_or_unknown(n) for n in self._shape])}]"

    def _operand(self) -> Operand:
        if not current().sees(self._block):
            raise Mistake("this view comes from a loop, branch or kernel that has ended")
        return Operand(self._name, self._type)


class _Indexer:
    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, index: Index) -> Place:
        return Place(self._array, index)

    def __setitem__(self, index: Index, value: object) -> NoReturn:
        raise Mistake("a store is written x[...] = value, or x.at[...].store(value)")


class _Access(NamedTuple):
    """A subscript as the dialect wants it."""

    memref: Operand
    indices: list[Operand]
    mask: str
    # Whether a plain load or store cannot do it.
    is_scattered: bool
    # The shape of the op's tile, and the program's, which differ in extents of 1.
    moved: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def address(self) -> str:
        return f"{self.memref}[{commas(self.indices)}]"

    @property
    def address_type(self) -> str:
        return f"{self.memref.type}[{types_of(self.indices)}]"


class Place:
    """Some elements of an array, from `x.at[index]`.

    A `mask` broadcasts to their shape. Those for which it is false count as outside the array.
    """

    __module__ = "gpuc.language"

    def __init__(self, array: Array, index: Index) -> None:
        self._array = array
        self._items = _indexing.expand(index, array.ndim)

    def __repr__(self) -> str:
        return f"a place in {self._array}"

    def load(
        self, *, pad: Value | None = None, mask: Value | None = None, depth: int | None = None
    ) -> Tile:
        """Reads them. Outside the array they are `pad`. `depth` pins the number of buffers."""
        access, dtype = self._access(mask), self._array.dtype
        head = access.address + access.mask
        if pad is not None:
            padding = _conversions.assignable(pad, dtype)
            if padding.shape:
                raise Mistake(f"pad must be a scalar, not {padding}")
            head += f" pad {_values.operand(padding)}"
        pins = "" if depth is None else f"tile.depth = {_values.integers('depth', depth)[0]}"
        op, source = "tile.load", access.memref.type
        if access.is_scattered:
            op, source = "tile.gather", access.address_type
        types = f"{source} -> {_values.spell_type(dtype, access.moved)}"
        name = current().value(f"{op} {head}", types, "pure", pins)
        return _shapes.reshape(_values.result(name, dtype, access.moved), access.shape)

    def store(self, value: Value, *, mask: Value | None = None) -> None:
        """Writes `value`, which is broadcast, and converted to the array's type."""
        access = self._access(mask, writes=True)
        source = self._source(value, access)
        op, target = "tile.store", access.memref.type
        if access.is_scattered:
            op, target = "tile.scatter", access.address_type
        builder = current()
        head = f"{op} {source}, {access.address}{access.mask}"
        builder.add(builder.spell(head, f"{source.type} -> {target}"))

    def atomic(
        self,
        kind: AtomicKind,
        value: Value,
        *,
        compare: Value | None = None,
        mask: Value | None = None,
        order: Order = "relaxed",
        scope: Scope = "gpu",
    ) -> Tile:
        """Combines each element with `value` indivisibly, and returns what it was before.

        With `compare`, an "exchange" changes only the elements that have those bits.
        """
        for name, given, choices in (
            ("kind", kind, AtomicKind),
            ("order", order, Order),
            ("scope", scope, Scope),
        ):
            check_choice(name, given, typing.get_args(choices))
        access, dtype = self._access(mask, writes=True), self._array.dtype
        source = self._source(value, access)
        op, expected = _reductions.spell_kind(kind, dtype), ""
        if compare is not None:
            if kind != "exchange":
                raise Mistake("compare= goes with the kind 'exchange'")
            op, expected = "cas", f" compare {self._source(compare, access)}"
        head = f"tile.atomic {op} {source}, {access.address}{expected}{access.mask}"
        types = f"{source.type}, {access.address_type} -> {source.type}"
        name = current().value(f"{head} order {order} scope {scope}", types, "result")
        return _shapes.reshape(_values.result(name, dtype, access.moved), access.shape)

    def view(self) -> Array:
        """The elements as an array with bounds of its own. It must lie inside its parent.

        Its slices may have run-time lengths, and steps.
        """
        parent = self._array
        starts, sizes, steps = [], [], []
        shape, strides, offset = [], [], parent._offset
        if any(item is None for item in self._items):
            raise Mistake("a view cannot add a dimension")
        for item, extent, stride in zip(self._items, parent._shape, parent._strides, strict=True):
            size: int | Tile = 1
            step: int | Tile = 1
            if isinstance(item, slice):
                start, stop = _bounds(item, extent)
                step = 1 if item.step is None else _indexing.scalar("a step", item.step)
                size = _view_size(start, stop, step)
            else:
                start = _position(item)
            start, size = _if_taken(start), _if_taken(size) if isinstance(item, slice) else 1
            if isinstance(item, slice):
                shape.append(size)
                strides.append(_times(stride, step))
            skipped = _times(start, stride)
            offset = None if offset is None or skipped is None else offset + skipped
            starts.append(start)
            sizes.append(size)
            steps.append(step)
        lists = (commas([_indexing.offset(n) for n in each]) for each in (starts, sizes, steps))
        source = parent._operand()
        head = f"memref.subview {source}[{'] ['.join(lists)}]"
        types = f"{source.type} to {spell_memref(parent.dtype, shape, strides, offset)}"
        return Array(current().value(head, types), parent.dtype, shape, strides, offset)

    def _source(self, value: Value, access: _Access) -> Operand:
        tile = _values.broadcast(_conversions.assignable(value, self._array.dtype), access.shape)
        return _values.operand(_shapes.reshape(tile, access.moved))

    def _access(self, mask: Value | None, writes: bool = False) -> _Access:
        if writes and not current().in_grid:
            raise Mistake("memory can be written only inside a loop over gl.grid")
        starts: list[int | Tile] = []
        # For each dimension, the length of its slice.
        lengths: list[int | None] = []
        shape: list[int] = []
        tiles = [item for item in self._items if isinstance(item, Tile) and item.shape]
        points = _values.common_shape(*tiles) if tiles else ()
        for item in self._items:
            if item is None:
                shape.append(1)
            elif isinstance(item, slice):
                if item.step is not None:
                    raise Mistake("a slice of an array can have a step only in .at[...].view()")
                start, stop = _bounds(item, self._array._shape[len(starts)])
                shape.append(_indexing.length(start, stop))
                starts.append(start)
                lengths.append(shape[-1])
            elif isinstance(item, Tile) and item.shape:
                shape += points
                points = ()
                starts.append(_shapes.signed_indices(item))
                lengths.append(None)
            else:
                starts.append(_position(item))
                lengths.append(None)
        array = self._array
        if mask is None and not tiles and (dropped := _inner_positions(lengths)):
            array = _fixed(array, {axis: starts[axis] for axis in dropped})
            kept = [axis for axis in range(len(starts)) if axis not in dropped]
            starts, lengths = [starts[axis] for axis in kept], [lengths[axis] for axis in kept]
        return _plan(array._operand(), starts, lengths, tuple(shape), mask)


def _inner_positions(lengths: list[int | None]) -> list[int]:
    """If a position stands between slices, as in `x[b, i : i + 64, h, :]`, all before the last.

    A view must drop those dimensions: a tile with an inner extent of 1 would need reshaping, and
    so pass through registers on its way to the tensor cores.
    """
    slices = [axis for axis, length in enumerate(lengths) if length is not None]
    positions = [axis for axis in range(max(slices, default=0)) if axis not in slices]
    return positions if positions and positions[-1] > slices[0] else []


def _fixed(array: Array, positions: dict[int, int | Tile]) -> Array:
    """The view at these positions, which is empty if one is outside the array."""
    inside = _types.bool_(True)
    for axis, position in positions.items():
        at = _types.index(position)
        inside &= (at >= 0) & (at < array._shape[axis])
    items: list[Tile | slice] = [slice(None)] * array.ndim
    for axis, position in positions.items():
        items[axis] = _arithmetic.where(inside, _types.index(position), 0)
    first = min(axis for axis in range(array.ndim) if axis not in positions)
    items[first] = slice(_arithmetic.where(inside, array._shape[first], 0))
    return Place(array, tuple(items)).view()


def _position(item: object) -> int | Tile:
    at = _indexing.scalar("an index", item)
    if isinstance(at, int) and at < 0:
        raise Mistake(f"index {at} is outside the array: its indices do not count from the end")
    return at


def _bounds(item: slice, extent: int | Tile) -> tuple[int | Tile, int | Tile]:
    start = 0 if item.start is None else _indexing.scalar("the start of a slice", item.start)
    stop = extent if item.stop is None else _indexing.scalar("the end of a slice", item.stop)
    # `x[-1:7]` is a tile with a halo. These can only be meant to count from the end.
    if isinstance(start, int) and item.stop is None:
        _position(start)
    if isinstance(stop, int):
        _position(stop)
    return start, stop


def _view_size(start: int | Tile, stop: int | Tile, step: int | Tile) -> int | Tile:
    if isinstance(step, int) and step < 1:
        raise Mistake(f"the step of a view must be positive, not {step}")
    span: int | Tile | None = _arithmetic.distance(start, stop)
    if span is None:
        span = stop if isinstance(start, int) and start == 0 else stop - start
    elif span < 0:
        raise Mistake("this slice ends before it starts")
    if isinstance(span, int) and isinstance(step, int):
        return -(-span // step)
    return span if isinstance(step, int) and step == 1 else _arithmetic.binary("cdiv", span, step)


def _if_taken(x: int | Tile) -> int | Tile:
    """Keeps the views of a host branch that is not taken inside their parents."""
    return _arithmetic.guarded(x, 0) if isinstance(x, Tile) and x._extent is None else x


def _plan(
    memref: Operand,
    starts: list[int | Tile],
    lengths: list[int | None],
    shape: tuple[int, ...],
    mask: Value | None,
) -> _Access:
    """The dialect takes index tiles of one shape P, followed by a block of trailing dimensions.

    Slices before the last index tile, or along which the mask varies, become part of P.
    """
    tiles = {a: x for a, x in enumerate(starts) if isinstance(x, Tile) and x.shape}
    slices = [axis for axis, length in enumerate(lengths) if length is not None]
    if tiles and any(min(tiles) < axis < max(tiles) for axis in slices):
        raise Mistake("a slice cannot stand between index tiles; make it one with gl.arange")
    # The dimensions of the result, without those that `None` adds.
    points = _values.common_shape(*tiles.values()) if tiles else ()
    before = [axis for axis in slices if tiles and axis < min(tiles)]
    after = slices[len(before) :]
    extents = [lengths[axis] or 1 for axis in slices]
    extents[len(before) : len(before)] = points
    places = dict(zip(before, range(len(before)), strict=True))
    rank = len(before) + len(points)

    test = None
    if mask is not None:
        test = _values.broadcast(_conversions.convert(mask, _types.bool_), shape)
        test = _shapes.reshape(test, extents)
        while any(axis >= rank and extents[axis] > 1 for axis in test._held):
            places[after.pop(0)] = rank
            rank += 1
    outer = tuple(extents[:rank])

    indices = []
    for axis, start in enumerate(starts):
        if axis in tiles:
            padding = [1] * (rank - len(before) - len(points))
            tile = _values.broadcast(tiles[axis].reshape(*tiles[axis].shape, *padding), outer)
        elif axis in places:
            steps = _shapes.arange(extents[places[axis]])
            steps = steps.reshape(-1, *[1] * (rank - 1 - places[axis]))
            tile = _values.broadcast(_types.index(start) + steps, outer)
        else:
            tile = _types.index(start)
        indices.append(_values.operand(tile))
    masking = ""
    if test is not None:
        test = _values.only(test, range(rank))
        masking = f" mask {_values.operand(_values.relabel(test, outer, test._held))}"
    block = tuple(length or 1 for length in lengths[after[0] :]) if after else ()
    return _Access(memref, indices, masking, bool(outer or masking), outer + block, shape)


def scratch(shape: int | Sequence[int], dtype: DType, *, zeroed: bool = False) -> Array:
    """Memory for one call, shared by its grids. It holds anything, unless it is `zeroed`."""
    builder, dtype = current(), _types.as_dtype(dtype)
    if builder.in_grid or builder.in_loop:
        raise Mistake("scratch memory is made outside grids and loops")
    given = shape if isinstance(shape, Sequence) else [shape]
    extents = [_indexing.scalar("an extent", extent) for extent in given]
    if any(isinstance(extent, int) and extent < 0 for extent in extents):
        raise Mistake(f"an extent cannot be negative, as in {extents}")
    extents = [_arithmetic.guarded(n, 0) if isinstance(n, Tile) else n for n in extents]
    sizes = commas([_indexing.offset(n) for n in extents if isinstance(n, Tile)])
    pins = "tile.zeroed" if zeroed else ""
    name = builder.value(f"memref.alloc({sizes})", spell_memref(dtype, extents), "effect", pins)
    return Array(name, dtype, extents)
