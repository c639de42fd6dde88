"""Turns Python values into what the native runtime takes, which does the checking.

A launch comes here only for what bindings/Call.cpp does not read by itself. No framework is
imported: a value can only come from one that is loaded already.
"""

import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from gpuc import _runtime
from gpuc._errors import Error, LaunchError
from gpuc._runtime import ArrayView, ElementType

# In place of a device's ordinal.
HOST, CURRENT_DEVICE = -1, -2

# DLPack's numbers for CUDA memory and CUDA managed memory.
_CUDA_DEVICE_TYPES = (2, 13)
# Both protocols give the legacy default stream this number, and not zero.
_LEGACY_DEFAULT_STREAM = 1
# DLPack's request that a producer order nothing.
_NO_STREAM = -1
_TYPE_KINDS = {"i": "int", "u": "uint", "f": "float"}


class Refusal(Exception):
    """A problem with a value. The message continues "argument 'a' ..."."""


def refuse_call(
    name: str, parameters: Sequence[str], given: int, missing: Sequence[str], keyword: str | None
) -> NoReturn:
    """Reports a `keyword` that has no meaning, or else a wrong number of arguments."""
    if keyword in parameters:
        raise LaunchError(f"{name}: argument '{keyword}' is given twice")
    if keyword is not None:
        raise TypeError(f"{name}() got an unexpected keyword argument '{keyword}'")
    wanted = f"{len(parameters)} argument{'s' * (len(parameters) != 1)}"
    problem = f"but got {given}" if given > len(parameters) else f"but '{missing[0]}' is missing"
    raise LaunchError(f"{name}({', '.join(parameters)}) takes {wanted}, {problem}")


def integer_option(
    name: str, value: Any, low: int, bits: int, error: type[Error] = LaunchError
) -> int:
    """`value` as an unsigned integer of at least `low`; None gives 0, the native default."""
    if value is None:
        return 0
    if hasattr(value, "__index__") and low <= operator.index(value) < 2**bits:
        return operator.index(value)
    raise error(f"{name} must be an integer from {low} to 2**{bits} - 1, not {value!r}")


def _derives(kind: type, module: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def _is_tensor(value: object) -> bool:
    return _derives(type(value), "torch", "Tensor")


class Producer(NamedTuple):
    """How the values of one type are read; see `Producer` in bindings/Call.h."""

    exchange: object
    is_torch: bool
    exports_plainly: bool
    has_stream: bool
    is_immutable: bool


def classify(kind: type) -> Producer:
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    is_torch, has_dlpack = _derives(kind, "torch", "Tensor"), hasattr(kind, "__dlpack__")
    return Producer(
        exchange=getattr(kind, "__dlpack_c_exchange_api__", None),
        is_torch=is_torch,
        exports_plainly=has_dlpack and not is_torch,
        has_stream=is_torch or "cupy" in packages or not has_dlpack,
        # JAX exports its arrays without the read-only flag.
        is_immutable=not packages.isdisjoint(("jax", "jaxlib")),
    )


def _number(value: Any, otherwise: str) -> int | float:
    if _derives(type(value), "numpy", "generic"):
        value = value.item()
    if isinstance(value, float):
        return float(value)
    if not isinstance(value, int):
        raise Refusal(f"is a {type(value).__name__}, but must be {otherwise} or a number")
    if not -(2**63) <= value < 2**64:
        raise Refusal("is an integer that does not fit in 64 bits")
    return value if isinstance(value, bool) else int(value)


def _view(
    address: int,
    dtype: str,
    shape: Sequence[int],
    strides: Sequence[int],
    read_only: bool,
    device: int = HOST,
) -> ArrayView:
    element = ElementType.__members__.get(dtype.replace("uint", "int"))
    if element is None:
        raise Refusal(f"has dtype {dtype}, which gpuc does not support")
    return ArrayView(address, element, dtype.startswith("u"), shape, strides, read_only, device)


def _in_elements(shape: Sequence[int], strides: Sequence[int], size: int) -> list[int]:
    steps = list(zip(shape, strides, strict=True))
    if 0 not in shape and any(extent > 1 and stride % size for extent, stride in steps):
        raise Refusal(f"has byte strides {strides}, which are not whole elements")
    return [stride // size for stride in strides]


def _check_tensor(tensor: Any) -> None:
    if tensor.is_neg():
        raise Refusal("is negated lazily; pass its `resolve_neg()`")


def _view_tensor(tensor: Any) -> ArrayView:
    _check_tensor(tensor)
    dtype = str(tensor.dtype).removeprefix("torch.")
    try:
        return _view(tensor.data_ptr(), dtype, tuple(tensor.shape), tensor.stride(), False)
    except RuntimeError as error:
        raise Refusal(f"is not a plain tensor: {error}") from error


def for_emulator(value: Any) -> object:
    """A number, or a view of an array in host memory that the caller keeps alive."""
    if _is_tensor(value):
        if not value.is_cpu:
            raise Refusal(f"is on {value.device}, but must be in host memory")
        return _view_tensor(value)
    if not _derives(type(value), "numpy", "ndarray"):
        return _number(value, "a NumPy array")
    if value.itemsize > 1 and not value.dtype.isnative:
        raise Refusal("is not in this machine's byte order")
    strides = _in_elements(value.shape, value.strides, value.itemsize or 1)
    address, read_only = value.ctypes.data, not value.flags.writeable
    return _view(address, value.dtype.name, value.shape, strides, read_only)


def for_description(value: Any, label: str) -> tuple[object, bool]:
    """Any array or number, whose memory is not to be touched, and whether it is on a GPU."""
    try:
        if _is_tensor(value):
            return _view_tensor(value), value.is_cuda
        if _derives(type(value), "numpy", "ndarray"):
            return for_emulator(value), False
    except Refusal as refusal:
        raise LaunchError(f"{label} {refusal}") from refusal.__cause__
    converted = for_device(value, None, label)
    return converted, not isinstance(converted, int | float)


def for_device(value: Any, stream: int | None, label: str) -> object:
    """A number, or an array whose data is ready for work on `stream`, unless that is None."""
    try:
        if hasattr(value, "__dlpack__"):
            return _export(value, stream)
        if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
            return _read_interface(interface, stream)
        return _number(value, "a CUDA array")
    except Refusal as refusal:
        raise LaunchError(f"{label} {refusal}") from refusal.__cause__


def _export(value: Any, stream: int | None) -> object:
    try:
        if _is_tensor(value):
            _check_tensor(value)
            if value.is_cuda and stream in (None, current_stream(value)):
                # Nothing needs ordering, and this is several times cheaper than the protocol.
                return sys.modules["torch"].utils.dlpack.to_dlpack(value)
            value = value.detach()
        if value.__dlpack_device__()[0] not in _CUDA_DEVICE_TYPES:
            raise Refusal("is not on a CUDA device; `emulate` takes NumPy arrays")
        stream = _NO_STREAM if stream is None else stream or _LEGACY_DEFAULT_STREAM
        try:
            return value.__dlpack__(stream=stream, max_version=(1, 1))
        except TypeError:
            # Producers from before DLPack 1.0 know no versions.
            return value.__dlpack__(stream=stream)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Refusal(f"cannot be exported through DLPack: {error}") from error


def _interface_stream(interface: Mapping[str, Any]) -> int | None:
    if interface.get("stream") is None:
        return None
    stream = integer_option("its stream", interface["stream"], 0, 64)
    return 0 if stream == _LEGACY_DEFAULT_STREAM else stream


def _read_interface(interface: Mapping[str, Any], stream: int | None) -> ArrayView:
    """Reads a `__cuda_array_interface__`, which unlike DLPack leaves ordering to its consumer."""
    try:
        typestr, shape = interface["typestr"], tuple(interface["shape"])
        address, read_only = interface["data"]
        order, kind, size = typestr[0], typestr[1], int(typestr[2:])
        dtype = f"{_TYPE_KINDS[kind]}{8 * size}" if kind in _TYPE_KINDS else repr(typestr)
        if order == ">" and size > 1:
            raise Refusal("is not in this machine's byte order")
        if interface.get("mask") is not None:
            raise Refusal("has a mask, which a kernel would ignore")
        strides = interface.get("strides")
        strides = [] if strides is None else _in_elements(shape, strides, size or 1)
        device = CURRENT_DEVICE if 0 in shape else _runtime.find_device(address)
        view = _view(
            address, "bool" if kind == "b" else dtype, shape, strides, bool(read_only), device
        )
        own = _interface_stream(interface)
    except (AttributeError, LookupError, LaunchError, TypeError, ValueError) as error:
        raise Refusal(f"has an invalid __cuda_array_interface__: {error}") from error
    if own is not None and stream is not None and own != stream:
        _runtime.order_streams(device, own, stream)
    return view


def current_stream(value: Any) -> int | None:
    """The stream on which the framework of `value` would work on it, if that is known."""
    if _is_tensor(value):
        if not value.is_cuda:
            return None
        return int(sys.modules["torch"].cuda.current_stream(value.device).cuda_stream)
    if _derives(type(value), "cupy", "ndarray"):
        return int(sys.modules["cupy"].cuda.get_current_stream(value.device.id).ptr)
    try:
        return _interface_stream(getattr(value, "__cuda_array_interface__", {}))
    except (AttributeError, LaunchError):
        # `for_device` refuses it by name.
        return None


class TorchMemory:
    """Memory from PyTorch's allocator, which reuses it only for later work on `stream`."""

    address = 0

    def __init__(self, size: int, device: int, stream: int) -> None:
        self._cuda = sys.modules["torch"].cuda
        self.address = self._cuda.caching_allocator_alloc(size, device, stream)

    def __del__(self) -> None:
        if self.address:
            self._cuda.caching_allocator_delete(self.address)


def stream_handle(stream: Any) -> int:
    """The CUstream of a framework's stream object, or of a plain handle."""
    # The names that PyTorch and CuPy give it.
    handle = getattr(stream, "cuda_stream", None)
    if handle is None and hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    if handle is None:
        handle = getattr(stream, "ptr", stream)
    return integer_option("stream", handle, 0, 64)
