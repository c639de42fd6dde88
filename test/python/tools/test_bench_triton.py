"""The Triton peers compute what gpuc does, so that timing them is fair."""

import numpy as np
import pytest

from tools.bench import attention, gemm, streaming
from tools.bench.backends import Emulator
from tools.bench.gemm import Gemm
from tools.bench.operands import BF16, F16

GEMMS = [Gemm(BF16), Gemm(F16, order="nt"), Gemm(BF16, order="tn"), Gemm(BF16, order="tt")]
ATTENTIONS = [(w, c) for w, each in attention.TRITON_CONFIGURATIONS.items() for c in each]


def check(kernel, configuration, shape):
    operands = kernel.operands(shape, np.random.default_rng(0))
    memories, arrays = zip(*map(Emulator().upload, operands), strict=True)
    for call in kernel.triton_calls(configuration, "sm_90a", *arrays):
        call.emulate("sm_90a")
    for operand, memory in zip(operands, memories, strict=True):
        operand.check(memory)


@pytest.mark.parametrize(
    ("kernel", "configuration"), [*zip(GEMMS, gemm.TRITON_CONFIGURATIONS, strict=True)]
)
def test_gemm(kernel, configuration):
    # More rows of tiles than one band, and several tiles for each program.
    m, n, k = configuration.tile
    check(kernel, configuration, kernel.aligned(9 * m + 3, n + 3, 2 * k + 3))


@pytest.mark.parametrize(("index", "choice"), [*enumerate(ATTENTIONS)], ids=str)
def test_attention(index, choice):
    width, configuration = choice
    check(attention.Attention(width, causal=index % 2 == 1), configuration, (1, 2, 200, 1))


@pytest.mark.parametrize(
    "kernel", [k for k in streaming.KERNELS if k.has_triton_peer], ids=lambda k: k.example
)
def test_memory_bound(kernel):
    check(kernel, kernel.triton_configurations()[0], kernel.small_shapes[1])
