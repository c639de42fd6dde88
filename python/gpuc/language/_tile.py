"""The run-time value of the language. Its methods only name the functions that do the work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from gpuc.language._builder import Block, Mistake
from gpuc.language._types import DType

if TYPE_CHECKING:
    from types import EllipsisType

Value: TypeAlias = "Tile | float"
Shape: TypeAlias = "int | Sequence[int]"
Axes: TypeAlias = "int | Sequence[int] | None"
Item: TypeAlias = "int | Tile | slice | EllipsisType | None"
Index: TypeAlias = "Item | tuple[Item, ...]"
Rounding = Literal["nearest_even", "nearest_away", "toward_zero", "upward", "downward"]


def _operator(symbol: str, reflected: bool = False) -> Callable[[Tile, Value], Tile]:
    def method(self: Tile, other: Value) -> Tile:
        a, b = (other, self) if reflected else (self, other)
        return _arithmetic.binary(symbol, a, b)

    return method


class Tile:
    """An immutable block of numbers with a static shape. A scalar has the shape `()`."""

    __module__ = "gpuc.language"
    # Makes NumPy's scalars leave their operators to this class.
    __array_ufunc__ = None

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        held: tuple[int, ...],
        source: tuple[str, Block] | float,
    ) -> None:
        self._dtype = dtype
        self._shape = shape
        # The dimensions that the SSA value has. It is broadcast along the others only when an
        # op needs that, so `rows[:, None] + 1` is computed on a vector.
        self._held = held
        # The SSA value and its block, or the number that every element is.
        self._source = source
        # If not None, every element is known to lie from 0 to this.
        self._bound = int(dtype.max) if dtype.kind in ("uint", "bool") else None
        # An integer scalar as a sum of multiples of SSA values; the key "" stands for 1.
        self._terms: dict[str, int] | None = None
        # The argument and dimension of which this is the extent.
        self._extent: tuple[int, int] | None = None

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def T(self) -> Tile:
        """The tile with its last two dimensions swapped."""
        if self.ndim < 2:
            raise Mistake(f".T needs two dimensions, and this is {self}; try [:, None]")
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def astype(
        self, dtype: DType, *, rounding: Rounding | None = None, saturate: bool = False
    ) -> Tile:
        """Converts the elements. With `saturate` they are clamped to the finite range."""
        return _conversions.convert(self, dtype, rounding, saturate)

    def bitcast(self, dtype: DType) -> Tile:
        """The same bits as another type. A change of width regroups rows, low bits first."""
        return _conversions.bitcast(self, dtype)

    def reshape(self, *shape: Shape) -> Tile:
        """The same elements in row-major order. One extent may be -1."""
        return _shapes.reshape(self, _values.integers("a shape", *shape))

    def transpose(self, *axes: Shape) -> Tile:
        """Permutes the dimensions; by default, reverses them."""
        return _shapes.transpose(self, _values.integers("an axis", *axes))

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Tile:
        """Adds, in any order. Types of fewer than 32 bits are widened first."""
        return _reductions.reduce("add", _reductions.widen(self), axis, keepdims=keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Tile:
        """The largest elements. NaN is ignored."""
        return _reductions.reduce("max", self, axis, keepdims=keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Tile:
        """The smallest elements. NaN is ignored."""
        return _reductions.reduce("min", self, axis, keepdims=keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Tile:
        return _reductions.reduce("or", self != 0, axis, keepdims=keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Tile:
        return _reductions.reduce("and", self != 0, axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Tile:
        """Where the first of the largest elements is, as int32. NaN is ignored."""
        return _reductions.locate("max", self, axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Tile:
        """Where the first of the smallest elements is, as int32. NaN is ignored."""
        return _reductions.locate("min", self, axis, keepdims)

    def cumsum(self, axis: int = -1, *, reverse: bool = False) -> Tile:
        """Inclusive running sums, widened like those of `sum`."""
        return _reductions.scan("add", _reductions.widen(self), axis, reverse=reverse)

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __pow__, __rpow__ = _operator("**"), _operator("**", True)
    __and__, __rand__ = _operator("&"), _operator("&", True)
    __or__, __ror__ = _operator("|"), _operator("|", True)
    __xor__, __rxor__ = _operator("^"), _operator("^", True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", True)
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")

    def __eq__(self, other: Value) -> Tile:  # type: ignore[override]
        return _arithmetic.binary("==", self, other)

    def __ne__(self, other: Value) -> Tile:  # type: ignore[override]
        return _arithmetic.binary("!=", self, other)

    def __divmod__(self, other: Value) -> tuple[Tile, Tile]:
        return self // other, self % other

    def __rdivmod__(self, other: Value) -> tuple[Tile, Tile]:
        return other // self, other % self

    def __matmul__(self, other: Tile) -> Tile:
        return _products.mma(self, other)

    def __pos__(self) -> Tile:
        return self

    def __neg__(self) -> Tile:
        return _arithmetic.negate(self)

    def __invert__(self) -> Tile:
        return _arithmetic.invert(self)

    def __abs__(self) -> Tile:
        return _arithmetic.absolute(self)

    def __getitem__(self, index: Index) -> Tile:
        return _indexing.extract(self, index)

    def __setitem__(self, index: Index, value: Value) -> None:
        """`name[index] = value` gives the variable a new tile, and changes no other."""
        raise Mistake("a tile is immutable; only a plain variable can have a part assigned")

    def __len__(self) -> int:
        if not self._shape:
            raise Mistake("a scalar has no length, and cannot be unpacked")
        return self._shape[0]

    def __iter__(self) -> Iterator[Tile]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        raise Mistake(f"a compile-time condition is needed here, not a run-time {self}")

    def __index__(self) -> int:
        hint = "to unroll a loop, write gl.static(range(...))"
        if self._extent is not None:
            hint = "gl.static(...) specialises the kernel on an extent"
        raise Mistake(f"a compile-time integer is needed here, not a run-time {self}; {hint}")

    def __float__(self) -> float:
        raise Mistake(
            f"a compile-time number is needed here, not a run-time {self}; "
            "gpuc.language has the functions for those"
        )

    def __repr__(self) -> str:
        return f"{self._dtype}{list(self._shape) or ''}"


# These modules need the class.
from gpuc.language import (  # noqa: E402
    _arithmetic,
    _conversions,
    _indexing,
    _products,
    _reductions,
    _shapes,
    _values,
)
