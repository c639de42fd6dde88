"""What stands around the MMAs of a product's loop costs it as little as it can."""

import re

import numpy as np
import pytest
from kernels import BLACKWELL, HOPPER, Guarded, compiled, gemm, rounded, small_integers, wide
from ml_dtypes import bfloat16

import gpuc
import gpuc.language as gl
from gpuc._compile import compile_for_emulator


def draw(*shapes):
    rng = np.random.default_rng(0)
    return [small_integers(rng, shape, bfloat16) for shape in shapes]


@pytest.mark.parametrize(("tile", "cycles"), [((128, 128, 128), 512), ((128, 256, 128), 1024)])
def test_a_promoted_sum_keeps_the_tensor_cores_busy_without_moving_registers(tile, cycles):
    module = compile_for_emulator(gemm(tile, "f8E4M3FN", "nt", out="f32"), HOPPER)
    loop = module.report["kernels"][0]["loops"][0]
    assert (loop["interval"], loop["copies"], loop["stages"]) == (cycles, 2, 1)


def test_three_warpgroups_share_256_columns():
    (a, b), c = draw((200, 72), (72, 264)), Guarded((200, 264), bfloat16)
    with pytest.warns(match="spills"):
        module = compiled(gemm((192, 256, 64)))
    assert module.report["kernels"][0]["spill_bytes"] == 0
    module["gemm"].emulate(a, b, c.array)
    np.testing.assert_array_equal(c.result(), rounded(wide(a) @ wide(b), bfloat16))


@gpuc.kernel
def biased(a, b, bias, c):
    for i, j in gl.grid(range(0, c.shape[0], 256), range(0, c.shape[1], 256)):
        acc = 0
        for p in range(0, a.shape[1], 64):
            acc += a[i : i + 256, p : p + 64] @ b[p : p + 64, j : j + 256]
        c[i : i + 256, j : j + 256] = acc + bias[j : j + 256]


def test_a_bias_comes_through_a_ring():
    (a, b, bias), c = draw((300, 72), (72, 264), (264,)), Guarded((300, 264), bfloat16)
    module = compiled(biased.source(a, b, bias, c.array, target=BLACKWELL), BLACKWELL)
    fast = module.report["kernels"][0]
    assert fast["spill_bytes"] == 0
    assert 512 in [ring["slot_bytes"] for ring in fast["rings"]]
    module["biased"].emulate(a, b, bias, c.array)
    np.testing.assert_array_equal(c.result(), rounded(wide(a) @ wide(b) + wide(bias), bfloat16))


@gpuc.kernel
def gated(x, up, gate, y):
    for j in gl.grid(range(0, y.shape[1], 128)):
        first = second = 0
        for p in range(0, x.shape[1], 64):
            rows = x[:128, p : p + 64]
            first += rows @ up[p : p + 64, j : j + 128]
            second += rows @ gate[p : p + 64, j : j + 128]
        y[:128, j : j + 128] = first * second


def test_mmas_that_share_an_operand_wait_once(target):
    arrays = (*draw((100, 200), (200, 136), (200, 136)), np.zeros((100, 136), np.float32))
    source = gated.source(*arrays, target=target)
    channels = re.findall(r"pipe\.channel.*", gpuc.parse(source).lower("pipe", target=target))
    assert max(line.count("%") for line in channels) == 3
    compile_for_emulator(source, target)["gated"].emulate(*arrays, sm_count=1)
    x, up, gate, y = map(wide, arrays)
    np.testing.assert_array_equal(y, (x @ up) * (x @ gate))


@gpuc.kernel
def stretches(a, b, c):
    span = gl.cdiv(a.shape[1], 192) * 64
    if len(a) > 0:
        for part, _ in gl.grid(len(c), 1):
            acc = 0
            for p in range(part * span, min(part * span + span, a.shape[1]), 64):
                acc += a[:64, p : p + 64] @ b[p : p + 64, :64]
            c[part, :64, :64] = acc


def test_a_loop_over_a_part_counts_in_32_bits():
    (a, b), c = draw((64, 328), (328, 64)), np.ones((5, 64, 64), np.float32)
    source = stretches.source(a, b, c)
    # The host branch leaves the constant extent as it is.
    assert re.search(r"scf\.forall .* to \(%\w+, 1\)", source)
    narrowed = gpuc.parse(source).run("gpuc-layouts,gpuc-scheduling,pipe-narrow-indices")
    fast = str(narrowed).split("tile.launch")[1]
    assert {": i32 {" in loop for loop in re.findall(r"scf\.for .*", fast)} == {True}
    module = compile_for_emulator(source, HOPPER)
    module["stretches"].emulate(a, b, c)
    np.testing.assert_array_equal(c.sum(0), wide(a) @ wide(b))
    assert not c[3:].any()


@gpuc.kernel
def either(a, b, exact, c, is_exact: bool):
    for i, j in gl.grid(range(0, c.shape[0], 128), range(0, c.shape[1], 128)):
        acc = 0
        for p in range(0, a.shape[1], 64):
            acc += a[i : i + 128, p : p + 64] @ b[p : p + 64, j : j + 128]
        if is_exact:
            exact[i : i + 128, j : j + 128] = acc
        else:
            c[i : i + 128, j : j + 128] = acc


def test_a_store_that_may_not_happen_takes_no_stage_from_the_loop():
    (a,), exact = draw((8, 8)), np.zeros((8, 8), np.float32)
    module = compile_for_emulator(either.source(a, a, exact, a, True), HOPPER)
    assert [ring["depth"] for ring in module.report["kernels"][0]["rings"]] == [6, 6, 1, 1]
