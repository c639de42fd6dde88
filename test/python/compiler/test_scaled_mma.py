"""Block-scaled MMAs, with an instruction and without, and the examples that quantise for them."""

import dataclasses
import functools

import ml_dtypes
import numpy as np
import pytest
from kernels import BLACKWELL, HOPPER, Guarded, aligned, build_all, compiled, rounded, wide
from numpy.random import default_rng
from scaling import DTYPES, E2M1, E4M3, E5M2, E8M0, Format, interleave, pack, scaled_gemm, tensor

from gpuc._compile import compile_for_emulator

MXFP8, MXFP4, NVFP4 = Format(E4M3), Format(E2M1), Format(E2M1, E4M3, 16)
BF16 = ml_dtypes.bfloat16


def in_blocks(form):
    return dataclasses.replace(form, interleaved=True)


def across(form):
    return dataclasses.replace(form, across=True)


def reasons(module):
    return [entry["reason"] for entry in module.report["kernels"][0]["fallbacks"]]


def check(module, a, b, left, right):
    with np.errstate(invalid="ignore"):
        expected = (a.value(*left)[:, None] * b.value(*right)).sum(-1)
    gemm = module["gemm"]
    for run in (gemm.interpret, functools.partial(gemm.emulate, sm_count=2)):
        c = Guarded(expected.shape, np.float32)
        run(*a.store(*left), *b.store(*right), c.array, left[0].shape[1])
        np.testing.assert_array_equal(c.result(), expected)


# The last column is the kind of `tcgen05.mma` that serves.
CASES = {
    "plain-mxfp8": ((128, 64, 128), MXFP8, Format(E5M2), "mxf8f6f4"),
    "plain-mxfp4": ((128, 128, 128), MXFP4, MXFP4, "mxf4"),
    "plain-nvfp4": ((64, 48, 64), NVFP4, NVFP4, "mxf4nvf4"),
    "long-blocks": ((16, 176, 128), Format(E4M3, E8M0, 128), Format(E4M3, E8M0, 64), "mxf8f6f4"),
    "tall-mxfp8": ((256, 32, 128), in_blocks(MXFP8), across(MXFP8), "mxf8f6f4"),
    "mxfp4-across": ((128, 32, 64), across(MXFP4), across(MXFP4), "mxf4"),
    "mxfp8-by-mxfp4": ((128, 32, 96), MXFP8, MXFP4, "mxf8f6f4"),
    "powers-for-16": ((128, 16, 64), Format(E2M1, E8M0, 16), Format(E2M1, E8M0, 16), "mxf4nvf4"),
    "bf16-by-mxfp4": ((64, 32, 64), Format("bf16", None), MXFP4, None),
    "nvfp4-by-f16": ((64, 32, 64), NVFP4, Format("f16", None), None),
    "mxfp8-by-f16": ((64, 16, 32), MXFP8, Format("f16", None), None),
    "odd-blocks": ((40, 24, 30), Format(E5M2, E4M3, 3), Format(E2M1, E8M0, 10), None),
    "few-rows": ((8, 16, 64), MXFP4, NVFP4, None),
}


@pytest.mark.parametrize("case", CASES)
def test_formats_and_shapes(case, target):
    (m, n, k), a, b, kind = CASES[case]
    module = build_all(scaled_gemm((m, n, k), a, b), target)
    is_native = bool(kind) and target == BLACKWELL
    assert (f"kind::{kind}.block_scale" in module.ptx) == is_native
    assert any("by their scales" in reason for reason in reasons(module)) != is_native
    rng = default_rng(0)
    # The first depth suits the fast variant, and the second only the general one.
    for rows, columns, depth in [(m + 6, 2 * n + 8, 2 * k + 32), (6, 10, k + 6)]:
        check(module, a, b, a.draw(rng, rows, depth), b.draw(rng, columns, depth))


@pytest.mark.filterwarnings("ignore:.*spills")
def test_a_wide_tile(target):
    """Hopper takes K in runs, each with half a block of scales. Its general variant may spill."""
    form, rng = in_blocks(MXFP4), default_rng(0)
    module = compiled(scaled_gemm((128, 256, 256), form, form))
    assert module.report["kernels"][0]["spill_bytes"] == 0
    check(module, form, form, form.draw(rng, 136, 544), form.draw(rng, 264, 544))


def test_more_columns_than_one_instruction_has():
    module, rng = build_all(scaled_gemm((128, 384, 64), NVFP4, NVFP4), BLACKWELL), default_rng(0)
    assert "kind::mxf4nvf4" in module.ptx
    check(module, NVFP4, NVFP4, NVFP4.draw(rng, 20, 160), NVFP4.draw(rng, 400, 160))


def test_an_accumulator_that_fills_tensor_memory():
    module = compile_for_emulator(scaled_gemm((256, 256, 64), NVFP4, NVFP4), BLACKWELL)
    assert "kind::f16" in module.ptx
    assert "mma.sync" not in module.ptx
    rng = default_rng(0)
    check(module, NVFP4, NVFP4, NVFP4.draw(rng, 260, 160), NVFP4.draw(rng, 24, 160))


def edit_mma(text, before, after):
    """Puts the MMA of a GEMM, whose result is now %product, between two texts."""
    head, rest = text.split("%next = tile.mma")
    mma, tail = rest.split("\n", 1)
    return f"{head}{before}\n%product = tile.mma{mma}\n{after}\n{tail}"


@pytest.mark.parametrize("form", [MXFP8, NVFP4, across(MXFP4)], ids=["mxfp8", "nvfp4", "across"])
def test_a_branch_on_a_tile(form, target):
    """The role that issues MMAs cannot follow it, which shows only once operands are packed."""
    acc = tensor(64, 16, "f32")
    text = edit_mma(
        scaled_gemm((64, 16, 64), form, form),
        f"""%corner = tensor.extract %acc[%c0, %c0] : {acc}
            %is_number = arith.cmpf ord, %corner, %corner : f32
            %next = scf.if %is_number -> {acc} {{""",
        f"scf.yield %product : {acc} }} else {{ scf.yield %acc : {acc} }}",
    )
    module, rng = compiled(text), default_rng(0)
    assert "block_scale" not in module.ptx
    check(module, form, form, form.draw(rng, 70, 160), form.draw(rng, 24, 160))


def test_a_chain_of_mmas_with_and_without_scales():
    """Scales pad the columns further, and the other MMA shares the accumulator."""
    acc, left, right = tensor(64, 40, "f32"), tensor(64, 64, E4M3), tensor(64, 40, E4M3)
    text = edit_mma(
        scaled_gemm((64, 40, 64), MXFP8, MXFP8),
        "",
        f"%next = tile.mma %a_tile, %y, %product : {left}, {right} -> {acc}",
    )
    module, rng = build_all(text, BLACKWELL), default_rng(0)
    assert "block_scale" in module.ptx
    a, b, c = MXFP8.draw(rng, 70, 128), MXFP8.draw(rng, 48, 128), Guarded((70, 48), np.float32)
    module["gemm"].emulate(*MXFP8.store(*a), *MXFP8.store(*b), c.array, 128, sm_count=2)
    np.testing.assert_array_equal(c.result(), MXFP8.value(*a) @ MXFP8.value(*b).T + a[0] @ b[0].T)


def test_an_accumulator_that_is_rescaled(target):
    form, acc = in_blocks(MXFP8), tensor(128, 128, "f32")
    text = scaled_gemm((128, 128, 128), form, form).replace("%sy, %acc :", "%sy, %halved :")
    text = text.replace(
        "%next = tile.mma",
        f"""%half = arith.constant dense<0.5> : {acc}
            %halved = arith.mulf %acc, %half : {acc}
            %next = tile.mma""",
    )
    module, rng = build_all(text), default_rng(0)
    assert ("block_scale" in module.ptx) == (target == BLACKWELL)
    a, b, c = form.draw(rng, 300, 384), form.draw(rng, 136, 384), Guarded((300, 136), np.float32)
    module["gemm"].emulate(*form.store(*a), *form.store(*b), c.array, 384, sm_count=2)
    weights = np.repeat([0.25, 0.5, 1], 128)
    np.testing.assert_array_equal(c.result(), form.value(*a) * weights @ form.value(*b).T)


@pytest.mark.parametrize("case", ["plain-mxfp8", "plain-mxfp4"])
def test_the_whole_range_of_scales(case, target):
    """Each row and column has one block that is not zero, and the two scales nearly cancel."""
    tile, a, b, _ = CASES[case]
    module = build_all(scaled_gemm(tile, a, b), target)
    exponents = np.array([-127, -126, -100, -1, 0, 90, 125, 127])
    elements = np.repeat(np.diag([1.5, -1, 6, 3, 0.5, -4, 6, 1]), 32, 1)
    scales = np.where(np.eye(8), np.exp2(exponents), 1)
    left, right = (elements, scales), (elements[:, ::-1] != 0, 1 / scales[::-1])
    check(module, a, b, left, (wide(right[0]), right[1]))


@pytest.mark.parametrize("case", ["plain-mxfp8", "plain-nvfp4"])
def test_nan_reaches_only_its_row_or_column(case, target):
    tile, a, b, _ = CASES[case]
    rng = default_rng(0)
    left, right = a.draw(rng, 8, 128), b.draw(rng, 8, 128)
    left[0][2], left[1][2, 1], right[1][5, 3] = 0, np.nan, np.nan
    if a.element == E4M3:
        left[0][6, 7] = np.nan
    check(build_all(scaled_gemm(tile, a, b), target), a, b, left, right)


@pytest.mark.parametrize(("batch", "m"), [(1, 128), (3, 16)])
def test_batches_and_operands_quantised_in_place(batch, m, target):
    shapes = {"a": (m, 64), "sa": (m, 2), "b": (64, 16), "sb": (2, 16), "c": (m, 16)}
    types = {"a": E2M1, "sa": E8M0, "b": E2M1, "sb": E8M0}
    held = {x: tensor(batch, *shape, "f32") for x, shape in shapes.items()}
    cast = {x: tensor(batch, *shapes[x], element) for x, element in types.items()}
    memory = {x: text.replace("tensor", "memref") for x, text in held.items()}
    lines = [f"%{x}0 = tile.load %{x}[%i, %i, %i] : {memory[x]} -> {held[x]}" for x in shapes]
    lines += [f"%{x}1 = tile.cast %{x}0 : {held[x]} -> {cast[x]}" for x in types]
    body = "\n".join(lines)
    source = f"""func.func @f({", ".join(f"%{x}: {memory[x]}" for x in shapes)}) {{
      scf.forall (%i) in (1) {{
        {body}
        %d = tile.mma %a1 scales %sa1, %b1 scales %sb1, %c0
            : {cast["a"]} scales {cast["sa"]}, {cast["b"]} scales {cast["sb"]} -> {held["c"]}
        tile.store %d, %c[%i, %i, %i] : {held["c"]} -> {memory["c"]}
      }}
      return
    }}"""
    rng = default_rng(0)
    a, b = (aligned(rng.normal(0, 3, (batch, *shapes[x])), np.float32) for x in "ab")
    sa, sb = (aligned(rng.choice([1, 2, 4], (batch, *shapes[x])), np.float32) for x in ("sa", "sb"))
    start = rng.integers(-9, 9, (batch, m, 16))
    x, y = (rounded(np.clip(v, -6, 6), DTYPES[E2M1]) for v in (a, b))
    function = build_all(source, target)["f"]
    for run in (function.interpret, function.emulate):
        c = aligned(start, np.float32)
        run(a, sa, b, sb, c)
        np.testing.assert_array_equal(c, start + x * sa.repeat(32, 2) @ (y * sb.repeat(32, 1)))


@pytest.mark.parametrize(
    ("name", "form", "extra"),
    [("gemm_mxfp8", MXFP8, []), ("gemm_mxfp4", MXFP4, []), ("gemm_nvfp4", NVFP4, [0.25])],
)
def test_gemm_examples(examples, name, form, extra, target):
    module, form = build_all(examples / f"{name}.mlir", target), in_blocks(form)
    assert [role for role in ("fetch", "flush") if role in str(module.report["kernels"][0])] == []
    assert len(reasons(module)) == (target == HOPPER)
    rng = default_rng(0)
    for m, n, k in [(200, 264, 608), (256, 128, 256), (3, 5, 38), (4, 8, 0)]:
        a, b, c = form.draw(rng, m, k), form.draw(rng, n, k), Guarded((m, n), BF16)
        module[name].emulate(*form.store(*a), *form.store(*b), c.array, *extra, sm_count=2)
        expected = form.value(*a) @ form.value(*b).T * np.prod(extra)
        np.testing.assert_array_equal(c.result(), rounded(expected, BF16))


def quantize_mxfp8(blocks):
    with np.errstate(divide="ignore"):
        exponents = np.ceil(np.log2(wide(abs(blocks).max(-1) / np.float32(448))))
    scales = np.exp2(np.maximum(exponents, -127))
    return (blocks / scales[..., None]).astype(DTYPES[E4M3]), scales.astype(DTYPES[E8M0])


def quantize_nvfp4(blocks, whole):
    scales = np.minimum(abs(blocks).max(-1) / (np.float32(6) * whole), 448).astype(DTYPES[E4M3])
    divisors = scales.astype(np.float32) * whole
    inverses = np.divide(1, divisors, np.zeros_like(divisors), where=divisors != 0)
    return np.clip(blocks * inverses[..., None], -6, 6).astype(DTYPES[E2M1]), scales


@pytest.mark.parametrize(
    ("reference", "block", "extra"), [(quantize_mxfp8, 32, []), (quantize_nvfp4, 16, [0.03])]
)
def test_quantising_examples(examples, reference, block, extra, target):
    rng, (m, k), extra = default_rng(0), (150, 224), np.float32(extra)
    x = aligned(rng.normal(size=(m, k)) * np.exp2(rng.integers(-14, 8, (m, 1))), BF16)
    x[7, 32:64] = 0
    elements, scales = reference(x.astype(np.float32).reshape(m, -1, block), *extra)
    elements = elements.reshape(m, k)
    expected = pack(elements) if elements.dtype == DTYPES[E2M1] else elements, interleave(scales)
    results = [Guarded(array.shape, array.dtype) for array in expected]
    function = build_all(examples / "quantize.mlir", target)[reference.__name__]
    function.emulate(x, *(result.array for result in results), *extra)
    for result, array in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result.result(), wide(array))
