"""Blackwell's MMAs of two CTAs, and handing out points by cluster launch control."""

import json
import re

import attending
import ml_dtypes
import numpy as np
import pytest
from kernels import (
    BLACKWELL,
    Guarded,
    aligned,
    build,
    compiled,
    gemm,
    rounded,
    small_integers,
    wide,
)

import gpuc

MATRIX, STACK, RESULT = "memref<?x?xf16>", "memref<?x?x?xf16>", "memref<?x?x?xf32>"
LEFT, RIGHT, ACC = "tensor<128x64xf16>", "tensor<64x128xf16>", "tensor<128x128xf32>"
ACCUMULATE = f"""%old = tile.load %c[%s, %i, %j] : {RESULT} -> {ACC}
                 %new = arith.addf %old, %sum : {ACC}
                 tile.store %new, %c[%s, %i, %j] : {ACC} -> {RESULT}"""


def batched(grid="sij", high="%k", prepare="", rows="%m", operands="", finish=ACCUMULATE):
    """C[s] += A[s] B[s]. `operands` is text that makes %left and %right from %x and %y."""
    bounds = {"s": ("%count", "1"), "i": (rows, "128"), "j": ("%n", "128")}
    left, right = (
        new if new in operands else old for new, old in [("%left", "%x"), ("%right", "%y")]
    )
    return f"""
    func.func @f(%a: {STACK}, %b: {STACK}, %c: {RESULT}, %extra: memref<?xindex>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c64 = arith.constant 64 : index
      %count = memref.dim %c, %c0 : {RESULT}
      %m = memref.dim %c, %c1 : {RESULT}
      %n = memref.dim %c, %c2 : {RESULT}
      %k = memref.dim %a, %c2 : {STACK}
      {"%loaded = tile.load %extra[%c0] : memref<?xindex> -> index" * (rows == "%loaded")}
      scf.forall ({", ".join(f"%{d}" for d in grid)}) = (0, 0, 0)
          to ({", ".join(bounds[d][0] for d in grid)})
          step ({", ".join(bounds[d][1] for d in grid)}) {{
        {prepare}
        %zero = arith.constant dense<0.0> : {ACC}
        %sum = scf.for %p = %c0 to {high} step %c64 iter_args(%acc = %zero) -> {ACC} {{
          %x = tile.load %a[%s, %i, %p] : {STACK} -> {LEFT}
          %y = tile.load %b[%s, %p, %j] : {STACK} -> {RIGHT}
          {operands}
          %next = tile.mma {left}, {right}, %acc : {LEFT}, {RIGHT} -> {ACC}
          scf.yield %next : {ACC}
        }}
        {finish}
      }}
      return
    }}"""


def unpaired(source):
    return re.sub(r"}(\s+return)", r"} {tile.pairs = false}\1", source)


def report(source, variant=0):
    return compiled(source, BLACKWELL).report["kernels"][variant]


def is_paired(source):
    module = compiled(source, BLACKWELL)
    cluster = module.manifest["functions"][0]["launches"][0]["variants"][0]["cluster"]
    paired = report(source)["pairs"] == "two CTAs share each MMA"
    assert not paired or (cluster == [2, 1, 1] and "tcgen05.mma.cta_group::2" in module.ptx)
    return paired


def run(source, size, extra=(0,), **options):
    """Returns A, B, what was added to C, and `extra`. A point that runs twice adds twice."""
    count, m, n, k = size
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, (count, *shape), np.float16) for shape in [(m, k), (k, n)])
    c, extra = Guarded((count, m, n), np.float32), np.array(extra, np.int64)
    c.array[...] = 1
    function = build(source, BLACKWELL) if isinstance(source, str) else source
    function.emulate(a, b, c.array, extra, **options)
    return wide(a), wide(b), c.result() - 1, extra


def check(source, size, **options):
    a, b, c, _ = run(source, size, **options)
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "size", [(1, 8, 8), (256, 256, 0), (380, 520, 200), (1160, 264, 456)], ids=str
)
def test_the_gemm_example(examples, size, seed):
    source = examples / "gemm.mlir"
    assert is_paired(source)
    assert report(source)["tiles_handed_out"] == "by cluster launch control"
    m, n, k = size
    rng = np.random.default_rng(seed)
    a, b = (small_integers(rng, shape, ml_dtypes.bfloat16) for shape in [(m, k), (k, n)])
    c = Guarded((m, n), ml_dtypes.bfloat16)
    build(source, BLACKWELL).emulate(a, b, c.array, seed=seed, sm_count=[2, 5, 148][seed])
    np.testing.assert_array_equal(c.result(), rounded(wide(a) @ wide(b), ml_dtypes.bfloat16))


def test_the_gemm_example_spends_the_saved_memory_on_depth(examples):
    paired = report(examples / "gemm.mlir")
    alone = report(unpaired((examples / "gemm.mlir").read_text()))
    assert alone["pairs"] == "none: the launch is pinned"
    assert 2 * paired["rings"][1]["slot_bytes"] == alone["rings"][1]["slot_bytes"]
    assert paired["rings"][2]["depth"] == 2, "the epilogue needs a second accumulator"
    assert paired["rings"][1]["depth"] > alone["rings"][1]["depth"]


@pytest.mark.parametrize(
    ("tile", "order", "paired"),
    [
        ((128, 128, 64), "tn", True),
        ((128, 72, 32), "nt", True),
        ((128, 16, 16), "nt", True),
        ((128, 192, 48), "nn", True),
        ((72, 64, 64), "nn", True),
        ((256, 128, 24), "tt", True),
        ((128, 32, 64), "nn", False),
        ((64, 64, 64), "nn", False),
        ((128, 272, 32), "nt", False),
    ],
    ids=str,
)
def test_halves_of_any_tile(tile, order, paired):
    source = gemm(tile, "f16", order, out="f32")
    assert is_paired(source) == paired
    m, n, k = 3 * tile[0] - 8, 2 * tile[1] - 8, 9 * tile[2] + 8
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape) for shape in [(m, k), (k, n)])
    stored = (
        aligned(x.T if way == "t" else x, np.float16) for x, way in zip((a, b), order, strict=True)
    )
    c = Guarded((m, n), np.float32)
    build(source, BLACKWELL).emulate(*stored, c.array, sm_count=2)
    np.testing.assert_array_equal(c.result(), a @ b)


@pytest.mark.parametrize("grid", ["sij", "jsi"])
@pytest.mark.parametrize("rows", [1, 2, 19])
def test_a_phantom_neither_reads_nor_writes_the_result(grid, rows):
    assert is_paired(batched(grid))
    check(batched(grid), (2, rows * 128 - 8, 136, 72), sm_count=4, seed=rows)


@pytest.mark.parametrize(("rows", "paired"), [(1, False), (3, False), (4, True), (9, True)])
def test_static_grids(rows, paired):
    source = batched(rows=str(rows * 128))
    assert is_paired(source) == paired
    check(source, (2, rows * 128, 256, 200), sm_count=2)


def test_points_of_one_mma():
    source = batched(high="%c64", finish=f"tile.store %sum, %c[%s, %i, %j] : {ACC} -> {RESULT}")
    assert is_paired(source)
    for sm_count in (2, 6):
        a, b, c, _ = run(source, (3, 600, 136, 64), sm_count=sm_count)
        np.testing.assert_array_equal(c + 1, a @ b)


def test_launches_without_pairs_still_multicast():
    source = batched(rows="128")
    assert len(report(source)["multicast_loads"]) == 1
    for seed, (n, sm_count) in enumerate([(512, 2), (768, 4), (384, 2)]):
        check(source, (3, 128, n, 1160), sm_count=sm_count, seed=seed)
    assert "multicast_loads" not in report(unpaired(source))


@pytest.mark.parametrize("rows", [0, 1, 380, 512])
def test_a_grid_from_memory(rows):
    source = batched(rows="%loaded")
    assert is_paired(source)
    for sm_count in (1, 5):
        a, b, c, _ = run(source, (2, 512, 136, 136), [rows], sm_count=sm_count)
        a[:, -(-rows // 128) * 128 :] = 0
        np.testing.assert_array_equal(c, a @ b)


BY_BATCH = {"high": "%end", "prepare": "%end = tile.load %extra[%s] : memref<?xindex> -> index"}
BY_ROW = {"high": "%end", "prepare": "%end = arith.addi %i, %c64 : index"}


def test_uneven_points_pair_along_another_dimension():
    source = batched(**BY_BATCH)
    assert is_paired(source)
    lengths = np.array([320, 0, 64, 0, 192])
    for seed in range(3):
        a, b, c, _ = run(source, (5, 264, 72, 320), lengths, sm_count=2 + 2 * seed, seed=seed)
        np.testing.assert_array_equal(c, a * (np.arange(320) < lengths[:, None, None]) @ b)


@pytest.mark.parametrize("size", [(2, 264, 264, 264), (11, 8, 20 * 128, 8)], ids=["one", "groups"])
def test_pairs_go_from_the_long_end(size):
    ends = """%far = arith.addi %j, %c64 : index
              %end = arith.minsi %far, %k : index"""
    source = batched(high="%end", prepare=ends)
    assert is_paired(source)
    assert report(source)["tile_order"] == "longest first, down dimension 2"
    a, b, c, _ = run(source, size, sm_count=4, check_races=size[0] == 2)
    p, j = np.indices(b.shape[1:])
    np.testing.assert_array_equal(c, a @ (b * (p // 64 * 64 <= j // 128 * 128)))


@pytest.mark.parametrize("k", [392, 387], ids=["fast", "general"])
@pytest.mark.parametrize("rows", ["%m", "%loaded"])
def test_uneven_points_need_a_workspace_only_if_the_grid_is_in_memory(rows, k):
    source = batched(rows=rows, **BY_ROW)
    (function,) = compiled(source, BLACKWELL).manifest["functions"]
    assert bool(function.get("scratch")) == (rows == "%loaded")
    for seed, options in enumerate([{"sm_count": 1}, {"sm_count": 3}, {"sm_limit": 2}]):
        a, b, c, _ = run(source, (2, 392, 136, k), [392], seed=seed, **options)
        i, p = np.indices(a.shape[1:])
        np.testing.assert_array_equal(c, a * (p // 64 * 64 <= i // 128 * 128) @ b)


@pytest.mark.parametrize(
    ("pin", "limit", "ctas"),
    [
        (str, None, 24),
        (str, 8, 24),
        (str, 5, 4),
        (str, 1, 2),
        (unpaired, None, 18),
        (unpaired, 1, 1),
    ],
)
def test_a_limit_on_sms_bounds_the_grid(tmp_path, pin, limit, ctas):
    """The manifest is given a check that passes only for the expected grid."""
    compiled(pin(batched()), BLACKWELL).save(tmp_path / "f.cubin")
    manifest = json.loads((tmp_path / "f.json").read_text())
    (function,) = manifest["functions"]
    values, grid = function["values"], function["launches"][0]["variants"][0]["grid"][0]
    values += [{"op": "constant", "value": ctas}, {"op": "eq", "operands": [grid, len(values)]}]
    function["checks"].append({"condition": len(values) - 1, "message": "grid", "location": ""})
    (tmp_path / "f.json").write_text(json.dumps(manifest))
    check(gpuc.load(tmp_path / "f.cubin")["f"], (3, 264, 136, 72), sm_count=8, sm_limit=limit)


def test_atomics_and_scatters_count_each_point_once():
    finish = f"""tile.atomic add %sum, %c[%s, %i, %j] : {ACC}, {RESULT}[index, index, index]
                 %ones = arith.constant dense<1> : tensor<4xindex>
                 %places = tile.iota : tensor<4xi32>
                 tile.atomic add %ones, %extra[%places]
                     : tensor<4xindex>, memref<?xindex>[tensor<4xi32>]"""
    source = batched(finish=finish).replace("xindex", "xi64")
    assert is_paired(source)
    a, b, c, counts = run(source, (2, 264, 136, 72), [0] * 4, sm_count=4)
    np.testing.assert_array_equal(c, a @ b)
    assert counts.tolist() == [2 * 3 * 2] * 4


def test_a_branch_on_an_atomic_is_left_out_by_phantoms():
    # Only the first point to arrive stores, and a phantom's atomic gives 0.
    finish = f"""{ACCUMULATE}
                 %one = arith.constant 1 : i64
                 %turn = tile.atomic add %one, %extra[%c0] : i64, memref<?xi64>[index] -> i64
                 %is_first = arith.cmpi slt, %turn, %one : i64
                 scf.if %is_first {{
                   tile.atomic add %one, %extra[%c1] : i64, memref<?xi64>[index]
                 }}"""
    source = batched(finish=finish).replace("xindex", "xi64")
    assert is_paired(source)
    a, b, c, counts = run(source, (1, 264, 136, 72), [0, 0], sm_count=4)
    np.testing.assert_array_equal(c, a @ b)
    assert counts.tolist() == [6, 1]


def test_the_epilogue_may_differ_within_a_pair():
    finish = f"""%c256 = arith.constant 256 : index
                 %phase = arith.remui %i, %c256 : index
                 %is_odd = arith.cmpi ne, %phase, %c0 : index
                 scf.if %is_odd {{ {ACCUMULATE} }}"""
    source = batched(finish=finish)
    assert is_paired(source)
    a, b, c, _ = run(source, (2, 640, 136, 136), sm_count=2)
    np.testing.assert_array_equal(c, a @ b * (np.arange(640) // 128 % 2)[:, None])


@pytest.mark.parametrize("seed", range(2))
def test_a_computed_left_operand(seed):
    source = batched(operands=f"%left = arith.negf %x : {LEFT}")
    assert is_paired(source)
    a, b, c, _ = run(source, (2, 264, 136, 456), sm_count=2, seed=seed)
    np.testing.assert_array_equal(c, -a @ b)


def test_a_transposed_left_operand_that_is_computed():
    transposed = f"""%u = tile.load %a[%s, %p, %i] : {STACK} -> {RIGHT}
                     %v = arith.negf %u : {RIGHT}
                     %left = tile.transpose %v [1, 0] : {RIGHT} -> {LEFT}"""
    a, b, c, _ = run(batched(operands=transposed), (2, 328, 136, 328), sm_count=2)
    np.testing.assert_array_equal(c, -a.swapaxes(1, 2) @ b)


NEGATED = f"%left = arith.negf %x : {LEFT}"


def test_a_computed_left_operand_in_shared_memory():
    # Tensor memory takes no operand whose K is padded.
    source = re.sub(r"(?<=[x< ])64(?=[x ])", "56", batched(operands=NEGATED))
    assert "mbarrier.arrive.release.cluster" in compiled(source, BLACKWELL).ptx
    a, b, c, _ = run(source, (2, 328, 136, 328), sm_count=2)
    np.testing.assert_array_equal(c, -a @ b)


PRINT = 'tile.print "row {}", %i : index'
PADDED = "%seven = arith.constant 7.0 : f16"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (batched(operands=f"{NEGATED} %right = arith.negf %y : {RIGHT}"), "is not loaded directly"),
        (batched(**BY_ROW), "no dimension of the grid"),
        (batched().replace("%b[%s, %p, %j]", "%b[%i, %s, %j]"), "different right operands"),
        (batched(prepare=PADDED).replace("%i, %p]", "%i, %p] pad %seven"), "threads copy"),
        (batched(prepare=PRINT), "cannot be repeated"),
        (batched(rows="%loaded", **BY_BATCH), "drawn from a counter"),
    ],
    ids=["computed", "uneven", "different", "padded", "print", "counter"],
)
def test_the_report_says_why_not(source, reason):
    assert reason in report(source)["pairs"]


@pytest.mark.parametrize("seed", range(2))
def test_attention_without_a_mask(examples, seed):
    module = compiled(examples / "attention.mlir", BLACKWELL)
    assert is_paired(examples / "attention.mlir")
    rng = np.random.default_rng(seed)
    q = attending.normal(rng, (1, 2, 300, 128))
    k, v = (attending.normal(rng, (1, 1, 400 + 128 * seed, 128)) for _ in range(2))
    attending.forward(module["attention"], q, k, v, 0.1, causal=False, sm_count=2, seed=seed)


def test_split_k(examples):
    source = examples / "gemm_split_k.mlir"
    assert is_paired(source)
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, shape, ml_dtypes.bfloat16) for shape in [(264, 328), (328, 136)])
    for splits in (1, 4):
        c = Guarded((264, 136), ml_dtypes.bfloat16)
        build(source, BLACKWELL).emulate(a, b, c.array, splits, sm_count=4, seed=splits)
        np.testing.assert_array_equal(c.result(), rounded(wide(a) @ wide(b), ml_dtypes.bfloat16))


@pytest.fixture(scope="module")
def roles(examples, run_tool):
    """The GEMM example's `pipe` level."""
    options = ["--target", BLACKWELL, "--emit", "pipe"]
    return run_tool("gpuc", "compile", examples / "gemm.mlir", *options).stdout


def test_the_pipe_level_is_a_source(roles):
    assert "tcgen05.mma.cta_group::2" in gpuc.compile(roles, target=BLACKWELL).ptx


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"load" threads 1 ', '"load" threads 32 ', "from a role of one thread"),
        ("pipe.paired,", "", "layouts that the tensor cores cannot take"),
    ],
    ids=["wide loader", "not paired"],
)
def test_wrong_roles_are_refused(roles, old, new, message):
    assert old in roles
    with pytest.raises(gpuc.CompileError, match=message):
        gpuc.compile(roles.replace(old, new), target=BLACKWELL)


def test_hopper_cannot_cancel_clusters(run_tool, tmp_path):
    (tmp_path / "f.mlir").write_text(batched(**BY_ROW))
    drawing = run_tool("gpuc", "compile", tmp_path / "f.mlir", "--emit", "pipe").stdout
    claim = r"(pipe.acquire (%\w+)\s+)pipe.claim \S+ to (\S+)"
    with pytest.raises(gpuc.CompileError, match="needs a machine that can cancel clusters"):
        gpuc.compile(re.sub(claim, r"\1pipe.cancel \3 signals \2", drawing), target="sm_90a")


def test_the_pin_takes_a_boolean():
    with pytest.raises(gpuc.CompileError, match="takes true or false"):
        gpuc.compile(unpaired(batched()).replace("false", "2"), target=BLACKWELL)
