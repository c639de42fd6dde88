"""Launches from Python. test_device_call.py runs these in a process that has the mock libcuda."""

import ctypes
import os
import sys
from types import SimpleNamespace

import handwritten
import ml_dtypes
import numpy as np
import pytest

import gpuc

cuda = ctypes.CDLL(os.environ["GPUC_LIBCUDA"])
cuda.mockCudaTakeLog.restype = ctypes.c_char_p
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def take_log():
    return cuda.mockCudaTakeLog().decode()


def allocate(size):
    context, address = ctypes.c_void_p(), ctypes.c_void_p()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxPushCurrent_v2(context) == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0
    assert cuda.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
    return (ctypes.c_char * size).from_address(address.value)


class DeviceArray:
    """An array in the mock's memory. It exports NumPy's capsule, relabelled as CUDA's."""

    def __init__(self, values, device=0):
        self.array = np.ndarray(values.shape, values.dtype, allocate(values.nbytes + 1))
        self.array[...] = values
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


class LegacyArray(DeviceArray):
    def __dlpack__(self, stream):
        return super().__dlpack__(stream=stream)


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return gpuc.load(handwritten.save(tmp_path_factory.mktemp("module")))


def ones(kind=DeviceArray, **options):
    return kind(np.ones(200, np.float32), **options)


@pytest.mark.parametrize("kind", [DeviceArray, LegacyArray])
def test_launch(module, kind):
    x, y = kind(np.arange(400, dtype=np.float32)), ones(kind)
    x.array = x.array[::-2]
    references = sys.getrefcount(y.array)
    take_log()
    module["axpy"](2, x, y, sm_limit=3)
    log = take_log()
    assert "axpy grid=3,1,1 block=32,1,1 cluster=1,1,1 shared=0 stream=0\n" in log
    assert "Synchronize" not in log and "cuMem" not in log
    remaining = sys.getrefcount(y.array)
    assert remaining == references, "the capsule was not released"
    assert y.streams == [1], "DLPack's name for the legacy default stream"
    np.testing.assert_array_equal(y.array, 1 + 2 * x.array)


def test_tensor_map_and_large_shared_memory(module):
    a = DeviceArray(np.arange(60, dtype=np.float32).reshape(5, 12))
    out = DeviceArray(np.zeros((4, 8), np.float32))
    module["corner"](a, out)
    np.testing.assert_array_equal(out.array, a.array[:4, :8])


@pytest.mark.parametrize(
    "stream",
    [
        77,
        SimpleNamespace(cuda_stream=77),
        SimpleNamespace(ptr=77),
        SimpleNamespace(__cuda_stream__=lambda: (0, 77)),
    ],
)
def test_streams(module, stream):
    x = ones()
    module["axpy"](1, x, ones(), stream=stream)
    assert "stream=77\n" in take_log()
    assert x.streams == [77]


def test_tensors_use_the_current_stream_of_pytorch(module, monkeypatch):
    class Tensor(DeviceArray):
        is_cuda = True

        def is_neg(self):
            return False

        def detach(self):
            return self

    streams = {1: SimpleNamespace(cuda_stream=55)}
    dlpack = SimpleNamespace(to_dlpack=lambda tensor: tensor.__dlpack__(stream="unordered"))
    torch = SimpleNamespace(Tensor=Tensor, utils=SimpleNamespace(dlpack=dlpack))
    torch.cuda = SimpleNamespace(current_stream=streams.get)
    monkeypatch.setitem(sys.modules, "torch", torch)

    other, tensor = ones(device=1), ones(Tensor, device=1)
    module["axpy"](1, other, tensor)
    assert "stream=55\n" in take_log()
    module["axpy"](1, other, tensor, stream=66)
    assert "stream=66\n" in take_log()
    assert (other.streams, tensor.streams) == ([55, 66], ["unordered", 66])
    assert (tensor.array == 3).all()


def test_refusals(module):
    read_only = ones()
    read_only.array.flags.writeable = False
    legacy_read_only = ones(LegacyArray)
    legacy_read_only.array.flags.writeable = False
    take_log()
    for y, message in [
        (np.ones(200, np.float32), "is not on a CUDA device"),
        (ones(device=1), "is on device 1"),
        (read_only, "is read-only"),
        (legacy_read_only, "cannot be exported"),
        (DeviceArray(np.ones(200, np.uint32)), "has element type i32"),
        (DeviceArray(np.ones(200, np.complex64)), "has a type that gpuc does not support"),
        (None, "is a NoneType"),
    ]:
        with pytest.raises(gpuc.LaunchError, match=f"argument 'y' {message}"):
            module["axpy"](1, ones(), y)
    with pytest.raises(gpuc.LaunchError, match="stream must be"):
        module["axpy"](1, ones(), ones(), stream="default")
    assert "cuLaunch" not in take_log()


def test_driver_error(module, monkeypatch):
    monkeypatch.setenv("GPUC_MOCK_CUDA_FAIL", "cuLaunchKernelEx:400")
    with pytest.raises(gpuc.LaunchError, match=r"cannot launch 'axpy'.*CUDA_ERROR_INVALID_HANDLE"):
        module["axpy"](1, ones(), ones())


def test_compiled_gemm(examples, tmp_path, monkeypatch):
    gpuc.compile(examples / "gemm.mlir").save(tmp_path / "gemm.cubin")
    monkeypatch.setenv("GPUC_MOCK_CUDA_MODULES", str(tmp_path))
    random = np.random.default_rng(0)
    a, b, c = (
        DeviceArray(random.integers(-1, 2, shape).astype(ml_dtypes.bfloat16))
        for shape in [(130, 72), (72, 40), (130, 40)]
    )
    gpuc.load(tmp_path / "gemm.cubin")["gemm"](a, b, c)
    np.testing.assert_array_equal(c.array.astype(int), a.array.astype(int) @ b.array.astype(int))


@pytest.fixture
def count(tmp_path, monkeypatch):
    """Adds its argument to zeroed scratch memory, and then copies that back."""
    gpuc.compile("""
        func.func @count(%x: memref<?xf32>) {
          %c0 = arith.constant 0 : index
          %n = memref.dim %x, %c0 : memref<?xf32>
          %sums = memref.alloc(%n) {tile.zeroed} : memref<?xf32>
          scf.forall (%i) in (%n) {
            %v = tile.load %x[%i] : memref<?xf32> -> f32
            %old = tile.atomic add %v, %sums[%i] : f32, memref<?xf32>[index] -> f32
            %new = tile.atomic add %v, %sums[%i] : f32, memref<?xf32>[index] -> f32
            tile.store %new, %x[%i] : f32 -> memref<?xf32>
          }
          return
        }""").save(tmp_path / "count.cubin")
    monkeypatch.setenv("GPUC_MOCK_CUDA_MODULES", str(tmp_path))
    return gpuc.load(tmp_path / "count.cubin")["count"]


def test_scratch_memory_is_ordered_by_the_stream(count):
    for stream, size in [(5, 3), (6, 70), (5, 3)]:
        x = DeviceArray(np.ones(size, np.float32))
        take_log()
        count(x, stream=stream)
        calls = [line for line in take_log().splitlines() if f"stream={stream}" in line]
        names = ["cuMemAllocAsync", "cuMemsetD8Async", "cuLaunchKernelEx", "cuMemFreeAsync"]
        assert [line.split()[0] for line in calls] == names
        assert calls[0].endswith(f"bytes={count.workspace_size(x)}") and (x.array == 1).all()


def test_scratch_memory_is_freed_after_a_failure(count, monkeypatch):
    monkeypatch.setenv("GPUC_MOCK_CUDA_FAIL", "cuLaunchKernelEx:400")
    with pytest.raises(gpuc.LaunchError, match="cannot launch"):
        count(ones())
    assert "cuMemFreeAsync" in take_log()


def test_workspace(count):
    x, workspace = ones(), DeviceArray(np.full(1024, 0xFF, np.uint8))
    assert count.workspace_size(x) == 1024
    take_log()
    count(x, workspace=workspace)
    assert "cuMemAlloc" not in take_log() and (x.array == 1).all()

    whole = workspace.array
    for array, message in [
        (whole[:1000], "has 1000 bytes, but this call needs 1024"),
        (whole[16:], "must be aligned to 256 bytes"),
        (whole[::2], "must be a writable, contiguous"),
        (whole.view(np.float32), "array of bytes"),
        (x.array.view(np.uint8), "argument 'x' overlaps the workspace"),
    ]:
        workspace.array = array
        with pytest.raises(gpuc.LaunchError, match=message):
            count(x, workspace=workspace)
    with pytest.raises(gpuc.LaunchError, match="on the device of the arguments"):
        count(x, workspace=DeviceArray(whole, device=1))


def test_tensors_get_scratch_memory_from_pytorch(count, monkeypatch):
    class Tensor(DeviceArray):
        is_cuda = True

        def is_neg(self):
            return False

    memory, calls = ctypes.addressof(allocate(1024)), []
    torch = SimpleNamespace(Tensor=Tensor, utils=SimpleNamespace())
    torch.utils.dlpack = SimpleNamespace(to_dlpack=lambda tensor: tensor.__dlpack__(stream=None))
    torch.cuda = SimpleNamespace(
        current_stream=lambda _: SimpleNamespace(cuda_stream=55),
        caching_allocator_alloc=lambda *arguments: calls.append(arguments) or memory,
        caching_allocator_delete=calls.append,
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    x = ones(Tensor)
    take_log()
    count(x)
    assert calls == [(1024, 0, 55), memory]
    assert "cuMemAlloc" not in take_log() and (x.array == 1).all()
