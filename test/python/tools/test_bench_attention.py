"""The attention and GEMM rows accept what gpuc computes, and nothing else."""

import functools
import re

import numpy as np
import pytest

from gpuc._compile import compile_for_emulator
from tools.bench import attention, gemm, rows, static
from tools.bench.attention import Attention, AttentionBackward, VarlenAttention
from tools.bench.backends import Emulator
from tools.bench.gemm_variants import Fp8Gemm, Int8Gemm, SplitKGemm
from tools.bench.operands import GUARD_BYTES, POISON, WrongResultError

build = functools.cache(compile_for_emulator)


def run(operands, launch):
    memories, arrays = zip(*map(Emulator().upload, operands), strict=True)
    launch(*arrays)
    for operand, memory in zip(operands, memories, strict=True):
        operand.check(memory)
    return memories


def run_gpuc(kernel, shape):
    module = build(kernel.source("sm_90a"))
    function = module[kernel.entry or next(iter(module))]
    operands = kernel.operands(shape, np.random.default_rng(0))
    scalars = kernel.scalars(shape)
    return operands, run(operands, lambda *a: function.emulate(*a, *scalars, check_races=False))


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        (Attention(), (1, 2, 200, 1)),
        (Attention(causal=True), (2, 1, 150)),
        (VarlenAttention(causal=True), (3, 2, 70, 1)),
        (AttentionBackward(causal=True), (1, 2, 140)),
        (Fp8Gemm(), (70, 80, 400)),
        (Fp8Gemm(fast=True), (70, 80, 400)),
        (Int8Gemm(), (70, 80, 400)),
        (SplitKGemm(), (70, 80, 400)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
@pytest.mark.parametrize("sampled", [False, True])
def test_rows_accept_gpuc_and_refuse_a_small_error(kernel, shape, sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(attention, "MAX_EXACT_SCORES", 0)
        monkeypatch.setattr(gemm, "MAX_EXACT_WORK", 0)
    for operand, memory in zip(*run_gpuc(kernel, shape), strict=True):
        if operand.expected is None:
            continue
        assert (operand.expected.shape != operand.shape) == sampled
        wrong = operand.element.encode((operand.values(memory) * 1.04).astype(np.float32).ravel())
        with pytest.raises(WrongResultError, match="elements are wrong"):
            operand.check(np.pad(wrong, GUARD_BYTES, constant_values=POISON))


def test_the_bound_shrinks_with_the_outputs_of_a_long_sequence():
    o = Attention().operands((1, 1, 8192), np.random.default_rng(0))[3]
    assert o.slack.mean() < 0.03 * np.abs(o.expected).mean()


def test_work_follows_the_lengths():
    lengths = VarlenAttention.lengths((4, 16, 4096))
    assert len(set(lengths)) == 4 and sum(lengths) == pytest.approx(4 * 4096, rel=0.01)
    assert VarlenAttention().work((4, 16, 4096)) == sum(4 * 16 * 128 * n * n for n in lengths)
    assert AttentionBackward(causal=True).work((1, 1, 100)) == 5 * 128 * 100 * 100


def test_static_figures_of_attention():
    ours, triton = static.measure([Attention()], repeats=0)["kernels"]
    assert (ours["spills"], ours["compile_s"], triton["compiler"]) == (0, None, "Triton")
    # Each score needs a maximum, an FMA, an exponential, a sum and half a conversion.
    least = 4.5 / 128 / (4 * 128) * 1e6
    assert least < ours["loop_instructions_per_mflop"] < triton["loop_instructions_per_mflop"]


def test_every_row_names_a_function_of_its_source():
    for kernel in rows.KERNELS:
        if kernel.entry:
            assert re.search(rf'func.func @"?{kernel.entry}"?\(', kernel.source("sm_90a"))
