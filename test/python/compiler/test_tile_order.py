"""The order of a grid's points, handing them out on demand, and loads that two CTAs share."""

import functools
import json

import numpy as np
import pytest
from kernels import Guarded, gemm, small_integers, wide

import gpuc
import gpuc.language as gl

MATRIX, STACK, RESULT = "memref<?x?xf16>", "memref<?x?x?xf16>", "memref<?x?x?xf32>"
TILE, ACC = "tensor<64x64xf16>", "tensor<64x64xf32>"


def batched(grid="sij", low="%c0", high="%k", prepare="", a_at="%s", b_at="%s", batches="%count"):
    """C[s] = A[a_at] B[b_at], over the part of K from `low` to `high`."""
    bounds = {"s": (batches, "1"), "i": ("%m", "64"), "j": ("%n", "64")}
    return f"""
    func.func @f(%a: {STACK}, %b: {STACK}, %c: {RESULT}, %lengths: memref<?xindex>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c64 = arith.constant 64 : index
      %count = memref.dim %c, %c0 : {RESULT}
      %m = memref.dim %c, %c1 : {RESULT}
      %n = memref.dim %c, %c2 : {RESULT}
      %k = memref.dim %a, %c2 : {STACK}
      %loaded = tile.load %lengths[%c0] : memref<?xindex> -> index
      scf.forall ({", ".join(f"%{d}" for d in grid)}) = (0, 0, 0)
          to ({", ".join(bounds[d][0] for d in grid)})
          step ({", ".join(bounds[d][1] for d in grid)}) {{
        {prepare}
        %zero = arith.constant dense<0.0> : {ACC}
        %sum = scf.for %p = {low} to {high} step %c64 iter_args(%acc = %zero) -> {ACC} {{
          %x = tile.load %a[{a_at}, %i, %p] : {STACK} -> {TILE}
          %y = tile.load %b[{b_at}, %p, %j] : {STACK} -> {TILE}
          %next = tile.mma %x, %y, %acc : {TILE}, {TILE} -> {ACC}
          scf.yield %next : {ACC}
        }}
        %old = tile.load %c[%s, %i, %j] : {RESULT} -> {ACC}
        %new = arith.addf %old, %sum : {ACC}
        tile.store %new, %c[%s, %i, %j] : {ACC} -> {RESULT}
      }}
      return
    }}"""


compile_once = functools.cache(gpuc.compile)


def report(source):
    return compile_once(source).report["kernels"][0]


def get_function(source):
    module = compile_once(source)
    for kernel in module.report["kernels"]:
        assert (kernel["spill_bytes"], kernel["ptxas_messages"]) == (0, [])
    (name,) = module
    return module[name]


def check(source, size, keep=lambda s, i, p: True, lengths=(0,), shared="", sm_counts=(1, 4)):
    """Adding to C shows a point that runs twice. Row tile `i` sums step `p` if `keep` says so."""
    count, m, n, k = size
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, (count, *shape), np.float16) for shape in [(m, k), (k, n)])
    s, i, p = np.indices(a.shape)
    left = wide(a[:1] if "a" in shared else a) * keep(s, i // 64 * 64, p // 64 * 64)
    for seed, sm_count in enumerate(sm_counts):
        c = Guarded((count, m, n), np.float32)
        c.array[...] = 1
        get_function(source).emulate(a, b, c.array, np.array(lengths), sm_count=sm_count, seed=seed)
        np.testing.assert_array_equal(c.result(), 1 + left @ wide(b[:1] if "b" in shared else b))


@pytest.mark.parametrize(
    ("grid", "order"),
    [
        ("sij", "bands of 16 along dimension 2, across 1"),
        ("ijs", "bands of 16 along dimension 1, across 0"),
        ("isj", "bands of 16 along dimension 2, across 0"),
    ],
)
def test_bands_lie_in_the_dimensions_that_share_loads(grid, order):
    assert report(batched(grid))["tile_order"] == order
    assert "tiles_handed_out" not in report(batched(grid))
    check(batched(grid), (2, 72, 18 * 64 - 8, 72))


def test_a_dimension_of_one_point_shares_nothing():
    source = batched("ijs", a_at="%c0", b_at="%c0", batches="1")
    assert report(source)["tile_order"] == "bands of 16 along dimension 1, across 0"


def test_a_weight_is_shared_along_the_batch():
    source = batched("isj", a_at="%s", b_at="%c0")
    assert "along dimension 2, across 1" in report(source)["tile_order"]
    check(source, (4, 136, 72, 136), shared="b")


LOWER = {"high": "%end", "prepare": "%end = arith.addi %i, %c64 : index"}


@pytest.mark.parametrize("k", [264, 131], ids=["fast", "general"])
def test_rows_that_grow_longer(k):
    source = batched(**LOWER)
    assert report(source)["tile_order"] == "longest first, down dimension 1"
    assert report(source)["tiles_handed_out"] == "on demand"
    check(source, (2, 264, 72, k), lambda s, i, p: p <= i, sm_counts=(1, 3, 3, 7, 132))


def test_rows_that_grow_shorter():
    source = batched("isj", low="%i")
    assert report(source)["tile_order"] == "longest first, up dimension 0"
    check(source, (3, 264, 72, 200), lambda s, i, p: p >= i)


def test_several_groups_of_long_rows():
    # 20 row tiles make groups of 20 batches, so the first group is a short one.
    check(batched(**LOWER), (23, 20 * 64, 8, 8), sm_counts=[5])


def test_a_window_that_slides_is_even_work():
    source = batched(low="%i", **LOWER)
    assert "tiles_handed_out" not in report(source)
    check(source, (1, 264, 128, 264), lambda s, i, p: p == i)


def test_lengths_from_memory():
    source = batched(
        high="%end", prepare="%end = tile.load %lengths[%s] : memref<?xindex> -> index"
    )
    assert report(source)["tiles_handed_out"] == "on demand"
    lengths = np.array([320, 0, 64, 0, 0, 192])
    check(source, (6, 72, 72, 320), lambda s, i, p: p < lengths[s], lengths, sm_counts=(1, 2, 5))


def test_lengths_from_memory_along_the_only_dimension_that_shares():
    prepare = """%row = arith.divui %i, %c64 : index
                 %end = tile.load %lengths[%row] : memref<?xindex> -> index"""
    source = batched(high="%end", prepare=prepare).replace("%i, %p]", "%i, %p_j]")
    source = source.replace("%x = ", "%p_j = arith.addi %p, %j : index\n %x = ")
    assert report(source)["tile_order"] == "down dimension 1"
    lengths = np.array([64, 0, 192])
    check(source, (3, 192, 64, 192), lambda s, i, p: p < lengths[i // 64], lengths)


@pytest.mark.parametrize("uneven", [{}, LOWER], ids=["even", "uneven"])
def test_a_grid_from_memory(uneven):
    source = batched(batches="%loaded", **uneven)
    assert ("tiles_handed_out" in report(source)) == bool(uneven)
    for count in (0, 2):

        def keep(s, i, p, count=count):
            return (s < count) & ((p <= i) | (not uneven))

        check(source, (3, 136, 72, 136), keep, [count], sm_counts=(2, 17))


def test_long_points_start_first():
    # Each point notes its turn. One SM runs them in order.
    turn = """%end = arith.addi %i, %c64 : index
              %one = arith.constant 1 : i64
              %turn = tile.atomic add %one, %turns[%c0] : i64, memref<?xi64>[index] -> i64
              %next_turn = arith.addi %turn, %one : i64
              %at = arith.index_cast %next_turn : i64 to index
              %row = arith.index_cast %i : index to i64
              tile.store %row, %turns[%at] : i64 -> memref<?xi64>"""
    source = batched(high="%end", prepare=turn).replace(") {", ", %turns: memref<?xi64>) {", 1)
    a, b = np.zeros((2, 192, 8), np.float16), np.zeros((2, 8, 8), np.float16)
    c, rows = np.zeros((2, 192, 8), np.float32), np.zeros(7, np.int64)
    get_function(source).emulate(a, b, c, np.zeros(1, np.int64), rows, sm_count=1)
    assert rows.tolist() == [6, 128, 128, 64, 64, 0, 0]


@pytest.fixture
def only_in_pairs(tmp_path):
    """Makes a function that has no variant but the one in clusters."""

    def make(source):
        compile_once(source).save(tmp_path / "f.cubin")
        manifest = json.loads((tmp_path / "f.json").read_text())
        variants = manifest["functions"][0]["launches"][0]["variants"]
        assert [variant["cluster"][0] for variant in variants] == [2, 1, 1]
        del variants[1:]
        (tmp_path / "f.json").write_text(json.dumps(manifest))
        return gpuc.load(tmp_path / "f.cubin")["gemm"]

    return make


def check_gemm(function, size, order="nn", **options):
    m, n, k = size
    rng = np.random.default_rng(0)
    a = small_integers(rng, (m, k), np.float16)
    b = small_integers(rng, (n, k) if order == "nt" else (k, n), np.float16)
    c = Guarded((m, n), np.float32)
    function.emulate(a, b, c.array, **options)
    np.testing.assert_array_equal(c.result(), wide(a) @ wide(b.T if order == "nt" else b))


@pytest.mark.parametrize(
    ("rows", "options", "cluster"),
    [
        (2, {"sm_count": 2}, 2),
        (6, {"sm_count": 4}, 2),
        (18, {"sm_count": 6}, 2),
        (2, {"sm_count": 132}, 2),
        (1, {"sm_count": 4}, 1),
        (3, {"sm_count": 2}, 1),
        (4, {"sm_count": 3}, 1),
        (2, {"sm_count": 4, "sm_limit": 1}, 1),
    ],
    ids=str,
)
def test_ctas_pair_up_when_they_can(only_in_pairs, rows, options, cluster):
    source = gemm((64, 128, 64), "f16", out="f32")
    assert len(report(source)["multicast_loads"]) == 1
    size = (rows * 64 - 5, 136, 584)
    if cluster == 2:
        check_gemm(only_in_pairs(source), size, seed=rows, **options)
    else:
        check_gemm(get_function(source), size, seed=rows, **options)
        with pytest.raises(gpuc.LaunchError, match="must come in pairs"):
            check_gemm(only_in_pairs(source), size, **options)


@pytest.mark.parametrize(
    ("tile", "order"),
    [((64, 128, 64), "nt"), ((64, 192, 32), "nn"), ((64, 72, 64), "nt"), ((256, 64, 64), "nn")],
    ids=str,
)
def test_shared_tiles_of_any_number_of_boxes(only_in_pairs, tile, order):
    source = gemm(tile, "f16", order, out="f32")
    for seed, k in enumerate([0, 8, 12 * tile[2] + 8]):
        size = (2 * tile[0] - 3, 2 * tile[1] - 8, k)
        check_gemm(only_in_pairs(source), size, order, sm_count=2, seed=seed)


def test_nothing_is_shared_under_control_flow_that_differs():
    assert "multicast_loads" in report(batched())
    # A pair loads the same tile of A, but at the edge of the grid not equally often.
    ends = """%far = arith.addi %j, %c64 : index
              %end = arith.minsi %far, %k : index"""
    source = batched(low="%j", high="%end", prepare=ends)
    source = source.replace("%i, %p]", "%i, %c0]").replace("%p, %j]", "%c0, %j]")
    assert "along dimension 2" in report(source)["tile_order"]
    assert "tiles_handed_out" not in report(source)
    assert "multicast_loads" not in report(source)


@gpuc.kernel
def sum_unevenly(a, ends, out, *, points):
    for i in gl.grid(points if len(a) > 0 else 0):
        acc = gl.zeros((64, 64))
        for j in range(0, ends[i], 64):
            acc += a[:64, j : j + 64] @ a[j : j + 64, :64]
        out[i, :64] = acc.sum(1)


@pytest.mark.parametrize(("points", "way"), [(132, None), (133, "on demand")])
def test_one_wave_of_points_needs_no_counter(points, way):
    arrays = np.zeros((64, 64), np.float16), np.zeros(2, np.int32), np.zeros((2, 64), np.float32)
    source = sum_unevenly.source(*arrays, points=points, target="sm_90a")
    assert gpuc.compile(source, "sm_90a").report["kernels"][0].get("tiles_handed_out") == way
