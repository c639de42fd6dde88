"""Between tiles and SSA values: constants, broadcasting and elementwise ops."""

from __future__ import annotations

import functools
import numbers
import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeGuard

from gpuc.language import _types
from gpuc.language._builder import Effect, Mistake, Operand, commas, current
from gpuc.language._tile import Shape, Tile, Value
from gpuc.language._types import DType


def result(
    name: str, dtype: DType, shape: Sequence[int] = (), held: Iterable[int] | None = None
) -> Tile:
    """The tile for an SSA value of the current block."""
    held = range(len(shape)) if held is None else held
    return Tile(dtype, tuple(shape), tuple(held), (name, current().blocks[-1]))


def relabel(x: Tile, shape: Sequence[int], held: Iterable[int]) -> Tile:
    """The same SSA value, as other dimensions of another shape."""
    tile = Tile(x.dtype, tuple(shape), tuple(held), x._source)
    tile._bound = x._bound
    return tile


def spell_type(dtype: DType, shape: Sequence[int], held: Iterable[int] | None = None) -> str:
    extents = shape if held is None else [shape[axis] for axis in held]
    return f"tensor<{'x'.join(map(str, extents))}x{dtype._mlir}>" if extents else dtype._mlir


def is_value(x: object) -> TypeGuard[Value]:
    return isinstance(x, Tile | numbers.Real) or _is_numpy_bool(x)


def _is_numpy_bool(x: object) -> bool:
    return isinstance(x, getattr(sys.modules.get("numpy"), "bool_", ()))


def literal(x: Value) -> float | None:
    """The number that all elements are known to be."""
    source = x._source if isinstance(x, Tile) else x
    return None if isinstance(source, tuple) else source


def number(x: object) -> float:
    """`x` as a plain bool, int or float."""
    if isinstance(x, bool) or _is_numpy_bool(x):
        return bool(x)
    if isinstance(x, numbers.Integral):
        return int(x)
    if isinstance(x, numbers.Real):
        return float(x)
    hint = "; index it to load a tile" if hasattr(x, "at") else ""
    raise Mistake(f"expected a tile or a number, not {x!r}{hint}")


def constant(value: float, dtype: DType, shape: Sequence[int] = ()) -> Tile:
    value = number(value)
    if dtype.kind == "float":
        if isinstance(value, int) and abs(value) > dtype.max:
            raise Mistake(f"{value} is outside the range of {dtype}")
        return Tile(dtype, tuple(shape), (), float(value))
    value = bool(value) if dtype is _types.bool_ else int(value)
    if not dtype.min <= value <= dtype.max:
        raise Mistake(f"{value} is outside the range of {dtype}")
    tile = Tile(dtype, tuple(shape), (), value)
    tile._bound = value if value >= 0 else None
    return tile


def as_tile(x: Value) -> Tile:
    return x if isinstance(x, Tile) else constant(x, common_dtype(x))


def common_dtype(*values: Value) -> DType:
    plain = [number(x) for x in values if not isinstance(x, Tile)]
    dtypes = [x.dtype for x in values if isinstance(x, Tile)]
    dtype = functools.reduce(_types.promote, dtypes or [_types.bool_])
    return functools.reduce(_types.promote_number, plain, dtype)


def integers(what: str, *items: Shape) -> tuple[int, ...]:
    """Compile-time integers, given one by one or as one sequence."""
    flat: Any = items[0] if len(items) == 1 and isinstance(items[0], Sequence) else items
    for item in flat:
        if not hasattr(item, "__index__"):
            raise Mistake(f"{what} takes integers, not {item!r}")
    return tuple(map(operator.index, flat))


def tile_shape(shape: Shape) -> tuple[int, ...]:
    extents = integers("a shape", shape)
    if any(extent < 1 for extent in extents):
        raise Mistake(f"the extents of a tile must be positive, not {list(extents)}")
    return extents


def axis_of(x: Tile, axis: int) -> int:
    (axis,) = integers("an axis", axis)
    if not -x.ndim <= axis < x.ndim:
        raise Mistake(f"{x} has no axis {axis}")
    return axis % x.ndim


def common_shape(*tiles: Tile) -> tuple[int, ...]:
    shape = [1] * max(x.ndim for x in tiles)
    for x in tiles:
        for axis, extent in enumerate(x.shape, len(shape) - x.ndim):
            if extent != 1 and shape[axis] not in (1, extent):
                raise Mistake(f"cannot broadcast {' with '.join(map(str, tiles))}")
            shape[axis] = max(shape[axis], extent)
    return tuple(shape)


def broadcast(x: Tile, shape: Sequence[int]) -> Tile:
    if x.shape == tuple(shape):
        return x
    added = len(shape) - x.ndim
    if added < 0 or any(old not in (1, new) for old, new in zip(x.shape, shape[added:])):  # noqa: B905
        raise Mistake(f"cannot broadcast {x} to {list(shape)}")
    x = only(x, [axis for axis in x._held if x.shape[axis] == shape[axis + added]])
    return relabel(x, shape, (axis + added for axis in x._held))


def only(x: Tile, axes: Sequence[int]) -> Tile:
    """`x` with no dimension held but among `axes`. The others that it holds have extent 1."""
    held = [axis for axis in x._held if axis in axes]
    if len(held) == len(x._held):
        return x
    source = operand(x, x._held)
    if held:
        types = f"{source.type} -> {spell_type(x.dtype, x.shape, held)}"
        name = current().value(f"tile.reshape {source}", types)
    else:
        zeros = [operand(constant(0, _types.index))] * len(x._held)
        name = current().value(f"tensor.extract {source}[{commas(zeros)}]", source.type)
    tile = result(name, x.dtype, x.shape, held)
    tile._bound = x._bound
    return tile


def operand(x: Tile, held: Sequence[int] | None = None) -> Operand:
    """An SSA value for `x` with the dimensions `held`; by default, all."""
    builder = current()
    held = range(x.ndim) if held is None else held
    wanted = spell_type(x.dtype, x.shape, held)
    if not isinstance(x._source, tuple):
        text = _types.spell_number(x._source, x.dtype)
        with builder.changed(role=None):
            if held:
                return Operand(builder.value(f"arith.constant dense<{text}>", wanted), wanted)
            text = str(int(x._source)) if x.dtype is _types.bool_ else text
            return Operand(builder.value(f"arith.constant {text}", wanted, "cheap"), wanted)
    if any(axis not in held for axis in x._held):
        return operand(only(x, held), held)
    name, block = x._source
    if not builder.sees(block):
        raise Mistake(f"this {x} comes from a loop, branch or kernel that has ended")
    if len(x._held) == len(held):
        return Operand(name, wanted)
    if not x._held:
        return Operand(builder.value(f"tensor.splat {name}", wanted), wanted)
    new = [place for place, axis in enumerate(held) if axis not in x._held]
    types = f"{spell_type(x.dtype, x.shape, x._held)} -> {wanted}"
    if all(x.shape[held[place]] == 1 for place in new):
        return Operand(builder.value(f"tile.reshape {name}", types), wanted)
    return Operand(builder.value(f"tile.broadcast {name} {new}", types), wanted)


def align(*tiles: Tile) -> tuple[tuple[int, ...], list[int], list[Operand]]:
    """The common shape, the dimensions along which any tile varies, and operands with those."""
    shape = common_shape(*tiles)
    tiles = tuple(broadcast(x, shape) for x in tiles)
    held = sorted({axis for x in tiles for axis in x._held})
    return shape, held, [operand(x, held) for x in tiles]


def elementwise(
    op: str, *tiles: Tile, dtype: DType | None = None, effect: Effect = "cheap"
) -> Tile:
    """Applies an op of `arith` or `math` whose operands have one type."""
    shape, held, operands = align(*tiles)
    flags = current().fastmath if tiles[0].dtype.kind == "float" else ""
    name = current().value(f"{op} {commas(operands)}{flags}", operands[0].type, effect)
    return result(name, dtype or tiles[0].dtype, shape, held)
