"""The binding of libgpuc-runtime."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

VERSION: str
# The path of libgpuc-runtime.
LIBRARY: bytes

def device_info(device: int, /) -> tuple[int, str, str, int]:
    """The ordinal, the name, the target and the number of SMs."""

def find_device(address: int, /) -> int: ...
def order_streams(device: int, signaller: int, waiter: int, /) -> None: ...
def is_capturing(device: int, stream: int, /) -> bool: ...

class ElementType(enum.Enum):
    bool = 1
    int8 = 2
    int16 = 3
    int32 = 4
    int64 = 5
    float8_e4m3fn = 6
    float8_e5m2 = 7
    float8_e8m0fnu = 8
    float16 = 9
    bfloat16 = 10
    float32 = 11
    float64 = 12

class ArrayView:
    """Strides are in elements, and empty for a contiguous array."""

    def __init__(
        self,
        address: int,
        type: ElementType,
        is_unsigned: bool,
        shape: Sequence[int],
        strides: Sequence[int],
        read_only: bool,
        device: int,
        /,
    ) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def type(self) -> ElementType: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def strides(self) -> list[int]: ...

def describe(value: object, label: str, /) -> object:
    """The type of a number, or the fields of an `ArraySpec` for a capsule or an `ArrayView`."""

class Dispatcher:
    def __init__(
        self,
        name: str,
        parameters: tuple[str, ...],
        defaults: tuple[object, ...],
        constants: tuple[str, ...],
        sized: Sequence[bool],
        /,
    ) -> None: ...
    def __call__(
        self,
        /,
        *arguments: object,
        stream: object = None,
        workspace: object = None,
        sm_limit: int | None = None,
        pdl: bool = False,
        **keywords: object,
    ) -> None: ...
    def _workspace_size(
        self, arguments: tuple[object, ...], keywords: dict[str, Any], /
    ) -> int: ...
    def _locate(
        self, arguments: tuple[object, ...], keywords: dict[str, Any], /
    ) -> tuple[int, int]:
        """The device and the stream that such a call would run on."""

class Function:
    def __init__(self, module: Module, name: str, parameters: tuple[str, ...], /) -> None: ...
    def __call__(
        self,
        /,
        *arguments: object,
        stream: object = None,
        workspace: object = None,
        sm_limit: int | None = None,
        **keywords: object,
    ) -> None: ...
    def _workspace_size(
        self, arguments: tuple[object, ...], keywords: dict[str, Any], /
    ) -> int: ...
    def _measure(
        self,
        arguments: tuple[object, ...],
        keywords: dict[str, Any],
        note_result: Callable[[int, ArrayView], None] | None,
        /,
    ) -> float:
        """The seconds of such a call. A result's memory lasts only while it is being noted."""

    def _emulate(
        self,
        arguments: list[object],
        sm_count: int,
        sm_limit: int,
        seed: int,
        check_races: bool,
        max_steps: int,
        profile: bool,
        /,
    ) -> str:
        """The profile's JSON, if asked for. Arguments are numbers and views; zero is a default."""

class Module:
    def __init__(self, manifest: bytes, cubin: bytes, /, hashes_cubin: bool = True) -> None: ...

class Ptx:
    def __init__(self, text: bytes, file_name: str, /) -> None: ...
    def parameters(self, entry: str, /) -> list[tuple[str, int, int, int]]:
        """The name, offset, size and alignment of each."""
    def launch(
        self,
        entry: str,
        grid: Sequence[int],
        block: Sequence[int],
        cluster: Sequence[int],
        shared_bytes: int,
        parameters: bytes,
        ranges: Sequence[tuple[int, int, bool]],
        check_races: bool,
        strict: bool,
        seed: int,
        max_steps: int,
        sm_count: int,
        profile: bool,
        /,
    ) -> tuple[int, list[str], str]: ...

def encode_tensor_map(
    type: int,
    address: int,
    dimensions: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    element_strides: Sequence[int],
    swizzle: int,
    fills_with_nan: bool,
    /,
) -> bytes: ...
