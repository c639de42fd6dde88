"""Rings in tensor memory and the MMAs on them, from `pipe` programs written by hand."""

import re

import ml_dtypes
import numpy as np
import pytest
from handwritten_tensor import Product, decay
from kernels import Guarded, aligned, small_integers, wide

import gpuc

DTYPES = {
    "bf16": ml_dtypes.bfloat16, "f16": np.float16, "tf32": np.float32, "i8": np.int8,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2,
}  # fmt: skip

PRODUCTS = [
    Product(),
    Product(a="f16", b="f16", a_place=(0, 128), b_place=(1, 128), n=128),
    Product(a_place=(1, 64), b_place=(1, 32), n=48, k=32),
    Product(a_place=(0, 16), b_place=(0, 16), n=16, k=32),
    Product(a_place=(1, 16), b_place=(1, 16), n=32, k=16),
    Product(a_place="tensor", n=128, groups=(1, 2)),
    Product(a_place="tensor", m=256, n=32, k=16, b_place=(0, 32), groups=(2, 1)),
    Product(a_place="tensor", m=256, n=16, k=16, b_place=(0, 32)),
    Product(a_place="tensor", m=100, n=24, k=21, b_place=(0, 64)),
    Product(a_place=(1, 32), b_place=(0, 32), n=320, k=16, groups=(1, 2)),
    Product(m=64, a_place=(0, 128), groups=(1, 2)),
    Product(m=50, n=40, k=27, a_place="tensor", b_place=(0, 64)),
    Product(m=64, a="i8", b="i8", a_place="tensor", b_place=(0, 64)),
    Product(a="tf32", b="tf32", k=32, n=16),
    Product(a="tf32", b="tf32", k=16, n=16, a_place="tensor", b_place=(0, 64)),
    Product(a="f8E4M3FN", b="f8E5M2", a_place=(0, 128), b_place=(1, 64)),
    Product(a="f8E5M2", b="f8E4M3FN", a_place="tensor", b_place=(0, 64)),
    Product(a="i8", b="i8", a_place=(1, 64), b_place=(1, 16), n=16),
    Product(a="i8", b="i8", a_place="tensor", b_place=(0, 32), k=32, attributes="{a_unsigned}"),
    Product(a="i8", b="i8", a_place=(0, 32), b_place=(0, 32), k=32, attributes="{b_unsigned}"),
]


def build(source):
    module = gpuc.compile(source, target="sm_100a")
    assert [kernel["ptxas_messages"] for kernel in module.report["kernels"]] == [[]]
    return module["f"]


def name(case):
    return "-".join(str(value).replace(" ", "") for value in vars(case).values())


@pytest.mark.parametrize("case", PRODUCTS, ids=name)
def test_a_product(case):
    rng = np.random.default_rng(0)
    a = small_integers(rng, (case.m, case.STEPS * case.k), DTYPES[case.a])
    b = small_integers(rng, (case.STEPS * case.k, case.n), DTYPES[case.b])
    x = wide(a.view(np.uint8) if "a_unsigned" in case.attributes else a)
    y = wide(b.view(np.uint8) if "b_unsigned" in case.attributes else b)
    function = build(case.source())
    for trips in (1, case.STEPS):
        c = Guarded((case.m, case.n), np.int32 if case.a == "i8" else np.float32)
        function.emulate(a, b, c.array, trips, seed=trips)
        np.testing.assert_array_equal(c.result(), x[:, : trips * case.k] @ y[: trips * case.k])


@pytest.mark.parametrize(("n", "attributes"), [(16, ""), (112, "{mostly_one}")])
def test_two_roles_rescale_one_slot_in_turn(n, attributes):
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, shape, np.float16) for shape in ((128, 96), (16, n)))
    # Some warps have nothing to do in some steps.
    f = aligned(rng.choice([1, -2, 0.5], (6, 128), p=[0.97, 0.02, 0.01]), np.float32)
    start = small_integers(rng, (128, n), np.float32)
    function = build(decay(n, attributes))
    expected = wide(start)
    for trips in range(4):
        for seed in range(3):
            c = Guarded((128, n), np.float32)
            function.emulate(a, b, f, start, c.array, trips, seed=seed)
            np.testing.assert_array_equal(c.result(), expected)
        for j in range(2 * trips, min(2 * trips + 2, 6)):
            expected = expected * f[j, :, None] + wide(a[:, 16 * j : 16 * j + 16]) @ wide(b)


def edited(source, *pairs):
    for old, new in pairs:
        assert old in source
        source = source.replace(old, new)
    return source


RELEASE = "pipe.release %bs[%b]"
ON_ONE_COLUMN = [(f"%{r}_ring = pipe.ring depth {d}", f"%{r}_ring = pipe.ring depth {d} at 0")
                 for r, d in (("a", 2), ("sum", 1))]  # fmt: skip
WRONG = {
    "an early release": (
        edited(
            Product().source(), (RELEASE, ""), ("pipe.accumulate", RELEASE + " pipe.accumulate")
        ),
        "of shared memory races with",
    ),
    "an operand under the sum": (
        edited(Product(a_place="tensor").source(), *ON_ONE_COLUMN),
        "of tensor memory races with",
    ),
    "a slot that is not skipped": (
        edited(decay(16), ("pipe.skip producer %sums", "")),
        "races with|passed on already",
    ),
    "a role that skips a whole lap": (
        edited(decay(16), ("%last = pipe.peek %sums", "")).replace(
            "%sum = pipe.read",
            "pipe.skip %as\npipe.skip %as\n%x = pipe.wait %as\n%last = pipe.peek %sums\n"
            "%sum = pipe.read",
        ),
        "earlier slot for its own|block for ever",
    ),
    "a slot that the issuer keeps": (
        edited(decay(16), ("pipe.release %bs[%b]", "")),
        "must pass on every slot",
    ),
    "too many columns": (
        Product(m=256, n=272, k=16, a_place=(1, 32), b_place=(0, 32), groups=(2, 1)).source(),
        "take 544 columns of tensor memory, and a CTA on sm_100a has 512",
    ),
    "an issuer of many threads": (
        edited(Product().source(), ("threads 1 ", "threads 32 ")),
        "must be in a role of one thread",
    ),
    "a transposed tf32 operand": (
        Product(a="tf32", b="tf32", k=32, b_place=(1, 128)).source(),
        "layouts that the tensor cores cannot take",
    ),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_program_is_refused(fault):
    source, message = WRONG[fault]
    with pytest.raises(gpuc.CompileError, match=rf":\d+:\d+: error: .*({message})"):
        gpuc.compile(source, target="sm_100a")


def test_the_two_memories_have_addresses_of_their_own():
    assert (
        "tcgen05.mma"
        in gpuc.compile(edited(Product().source(), *ON_ONE_COLUMN), target="sm_100a").ptx
    )


def test_hopper_has_no_tensor_memory():
    with pytest.raises(gpuc.CompileError, match="a CTA on sm_90a has 0"):
        gpuc.compile(Product().source(), target="sm_90a")


@pytest.mark.parametrize("name", ["gemm", "attention_64"])
def test_what_the_compiler_writes_passes(run_tool, examples, tmp_path, name):
    path = tmp_path / "pipe.mlir"
    source = examples / f"{name}.mlir"
    run_tool("gpuc", "compile", source, "--target=sm_100a", "--emit=pipe", "-o", path)
    text = path.read_text()
    assert run_tool("gpuc-opt", "--pipe-verify", path).returncode == 0
    path.write_text(re.sub(r" *pipe.release .*\n", "", text))
    assert "error" in run_tool("gpuc-opt", "--pipe-verify", path).stderr
