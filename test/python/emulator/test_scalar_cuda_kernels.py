"""CUDA kernels that need no asynchronous tensor unit give NumPy's answers."""

import math

import ml_dtypes
import numpy as np
import pytest
from foreign import BLACKWELL, HOPPER, aligned, compile_cuda
from numpy.testing import assert_allclose, assert_array_equal

from gpuc import emulator


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def launcher(ptx):
    return lambda entry, grid, block, *args: emulator.launch(ptx, entry, grid, block, args=args)


# nvcc has a different optimiser for Blackwell; -G has none, and keeps variables in memory.
@pytest.fixture(params=[(HOPPER,), (BLACKWELL,), (HOPPER, "-G")], ids=" ".join)
def control(request):
    return launcher(compile_cuda("control_flow.cu", *request.param))


@pytest.fixture(params=[HOPPER, BLACKWELL])
def collective(request):
    return launcher(compile_cuda("collectives.cu", request.param))


def test_divergent_loops(control):
    def steps(x):
        return 0 if x == 1 else 1 + steps(3 * x + 1 if x % 2 else x // 2)

    out = np.zeros(100, np.uint32)
    control("collatz", 3, 48, np.arange(1, 101, dtype=np.uint32), out, 100)
    assert out.tolist() == [*map(steps, range(1, 101))]


def test_switch(control, rng):
    def interpret(x, program):
        steps = enumerate(program)
        for i, code in steps:
            if code == 11:
                next(steps, None)
            x = [
                *(x + 12345, x * 69069, x ^ x >> 7, int(f"{x:032b}"[::-1], 2), x + x.bit_count()),
                *(x << 9 | x >> 23, x // 7, x + x % (i + 3), int.from_bytes(x.to_bytes(4)[::-1])),
                *(x + 32 - x.bit_length(), (x * x >> 32) + 1, x, ~x),
            ][code] % 2**32
        return x

    programs, out = rng.integers(0, 13, (64, 20), np.uint8), np.zeros(64, np.uint32)
    control("interpret", 1, 64, programs, 20, out)
    assert out.tolist() == [*map(interpret, range(64), programs.tolist())]


def test_local_arrays(control, rng):
    rows, lengths = rng.integers(-999, 999, (40, 24), np.int16), rng.integers(0, 25, 40, np.int32)
    expected = [[*sorted(row[:n]), *row[n:]] for row, n in zip(rows.tolist(), lengths, strict=True)]
    control("insertionSort", 1, 40, rows, lengths)
    assert rows.tolist() == expected


def test_recursion(control, rng):
    n, out = rng.integers(0, 9, 40, np.int32), np.zeros((40, 2), np.int32)
    control("recurse", 1, 40, n, out)
    fibonacci = np.array([0, 1, 1, 2, 3, 5, 8, 13, 21, 34])
    assert_array_equal(out.T, [fibonacci[n], 2 * fibonacci[n + 1] - 1])


def test_structs_by_value(control, rng):
    rows, out = rng.normal(size=(64, 9)).astype(np.float32), np.zeros(64)
    control("passStructs", 2, 32, rows, 9, out)
    kept = np.ma.masked_less_equal(rows.astype(np.float64), -0.5)
    assert_allclose(out, (kept.mean(1) + kept.max(1)).filled(0), atol=1e-14)


def test_indirect_and_virtual_calls(control, rng):
    sizes, out = rng.integers(1, 99, 64).astype(np.float32), np.zeros(64, np.float32)
    control("callIndirectly", 1, 64, sizes, out)
    i = np.arange(64)
    areas = np.where(i // 3 % 2, sizes * i / 2, sizes * sizes)
    assert_array_equal(out, np.choose(i % 3, [-areas, 2 * areas, areas + 1]) + i % 4 + 0.5)


def test_a_lock_that_lanes_of_one_warp_compete_for(control):
    lock, order, count = np.zeros(1, np.int32), np.zeros(120, np.int32), np.zeros(1, np.int32)
    control("spinLock", 3, 40, lock, order, count)
    assert sorted(order) == list(range(120))


def test_the_last_block_finishes_a_sum(control, rng):
    x, total = rng.integers(0, 999, 640, np.int32), np.zeros(1, np.int32)
    control("lastBlockSums", 10, 64, x, np.zeros(10, np.int32), total)
    assert total[0] == x.sum()


def test_128_bit_arithmetic(control, rng):
    def values(words):
        return [int.from_bytes(pair.tobytes(), "little") for pair in words]

    a, b, out = rng.integers(0, 2**64, (3, 128, 2), np.uint64)
    control("wideArithmetic", 1, 128, a, b, out)
    assert values(out) == [
        (x * y + x // (y >> i % 100 | 1) - (x << i)) % 2**128
        for i, (x, y) in enumerate(zip(values(a), values(b), strict=True))
    ]


def test_double_precision_math(control, rng):
    x, out = rng.normal(0, 3, 64), np.zeros((64, 14))
    control("doubleMath", 1, 64, x, out)
    expected = [np.sin(x * 1e9), np.cos(x), np.tan(x), np.exp(x), np.log(abs(x)), np.cbrt(x)]
    expected += [np.arctan(x), abs(x) ** x, np.fmod(x * 99, 3), abs(x) ** -0.5, np.sinh(x)]
    expected += [[*map(math.erf, x)], [*map(math.lgamma, abs(x))], np.hypot(x, 2)]
    assert_allclose(out.T, expected, rtol=1e-15, atol=2e-15)


def test_tiled_partitions(collective, rng):
    x = rng.integers(-99, 99, (16, 8), np.int32)
    scans, sums = np.zeros_like(x), np.zeros(16, np.float32)
    collective("tileScans", 2, 64, x, scans, sums)
    assert_array_equal(scans, x.cumsum(1))
    assert_array_equal(sums, x.sum(1))


def test_tiles_of_two_warps(collective, rng):
    x, scans = rng.integers(-99, 99, (2, 2, 64), np.int32)
    collective("twoWarpScans", 1, 128, x, scans)
    assert_array_equal(scans, x.cumsum(1))


def test_grid_synchronisation(collective):
    values = np.arange(7 * 64, dtype=np.int32)
    expected = np.roll(values, 3 * 64)
    collective("rotateAcrossGrid", 7, 64, values, 3)
    assert_array_equal(values, expected)


def test_coalesced_groups(collective, rng):
    x = rng.integers(-99, 99, 192, np.int32)
    out, count = np.zeros_like(x), np.zeros(1, np.int32)
    collective("compactPositive", 2, 96, x, out, count)
    assert sorted(out[: count[0]]) == sorted(x[x > 0])


def test_labeled_partitions(collective, rng):
    labels, x, sums = rng.integers(0, 5, (3, 32), np.int32)
    collective("sumByLabel", 1, 32, labels, x, sums)
    assert_array_equal(sums, np.bincount(labels, x)[labels])


def test_memcpy_async(collective, rng):
    x, out = rng.normal(size=(2, 3, 256)).astype(np.float32)
    collective("reverseAsync", 3, 96, x, out)
    assert_array_equal(out, x[:, ::-1])


def test_distributed_shared_memory(collective, rng):
    x, counts = rng.integers(0, 64, 512, np.int32), np.zeros(64, np.int32)
    collective("clusterHistogram", 8, 64, x, counts)
    assert_array_equal(counts, np.bincount(x))


def test_block_radix_sort(collective, rng):
    keys = rng.normal(size=(2, 512)).astype(np.float32)
    expected = np.sort(keys)
    collective("radixSort", 2, 128, keys)
    assert_array_equal(keys, expected)


def test_block_scan_and_reduce(collective, rng):
    x = rng.integers(-(2**40), 2**40, (2, 160))
    scans, sums = np.zeros_like(x), np.zeros(2)
    collective("scanAndSum", 2, 160, x, scans, sums)
    assert_array_equal(scans, x.cumsum(1) - x)
    assert_array_equal(sums, x.sum(1))


def aligned_copy(values, dtype):
    array = aligned(values.size * np.dtype(dtype).itemsize).view(dtype).reshape(values.shape)
    array[...] = values
    return array


@pytest.mark.parametrize(
    ("entry", "m", "n", "dtype", "sum_dtype"),
    [
        ("halfSquare", 16, 16, np.float16, np.float32),
        ("halfWide", 8, 32, np.float16, np.float16),
        ("bfloatTall", 32, 8, ml_dtypes.bfloat16, np.float32),
        ("tensorFloat", 16, 16, np.float32, np.float32),
        ("bytesWide", 8, 32, np.int8, np.int32),
        ("doubles", 8, 8, np.float64, np.float64),
    ],
)
def test_wmma(rng, entry, m, n, dtype, sum_dtype):
    a, b, c = (rng.integers(-4, 5, shape) for shape in [(32, 48), (64, 48), (32, 64)])
    sums = aligned_copy(c, sum_dtype)
    arguments = aligned_copy(a, dtype), aligned_copy(b, dtype), sums, 64, 48
    launcher(compile_cuda("warp_mma.cu"))(entry, (32 // m, 64 // n), 32, *arguments)
    assert_array_equal(sums, a @ b.T + c)


def test_wmma_with_transposed_layouts(rng):
    a, b = rng.integers(-4, 5, (2, 16, 16))
    d = aligned_copy(a, np.float32)
    arguments = aligned_copy(a, np.float16), aligned_copy(b, np.float16), d
    launcher(compile_cuda("warp_mma.cu"))("transposed", 1, 32, *arguments)
    assert_array_equal(d.T, a.T @ b + 1)
