"""The Python forms of the examples give the programs that their MLIR gives."""

import re

import ml_dtypes
import numpy as np
import ports
import pytest

import gpuc
from gpuc._compile import compile_for_emulator


def like(argument):
    """A value for an argument of a manifest, which promises no more than its type."""
    if argument["kind"] == "scalar":
        return 1.0
    names = {"bf16": ml_dtypes.bfloat16, "f8E4M3FN": ml_dtypes.float8_e4m3fn, "f32": np.float32}
    dtype = {**names, "i8": np.int8, "i32": np.int32}[argument["type"]]
    shape = [extent or 3 for extent in argument["shape"]]
    whole = [*shape[:-1], shape[-1] + (argument["strides"] != "contiguous")]
    return np.zeros(np.prod(whole) + 1, dtype)[1:].reshape(whole)[..., : shape[-1]]


def instructions(module, name):
    """The PTX of a function's kernels, without positions and the numbers of labels."""
    variants = [each for launch in module[name].launches for each in launch["variants"]]
    bodies = []
    for variant in variants:
        body = re.search(
            rf"\.entry {variant['kernel']}\(.*?^}}$", module.ptx, re.DOTALL | re.MULTILINE
        )
        lines = [line.partition("//")[0].strip() for line in body[0].splitlines()]
        kept = [
            line for line in lines if line and not line.startswith((".loc", "$L__tmp", "$L__func"))
        ]
        bodies.append([re.sub(r"\$L__BB\d+", "$L", line) for line in kept])
    return bodies


@pytest.mark.parametrize(
    ("file", "name"),
    [
        *[(name, name) for name in ("vector_add", "transpose", "cumsum", "softmax", "rotary")],
        *[(name, name) for name in ("cross_entropy", "gemm", "gemm_nt", "gemm_int8", "gemm_fp8")],
        ("gemm_fp8", "gemm_fp8_fast"),
        ("attention", "attention"),
        ("attention", "causal_attention"),
    ],
)
def test_the_ptx_is_equal(file, name, examples):
    written = compile_for_emulator((examples / f"{file}.mlir").read_text())
    (entry,) = (each for each in written.manifest["functions"] if each["name"] == name)
    source = gpuc.kernel(getattr(ports, name)).source(*map(like, entry["arguments"]))
    assert instructions(compile_for_emulator(source), name) == instructions(written, name)
