"""MMAs on 8-bit floats: native where that pays, and always with an accurate sum by default."""

import ml_dtypes
import numpy as np
import pytest
from kernels import HOPPER, Guarded, aligned, build_all, gemm, wide

from gpuc._compile import compile_for_emulator

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def fp8_gemm(tile, order="nt", flags=""):
    text = gemm(tile, "f8E4M3FN", order, out="f32")
    return text.replace("%x, %y, %acc :", f"%x, %y, %acc {flags} :")


def widenings(module):
    reasons = [entry["reason"] for entry in module.report["kernels"][0]["fallbacks"]]
    return [reason for reason in reasons if "widened" in reason]


def sum_beside_a_large_product(module):
    a, b = np.full((1, 16384), 0.25), np.full((8, 16384), 0.25)
    a[:, 0], b[:, 0], a[:, 1:128] = 256, 256, 0
    c = Guarded((1, 8), np.float32)
    module["gemm"].emulate(aligned(a, E4M3), aligned(b, E4M3), c.array)
    (total,) = set(c.result().flat)
    return total


@pytest.mark.parametrize("k", [64, 128, 256])
def test_small_products_are_not_lost(k, target):
    module = build_all(fp8_gemm((64, 8, k)))
    assert ("f32.e4m3.e4m3" if target == HOPPER else "kind::f8f6f4") in module.ptx
    assert sum_beside_a_large_product(module) == 66552


def test_fast_accumulation_is_opt_in():
    module = build_all(fp8_gemm((64, 8, 128), flags="fastmath<fast>"))
    assert 65536 <= sum_beside_a_large_product(module) < 66552


def check(module, size, order="nt", types=(E4M3, E4M3), skipped=0):
    m, n, k = size
    rng = np.random.default_rng(0)
    a = aligned(rng.integers(-1, 2, (m, k) if order[0] == "n" else (k, m)), types[0])
    b = aligned(rng.integers(-1, 2, (k, n) if order[1] == "n" else (n, k)), types[1])
    c = Guarded((m, n), np.float32)
    module["gemm"].emulate(a, b, c.array, sm_count=2)
    a, b = wide(a if order[0] == "n" else a.T), wide(b if order[1] == "n" else b.T)
    np.testing.assert_array_equal(c.result(), a[:, skipped:] @ b[skipped:])


@pytest.mark.parametrize("order", ["nn", "nt", "tn", "tt"])
def test_operand_order(order):
    module = build_all(fp8_gemm((64, 32, 32), order))
    assert "f32.e4m3.e4m3" in module.ptx
    check(module, (80, 48, 96), order)


@pytest.mark.parametrize("order", ["nn", "nt", "tn", "tt"])
def test_operand_order_of_whole_tiles(order, target):
    module = build_all(fp8_gemm((128, 128, 128), order))
    assert not widenings(module)
    check(module, (512, 512, 512), order)


def test_mixed_formats():
    text = gemm((64, 24, 160), "f8E4M3FN", "nt", out="f32")
    for old in (
        "%b: memref<?x?x",
        "%b[%j, %p] : memref<?x?x",
        "tensor<24x160x",
        "tensor<160x24x",
    ):
        text = text.replace(f"{old}f8E4M3FN", f"{old}f8E5M2")
    module = build_all(text)
    assert "f32.e4m3.e5m2" in module.ptx
    check(module, (70, 48, 336), types=(E4M3, E5M2))


def test_a_computed_operand_is_cut_into_runs():
    tile = "tensor<64x192xf8E4M3FN>"
    text = fp8_gemm((64, 16, 192)).replace(
        "%next = tile.mma %x,",
        f"""%later = arith.cmpi ne, %p, %c0 : index
            %none = arith.constant dense<0.0> : {tile}
            %chosen = arith.select %later, %x, %none : {tile}
            %next = tile.mma %chosen,""",
    )
    module = build_all(text)
    assert "f32.e4m3.e4m3" in module.ptx
    check(module, (70, 24, 400), skipped=192)


@pytest.mark.parametrize("tile", [(128, 192, 128), (64, 256, 128), (128, 256, 64)], ids=str)
def test_the_second_accumulator_fits_whole_or_in_parts(tile):
    module = build_all(fp8_gemm(tile))
    assert "f32.e4m3.e4m3" in module.ptx
    assert not widenings(module)
    check(module, (40, 48, 272))


def test_without_room_for_a_part_the_operands_are_widened():
    module = compile_for_emulator(fp8_gemm((128, 208, 64)), HOPPER)
    assert ["second accumulator" in reason for reason in widenings(module)] == [True]
    check(module, (40, 48, 272))


def test_few_rows_are_widened_for_mma_sync():
    module = build_all(fp8_gemm((16, 32, 128)))
    assert "mma.sync" in module.ptx
    assert sum_beside_a_large_product(module) == 66552
