"""Turns Python values into what the native runtime takes, which does the checking.

No framework is imported here: a value can only come from one that is loaded already.
"""

import operator
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gpuc._errors import Error, LaunchError
from gpuc._runtime import ElementType, HostArray

# DLPack's numbers for CUDA memory and CUDA managed memory.
_CUDA_DEVICE_TYPES = (2, 13)
_LEGACY_DEFAULT_STREAM = 1


class Refusal(Exception):
    """A problem with a value. The message continues "argument 'a' ..."."""


def integer_option(
    name: str, value: Any, low: int, bits: int, error: type[Error] = LaunchError
) -> int:
    """`value` as an unsigned integer of at least `low`; None gives 0, the native default."""
    if value is None:
        return 0
    if hasattr(value, "__index__") and low <= operator.index(value) < 2**bits:
        return operator.index(value)
    raise error(f"{name} must be an integer from {low} to 2**{bits} - 1, not {value!r}")


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _number(value: Any, otherwise: str) -> int | float:
    if _is_instance(value, "numpy", "generic"):
        value = value.item()
    if isinstance(value, float):
        return float(value)
    if not isinstance(value, int):
        raise Refusal(f"is a {type(value).__name__}, but must be {otherwise} or a number")
    if not -(2**63) <= value < 2**64:
        raise Refusal("is an integer that does not fit in 64 bits")
    return int(value)


def for_emulator(value: Any) -> object:
    """A number, or a view of a NumPy array that the caller keeps alive."""
    if not _is_instance(value, "numpy", "ndarray"):
        return _number(value, "a NumPy array")
    # Integers are signless.
    element = ElementType.__members__.get(value.dtype.name.replace("uint", "int"))
    if element is None:
        raise Refusal(f"has dtype {value.dtype}, which gpuc does not support")
    if value.itemsize > 1 and not value.dtype.isnative:
        raise Refusal("is not in this machine's byte order")
    steps = zip(value.shape, value.strides, strict=True)
    if value.size and any(extent > 1 and stride % value.itemsize for extent, stride in steps):
        raise Refusal(f"has byte strides {value.strides}, which are not whole elements")
    strides = [stride // value.itemsize for stride in value.strides]
    return HostArray(value.ctypes.data, element, value.shape, strides, not value.flags.writeable)


def for_device(value: Any, stream: int, is_torch_stream: bool) -> object:
    """A number, or a DLPack capsule whose data is ready for work on `stream`."""
    if not hasattr(value, "__dlpack__"):
        return _number(value, "a CUDA array that supports DLPack")
    try:
        if _is_instance(value, "torch", "Tensor"):
            if value.is_neg():
                raise Refusal("is negated lazily; pass its `resolve_neg()`")
            if is_torch_stream:
                # Nothing needs ordering, and this is several times cheaper than the protocol.
                return sys.modules["torch"].utils.dlpack.to_dlpack(value)
            value = value.detach()
        if value.__dlpack_device__()[0] not in _CUDA_DEVICE_TYPES:
            raise Refusal("is not on a CUDA device; `emulate` takes NumPy arrays")
        stream = stream or _LEGACY_DEFAULT_STREAM
        try:
            return value.__dlpack__(stream=stream, max_version=(1, 1))
        except TypeError:
            # Producers from before DLPack 1.0 know no versions.
            return value.__dlpack__(stream=stream)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Refusal(f"cannot be exported through DLPack: {error}") from error


def torch_device(values: Sequence[Any]) -> object:
    """The device of the first CUDA tensor of PyTorch, or None."""
    for value in values:
        if _is_instance(value, "torch", "Tensor") and value.is_cuda:
            return value.device
    return None


def torch_stream(device: object) -> int:
    """PyTorch's current stream on a device."""
    return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)


@contextmanager
def torch_memory(size: int, device: object, stream: int) -> Iterator[int]:
    """Memory from PyTorch's allocator, which reuses it only for later work on `stream`."""
    cuda = sys.modules["torch"].cuda
    address = cuda.caching_allocator_alloc(size, device, stream)
    try:
        yield address
    finally:
        cuda.caching_allocator_delete(address)


def stream_handle(stream: Any) -> int:
    """The CUstream of a framework's stream object, or of a plain handle."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    # The names that PyTorch and CuPy give it.
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    return integer_option("stream", handle, 0, 64)
