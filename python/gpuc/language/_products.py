"""Matrix products."""

from __future__ import annotations

from gpuc.language import _conversions, _types, _values
from gpuc.language._builder import Mistake, current
from gpuc.language._tile import Tile, Value


def _zeros_for(a: Tile, b: Tile) -> Tile:
    """The default accumulator."""
    if a.ndim < 2 or b.ndim < 2 or a.shape[-1] != b.shape[-2]:
        raise Mistake(f"cannot multiply {a} by {b}; expected [..., m, k] and [..., k, n]")
    if (a.dtype.kind == "float") != (b.dtype.kind == "float"):
        raise Mistake(f"cannot multiply {a} by {b}; convert one with astype")
    batch = _values.common_shape(*(_values.constant(0, _types.index, x.shape[:-2]) for x in (a, b)))
    is_wide = max(a.dtype.bits, b.dtype.bits) > 32
    if a.dtype.kind == "float":
        dtype = _types.float64 if is_wide else _types.float32
    else:
        dtype = _types.int64 if is_wide else _types.int32
    return _values.constant(0, dtype, (*batch, a.shape[-2], b.shape[-1]))


def mma(
    a: Tile,
    b: Tile,
    acc: Value | None = None,
    *,
    a_scales: Tile | None = None,
    b_scales: Tile | None = None,
    fast: bool = False,
) -> Tile:
    """`acc + a @ b`, in the type of `acc`.

    Args:
        a: [..., m, k].
        b: [..., k, n].
        acc: By default 0. A scalar becomes float32 or int32, or 64 bits for operands that wide.
        a_scales: [..., m, k / block]: a factor for each block of an 8- or 4-bit float `a`.
        b_scales: [..., k / block, n]: likewise for `b`.
        fast: Lets products of 8-bit floats be summed in the tensor cores' own precision.
    """
    a, b = _values.as_tile(a), _values.as_tile(b)
    zeros = _zeros_for(a, b)
    if not isinstance(acc, Tile) or not acc.shape:
        acc = _conversions.assignable(0 if acc is None else acc, zeros.dtype)
    acc = _values.broadcast(acc, zeros.shape)
    names, types = [], []
    for factor, scales in ((a, a_scales), (b, b_scales)):
        tiles = [factor] if scales is None else [factor, _values.as_tile(scales)]
        operands = [
            _values.operand(_values.broadcast(x, zeros.shape[:-2] + x.shape[-2:])) for x in tiles
        ]
        names.append(" scales ".join(map(str, operands)))
        mark = "unsigned " * (factor.dtype.kind in ("uint", "bool"))
        types.append(mark + " scales ".join(operand.type for operand in operands))
    start = _values.operand(acc)
    head = f"tile.mma {names[0]}, {names[1]}, {start}{' fastmath<afn>' if fast else ''}"
    name = current().value(head, f"{types[0]}, {types[1]} -> {start.type}")
    return _values.result(name, acc.dtype, acc.shape)


def accumulate(a: Tile, b: Tile, addend: object) -> Tile | None:
    """`addend + a @ b` as one op, if the addend can be its accumulator."""
    zeros = _zeros_for(a, b)
    if isinstance(addend, Tile) and (addend.dtype, addend.shape) == (zeros.dtype, zeros.shape):
        return mma(a, b, addend)
    return None
