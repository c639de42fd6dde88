"""Accesses to arrays, host code, and what a kernel is specialised on."""

from typing import Annotated

import numpy as np
import pytest
from calling import run
from ml_dtypes import bfloat16

import gpuc
import gpuc.language as gl

X = np.arange(5 * 6 * 7, dtype=np.int32).reshape(5, 6, 7) + 1
ROWS = np.array([3, 0, 4], np.uint8)
ACCESSES = [
    lambda x, r, i: x[i, 2:5, 1:7],
    lambda x, r, i: x[i : i + 3, i, 1:7],
    lambda x, r, i: x[2 * i : 2 * (i + 1), 1:3, i * i],
    lambda x, r, i: x[None, i * i : i * i + 2, None, 0, :2],
    lambda x, r, i: x[i, i + 1, 3],
    lambda x, r, i: x[r, 1:3, 2:6],
    lambda x, r, i: x[r, i, r],
    lambda x, r, i: x[r[:, None], r, 2:6],
    lambda x, r, i: x[i : i + 2, r, 0:3],
    lambda x, r, i: x[i, 1:5, r],
]


class Places:
    """Hands back its subscript."""

    def __getitem__(self, index):
        return index


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize("mask", [None, "scalar", "first", "last"])
def test_subscripts_pick_what_numpy_picks(access, mask):
    index = access(Places(), ROWS, 1)
    expected = X[index]
    if access is ACCESSES[-1]:
        # NumPy moves the dimensions of index arrays to the front if a slice separates them.
        expected = expected.T
    shape = expected.shape
    if not shape and mask in ("first", "last"):
        mask = "scalar"

    def mask_of(xp, i):
        if mask == "first":
            return (xp.arange(shape[0]) != i).reshape(-1, *[1] * (len(shape) - 1))
        return xp.arange(shape[-1]) != i if mask == "last" else i == 1

    @gpuc.kernel
    def kernel(x, rows, i, loaded, stored):
        gl.static(loaded.shape)
        for _ in gl.grid(1):
            index, chosen = access(Places(), rows[:3], i), mask_of(gl, i) if mask else None
            tile = x.at[index].load(pad=-1, mask=chosen)
            loaded[...] = tile
            stored.at[index].store(abs(tile), mask=chosen)

    loaded, stored = np.zeros(shape, np.int32), np.zeros_like(X)
    run(kernel, X, ROWS, 1, loaded, stored, emulate=mask in (None, "last"))
    expected = np.where(mask_of(np, 1), expected, -1) if mask else expected
    np.testing.assert_array_equal(loaded, expected)
    np.testing.assert_array_equal(stored, np.where(np.isin(X, expected), X, 0))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_view_has_its_own_bounds(order):
    @gpuc.kernel
    def kernel(x, start, stop, out):
        for h in gl.grid(x.shape[0]):
            own = x.at[h, start:stop].view().at[:, 1::2].view()
            out.at[h, :, 1:].view()[:4, :4] = own[-1:3, :4] + own.shape[0] * 1000

    x = np.ascontiguousarray(X.transpose(order)).transpose(np.argsort(order))
    out = np.zeros((5, 4, 5), np.int32)
    kernel.emulate(x, 2, 4, out)
    expected = np.pad(X[:, 2:4, 1::2], ((0, 0), (1, 1), (0, 1))) + 2000
    np.testing.assert_array_equal(out, np.pad(expected, ((0, 0), (0, 0), (1, 0))))
    with pytest.raises(gpuc.emulator.AccessError, match=r"test_arrays\.py"):
        kernel.interpret(x, 2, 9, out)


@pytest.mark.parametrize(("heads", "h"), [(6, 5), (6, 6), (6, -1), (0, 0)])
def test_a_position_between_slices_may_be_outside(heads, h):
    @gpuc.kernel
    def kernel(x, h, loaded):
        for _ in gl.grid(1):
            loaded[:4, :8] = x.at[2:6, h, :8].load(pad=-1)
            x[2:6, h, :8] = 0

    x, loaded = X[:, :heads].copy(), np.zeros((4, 8), np.int32)
    run(kernel, x, h, loaded)
    expected, rest = np.full((4, 8), -1), X[:, :heads].copy()
    if 0 <= h < heads:
        expected[:3, :7], rest[2:, h] = X[2:, h], 0
    np.testing.assert_array_equal(loaded, expected)
    np.testing.assert_array_equal(x, rest)


def test_a_position_between_slices_goes_straight_to_the_tensor_cores():
    @gpuc.kernel
    def kernel(a, b, c):
        for n, h in gl.grid(a.shape[0], a.shape[2]):
            acc = 0
            for p in range(0, a.shape[3], 64):
                acc += a[n, :128, h, p : p + 64] @ b[n, :128, h, p : p + 64].T
            c[n, :128, h, :128] = acc

    a, b = np.random.default_rng(0).integers(-2, 3, (2, 2, 72, 2, 72)).astype(bfloat16)
    c = np.zeros_like(a)
    run(kernel, a, b, c)
    np.testing.assert_array_equal(c, np.einsum("nihk,njhk->nihj", a.astype(float), b.astype(float)))
    fast = kernel.specialize(a, b, c).ptx.split(".entry")[1]
    assert "wgmma" in fast and "ld.shared" not in fast and "ld.global" not in fast


def test_a_slice_may_read_its_start_twice():
    @gpuc.kernel
    def follow(x, starts, out):
        for i in gl.grid(len(out)):
            out[i, 0, :4] = x[starts[i] : starts[i] + 4]
            first = starts[i]
            if first > 0:
                starts[i] = 9
            out[i, 1, :4] = x[starts[i] + 1 : starts[i] + 5] - first

    x, out = np.arange(20, dtype=np.int32), np.zeros((2, 2, 4), np.int32)
    follow.emulate(x, np.array([0, 3]), out)
    np.testing.assert_array_equal(out, np.array([[0, 1], [3, 7]])[..., None] + np.arange(4))


def test_atomics():
    @gpuc.kernel
    def kernel(bins, counts, largest, flag, winners):
        for i in gl.grid(range(0, bins.shape[0], 32)):
            own = bins[i : i + 32]
            counts.at[own].atomic("add", 1, mask=i + gl.arange(32) < bins.shape[0])
            largest.at[0].atomic("max", own.max().astype(gl.uint32) << 29, scope="system")
            if flag.at[0].atomic("exchange", 1, compare=0, order="acq_rel") == 0:
                winners.at[0].atomic("add", 1)

    bins = np.random.default_rng(0).integers(0, 7, 100, np.int32)
    counts, flag, winners = (np.zeros(n, np.int32) for n in (7, 1, 1))
    largest = np.ones(1, np.uint32)
    run(kernel, bins, counts, largest, flag, winners)
    assert (counts == np.bincount(bins)).all()
    assert (largest[0], flag[0], winners[0]) == (6 << 29, 1, 1)
    lines = kernel.source(bins, counts, largest, flag, winners).splitlines()
    assert [" = tile.atomic" in line for line in lines if "tile.atomic" in line] == [0, 0, 1, 0]


@gpuc.kernel
def total(x, out, parts):
    """Sums a short vector in one launch, and a long one in two."""
    if x.shape[0] == 0:
        return
    if x.shape[0] <= 64:
        for _ in gl.grid(1):
            out[0] = x[:64].sum()
    else:
        assert parts > 0, "a long vector needs parts"
        length = gl.cdiv(x.shape[0], parts)
        sums = gl.scratch(parts, x.dtype, zeroed=True)
        for part, j in gl.grid(parts, range(0, length, 64)):
            at = part * length + j
            sums.at[part].atomic(
                "add", x.at[at : at + 64].load(mask=j + gl.arange(64) < length).sum()
            )
        for _ in gl.grid(1):
            out[0] = sums[:16].sum()
    for _ in gl.grid(1):
        out[0] += 1


@pytest.mark.parametrize(("n", "parts", "expected"), [(0, 0, -1), (10, 0, 46), (500, 3, 124751)])
def test_a_branch_on_the_host_chooses_among_grids(n, parts, expected):
    out = np.full(1, -1, np.int32)
    run(total, np.arange(n, dtype=np.int32), out, parts)
    assert out[0] == expected


def test_an_assertion_on_the_host_refuses_the_call():
    with pytest.raises(
        gpuc.LaunchError, match=r"test_arrays\.py:\d+:9: error: a long vector needs"
    ):
        total.emulate(np.arange(99, dtype=np.int32), np.zeros(1, np.int32), 0)


def test_a_grid_may_depend_on_device_data_and_count_down():
    @gpuc.kernel
    def kernel(count, out):
        for i in gl.grid(range(count[0], 0, -2)):
            if i == 3:
                continue
            out[i] = i

    out = np.zeros(9, np.int32)
    run(kernel, np.array([7], np.int32), out)
    assert out.tolist() == [0, 1, 0, 0, 0, 5, 0, 7, 0]


@gpuc.kernel
def double(x, y, *, in_place=False):
    if in_place:
        gl.may_alias(x, y)
    for i in gl.grid(range(0, len(x), 8)):
        y[i : i + 8] = 2 * x[i : i + 8]


def test_arguments_overlap_only_if_the_kernel_says_so():
    x = np.arange(20, dtype=np.float32)
    with pytest.raises(gpuc.LaunchError, match="overlap"):
        double.emulate(x, x)
    double.emulate(x, x, in_place=True)
    assert (x == 2 * np.arange(20)).all()


def test_a_kernel_may_call_others():
    @gpuc.kernel
    def quadruple(x, y):
        between = gl.scratch(x.shape, x.dtype)
        double(x, between)
        double(between, y)

    x, y = np.arange(20, dtype=np.float32), np.zeros(20, np.float32)
    run(quadruple, x, y)
    assert (y == 4 * x).all()


def test_sizes_matter_only_if_asked_for():
    @gpuc.kernel
    def sized(x):
        for _ in gl.grid(1):
            x[0, : gl.static(x.shape[-1])] = 1

    x = np.zeros(4096, np.float32)
    x = x[-x.ctypes.data % 16 // 4 :]
    assert double.source(x[:8], x[:8]) == double.source(x[:999], x[:999])
    assert "tile.align = 16" in double.source(x, x)
    assert "tile.align" not in double.source(x[1:], x[1:])
    assert "strided<[?]>" in double.source(x[::2], x)
    assert "memref<?x12xf32>" in sized.source(x[:24].reshape(2, 12))
    assert "memref<?x8xf32, strided<[1, ?]>>" in sized.source(x[:24].reshape(8, 3).T)


def test_annotations_give_scalars_their_types():
    @gpuc.kernel
    def kernel(out, a: "float", b: Annotated[float, gl.float64], c: Annotated[int, gl.uint8], d, é):
        dtypes = [x.dtype for x in (a, b, c, d, é)]
        assert dtypes == [gl.float32, gl.float64, gl.uint8, gl.float32, gl.bool_]
        for _ in gl.grid(1):
            out[0] = a + b + c + d + é

    out = np.zeros(1)
    run(kernel, out, 1, 2**-40, 200, np.float64(0.5), True)
    assert out[0] == 202.5 + 2**-40


def test_pins_and_flags_reach_the_compiler():
    @gpuc.kernel
    def kernel(a, b, c):
        for _ in gl.grid(1, split=(2, 1), overlap="serial", pairs=False, separate=True):
            acc = 0
            for p in range(0, a.shape[1], 64):
                acc += a.at[:128, p : p + 64].load(depth=3) @ b[p : p + 64, :128]
            with gl.role(0), gl.fastmath("afn"):
                c[:128, :128] = gl.sqrt(acc)

    a, b = np.ones((128, 256), bfloat16), np.ones((256, 128), bfloat16)
    c = np.zeros((128, 128), np.float32)
    source = kernel.source(a, b, c)
    for text in (
        "split = [2, 1]",
        'overlap = "serial"',
        "pairs = false",
        "tile.separate",
        "depth = 3",
        "<afn> {tile.role = 0}",
    ):
        assert text in source
    run(kernel, a, b, c)
    assert (c == 16).all()


def test_printing_and_asserting(capfd):
    @gpuc.kernel
    def kernel(x):
        print("compiling for", x.dtype, gl.target())
        for i in gl.grid(1):
            tile = x[:2]
            print(f'row "{i}" of {tile.shape}:', tile, 1.5)
            assert tile < 250, "too large"
            if tile[0] == 0:
                assert False  # noqa: B011, PT015

    kernel.interpret(np.array([7, 200], np.uint8), target="sm_90a")
    assert capfd.readouterr().out.splitlines() == [
        "compiling for uint8 sm_90a",
        '[0] row "0" of (2,): 7 1.5',
        '[1] row "0" of (2,): 200 1.5',
    ]
    for values, message in (([7, 255], "too large"), ([0, 1], "assertion failed: False")):
        with pytest.raises(gpuc.emulator.TrapError, match=message):
            kernel.interpret(np.array(values, np.uint8))
