"""Element types, and the type of a result that mixes them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gpuc.language._builder import Mistake

if TYPE_CHECKING:
    from gpuc.language._tile import Tile


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. Calling it converts a number or a tile: `gl.float32(n)`.

    `min` and `max` are its lowest and highest finite values.
    """

    __module__ = "gpuc.language"

    name: str
    kind: Literal["bool", "int", "uint", "float"]
    bits: int
    min: float
    max: float
    _mlir: str
    # The bits of infinity and of a NaN, where the type has them.
    _infinity: int | None = None
    _nan: int | None = None

    def __call__(self, value: Tile | float) -> Tile:
        from gpuc.language import _conversions

        return _conversions.convert(value, self)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return as_dtype, (self.name,)


def _signed(bits: int) -> DType:
    return DType(f"int{bits}", "int", bits, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, f"i{bits}")


def _unsigned(bits: int) -> DType:
    return DType(f"uint{bits}", "uint", bits, 0, 2**bits - 1, f"i{bits}")


def _ieee(name: str, mlir: str, exponent: int, fraction: int) -> DType:
    largest = (2 - 2.0**-fraction) * 2.0 ** (2 ** (exponent - 1) - 1)
    infinity = (2**exponent - 1) << fraction
    nan = infinity | 1 << (fraction - 1)
    return DType(name, "float", 1 + exponent + fraction, -largest, largest, mlir, infinity, nan)


bool_ = DType("bool", "bool", 1, 0, 1, "i1")
int4, int8, int16, int32, int64 = map(_signed, (4, 8, 16, 32, 64))
uint4, uint8, uint16, uint32, uint64 = map(_unsigned, (4, 8, 16, 32, 64))
index = DType("index", "int", 64, int64.min, int64.max, "index")
float64 = _ieee("float64", "f64", 11, 52)
float32 = _ieee("float32", "f32", 8, 23)
tfloat32 = _ieee("tfloat32", "tf32", 8, 10)
float16 = _ieee("float16", "f16", 5, 10)
bfloat16 = _ieee("bfloat16", "bf16", 8, 7)
float8_e5m2 = _ieee("float8_e5m2", "f8E5M2", 5, 2)
float8_e4m3fn = DType("float8_e4m3fn", "float", 8, -448.0, 448.0, "f8E4M3FN", None, 0x7F)
float8_e8m0fnu = DType("float8_e8m0fnu", "float", 8, 2.0**-127, 2.0**127, "f8E8M0FNU", None, 0xFF)
float4_e2m1fn = DType("float4_e2m1fn", "float", 4, -6.0, 6.0, "f4E2M1FN")

_BY_NAME = {dtype.name: dtype for dtype in list(globals().values()) if isinstance(dtype, DType)}
# What Python's own numbers become.
DEFAULTS: dict[object, DType] = {bool: bool_, int: index, float: float32}


def as_dtype(dtype: object) -> DType:
    """Also takes a name, or a dtype of NumPy or PyTorch."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, type) and dtype in DEFAULTS:
        return DEFAULTS[dtype]
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if name not in _BY_NAME:
        raise Mistake(f"{dtype!r} is not an element type, such as gl.float32")
    return _BY_NAME[name]


def is_integer(dtype: DType) -> bool:
    return dtype.kind in ("int", "uint")


def promote(a: DType, b: DType) -> DType:
    if a is b:
        return a
    narrow, wide = sorted((a, b), key=lambda t: (t.kind == "float", t.bits, t is index))
    if narrow.kind == "float":
        holds = narrow.bits < wide.bits and narrow.max <= wide.max
        return wide if holds and wide.bits > 8 else float32
    # An extent or a position is soon beyond the range of float16, and the precision of bfloat16.
    if narrow is index and wide.bits < 32:
        return float32
    if wide.kind == "float" or wide.min <= narrow.min <= narrow.max <= wide.max:
        return wide
    raise Mistake(f"neither of {a} and {b} holds the other; convert one with astype")


def promote_number(dtype: DType, number: float) -> DType:
    """A Python number takes the other operand's type, unless it is of a higher kind."""
    if isinstance(number, float) and dtype.kind != "float":
        return float32
    return index if dtype is bool_ and not isinstance(number, bool) else dtype


def spell_number(number: float, dtype: DType) -> str:
    """An MLIR literal."""
    if dtype is bool_:
        return "true" if number else "false"
    if dtype.kind != "float":
        return str(number if number <= int64.max else number - 2**64)
    if math.isfinite(number):
        digits, _, exponent = repr(float(number)).partition("e")
        return digits + ("" if "." in digits else ".0") + (exponent and f"e{exponent}")
    bits = dtype._nan if math.isnan(number) else dtype._infinity
    if bits is None:
        raise Mistake(f"{dtype} cannot hold {number}")
    return f"0x{bits | (number < 0) << (dtype.bits - 1):X}"
