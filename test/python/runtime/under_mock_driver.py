"""Launches from Python. test_device_call.py runs these in a process that has the mock libcuda."""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import handwritten
import ml_dtypes
import numpy as np
import pytest
from mock_cuda import (
    DeviceArray,
    ExchangeArray,
    InterfaceArray,
    allocate,
    capture,
    framework,
    new_context,
    primary_context,
    take_log,
)

import gpuc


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


@pytest.fixture
def current_streams():
    framework.current_streams[:] = 50, 51
    yield
    framework.current_streams[:] = 0, 0


@pytest.mark.usefixtures("current_streams")
def test_the_c_interface_gives_arrays_and_the_current_stream(module):
    for device in (0, 1):
        x, y = ones(ExchangeArray, device=device), ones(ExchangeArray, device=device)
        module["axpy"](2, x, y)
        assert f"stream={50 + device}\n" in take_log()
        assert (y.array == 3).all() and y.streams == [] and framework.alive == 0
    module["axpy"](2, x, y, stream=66)
    assert "stream=66\n" in take_log()
    assert y.streams == [66], "only the protocol makes one stream wait for another"
    with pytest.raises(gpuc.LaunchError, match="argument 'y' is read-only"):
        module["axpy"](2, ones(), ones(ExchangeArray, read_only=True))
    assert framework.alive == 0


def test_a_warm_launch_runs_no_python(module):
    function, x, y, calls = module["axpy"], ones(ExchangeArray), ones(ExchangeArray), []
    function(2, x, y)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    function(2.0, x, y, stream=0, sm_limit=2)
    sys.setprofile(None)
    assert calls == [] and (y.array == 5).all()


@pytest.mark.usefixtures("current_streams")
def test_the_c_interface_of_pytorch_gives_scratch_memory(count, monkeypatch):
    class Tensor(ExchangeArray):
        is_cuda, negated = True, False

        def is_neg(self):
            return self.negated

    class OutOfMemoryError(RuntimeError):
        pass

    def refuse(*_):
        raise OutOfMemoryError

    stream = SimpleNamespace(cuda_stream=50)
    cuda = SimpleNamespace(caching_allocator_alloc=refuse, current_stream=lambda _: stream)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=cuda))
    x, before = ones(Tensor), framework.allocations
    take_log()
    count(x)
    assert "cuMemAllocAsync" not in take_log() and (x.array == 1).all()
    assert (framework.allocations, framework.alive) == (before + 1, 0)
    with monkeypatch.context() as patch:
        patch.setenv("GPUC_MOCK_CUDA_FAIL", "cuMemAlloc:2")
        with pytest.raises(OutOfMemoryError):
            count(x)
    x.negated = True
    with pytest.raises(gpuc.LaunchError, match="argument 'x' is negated lazily"):
        count(x)


def test_cuda_array_interface(module):
    x = InterfaceArray(np.arange(400, dtype=np.float32), device=1, stream=7)
    x.array = x.array[::-2]
    y = ones(InterfaceArray, device=1, stream=8)
    take_log()
    module["axpy"](2, x, y)
    calls = [line.split() for line in take_log().splitlines() if "stream=" in line]
    assert [(call[0], call[-1]) for call in calls] == [
        ("cuEventRecord", "stream=8"),
        ("cuStreamWaitEvent", "stream=7"),
        ("cuLaunchKernelEx", "stream=7"),
    ]
    np.testing.assert_array_equal(y.array, 1 + 2 * x.array)

    module["axpy"](2, ones(InterfaceArray, stream=1), ones(InterfaceArray, stream=None))
    log = take_log()
    assert "stream=0\n" in log and "cuEvent" not in log
    empty = InterfaceArray(np.ones(0, np.float32), data=(0, False))
    module["axpy"](2, empty, DeviceArray(np.ones(0, np.float32), device=1))


def test_refusals_of_the_cuda_array_interface(module):
    host, read_only = np.ones(200, np.float32), ones(InterfaceArray)
    read_only.array.flags.writeable = False
    for y, message in [
        (read_only, "is read-only"),
        (ones(InterfaceArray, device=1), "is on device 1"),
        (ones(InterfaceArray, typestr="<c8"), "has dtype '<c8'"),
        (ones(InterfaceArray, typestr="<i4"), "has element type i32"),
        (ones(InterfaceArray, typestr=">f4"), "is not in this machine's byte order"),
        (ones(InterfaceArray, strides=(6,)), "has byte strides"),
        (ones(InterfaceArray, mask=host), "has a mask"),
        (ones(InterfaceArray, shape=(10, 20)), "has rank 2"),
        (ones(InterfaceArray, strides=(4, 4)), "has an invalid"),
        (ones(InterfaceArray, stream="7"), "has an invalid"),
        (ones(InterfaceArray, data=(host.ctypes.data, False)), "has an invalid.*cannot find"),
        (SimpleNamespace(__cuda_array_interface__={}), "has an invalid"),
        (SimpleNamespace(__cuda_array_interface__=3), "has an invalid"),
    ]:
        with pytest.raises(gpuc.LaunchError, match=f"argument 'y' {message}"):
            module["axpy"](1, ones(), y)


def test_cupy_has_a_current_stream_and_jax_is_read_only(module, monkeypatch):
    class CupyArray(DeviceArray):
        __module__ = "cupy._core.core"

        def __dlpack_device__(self):
            return 2, self.device.id

    class JaxArray(LegacyArray):
        __module__ = "jaxlib._jax"

    cuda = SimpleNamespace(get_current_stream={0: SimpleNamespace(ptr=33)}.get)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CupyArray, cuda=cuda))
    x, y = ones(JaxArray), ones(CupyArray)
    y.device = SimpleNamespace(id=0)
    module["axpy"](1, x, y)
    assert "stream=33\n" in take_log() and x.streams == [33] and (y.array == 2).all()
    with pytest.raises(gpuc.LaunchError, match="argument 'y' is read-only"):
        module["axpy"](1, y, x)


def test_arguments_by_name(module):
    axpy, y = module["axpy"], ones()
    axpy(np.float32(2), y=y, x=ones())
    assert (y.array == 3).all()
    for call, message in [
        (lambda: axpy(1, ones()), "takes 3 arguments, but 'y' is missing"),
        (lambda: axpy(1, y, y, y), "takes 3 arguments, but got 4"),
        (lambda: axpy(1, ones(), y, y=y), "argument 'y' is given twice"),
        (lambda: axpy(1, ones(), y, sm_limit=0), "sm_limit must be"),
        (lambda: axpy(2**70, ones(), y), "does not fit in 64 bits"),
    ]:
        with pytest.raises(gpuc.LaunchError, match=message):
            call()
    with pytest.raises(TypeError, match="unexpected keyword argument 'grid'"):
        axpy(1, ones(), y, grid=1)


def test_a_first_call_can_be_captured_with_its_scratch_memory(count):
    x = DeviceArray(np.arange(9, dtype=np.float32))
    # In a context of its own the cubin is not loaded yet.
    with new_context(), capture(9) as replay:
        take_log()
        count(x, stream=9)
        assert "cuModuleLoadData" in take_log()
    for value in (2, 5):
        x.array[:] = value
        replay()
        assert (x.array == value).all(), "the graph zeroes the scratch memory each time"


def test_a_captured_call_runs_only_when_it_is_replayed(module):
    x, y = ones(), ones()
    with capture(9) as replay:
        module["axpy"](2, x, y, stream=9)
    assert (y.array == 1).all()
    replay()
    replay()
    assert (y.array == 5).all()


def test_threads_on_two_devices(module):
    def work(device):
        x, y = ones(ExchangeArray, device=device), ones(device=device)
        with primary_context(1 - device):
            for _ in range(10):
                module["axpy"](1, x, y)
        return (y.array == 11).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [0, 1] * 4))
