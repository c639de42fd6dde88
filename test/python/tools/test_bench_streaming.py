"""The memory-bound rows of the benchmark accept what gpuc and the Triton peers compute."""

import numpy as np
import pytest

import gpuc
from gpuc import emulator
from tools.bench import streaming, triton_streaming
from tools.bench.backends import Emulator


@pytest.mark.parametrize("kernel", streaming.KERNELS, ids=lambda kernel: kernel.example)
def test_row_and_peer_are_right(kernel):
    shape = kernel.small_shapes[1]
    operands = kernel.operands(shape, np.random.default_rng(0))

    def check(launch):
        memories, arrays = zip(*map(Emulator().upload, operands), strict=True)
        launch(*arrays)
        for operand, memory in zip(operands, memories, strict=True):
            operand.check(memory)

    check(gpuc.compile(kernel.source("sm_90a"), target="sm_90a")[kernel.example].emulate)
    if kernel.has_triton_peer:
        compiled = triton_streaming.compile_offline(kernel.example, operands, shape)
        check(
            lambda *arrays: emulator.launch(
                compiled.asm["ptx"],
                kernel.example,
                grid=triton_streaming.geometry(kernel.example, shape)[0],
                block=128,
                shared_bytes=compiled.metadata.shared,
                args=[*arrays, *map(np.int32, shape), None, None],
            )
        )
