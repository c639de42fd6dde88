"""The GEMMs of docs/examples on 8-bit types, and with a split K."""

import ml_dtypes
import numpy as np
import pytest
from kernels import HOPPER, Guarded, aligned, build_all, rounded, small_integers, wide

import gpuc

pytestmark = pytest.mark.usefixtures("target")

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
# The first two take the fast variant, and the others the general one.
SIZES = [(130, 264, 400), (1, 8, 16), (129, 67, 131), (5, 3, 0)]


@pytest.fixture
def example(examples):
    return lambda name: build_all(examples / f"{name}.mlir")


@pytest.mark.parametrize("name", ["gemm_fp8", "gemm_fp8_fast"])
@pytest.mark.parametrize(("seed", "size"), list(enumerate(SIZES)), ids=str)
def test_fp8(example, name, seed, size):
    m, n, k = size
    rng = np.random.default_rng(seed)
    a, b = small_integers(rng, (m, k), E4M3), small_integers(rng, (n, k), E4M3)
    c = Guarded((m, n), BF16)
    example("gemm_fp8")[name].emulate(a, b, c.array, 0.375, sm_count=2, seed=seed)
    np.testing.assert_array_equal(c.result(), rounded(0.375 * (wide(a) @ wide(b).T), BF16))


def test_8_bit_operands_take_no_slow_path(example, target):
    forms = ["f32.e4m3.e4m3", "s32.s8.s8"] if target == HOPPER else ["kind::f8f6f4", "kind::i8"]
    for name, form in zip(["gemm_fp8", "gemm_int8"], forms, strict=True):
        module = example(name)
        assert form in module.ptx
        fast = [kernel for kernel in module.report["kernels"] if kernel["variant"] == "fast"]
        assert not any(kernel["fallbacks"] for kernel in fast)


@pytest.mark.parametrize(("seed", "size"), list(enumerate(SIZES)), ids=str)
def test_int8(example, seed, size):
    m, n, k = size
    rng = np.random.default_rng(seed)
    a, b = (aligned(rng.integers(-128, 128, (rows, k)), np.int8) for rows in (m, n))
    c = Guarded((m, n), np.int32)
    example("gemm_int8")["gemm_int8"].emulate(a, b, c.array, sm_count=2, seed=seed)
    np.testing.assert_array_equal(c.result(), wide(a) @ wide(b).T)


@pytest.mark.parametrize(("size", "splits"), list(zip(SIZES, [3, 2, 1, 2], strict=True)), ids=str)
def test_split_k(example, size, splits):
    m, n, k = size
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (m, k), BF16), small_integers(rng, (k, n), BF16)
    c = Guarded((m, n), BF16)
    example("gemm_split_k")["gemm_split_k"].emulate(a, b, c.array, splits, sm_count=4)
    np.testing.assert_array_equal(c.result(), rounded(wide(a) @ wide(b), BF16))


def test_split_k_adds_its_parts_in_one_order(example):
    """The parts are 2^24, 1, -2^24 and 2: added in f32, only some orders lose the 1."""
    function = example("gemm_split_k")["gemm_split_k"]
    a = np.zeros((8, 256))
    a[:, ::64] = [2**24, 1, -(2**24), 2]
    a, b = aligned(a, BF16), aligned(np.ones((256, 8)), BF16)
    for seed, sm_count in enumerate([1, 2, 3, 4, 4, 4]):
        c = Guarded((8, 8), BF16)
        function.emulate(a, b, c.array, 4, sm_count=sm_count, seed=seed)
        assert (c.result() == 2).all()
    with pytest.raises(gpuc.LaunchError, match="at least 1"):
        function.emulate(a, b, c.array, 0)
