"""The arguments of a random program: views into memory with guards around them."""

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]

DTYPES: dict[str, Any] = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}

GUARD_BYTES = 256


@dataclass(frozen=True)
class Array:
    """It holds whole numbers from `low` to `high`."""

    name: str
    element: str
    shape: Shape
    strides: Shape
    # In elements, past an aligned address.
    offset: int
    low: int
    high: int
    # The extents and strides as its type spells them; no strides if it is contiguous.
    spelled_shape: tuple[str, ...]
    spelled_strides: tuple[str, ...] | None

    @property
    def type(self) -> str:
        layout = ""
        if self.spelled_strides is not None:
            layout = f", strided<[{', '.join(self.spelled_strides)}]>"
        return f"memref<{'x'.join([*self.spelled_shape, self.element])}{layout}>"

    @property
    def subview_type(self) -> str:
        """The type of a subview with dynamic offsets and sizes."""
        strides = self.spelled_strides
        if strides is None:
            tails = (self.spelled_shape[dim + 1 :] for dim in range(len(self.shape)))
            strides = tuple("?" if "?" in t else str(math.prod(map(int, t))) for t in tails)
        layout = f"strided<[{', '.join(strides)}], offset: ?>"
        return f"memref<{'?x' * len(self.shape)}{self.element}, {layout}>"

    @property
    def start(self) -> int:
        """The position of its first element in its memory."""
        return GUARD_BYTES // int(np.dtype(DTYPES[self.element]).itemsize) + self.offset

    def allocate(self, rng: np.random.Generator, skew: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The memory, in which every other element is NaN or 85, and the view into it.

        The memory starts `skew` elements past an aligned address.
        """
        dtype = np.dtype(DTYPES[self.element])
        span = 1 + sum(max(n - 1, 0) * s for n, s in zip(self.shape, self.strides, strict=True))
        size = (self.start + span) * dtype.itemsize + GUARD_BYTES
        raw = np.empty(size + 2 * GUARD_BYTES, np.uint8)
        memory = raw[-raw.ctypes.data % GUARD_BYTES + skew * dtype.itemsize :][:size].view(dtype)
        memory[:] = 85 if self.element.startswith("i") else np.nan
        view = np.ndarray(
            self.shape,
            dtype,
            memory.view(np.uint8),
            self.start * dtype.itemsize,
            [stride * dtype.itemsize for stride in self.strides],
        )
        view[...] = rng.integers(self.low, self.high + 1, self.shape).astype(dtype)
        return memory, view
