"""The benchmark's judgement of results, and its reading of SASS."""

import ml_dtypes
import numpy as np
import pytest

from tools.bench import gemm, rows, sass
from tools.bench.gemm import Gemm
from tools.bench.operands import BF16, E4M3, F16, GUARD_BYTES, POISON, WrongResultError
from tools.bench.ops.base import Op


def finished(operand, values):
    """The operand's memory after a kernel has stored `values`."""
    memory = operand.memory.copy()
    memory[GUARD_BYTES:-GUARD_BYTES] = operand.element.encode(values.astype(np.float32).ravel())
    return memory


def test_bf16_rounds_as_ml_dtypes_does():
    bits = np.random.default_rng(0).integers(0, 0x7F000000, 4000, dtype=np.uint32)
    ties = bits & np.uint32(0xFFFF0000) | np.uint32(0x80008000)
    values = np.concatenate([bits, ties]).view(np.float32)
    expected = values.astype(ml_dtypes.bfloat16).astype(np.float64)
    np.testing.assert_array_equal(BF16.decode(BF16.encode(values)), expected)


def test_e4m3_rounds_as_ml_dtypes_does():
    every = np.arange(256, dtype=np.uint8)
    decoded = every.view(ml_dtypes.float8_e4m3fn).astype(np.float64)
    np.testing.assert_array_equal(E4M3.decode(every), decoded)
    # Each value, and the tie and a point to either side of it.
    sizes = np.interp(np.arange(0, 126.1, 0.25), range(127), decoded[:127]).astype(np.float32)
    values = np.concatenate([sizes, -sizes])
    expected = values.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
    np.testing.assert_array_equal(E4M3.encode(values), expected)


def test_a_large_array_is_standard_normal_too():
    values = BF16.decode(BF16.draw(17 << 20, np.random.default_rng(0))[: 1 << 20])
    assert abs(values.mean()) < 0.02 and abs(values.std() - 1) < 0.02


def test_a_sample_meets_every_tile_and_the_rest_must_be_written(monkeypatch):
    monkeypatch.setattr(gemm, "MAX_EXACT_WORK", 0)
    a, b, c = Gemm(order="tt").operands((200, 136, 24), np.random.default_rng(0))
    product = a.values().T @ b.values().T
    c.check(finished(c, product))
    for i, j in np.ndindex(6, 4):
        wrong = product.copy()
        wrong[32 * i :, 32 * j :][:32, :32] += 1
        with pytest.raises(WrongResultError, match=r"c\[\d+, \d+\]") as error:
            c.check(finished(c, wrong))
        assert f"c{[int(c.sample[0][i, 0]), int(c.sample[1][0, j])]}" in str(error.value)
    memory = finished(c, product)
    unsampled = min(set(range(136)) - set(c.sample[1][0]))
    memory[GUARD_BYTES + 2 * unsampled :][:2] = POISON
    with pytest.raises(WrongResultError, match="not written"):
        c.check(memory)


@pytest.mark.parametrize("element", [BF16, F16], ids=lambda element: element.mlir)
class TestCheck:
    @pytest.fixture
    def operands(self, element):
        return Gemm(element).operands((24, 40, 8192), np.random.default_rng(0))

    def test_accepts_a_sum_in_f32_and_refuses_one_that_lacks_a_term(self, operands):
        a, b, c = operands
        x, y = a.values().astype(np.float32), b.values().astype(np.float32)
        c.check(finished(c, x @ y))
        with pytest.raises(WrongResultError, match="elements are wrong"):
            c.check(finished(c, x[:, 1:] @ y[1:]))

    def test_names_an_element_that_was_not_written(self, operands):
        c = operands[2]
        memory = finished(c, c.expected)
        memory[GUARD_BYTES + 2 * 43 :][:2] = c.memory[:2]
        with pytest.raises(WrongResultError, match=r"1 of 960 .* c\[1, 3\] is nan"):
            c.check(memory)
        with pytest.raises(WrongResultError, match="in norm"):
            c.check_roughly(memory)

    @pytest.mark.parametrize("offset", [0, GUARD_BYTES - 1, -GUARD_BYTES, -1])
    def test_refuses_a_write_to_a_guard(self, operands, offset):
        c = operands[2]
        memory = finished(c, c.expected)
        memory[offset] = 0
        with pytest.raises(WrongResultError, match="outside c"):
            c.check(memory)

    def test_refuses_a_write_to_an_input(self, operands):
        a = operands[0]
        with pytest.raises(WrongResultError, match="input a"):
            a.check(finished(a, -a.values()))


def test_kernel_names_are_unique():
    assert len({kernel.name for kernel in rows.KERNELS}) == len(rows.KERNELS)


def has_aligned_rows(kernel, case):
    m, n, k = case.shape
    flip_a, flip_b = kernel.transposed
    return all(
        e * kernel.element.size % 16 == 0 for e in (m if flip_a else k, k if flip_b else n, n)
    )


def test_gemm_tests_reach_both_variants_and_benchmarks_the_fast_one():
    for group, expected in [(rows.TESTS, {True, False}), (rows.BENCHMARKS, {True})]:
        for row in group:
            if isinstance(row.kernel, Gemm) and not isinstance(row.kernel, Op):
                assert {has_aligned_rows(row.kernel, case) for case in row.cases} == expected, row


MMA = "HGMMA.64x256x16.F32.BF16 R24, gdesc[UR4], R24"


def test_main_loop_is_the_inner_one_and_not_a_retry_stub():
    code = [
        "S2R R0, SR_TID.X",
        "MOV R1, RZ",  # 0x10: the head of the tile loop
        "@!P0 BRA 0xa0",  # 0x20: the head of the K loop
        "WARPGROUP.ARRIVE",
        MMA,
        "IADD3 R1, R1, 0x1, RZ",
        "@P1 BRA 0x20",
        "STSM.16.M88.4 [R2], R4",
        "@P2 BRA 0x10",
        "EXIT",
        "@!P0 BRA 0xa0",  # 0xa0: retries the wait
        "BRA 0x30",
    ]
    assert sass.main_loop(code) == code[2:7]


def test_masks_under_a_branch_are_no_part_of_the_main_loop():
    def loop(skipped):
        return [MMA, "@P1 BRA 0xa0", *[skipped] * 8, "@P0 BRA 0x0", "EXIT"]

    assert len(sass.main_loop(loop("FSEL R1, R1, -INF, P2"))) == 3
    assert len(sass.main_loop(loop("FMUL R1, R1, R2"))) == 11


def test_spills_count_in_the_innermost_loop_of_each_role():
    loader = ["LDL R0, [R1]", "LDL R2, [R1+0x4]", "SYNCS.ARRIVE.TRANS64 RZ, [R2], R3"]
    code = [MMA, "@P0 BRA 0x0", *loader, "@P0 BRA 0x30", "@P1 BRA 0x20", "EXIT"]
    assert sass.spills_in_pipelines(code) == ["LDL R2, [R1+0x4]"]


def test_straight_code_has_no_main_loop():
    assert sass.main_loop(["NOP", "@!P0 BRA 0x40", MMA, "EXIT", "NOP", "BRA 0x20"]) is None
