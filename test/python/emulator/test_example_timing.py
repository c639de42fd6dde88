"""The emitted PTX, replayed on the timing model, keeps the scheduler's promise."""

import ml_dtypes
import numpy as np
import pytest
from foreign import BLACKWELL, HOPPER, aligned
from own_kernels import compile_once


def zeros(*shape, dtype=ml_dtypes.bfloat16):
    return aligned(int(np.prod(shape)) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


def check_main_loop(path, function, *arguments, target=HOPPER):
    module = compile_once(path, target)
    (launch,) = module[function].emulate(*arguments, check_races=False, profile=True).launches
    (kernel,) = (k for k in module.report["kernels"] if k["name"] == launch["kernel"])
    (solved,) = (loop for loop in kernel["loops"] if loop.get("limit") == "unit 'tensor core'")
    modelled = launch["modelled"]["main_loop"]
    assert modelled["trips"] >= 8
    assert modelled["interval"] == pytest.approx(solved["interval"], rel=0.05)
    expected = solved["lower_bound"] / solved["interval"]
    assert modelled["occupancy"]["tensor"] == pytest.approx(expected, rel=0.05)


def test_gemm(examples):
    arguments = zeros(256, 2048), zeros(2048, 256), zeros(256, 256)
    check_main_loop(examples / "gemm.mlir", "gemm", *arguments)


@pytest.mark.parametrize("function", ["attention", "causal_attention"])
def test_attention(examples, function):
    # The first block takes the last rows of a causal problem, which see all its keys.
    queries = 128 if function == "attention" else 3072
    q, o = zeros(1, 1, queries, 128), zeros(1, 1, queries, 128)
    k, v = zeros(1, 1, 3072, 128), zeros(1, 1, 3072, 128)
    lse = zeros(1, 1, queries, dtype=np.float32)
    check_main_loop(examples / "attention.mlir", function, q, k, v, o, lse, 1.0)


def test_gemm_on_blackwell(examples):
    arguments = zeros(256, 2048), zeros(2048, 256), zeros(256, 256)
    check_main_loop(examples / "gemm.mlir", "gemm", *arguments, target=BLACKWELL)


def test_attention_on_blackwell(examples):
    module = compile_once(examples / "attention.mlir", BLACKWELL)
    q, o = zeros(1, 1, 256, 128), zeros(1, 1, 256, 128)
    k, v = zeros(1, 1, 4096, 128), zeros(1, 1, 4096, 128)
    arguments = q, k, v, o, zeros(1, 1, 256, dtype=np.float32), 1.0
    (launch,) = module["attention"].emulate(*arguments, check_races=False, profile=True).launches
    (kernel,) = (k for k in module.report["kernels"] if k["name"] == launch["kernel"])
    (solved,) = (loop for loop in kernel["loops"] if "trips_in_turn" in loop)
    # The solver's interval has a trip of each warpgroup, and the issuer's loop has one.
    assert 2 * launch["modelled"]["main_loop"]["interval"] == pytest.approx(
        solved["interval"], rel=0.1
    )
