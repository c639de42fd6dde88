"""Elementwise functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import overload

from gpuc.language import _arithmetic, _conversions, _types, _values
from gpuc.language._builder import Mistake, commas, current, quote, types_of
from gpuc.language._tile import Tile, Value
from gpuc.language._types import DType


def _on_floats(op: str, *values: Value, dtype: DType | None = None) -> Tile:
    common = _values.common_dtype(*values)
    tiles = _conversions.unify(*values, dtype=common if common.kind == "float" else _types.float32)
    return _values.elementwise(f"math.{op}", *tiles, dtype=dtype)


def _on_integers(name: str, *values: Value) -> list[Tile]:
    tiles = _conversions.unify(*values)
    if not _types.is_integer(tiles[0].dtype):
        raise Mistake(f"{name} takes integers, not {tiles[0].dtype}")
    return tiles


def _unary(name: str, apply: Callable[[Value], Tile] | None = None) -> Callable[[Value], Tile]:
    def function(x: Value, /) -> Tile:
        return apply(x) if apply else _on_floats(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{name}` of each element."
    return function


def _test(name: str) -> Callable[[Value], Tile]:
    return _unary(name, lambda x: _on_floats(name, x, dtype=_types.bool_))


def _rounding(name: str, op: str) -> Callable[[Value], Tile]:
    def apply(x: Value) -> Tile:
        x = _values.as_tile(x)
        return _on_floats(op, x) if x.dtype.kind == "float" else x

    return _unary(name, apply)


def _bit_count(name: str, op: str) -> Callable[[Value], Tile]:
    return _unary(name, lambda x: _values.elementwise(f"math.{op}", *_on_integers(name, x)))


exp, exp2, expm1 = map(_unary, ("exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_unary, ("log", "log2", "log10", "log1p"))
sqrt, rsqrt, cbrt = map(_unary, ("sqrt", "rsqrt", "cbrt"))
sin, cos, tan, asin, acos, atan = map(_unary, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh = map(_unary, ("sinh", "cosh", "tanh"))
asinh, acosh, atanh = map(_unary, ("asinh", "acosh", "atanh"))
erf, erfc = map(_unary, ("erf", "erfc"))
isnan, isinf, isfinite = map(_test, ("isnan", "isinf", "isfinite"))
floor = _rounding("floor", "floor")
ceil = _rounding("ceil", "ceil")
trunc = _rounding("trunc", "trunc")
rint = _rounding("rint", "roundeven")
popcount = _bit_count("popcount", "ctpop")
leading_zeros = _bit_count("leading_zeros", "ctlz")
trailing_zeros = _bit_count("trailing_zeros", "cttz")


def atan2(y: Value, x: Value, /) -> Tile:
    """The angle of the point (x, y)."""
    return _on_floats("atan2", y, x)


def copysign(magnitude: Value, sign: Value, /) -> Tile:
    """The magnitude of one with the sign of the other."""
    return _on_floats("copysign", magnitude, sign)


def fma(a: Value, b: Value, c: Value, /) -> Tile:
    """`a * b + c`, rounded once."""
    return _on_floats("fma", a, b, c)


def maximum(a: Value, b: Value, /, *, propagate_nan: bool = False) -> Tile:
    """The larger of each pair. By default a NaN gives way to the other."""
    return _arithmetic.binary("max_nan" if propagate_nan else "max", a, b)


def minimum(a: Value, b: Value, /, *, propagate_nan: bool = False) -> Tile:
    """The smaller of each pair. By default a NaN gives way to the other."""
    return _arithmetic.binary("min_nan" if propagate_nan else "min", a, b)


def clip(x: Value, low: Value, high: Value, /) -> Tile:
    """`x` limited to the range from `low` to `high`. A NaN stays."""
    return minimum(maximum(x, low, propagate_nan=True), high, propagate_nan=True)


@overload
def cdiv(a: int, b: int, /) -> int: ...
@overload
def cdiv(a: Tile, b: Tile | int, /) -> Tile: ...
@overload
def cdiv(a: int, b: Tile, /) -> Tile: ...
def cdiv(a: Tile | int, b: Tile | int, /) -> Tile | int:
    """The quotient of integers, rounded up."""
    if isinstance(a, Tile) or isinstance(b, Tile):
        return _arithmetic.binary("cdiv", a, b)
    return -(-a // b)


def mulhi(a: Value, b: Value, /) -> Tile:
    """The high half of the full product of integers."""
    tiles = _on_integers("mulhi", a, b)
    dtype = tiles[0].dtype
    if dtype is _types.index:
        return mulhi(*_conversions.unify(*tiles, dtype=_types.int64)).astype(dtype)
    shape, held, operands = _values.align(*tiles)
    op = "arith.mulsi_extended" if dtype.kind == "int" else "arith.mului_extended"
    builder = current()
    _, high = builder.add(builder.spell(f"{op} {commas(operands)}", operands[0].type), 2, "pure")
    return _values.result(high, dtype, shape, held)


@overload
def inline_ptx(text: str, constraints: str, *args: Value, dtype: DType, pack: int = 1) -> Tile: ...
@overload
def inline_ptx(
    text: str, constraints: str, *args: Value, dtype: Sequence[DType], pack: int = 1
) -> tuple[Tile, ...]: ...
def inline_ptx(
    text: str, constraints: str, *args: Value, dtype: DType | Sequence[DType], pack: int = 1
) -> Tile | tuple[Tile, ...]:
    """Applies pure PTX to each element, or to `pack` at once. `dtype` types the results."""
    dtypes = [*map(_types.as_dtype, dtype if isinstance(dtype, tuple | list) else [dtype])]
    shape, held, operands = _values.align(*map(_values.as_tile, args)) if args else ((), [], [])
    (pack,) = _values.integers("pack", pack)
    head = f"tile.inline_ptx {quote(text)}, {quote(constraints)} pack {pack} ({commas(operands)})"
    results = commas([_values.spell_type(t, shape, held) for t in dtypes])
    builder = current()
    op = builder.spell(head, f"({types_of(operands)}) -> ({results})")
    names = builder.add(op, len(dtypes), "pure")
    tiles = tuple(_values.result(n, t, shape, held) for n, t in zip(names, dtypes, strict=True))
    return tiles if isinstance(dtype, tuple | list) else tiles[0]
