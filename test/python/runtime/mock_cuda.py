"""The mock libcuda that $GPUC_LIBCUDA names, and arrays in its memory for each protocol."""

import ctypes
import os
import struct
from contextlib import contextmanager

import ml_dtypes
import numpy as np

cuda = ctypes.CDLL(os.environ["GPUC_LIBCUDA"])
cuda.mockCudaTakeLog.restype = ctypes.c_char_p
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


class _State(ctypes.Structure):
    _fields_ = [
        ("current_streams", ctypes.c_uint64 * 2),
        ("alive", ctypes.c_int64),
        ("allocations", ctypes.c_int64),
        ("inner", ctypes.c_void_p),
    ]


# See MockArrays.cpp.
framework = _State.in_dll(cuda, "mockArraysState")
EXCHANGE_NAME = b"dlpack_exchange_api"
EXCHANGE = new_capsule(ctypes.addressof(_State.in_dll(cuda, "mockArraysApi")), EXCHANGE_NAME, None)


def take_log():
    return cuda.mockCudaTakeLog().decode()


@contextmanager
def primary_context(device=0):
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    assert cuda.cuCtxPushCurrent_v2(context) == 0
    try:
        yield
    finally:
        assert cuda.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0


@contextmanager
def new_context():
    context = ctypes.c_void_p()
    assert cuda.cuCtxCreate_v4(ctypes.byref(context), None, 0, 0) == 0
    try:
        yield
    finally:
        assert cuda.cuCtxDestroy_v2(context) == 0


def allocate(size, device=0):
    address = ctypes.c_void_p()
    with primary_context(device):
        assert cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0
    return (ctypes.c_char * size).from_address(address.value)


def upload(values, device=0):
    array = np.ndarray(values.shape, values.dtype, allocate(values.nbytes + 1, device))
    array[...] = values
    return array


@contextmanager
def capture(stream):
    """Yields a function that replays what the stream was given meanwhile."""
    graph, handle = ctypes.c_void_p(), ctypes.c_void_p(stream)
    assert cuda.cuStreamBeginCapture_v2(handle, 0) == 0
    try:
        yield lambda: cuda.cuGraphLaunch(graph, handle)
    finally:
        assert cuda.cuStreamEndCapture(handle, ctypes.byref(graph)) == 0


class DeviceArray:
    """It exports NumPy's capsule, relabelled as CUDA's."""

    def __init__(self, values, device=0):
        self.array = upload(values, device)
        self.device, self.streams = device, []

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream, max_version=None):
        self.streams.append(stream)
        is_bfloat = self.array.dtype == ml_dtypes.bfloat16
        array = self.array.view(np.int16) if is_bfloat else self.array
        capsule = array.__dlpack__(max_version=max_version)
        name, offset = (b"dltensor_versioned", 32) if max_version else (b"dltensor", 0)
        tensor = capsule_pointer(capsule, name) + offset
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.__dlpack_device__()
        if is_bfloat:
            ctypes.c_uint8.from_address(tensor + 20).value = 4
        return capsule


class ExchangeArray(bytearray, DeviceArray):
    """It has DLPack's C interface too, which shows `array` as it is at first."""

    __dlpack_c_exchange_api__ = EXCHANGE

    def __init__(self, values, device=0, read_only=False):
        DeviceArray.__init__(self, values, device)
        array = self.array
        self._sizes = np.array([array.shape, np.array(array.strides) // array.itemsize], np.int64)
        code = {"i": 0, "u": 1, "f": 2, "b": 6}.get(array.dtype.kind, 4)
        head = (array.ctypes.data, 2, device, array.ndim, code, 8 * array.itemsize, 1)
        lists = (self._sizes[0].ctypes.data, self._sizes[1].ctypes.data)
        self[:] = struct.pack("QiiiBBHQQQQ", *head, *lists, 0, read_only)


class InterfaceArray:
    """It has only `__cuda_array_interface__`, whose entries `changes` replaces."""

    def __init__(self, values, device=0, **changes):
        self.array, self.changes = upload(values, device), changes

    @property
    def __cuda_array_interface__(self):
        return {**self.array.__array_interface__, **self.changes}
