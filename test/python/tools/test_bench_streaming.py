"""The memory-bound rows of the benchmark accept what gpuc computes."""

import numpy as np
import pytest

import gpuc
from tools.bench import streaming
from tools.bench.backends import Emulator


@pytest.mark.parametrize("kernel", streaming.KERNELS, ids=lambda kernel: kernel.example)
def test_row_is_right(kernel):
    operands = kernel.operands(kernel.small_shapes[1], np.random.default_rng(0))
    memories, arrays = zip(*map(Emulator().upload, operands), strict=True)
    gpuc.compile(kernel.source("sm_90a"), "sm_90a")[kernel.example].emulate(*arrays)
    for operand, memory in zip(operands, memories, strict=True):
        operand.check(memory)
