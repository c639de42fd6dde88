"""Graphs, streams and threads on each chip. test_device_call.py gives these the mock libcuda."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mock_cuda import DeviceArray, capture, new_context

import gpuc

SOURCE = """
!Array = memref<?xf32>
!Tile = tensor<64xf32>

func.func @add_one(%x: !Array) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : !Array
  scf.forall (%i) = (0) to (%n) step (64) {
    %ones = arith.constant dense<1.0> : !Tile
    %old = tile.load %x[%i] : !Array -> !Tile
    %new = arith.addf %old, %ones : !Tile
    tile.store %new, %x[%i] : !Tile -> !Array
  }
  return
}

// The scratch memory is live from a fill, through one launch, to another.
func.func @reverse(%x: !Array, %y: !Array) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : !Array
  %last = arith.subi %n, %c1 : index
  %copy = memref.alloc(%n) {tile.zeroed} : !Array
  scf.forall (%i) = (0) to (%n) step (64) {
    %tile = tile.load %x[%i] : !Array -> !Tile
    tile.atomic add %tile, %copy[%i] : !Tile, !Array[index]
  }
  scf.forall (%i) in (%n) {
    %from = arith.subi %last, %i : index
    %value = tile.load %copy[%from] : !Array -> f32
    tile.store %value, %y[%i] : f32 -> !Array
  }
  return
}"""


@pytest.fixture(params=[90, 100], ids=["sm_90a", "sm_100a"])
def build(request, tmp_path, monkeypatch):
    """Compiles for the chip that the mock then is, in a context that has not seen another."""
    monkeypatch.setenv("GPUC_MOCK_CUDA_CAPABILITY", str(request.param))
    monkeypatch.setenv("GPUC_MOCK_CUDA_MODULES", str(tmp_path))

    def build():
        module = gpuc.compile(SOURCE, f"sm_{request.param}a")
        module.save(tmp_path / "module.cubin")
        return module

    return build


def ramp(size, start=0):
    return DeviceArray(start + np.arange(size, dtype=np.float32))


def on_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def test_a_graph_that_is_replayed_three_times(build):
    add_one, x = build()["add_one"], DeviceArray(np.zeros(100, np.float32))
    with new_context():
        with capture(9) as replay:
            add_one(x, stream=9)
        assert [replay() for _ in range(3)] == [0] * 3
    assert (x.array == 3).all()


def test_scratch_memory_of_two_streams_at_once(build):
    reverse, together = build()["reverse"], threading.Barrier(2, timeout=60)
    assert len(reverse.launches) == 2

    def work(stream):
        results = []
        with new_context():
            for trip in range(20):
                x, y = ramp(20, 1000 * stream + trip), ramp(20)
                together.wait()
                reverse(x, y, stream=stream)
                results.append((y.array == x.array[::-1]).all())
        return results

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [5, 6])) == [[True] * 20] * 2


def test_scratch_memory_of_a_graph_outlasts_a_larger_call(build):
    reverse = build()["reverse"]
    x, y, large_x, large_y = ramp(9, 1), ramp(9), ramp(300, 50), ramp(300)
    with new_context():
        with capture(9) as replay:
            reverse(x, y, stream=9)
        reverse(large_x, large_y, stream=9)
        assert replay() == 0
    np.testing.assert_array_equal(y.array, x.array[::-1])
    np.testing.assert_array_equal(large_y.array, large_x.array[::-1])


def test_one_thread_compiles_and_another_launches(build):
    add_one, x = on_a_thread(build)["add_one"], ramp(100)
    with new_context():
        add_one(x)
    np.testing.assert_array_equal(x.array, 1 + np.arange(100))
