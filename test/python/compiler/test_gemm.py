"""GEMMs over tiles, types, transposes and ragged sizes: the emitted PTX against NumPy."""

import itertools

import numpy as np
import pytest
from kernels import DTYPES, Guarded, aligned, build, gemm, rounded, small_integers, wide

import gpuc

TILES = [(128, 256, 64), (128, 128, 64), (64, 64, 32), (128, 176, 64)]
ORDERS = ["nn", "nt", "tn", "tt"]


def check(function, size, element="bf16", order="nn", out=None, pitch=0, **options):
    m, n, k = size
    rng = np.random.default_rng(m + n + k)
    a = small_integers(rng, (k, m) if order[0] == "t" else (m, k), DTYPES[element], pitch)
    b = small_integers(rng, (n, k) if order[1] == "t" else (k, n), DTYPES[element], pitch)
    c = Guarded((m, n), DTYPES[out or element], pitch)
    function.emulate(a, b, c.array, **options)
    product = wide(a.T if order[0] == "t" else a) @ wide(b.T if order[1] == "t" else b)
    np.testing.assert_array_equal(c.result(), rounded(product, c.array.dtype))


@pytest.mark.parametrize(
    ("tile", "element", "order"), list(itertools.product(TILES, ["bf16", "f16"], ORDERS)), ids=str
)
def test_ragged(tile, element, order):
    size = (tile[0] + 24, tile[1] + 40, 2 * tile[2] + 8)
    check(build(gemm(tile, element, order)), size, element, order, sm_count=3)


@pytest.mark.parametrize("tile", TILES, ids=str)
def test_every_trip_count_around_the_ring_depth(tile):
    for trips in [*range(11), 35]:
        check(build(gemm(tile)), (tile[0] + 1, 8, trips * tile[2]), sm_count=1, seed=trips)


@pytest.mark.parametrize("sm_count", [1, 2, 5, 132])
def test_more_tiles_than_sms(sm_count):
    # 19 rows of tiles are a whole band of the grid order and a short one.
    check(build(gemm((64, 64, 32))), (19 * 64 - 3, 136, 96), sm_count=sm_count)


@pytest.mark.parametrize("size", [(0, 8, 8), (8, 0, 8), (1, 8, 8), (1, 8, 1), (1, 8, 13)], ids=str)
def test_tiny_and_empty(size):
    check(build(gemm((128, 256, 64))), size)


@pytest.mark.parametrize(
    "tile",
    [(64, 8, 16), (64, 24, 48), (192, 192, 32), (256, 128, 32), (64, 512, 16), (128, 128, 256)],
    ids=str,
)
def test_other_tiles(tile):
    check(build(gemm(tile, out="f32")), (tile[0] + 3, tile[1] + 8, tile[2] * 3), out="f32")


def test_views():
    function = build(gemm((128, 128, 64), layout=", strided<[?, 1]>"))
    check(function, (130, 136, 72), pitch=24)


@pytest.mark.parametrize("name", ["gemm", "gemm_nt"])
def test_examples_on_real_numbers(examples, name):
    rng = np.random.default_rng(0)
    a = aligned(rng.standard_normal((200, 328)), DTYPES["bf16"])
    b = aligned(rng.standard_normal((328, 264)), DTYPES["bf16"])
    c = Guarded((200, 264), DTYPES["bf16"])
    function = build((examples / f"{name}.mlir").read_text())
    function.emulate(a, aligned(b.T, b.dtype) if name == "gemm_nt" else b, c.array, sm_count=2)
    # Half a unit of bf16, and what summing in f32 can lose.
    np.testing.assert_allclose(c.result(), wide(a) @ wide(b), rtol=2**-8, atol=1e-4)


def test_build_whose_waits_are_bounded(examples):
    module = gpuc.compile(examples / "gemm.mlir", target="sm_90a", wait_limit_ms=2000)
    assert "trap" in module.ptx
    check(module["gemm"], (130, 264, 400), sm_count=1)


def test_same_bytes_every_time(examples, run_tool, tmp_path):
    for name in "ab":
        run_tool("gpuc", "compile", examples / "gemm.mlir", "-o", tmp_path / f"{name}.cubin")
    cubin = gpuc.compile(examples / "gemm.mlir", target="sm_90a").cubin
    assert (tmp_path / "a.cubin").read_bytes() == (tmp_path / "b.cubin").read_bytes() == cubin
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
