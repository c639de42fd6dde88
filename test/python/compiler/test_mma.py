"""MMAs of every type and of odd shapes, on the tensor cores where they can be."""

import ml_dtypes
import numpy as np
import pytest
from kernels import Guarded, aligned, build, gemm, small_integers, wide

import gpuc

STORED = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "i8": np.int8,
    "i32": np.int32,
}


def typed_gemm(tile, element, acc, order):
    """`gemm`, with an accumulator and a result of any type."""
    text = gemm(tile, "OPERAND", order, out="f32").replace("xf32", f"x{acc}")
    text = text.replace("dense<0.0>", "dense<0>") if acc == "i32" else text
    return text.replace("OPERAND", element)


def check(function, size, element, acc, order="nn"):
    m, n, k = size
    rng = np.random.default_rng(0)
    a = aligned(rng.integers(-1, 2, (m, k) if order[0] == "n" else (k, m)), STORED[element])
    b = aligned(rng.integers(-1, 2, (k, n) if order[1] == "n" else (n, k)), STORED[element])
    c = Guarded((m, n), STORED[acc])
    function.emulate(a, b, c.array, sm_count=2)
    a, b = wide(a if order[0] == "n" else a.T), wide(b if order[1] == "n" else b.T)
    np.testing.assert_array_equal(c.result(), a @ b)


@pytest.mark.parametrize("tile", [(48, 16, 16), (33, 3, 5), (100, 50, 24), (70, 300, 7)], ids=str)
def test_odd_shapes_are_padded(tile):
    text = typed_gemm(tile, "f16", "f32", "nn")
    assert "wgmma" in gpuc.compile(text).ptx
    check(build(text), (tile[0] + 2, tile[1] + 3, 2 * tile[2] + 1), "f16", "f32")


@pytest.mark.parametrize(
    ("element", "acc", "order", "instruction"),
    [
        ("i8", "i32", "nt", "s32.s8.s8"),
        ("i8", "i32", "tn", "s32.s8.s8"),
        ("f8E5M2", "f32", "nt", "f32.e5m2.e5m2"),
        ("f32", "f32", "nn", "fma.rn.f32"),
        ("f64", "f64", "tn", "f64.f64.f64.f64"),
    ],
)
def test_types(element, acc, order, instruction):
    text = typed_gemm((64, 32, 32), element, acc, order)
    assert instruction in gpuc.compile(text).ptx
    check(build(text), (80, 48, 96), element, acc, order)


@pytest.mark.filterwarnings("ignore:.*C7517")
def test_half_precision_accumulator():
    # In the general variant ptxas repeats a wait after a proxy fence, which loses nothing.
    module = gpuc.compile(typed_gemm((64, 32, 32), "f16", "f16", "nn"))
    assert "wgmma" in module.ptx
    assert module.report["kernels"][0]["ptxas_messages"] == []
    check(module["gemm"], (80, 48, 96), "f16", "f16")


def single(a, b, acc, prepare, signature):
    """One MMA of 64x32 by 32x16. `prepare` makes %x and %y from %a0 and %b0."""
    return build(f"""
      func.func @f(%a: memref<64x32x{a}>, %b: memref<32x16x{b}>, %c: memref<64x16x{acc}>) {{
        %c0 = arith.constant 0 : index
        scf.forall (%i) in (1) {{
          %a0 = tile.load %a[%c0, %c0] : memref<64x32x{a}> -> tensor<64x32x{a}>
          %b0 = tile.load %b[%c0, %c0] : memref<32x16x{b}> -> tensor<32x16x{b}>
          %acc = tile.load %c[%c0, %c0] : memref<64x16x{acc}> -> tensor<64x16x{acc}>
          {prepare}
          %r = tile.mma {signature} -> tensor<64x16x{acc}>
          tile.store %r, %c[%c0, %c0] : tensor<64x16x{acc}> -> memref<64x16x{acc}>
        }}
        return
      }}""")


def test_unsigned_operand():
    signature = "%a0, %b0, %acc : unsigned tensor<64x32xi8>, tensor<32x16xi8>"
    rng = np.random.default_rng(0)
    a, b, c = (
        aligned(rng.integers(-128, 128, s), t)
        for s, t in [((64, 32), np.int8), ((32, 16), np.int8), ((64, 16), np.int32)]
    )
    expected = wide(c) + wide(a.view(np.uint8)) @ wide(b)
    single("i8", "i8", "i32", "", signature).emulate(a, b, c)
    np.testing.assert_array_equal(c, expected)


def test_tf32():
    prepare = """%x = arith.truncf %a0 : tensor<64x32xf32> to tensor<64x32xtf32>
                 %y = arith.truncf %b0 : tensor<32x16xf32> to tensor<32x16xtf32>"""
    function = single(
        "f32", "f32", "f32", prepare, "%x, %y, %acc : tensor<64x32xtf32>, tensor<32x16xtf32>"
    )
    rng = np.random.default_rng(0)
    a = aligned(rng.integers(1024, 2048, (64, 32)) + 0.75, np.float32)  # tf32 has no fraction here.
    b, c = small_integers(rng, (32, 16), np.float32), small_integers(rng, (64, 16), np.float32)
    expected = wide(c) + np.ceil(wide(a)) @ wide(b)
    function.emulate(a, b, c)
    np.testing.assert_array_equal(c, expected)


def test_a_state_that_is_the_next_operand(target):
    state, step, acc = "tensor<128x32xf16>", "tensor<32x32xf16>", "tensor<128x32xf32>"
    function = build(f"""
      func.func @f(%w: memref<?x32x32xf16>, %s: memref<128x32xf16>) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %zero = arith.constant dense<0.0> : {acc}
        %n = memref.dim %w, %c0 : memref<?x32x32xf16>
        scf.forall (%i) in (1) {{
          %first = tile.load %s[%c0, %c0] : memref<128x32xf16> -> {state}
          %last = scf.for %p = %c0 to %n step %c1 iter_args(%x = %first) -> {state} {{
            %y = tile.load %w[%p, %c0, %c0] : memref<?x32x32xf16> -> {step}
            %z = tile.mma %x, %y, %zero : {state}, {step} -> {acc}
            %next = arith.truncf %z : {acc} to {state}
            scf.yield %next : {state}
          }}
          tile.store %last, %s[%c0, %c0] : {state} -> memref<128x32xf16>
        }}
        return
      }}""")
    rng = np.random.default_rng(0)
    steps = aligned(np.array([rng.permutation(np.eye(32)) for _ in range(32)]), np.float16)
    first = small_integers(rng, (128, 32), np.float16)
    expected = np.linalg.multi_dot([wide(first), *wide(steps)])
    for seed in range(3):
        result = aligned(first, np.float16)
        function.emulate(steps, result, seed=seed)
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("out", ["bf16", "f32"])
@pytest.mark.parametrize("transposed", [False, True])
def test_an_accumulator_reaches_shared_memory_without_conflicts(out, transposed):
    flip = f"%value = tile.transpose %sum {[1, 0] if transposed else [0, 1]} : $T -> $T"
    text = gemm((64, 64, 32), out=out, epilogue=flip)
    assert ("x4.trans.shared" in gpuc.compile(text).ptx) == (transposed and out == "bf16")
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, shape, STORED["bf16"]) for shape in ((64, 24), (24, 64)))
    c = Guarded((64, 64), STORED[out])
    profile = build(text).emulate(a, b, c.array, profile=True)
    product = wide(a) @ wide(b)
    np.testing.assert_array_equal(c.result(), product.T if transposed else product)
    assert not profile.launches[0]["bank_conflicts"]
