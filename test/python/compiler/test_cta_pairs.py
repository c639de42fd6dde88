"""Blackwell's MMAs of two CTAs, and handing out points by cluster launch control."""

import ml_dtypes
import numpy as np
import pytest
from kernels import BLACKWELL, Guarded, build, compiled, gemm, rounded, small_integers, wide

MATRIX, STACK, RESULT = "memref<?x?xf16>", "memref<?x?x?xf16>", "memref<?x?x?xf32>"
LEFT, RIGHT, ACC = "tensor<128x64xf16>", "tensor<64x128xf16>", "tensor<128x128xf32>"
ACCUMULATE = f"""%old = tile.load %c[%s, %i, %j] : {RESULT} -> {ACC}
                 %new = arith.addf %old, %sum : {ACC}
                 tile.store %new, %c[%s, %i, %j] : {ACC} -> {RESULT}"""


def batched(grid="sij", high="%k", prepare="", rows="%m", operands="", finish=ACCUMULATE):
    """C[s] += A[s] B[s]. `operands` is text that makes %left and %right from %x and %y."""
    bounds = {"s": ("%count", "1"), "i": (rows, "128"), "j": ("%n", "128")}
    left, right = (new if new in operands else old for new, old in [("%left", "%x"), ("%right", "%y")])
    return f"""
    func.func @f(%a: {STACK}, %b: {STACK}, %c: {RESULT}, %extra: memref<?xindex>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c64 = arith.constant 64 : index
      %count = memref.dim %c, %c0 : {RESULT}
      %m = memref.dim %c, %c1 : {RESULT}
      %n = memref.dim %c, %c2 : {RESULT}
      %k = memref.dim %a, %c2 : {STACK}
      {"%loaded = tile.load %extra[%c0] : memref<?xindex> -> index" * (rows == "%loaded")}
      scf.forall ({", ".join(f"%{d}" for d in grid)}) = (0, 0, 0)
          to ({", ".join(bounds[d][0] for d in grid)})
          step ({", ".join(bounds[d][1] for d in grid)}) {{
        {prepare}
        %zero = arith.constant dense<0.0> : {ACC}
        %sum = scf.for %p = %c0 to {high} step %c64 iter_args(%acc = %zero) -> {ACC} {{
          %x = tile.load %a[%s, %i, %p] : {STACK} -> {LEFT}
          %y = tile.load %b[%s, %p, %j] : {STACK} -> {RIGHT}
          {operands}
          %next = tile.mma {left}, {right}, %acc : {LEFT}, {RIGHT} -> {ACC}
          scf.yield %next : {ACC}
        }}
        {finish}
      }}
      return
    }}"""


def report(source, variant=0):
    return compiled(source, BLACKWELL).report["kernels"][variant]


def run(source, size, extra=(0,), **options):
    """Returns A, B, what was added to C, and `extra`. A point that runs twice adds twice."""
    count, m, n, k = size
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, (count, *shape), np.float16) for shape in [(m, k), (k, n)])
    c, extra = Guarded((count, m, n), np.float32), np.array(extra, np.int64)
    c.array[...] = 1
    build(source, BLACKWELL).emulate(a, b, c.array, extra, **options)
    return wide(a), wide(b), c.result() - 1, extra


def check(source, size, **options):
    a, b, c, _ = run(source, size, **options)
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [(1, 8, 8), (256, 256, 0), (380, 520, 200), (1160, 264, 456)], ids=str)
def test_the_gemm_example(examples, size, seed):
    source = examples / "gemm.mlir"
    assert report(source)["two_cta_mmas"] == "yes"
    assert report(source)["tiles_handed_out"] == "by cluster launch control"
    m, n, k = size
    rng = np.random.default_rng(seed)
    a, b = (small_integers(rng, shape, ml_dtypes.bfloat16) for shape in [(m, k), (k, n)])
    c = Guarded((m, n), ml_dtypes.bfloat16)
    build(source, BLACKWELL).emulate(a, b, c.array, seed=seed, sm_count=[2, 5, 148][seed])
    np.testing.assert_array_equal(c.result(), rounded(wide(a) @ wide(b), ml_dtypes.bfloat16))
