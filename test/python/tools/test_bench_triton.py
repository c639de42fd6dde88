"""The Triton peer computes the same product, so that timing it is fair."""

import numpy as np
import pytest

from gpuc import emulator
from tools.bench import triton_gemm
from tools.bench.backends import Emulator
from tools.bench.gemm import TRITON_CONFIGURATIONS, Gemm
from tools.bench.operands import BF16, F16

GEMMS = [Gemm(BF16), Gemm(F16, order="nt"), Gemm(BF16, order="tn"), Gemm(BF16, order="tt")]
SHARED_BYTES_OF_HOPPER = 227 * 1024


@pytest.mark.parametrize(
    ("gemm", "configuration"), [*zip(GEMMS, TRITON_CONFIGURATIONS, strict=True)]
)
def test_triton_peer_is_right(gemm, configuration):
    compiled = triton_gemm.compile_offline(gemm, configuration)
    assert compiled.metadata.shared <= SHARED_BYTES_OF_HOPPER
    # More rows of tiles than one band, and several tiles for each program.
    m, n, k = configuration.tile
    shape = gemm.aligned(9 * m + 3, n + 3, 2 * k + 3)
    operands = gemm.operands(shape, np.random.default_rng(0))
    memories, arrays = zip(*map(Emulator().upload, operands), strict=True)

    args = []
    for array, meta in zip(arrays, compiled.metadata.tensordesc_meta, strict=True):
        args.append(emulator.TensorMap(array, meta["block_size"], 16 << meta["swizzle"]))
        args += [*map(np.int32, array.shape), np.int64(array.shape[1]), np.int64(1)]
    emulator.launch(
        compiled.asm["ptx"],
        "matmul",
        grid=3,
        block=32 * configuration.warps,
        shared_bytes=compiled.metadata.shared,
        args=[*args, *map(np.int32, shape), None, None],
    )
    for operand, memory in zip(operands, memories, strict=True):
        operand.check(memory)
