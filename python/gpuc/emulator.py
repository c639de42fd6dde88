"""Runs any PTX for Hopper or Blackwell on the CPU, and checks it. See docs/emulator.md."""

import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gpuc import _runtime
from gpuc._arguments import Refusal, integer_option
from gpuc._errors import (
    AccessError,
    DeadlockError,
    LaunchError,
    ParseError,
    RaceError,
    StepLimitError,
    TrapError,
    UnsupportedError,
)
from gpuc._profile import Profile

__all__ = [
    "AccessError",
    "DeadlockError",
    "ParseError",
    "Profile",
    "RaceError",
    "Statistics",
    "StepLimitError",
    "TensorMap",
    "TrapError",
    "UnsupportedError",
    "launch",
]

# In the order of cuda.h's enumerations. The types have their bits in global memory.
_TENSOR_TYPES = {
    "u8": 8, "u16": 16, "u32": 32, "s32": 32, "u64": 64, "s64": 64, "f16": 16, "f32": 32,
    "f64": 64, "bf16": 16, "f32.ftz": 32, "tf32": 32, "tf32.ftz": 32, "b4x16": 4,
    "b4x16_p64": 4, "b6x16_p32": 6,
}  # fmt: skip
_SWIZZLES = (0, 32, 64, 128, "128_atom32", "128_atom32_flip8", "128_atom64")
_TYPE_OF_DTYPE = {
    "int32": "s32", "int64": "s64", "float16": "f16", "float32": "f32", "float64": "f64",
    "bfloat16": "bf16",
}  # fmt: skip


class TensorMap:
    """A tensor map over `array`, to pass by value. `bytes(map)` gives its 128 bytes.

    `box` and `element_strides` are in NumPy's axis order, and the last axis is contiguous.
    `swizzle` is 0, 32, 64 or 128 bytes, or one of Blackwell's "128_atom32", "128_atom32_flip8"
    and "128_atom64". `fill` is what a load gives outside the array. `element_type` is PTX's name
    for the elements, such as "tf32", if the dtype does not say it; the 4- and 6-bit types are
    packed into an array of bytes, while `box` still counts elements.

    Raises LaunchError where cuTensorMapEncodeTiled would fail.
    """

    def __init__(
        self,
        array: np.ndarray[Any, Any],
        box: Sequence[int],
        swizzle: int | str | None = 0,
        *,
        fill: Literal["zero", "nan"] = "zero",
        element_strides: Sequence[int] | None = None,
        element_type: str | None = None,
    ) -> None:
        if not isinstance(array, np.ndarray) or array.ndim == 0 or array.dtype.hasobject:
            raise LaunchError("a tensor map needs a NumPy array of numbers with at least one axis")
        if array.shape[-1] > 1 and array.strides[-1] != array.itemsize:
            raise LaunchError("a tensor map needs an array whose last axis is contiguous")
        if min(array.strides) < 0:
            raise LaunchError("a tensor map cannot have negative strides")
        if (swizzle or 0) not in _SWIZZLES:
            raise LaunchError(f"swizzle must be one of {_SWIZZLES}, not {swizzle!r}")
        if fill not in ("zero", "nan"):
            raise LaunchError(f"fill must be 'zero' or 'nan', not {fill!r}")
        name = element_type or _TYPE_OF_DTYPE.get(array.dtype.name, f"u{8 * array.itemsize}")
        if name not in _TENSOR_TYPES:
            raise LaunchError(f"a tensor map cannot have elements of type {name!r}")

        def innermost_first(what: str, values: Sequence[int]) -> list[int]:
            if np.ndim(values) != 1 or len(values) != array.ndim:
                raise LaunchError(f"{what} must have one entry for each of {array.ndim} axes")
            return [_integer(what, value, 1, 32) for value in reversed(values)]

        columns = array.shape[-1] * array.itemsize * 8 // _TENSOR_TYPES[name]
        self.array = array
        self._bytes = _runtime.encode_tensor_map(
            list(_TENSOR_TYPES).index(name),
            array.ctypes.data,
            [columns, *array.shape[-2::-1]],
            array.strides[-2::-1],
            innermost_first("box", box),
            innermost_first(
                "element_strides", [1] * array.ndim if element_strides is None else element_strides
            ),
            _SWIZZLES.index(swizzle or 0),
            fill == "nan",
        )

    def __bytes__(self) -> bytes:
        return self._bytes


@dataclass(frozen=True)
class Statistics:
    """What a launch executed."""

    steps: int
    """Warp instructions, over all blocks."""
    forms: frozenset[str]
    """Opcodes with their qualifiers, each followed by the modes of its descriptors."""
    profile: Profile | None = None
    """The bank conflicts and the modelled time, if the launch asked for them."""


def _integer(name: str, value: Any, low: int, bits: int) -> int:
    if value is None:
        raise LaunchError(f"{name} must be an integer, not None")
    return integer_option(name, value, low, bits)


def _extents(name: str, value: int | Sequence[int]) -> list[int]:
    extents = list(value) if isinstance(value, Sequence | np.ndarray) else [value]
    if not 1 <= len(extents) <= 3:
        raise LaunchError(f"{name} must have one to three extents, not {value!r}")
    return [_integer(name, extent, 1, 32) for extent in extents] + [1] * (3 - len(extents))


class _Packer:
    """Lays arguments out as C does, and collects the memory that they point to."""

    def __init__(self) -> None:
        self.ranges: list[tuple[int, int, bool]] = []

    def _expose(self, array: np.ndarray[Any, Any]) -> None:
        if array.dtype.hasobject:
            raise Refusal("is an array of Python objects")
        if array.size:
            spans = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
            first = array.ctypes.data + sum(span for span in spans if span < 0)
            size = sum(map(abs, spans)) + array.itemsize
            self.ranges.append((first, size, array.flags.writeable))

    def _pack(self, value: Any, map_alignment: int) -> tuple[bytes, int]:
        """The bytes of a value, and their alignment."""
        if value is None:
            return bytes(8), 8
        if isinstance(value, np.ndarray):
            self._expose(value)
            return struct.pack("Q", value.ctypes.data), 8
        if isinstance(value, TensorMap):
            self._expose(value.array)
            return bytes(value), map_alignment
        if isinstance(value, bytes | bytearray):
            return bytes(value), 1
        if isinstance(value, np.generic):
            return value.tobytes(), value.dtype.alignment
        if isinstance(value, int | float):
            raise Refusal("holds a Python number, which has no size; use one such as np.int32(7)")
        if not isinstance(value, list | tuple):
            raise Refusal(f"is a {type(value).__name__}, which a kernel cannot take")
        data, largest = b"", 1
        for member in value:
            packed, alignment = self._pack(member, map_alignment)
            data += bytes(-len(data) % alignment) + packed
            largest = max(largest, alignment)
        return data + bytes(-len(data) % largest), largest

    def pack(self, value: Any, size: int, alignment: int) -> bytes:
        """The bytes of a parameter of this size and alignment."""
        if isinstance(value, int):
            if not -(2 ** (8 * size)) <= 2 * value < 2 ** (8 * size + 1):
                raise Refusal(f"does not fit in the parameter's {size} bytes")
            return (value % (1 << 8 * size)).to_bytes(size, "little")
        if type(value) is float and size in (4, 8):
            return np.array(value, f"f{size}").tobytes()
        # A CUtensorMap is aligned to 64 or to 128 bytes, depending on the version of cuda.h.
        data, _ = self._pack(value, min(max(alignment, 64), 128))
        if isinstance(value, list | tuple):
            data += bytes(-len(data) % alignment if len(data) < size else 0)
        if len(data) != size:
            raise Refusal(f"has {len(data)} bytes, but the parameter has {size}")
        return data


def launch(
    ptx: str | bytes | os.PathLike[str],
    entry: str,
    grid: int | Sequence[int] = (1, 1, 1),
    block: int | Sequence[int] = (1, 1, 1),
    cluster: int | Sequence[int] = (1, 1, 1),
    shared_bytes: int = 0,
    check_races: bool = True,
    strict: bool = False,
    seed: int = 0,
    max_steps: int | None = None,
    args: Sequence[Any] = (),
    *,
    sm_count: int | None = None,
    profile: bool = False,
) -> Statistics:
    """Runs the kernel `entry` of `ptx`, which is text or a path, to its end.

    In `args`, a NumPy array is a pointer to memory that the kernel may use, `None` is a null
    pointer, and a number or a TensorMap is passed by value. So is a struct: `bytes`, or a list of
    such items, laid out as in C. `grid` counts blocks, and `shared_bytes` is the dynamic shared
    memory. `seed` picks the order of warps and of asynchronous completions. `strict` also reports
    what departs from the PTX manual but works on today's hardware. A block may execute
    `max_steps` warp instructions, by default 50 million. `sm_count` bounds the resident blocks.
    `profile` adds the bank conflicts and the modelled time to the result.

    Raises one of this module's errors at the first fault, and LaunchError for a launch that a
    driver would refuse.
    """
    if isinstance(ptx, os.PathLike):
        module = _runtime.Ptx(Path(ptx).read_bytes(), ascii(os.fspath(ptx))[1:-1])
    elif isinstance(ptx, str | bytes):
        module = _runtime.Ptx(ptx.encode(errors="replace") if isinstance(ptx, str) else ptx, "ptx")
    else:
        raise LaunchError(f"ptx must be text or a path, not a {type(ptx).__name__}")
    if not isinstance(entry, str):
        raise LaunchError(f"entry must be a name, not {entry!r}")

    if not isinstance(args, Sequence):
        raise LaunchError(f"args must be a list, not {args!r}")

    # Holding the arguments keeps their memory alive while the kernel runs.
    args = list(args)
    parameters = module.parameters(entry)
    if len(args) != len(parameters):
        raise LaunchError(f"'{entry}' takes {len(parameters)} arguments, but got {len(args)}")
    packer = _Packer()
    data = b""
    for index, (name, offset, size, alignment) in enumerate(parameters):
        try:
            data = data.ljust(offset, b"\0") + packer.pack(args[index], size, alignment)
        except Refusal as refusal:
            raise LaunchError(f"argument {index} ('{name}') {refusal}") from None

    steps, forms, document = module.launch(
        entry,
        _extents("grid", grid),
        _extents("block", block),
        _extents("cluster", cluster),
        _integer("shared_bytes", shared_bytes, 0, 32),
        data,
        packer.ranges,
        bool(check_races),
        bool(strict),
        integer_option("seed", seed, 0, 64),
        integer_option("max_steps", max_steps, 1, 64),
        integer_option("sm_count", sm_count, 1, 32),
        bool(profile),
    )
    return Statistics(steps, frozenset(forms), Profile(document) if profile else None)
