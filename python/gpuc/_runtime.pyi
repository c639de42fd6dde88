"""The binding of libgpuc-runtime."""

import enum
from collections.abc import Sequence

VERSION: str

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

class HostArray:
    def __init__(
        self,
        address: int,
        type: ElementType,
        shape: Sequence[int],
        strides: Sequence[int],
        read_only: bool,
        /,
    ) -> None: ...

def describe_workspace(capsule: object, arguments: list[object], /) -> tuple[int, int] | None: ...

class Function:
    """An argument is an int, a float, a HostArray or a DLPack capsule. Zero is a default."""

    def workspace_size(self, arguments: list[object], sm_limit: int, /) -> int: ...
    def launch(
        self,
        arguments: list[object],
        stream: int,
        sm_limit: int,
        workspace: int,
        workspace_bytes: int,
        /,
    ) -> None: ...
    def emulate(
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
        """The profile's JSON, which is empty unless it is asked for."""

class Module:
    def __init__(self, manifest: bytes, cubin: bytes, /) -> None: ...
    def function(self, name: str, /) -> Function: ...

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
