"""Python's operators on tiles."""

from __future__ import annotations

from collections.abc import Callable

from gpuc.language import _conversions, _types, _values
from gpuc.language._builder import Mistake, current
from gpuc.language._tile import Tile, Value

# The ops for floats, signed integers and unsigned ones.
_OPS = {
    "+": ("arith.addf", "arith.addi", "arith.addi"),
    "-": ("arith.subf", "arith.subi", "arith.subi"),
    "*": ("arith.mulf", "arith.muli", "arith.muli"),
    "/": ("arith.divf", "", ""),
    "//": ("", "arith.floordivsi", "arith.divui"),
    "%": ("", "", "arith.remui"),
    "cdiv": ("", "arith.ceildivsi", "arith.ceildivui"),
    "**": ("math.powf", "math.ipowi", "math.ipowi"),
    "&": ("", "arith.andi", "arith.andi"),
    "|": ("", "arith.ori", "arith.ori"),
    "^": ("", "arith.xori", "arith.xori"),
    "<<": ("", "arith.shli", "arith.shli"),
    ">>": ("", "arith.shrsi", "arith.shrui"),
    "max": ("arith.maxnumf", "arith.maxsi", "arith.maxui"),
    "min": ("arith.minnumf", "arith.minsi", "arith.minui"),
    "max_nan": ("arith.maximumf", "arith.maxsi", "arith.maxui"),
    "min_nan": ("arith.minimumf", "arith.minsi", "arith.minui"),
}
_PREDICATES = {
    "==": ("oeq", "eq", "eq"),
    "!=": ("une", "ne", "ne"),
    "<": ("olt", "slt", "ult"),
    "<=": ("ole", "sle", "ule"),
    ">": ("ogt", "sgt", "ugt"),
    ">=": ("oge", "sge", "uge"),
}
_DIVISIONS = ("//", "%", "cdiv")
_KEEP_BOOL = ("&", "|", "^", "max", "min", "max_nan", "min_nan", *_PREDICATES)
# A bound of the result, where both operands have one.
_BOUNDS: dict[str, Callable[[int, int], int]] = {
    "+": lambda a, b: a + b,
    "*": lambda a, b: a * b,
    "//": lambda a, b: a,
    "cdiv": lambda a, b: a,
    ">>": lambda a, b: a,
    "%": lambda a, b: min(a, max(b - 1, 0)),
    "&": min,
    "min": min,
    "max": max,
}


def column(dtype: _types.DType) -> int:
    """Which of a float, a signed and an unsigned op applies."""
    return {"float": 0, "int": 1}.get(dtype.kind, 2)


def binary(symbol: str, left: Value, right: Value) -> Tile:
    dtype = _values.common_dtype(left, right)
    if symbol == "/" and dtype.kind != "float":
        dtype = _types.float32
    elif dtype is _types.bool_ and symbol not in _KEEP_BOOL:
        dtype = _types.index
    a, b = _conversions.unify(left, right, dtype=dtype)
    if symbol == "**" and dtype.kind != "float" and (_values.literal(b) or 0) < 0:
        raise Mistake("an integer cannot have a negative power; make either a float")
    if symbol in _PREDICATES:
        op = "arith.cmpf" if dtype.kind == "float" else "arith.cmpi"
        predicate = _PREDICATES[symbol][column(dtype)]
        return _values.elementwise(f"{op} {predicate},", a, b, dtype=_types.bool_)
    if dtype.kind == "float" and symbol in ("//", "%"):
        rest = _float_modulo(a, b)
        return rest if symbol == "%" else _values.elementwise("math.roundeven", (a - rest) / b)
    if symbol in _DIVISIONS and dtype.kind != "float":
        value = _divide(symbol, a, b)
    elif symbol in ("<<", ">>") and dtype.kind != "float":
        value = _shift(symbol, a, b)
    elif op := _OPS[symbol][column(dtype)]:
        value = _values.elementwise(op, a, b)
    else:
        raise Mistake(f"{symbol} takes integers, not {dtype}")
    if dtype.kind != "float":
        value._bound = _bound(symbol, a, b, value._bound)
        value._terms = None if value.shape else _combine_terms(symbol, left, right)
    return value


def _divide(symbol: str, a: Tile, b: Tile) -> Tile:
    divisor = _values.literal(b)
    # A run-time branch may never be taken.
    if divisor == 0 and not current().in_branch:
        raise Mistake("this divides an integer by zero")
    if not divisor:
        b = guarded(b, 1)
    is_unsigned = a._bound is not None and b._bound is not None
    if op := _OPS[symbol][2 if is_unsigned else 1]:
        return _values.elementwise(op, a, b, effect="cheap" if (divisor or 0) > 0 else "pure")
    if isinstance(divisor, int) and divisor > 0 and divisor.bit_count() == 1:
        return a & _values.constant(divisor - 1, b.dtype, b.shape)
    return a - a // b * b


def _shift(symbol: str, a: Tile, b: Tile) -> Tile:
    """As in NumPy, a count outside the width shifts all bits out. For `arith` that is poison."""
    op, bits = _OPS[symbol][column(a.dtype)], a.dtype.bits
    if b._bound is not None and b._bound < bits:
        return _values.elementwise(op, a, b)
    last = _values.constant(bits - 1, b.dtype)
    if op == "arith.shrsi":
        return _values.elementwise(op, a, _values.elementwise("arith.minui", b, last))
    fits = _values.elementwise("arith.cmpi ule,", b, last, dtype=_types.bool_)
    return where(fits, _values.elementwise(op, a, b & last), 0)


def _float_modulo(a: Tile, b: Tile) -> Tile:
    """The remainder with the sign of the divisor, as in Python."""
    rest = _values.elementwise("arith.remf", a, b)
    rest = where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
    return _values.elementwise("math.copysign", rest, b)


def _bound(symbol: str, a: Tile, b: Tile, otherwise: int | None) -> int | None:
    if a._bound is not None and b._bound is not None and symbol in _BOUNDS:
        bound = _BOUNDS[symbol](a._bound, b._bound)
        return bound if bound <= a.dtype.max else otherwise
    if symbol == "%" and b._bound is not None:
        return max(b._bound - 1, 0)
    if symbol in ("&", "max") and (a._bound, b._bound) != (None, None):
        return (a._bound or b._bound or 0) if symbol == "&" else int(a.dtype.max)
    return otherwise


def terms(x: Value) -> dict[str, int]:
    """An integer scalar as a sum of multiples of SSA values, where "" stands for 1."""
    if isinstance(x, Tile) and isinstance(x._source, tuple):
        return {x._source[0]: 1} if x._terms is None else x._terms
    return {"": int(_values.literal(x) or 0)}


def _combine_terms(symbol: str, a: Value, b: Value) -> dict[str, int] | None:
    left, right = terms(a), terms(b)
    if symbol in ("+", "-"):
        sign = 1 if symbol == "+" else -1
        return {key: left.get(key, 0) + sign * right.get(key, 0) for key in left | right}
    for factor, other in ((left, right), (right, left)):
        if symbol == "*" and factor.keys() == {""}:
            return {key: factor[""] * count for key, count in other.items()}
    return None


def distance(start: Value, stop: Value) -> int | None:
    """`stop - start`, if that is the same at every run."""
    difference = _combine_terms("-", stop, start) or {}
    length = difference.pop("", 0)
    return None if any(difference.values()) else length


def negate(x: Tile) -> Tile:
    if x.dtype is _types.bool_:
        raise Mistake("- does not apply to bool; ~ inverts it")
    return _values.elementwise("arith.negf", x) if x.dtype.kind == "float" else 0 - x


def invert(x: Tile) -> Tile:
    if x.dtype.kind == "float":
        raise Mistake(f"~ takes integers, not {x.dtype}")
    return x ^ _values.constant(-1 if x.dtype.kind == "int" else x.dtype.max, x.dtype)


def absolute(x: Tile) -> Tile:
    if x._bound is not None:
        return x
    return _values.elementwise("math.absf" if x.dtype.kind == "float" else "math.absi", x)


def where(condition: Value, x: Value, y: Value) -> Tile:
    """`x` where `condition` holds, and `y` elsewhere. Both are computed."""
    test = _conversions.convert(condition, _types.bool_)
    a, b = _conversions.unify(x, y)
    if a.dtype is _types.bool_ and not (test.shape or a.shape or b.shape):
        # As `and` and `or`, which the compiler's analyses of masks see through.
        if _values.literal(b) is False:
            return test if _values.literal(a) is True else test & a
        if _values.literal(a) is True:
            return test | b
    shape = _values.common_shape(test, a, b)
    if test._held:
        shape, held, (chooser, *sides) = _values.align(test, a, b)
    else:
        shape, held, sides = _values.align(_values.broadcast(a, shape), b)
        chooser = _values.operand(test, ())
    types = f"{chooser.type}, {sides[0].type}" if test._held else sides[0].type
    name = current().value(f"arith.select {chooser}, {sides[0]}, {sides[1]}", types, "cheap")
    chosen = _values.result(name, a.dtype, shape, held)
    if a._bound is not None and b._bound is not None:
        chosen._bound = max(a._bound, b._bound)
    return chosen


def guarded(x: Value, otherwise: Value) -> Tile:
    """`x`, or the harmless `otherwise` if the host branch being translated is not taken."""
    guard = current().guard
    return _values.as_tile(x) if guard is None else where(guard, x, otherwise)
