"""On Blackwell, the loops that issue MMAs are short."""

import pytest
from foreign import BLACKWELL
from own_kernels import compile_once

from tools.bench import sass

# Triton's warp-specialised GEMM has 15 instructions for each MMA.
MOST_PER_MMA = 12


@pytest.mark.parametrize("name", ["gemm", "attention"])
def test_instructions_for_each_mma(examples, tmp_path, name):
    cubin = tmp_path / "example.cubin"
    cubin.write_bytes(compile_once(examples / f"{name}.mlir", BLACKWELL).cubin)
    figures = sass.figures(cubin, [f"{name}_kernel"])
    assert figures.loop_mmas >= 4
    assert figures.loop_instructions <= MOST_PER_MMA * figures.loop_mmas
