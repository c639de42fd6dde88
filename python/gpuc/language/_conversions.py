"""Changes of element type."""

from __future__ import annotations

import typing

from gpuc.language import _types, _values
from gpuc.language._builder import Mistake, check_choice, current
from gpuc.language._tile import Rounding, Tile, Value
from gpuc.language._types import DType, bool_, float32, index, int64


def convert(
    x: Value, dtype: DType, rounding: Rounding | None = None, saturate: bool = False
) -> Tile:
    dtype = _types.as_dtype(dtype)
    if not isinstance(x, Tile):
        return _values.constant(x, dtype)
    mode = ""
    if rounding is not None:
        check_choice("rounding", rounding, typing.get_args(Rounding))
        mode = f" to_{rounding}" if rounding.startswith("nearest") else f" {rounding}"
    if x.dtype is dtype:
        return x
    if dtype is bool_:
        return x != 0
    if x.dtype.kind != "float" and dtype.kind != "float" and not saturate:
        return _between_integers(x, dtype)
    if x.dtype is index or (x.dtype is bool_ and saturate):
        return convert(_between_integers(x, int64), dtype, rounding, saturate)
    if dtype is index:
        return _between_integers(convert(x, int64, rounding, saturate), index)
    if saturate:
        return _apply("tile.cast", x, dtype, mode and f" rounding{mode}")
    if x.dtype.kind == "float" and dtype.kind == "float":
        if x.dtype.bits < dtype.bits and x.dtype.max <= dtype.max and dtype.min < 0:
            return _apply("arith.extf", x, dtype)
        if x.dtype.bits <= dtype.bits:
            x = convert(x, float32)
        return _apply("arith.truncf", x, dtype, mode)
    if mode:
        raise Mistake("between integers and floats, rounding= needs saturate=True")
    if dtype.kind == "float":
        return _apply("arith.sitofp" if x.dtype.kind == "int" else "arith.uitofp", x, dtype)
    return _apply("arith.fptosi" if dtype.kind == "int" else "arith.fptoui", x, dtype)


def unify(*values: Value, dtype: DType | None = None) -> list[Tile]:
    """The values in one type; by default, the one to which they promote."""
    dtype = dtype or _values.common_dtype(*values)
    return [convert(x, dtype) for x in values]


def assignable(x: Value, dtype: DType) -> Tile:
    """Converts as an assignment does, which never drops a fraction."""
    if _values.common_dtype(x).kind == "float" and dtype.kind != "float":
        raise Mistake(f"a float becomes {dtype} only with astype")
    return convert(x, dtype)


def bitcast(x: Tile, dtype: DType) -> Tile:
    dtype = _types.as_dtype(dtype)
    if {x.dtype, dtype} & {index, _types.tfloat32}:
        raise Mistake("index and tfloat32 have no fixed bits; convert with astype")
    if x.dtype.bits == dtype.bits:
        return _apply("arith.bitcast", x, dtype)
    if not x.shape or x.shape[-1] * x.dtype.bits % dtype.bits:
        raise Mistake(f"the rows of {x} are not a whole number of {dtype}")
    shape = (*x.shape[:-1], x.shape[-1] * x.dtype.bits // dtype.bits)
    source = _values.operand(x)
    types = f"{source.type} -> {_values.spell_type(dtype, shape)}"
    return _values.result(current().value(f"tile.bitcast {source}", types), dtype, shape)


def _between_integers(x: Tile, dtype: DType) -> Tile:
    known = _values.literal(x)
    if known is not None and dtype.min <= known <= dtype.max:
        return _values.constant(known, dtype, x.shape)
    is_signed = x.dtype.kind == "int"
    if index in (x.dtype, dtype):
        op = "arith.index_cast" if is_signed else "arith.index_castui"
    elif x.dtype.bits < dtype.bits:
        op = "arith.extsi" if is_signed else "arith.extui"
    else:
        op = "arith.trunci"
    converted = _apply(op, x, dtype)
    if x._bound is not None and x._bound <= dtype.max:
        converted._bound = x._bound
    return converted


def _apply(op: str, x: Tile, dtype: DType, mode: str = "") -> Tile:
    source = _values.operand(x, x._held)
    wanted = _values.spell_type(dtype, x.shape, x._held)
    if op == "tile.cast":
        marks = ["unsigned " * (t.kind == "uint") for t in (x.dtype, dtype)]
        types = f"{marks[0]}{source.type} -> {marks[1]}{wanted}"
    elif source.type == wanted:
        # Only the sign differs, which MLIR's types do not have.
        return _values.result(source.name, dtype, x.shape, x._held)
    else:
        types = f"{source.type} to {wanted}"
    name = current().value(f"{op} {source}{mode}", types, "cheap")
    return _values.result(name, dtype, x.shape, x._held)
