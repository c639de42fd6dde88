"""Stores keep their order where it shows, and stream or reduce in memory where it does not."""

import re

import numpy as np
import pytest
from kernels import Guarded, aligned, small_integers, wide
from transfers import CONSTANTS, F16, F32, SEEDS, Compiled, unaligned, window


def stores(body, rows=64):
    """%t is a product, and %u twice that; `body` stores them with `$S(value, row)`."""
    tile, acc = "tensor<64x64xf16>", "tensor<64x64xf32>"
    body = re.sub(
        r"\$S\((\S+), (\S+)\)", rf"tile.store \1, %y[\2, %c0] : {acc} -> memref<?x64xf32>", body
    )
    return Compiled(f"""
      func.func @f(%x: memref<64x64xf16>, %y: memref<?x64xf32>) {{
        {CONSTANTS}
        %rows = arith.constant {rows} : index
        %end = memref.dim %y, %c0 : memref<?x64xf32>
        %zero = arith.constant dense<0.0> : {acc}
        scf.forall (%i) in (1) {{
          %a = tile.load %x[%c0, %c0] : memref<64x64xf16> -> {tile}
          %t = tile.mma %a, %a, %zero : {tile}, {tile} -> {acc}
          %u = arith.addf %t, %t : {acc}
          {body}
        }}
        return
      }}""")


@pytest.mark.parametrize(
    ("step", "distance", "apart"),
    [(128, 64, True), (127, 64, False), (128, 63, False), (64, 64, False), (200, 136, True)],
)
def test_stores_in_a_loop_stream_if_they_are_apart(step, distance, apart):
    program = stores(
        f"""%distance = arith.constant {distance} : index
        scf.for %p = %c64 to %end step %rows {{
          %q = arith.addi %p, %distance : index
          $S(%t, %p)
          $S(%u, %q)
        }}""",
        rows=step,
    )
    assert ("st.global" not in program.fast) == apart
    x = small_integers(np.random.default_rng(0), (64, 64), F16)
    expected = np.zeros((800, 64))
    for p in range(64, 500, step):
        expected[p : p + 64] = wide(x) @ wide(x)
        expected[p + distance : p + distance + 64] = 2 * wide(x) @ wide(x)
    for seed in SEEDS:
        y = Guarded((500, 64), F32)
        y.array[...] = 0
        program.emulate(x, y.array, seed=seed)
        np.testing.assert_array_equal(y.result(), expected[:500])


def test_the_host_computes_a_quotient_that_the_device_may_skip():
    program = stores("""%has_rows = arith.cmpi ugt, %end, %c64 : index
        scf.if %has_rows {
          %spare = arith.subi %end, %c64 : index
          %row = arith.divui %c64, %spare : index
          $S(%t, %row)
        }""")
    assert not re.search(r"\bdiv\.[us]64", program.fast)
    x = small_integers(np.random.default_rng(0), (64, 64), F16)
    for rows in (64, 84):
        y, expected = aligned(np.zeros((rows, 64)), F32), np.zeros((rows, 64))
        if rows > 64:
            expected[3:67] = wide(x) @ wide(x)
        program.emulate(x, y)
        np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("read", ["64x64", "2x64"])
def test_a_store_over_what_was_read(read):
    program = stores(f"""%old = tile.load %y[%c0, %c0] : memref<?x64xf32> -> tensor<{read}xf32>
        %row = tile.reduce add %old [0] : tensor<{read}xf32> -> tensor<64xf32>
        %all = tile.broadcast %row [0] : tensor<64xf32> -> tensor<64x64xf32>
        %v = arith.addf %t, %all : tensor<64x64xf32>
        $S(%v, %c0)""")
    rng = np.random.default_rng(0)
    x = small_integers(rng, (64, 64), F16)
    for seed, place in enumerate((aligned, aligned, unaligned)):
        y = place(rng.integers(-3, 4, (64, 64)), F32)
        expected = wide(x) @ wide(x) + wide(y)[: int(read.split("x")[0])].sum(0)
        program.emulate(x, y, seed=seed)
        np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(("shift", "barriers"), [(256, False), (255, True)])
def test_rows_that_are_apart_need_no_barrier(shift, barriers):
    memref, tile = "memref<?x?xf32>", "tensor<256xf32>"
    program = Compiled(f"""
      func.func @f(%y: {memref}) {{
        {CONSTANTS}
        %shift = arith.constant {shift} : index
        %end = memref.dim %y, %c1 : {memref}
        scf.forall (%i) = (0) to (6) step (3) {{
          %second = arith.addi %i, %c1 : index
          %third = arith.addi %second, %c1 : index
          scf.for %p = %c0 to %end step %shift {{
            %x = tile.load %y[%i, %p] : {memref} -> {tile}
            %z = arith.addf %x, %x : {tile}
            tile.store %x, %y[%second, %p] : {tile} -> {memref}
            tile.store %z, %y[%third, %p] : {tile} -> {memref}
          }}
        }}
        return
      }}""")
    assert bool(re.search(r"\bbar(rier)?\.", program.fast)) == barriers
    y = small_integers(np.random.default_rng(0), (6, 1000), F32)
    expected = np.repeat(wide(y[::3]), 3, axis=0) * np.array([1, 1, 2] * 2)[:, None]
    program.emulate(y)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    ("operation", "divisor", "wide_loads"),
    [("divui", 2, True), ("floordivsi", 32, True), ("shrsi", 2, True), ("divsi", 256, False)],
)
def test_a_quotient_of_an_aligned_index(operation, divisor, wide_loads):
    memref, tile = "memref<?xf32>", "tensor<512xf32>"
    program = Compiled(f"""
      func.func @f(%x: {memref}, %y: {memref}) {{
        %divisor = arith.constant {divisor} : index
        scf.forall (%i) = (0) to (2048) step (512) {{
          %p = arith.{operation} %i, %divisor : index
          %t = tile.load %x[%p] : {memref} -> {tile}
          tile.store %t, %y[%i] : {tile} -> {memref}
        }}
        return
      }}""")
    assert ("ld.global.nc.v4" in program.fast) == wide_loads
    x, y = aligned(np.arange(2048), F32), Guarded((2048,), F32)
    program.emulate(x, y.array)
    starts = np.arange(0, 2048, 512) // (4 if operation == "shrsi" else divisor)
    np.testing.assert_array_equal(y.result(), (starts[:, None] + np.arange(512)).ravel())


# Reducing stores


def reducing(kind="add", element="f32", operand="f16", after="", row="%p"):
    """Each iteration combines x[i] x[p]^T into y[p], and then its double into y[p + 1]."""
    summed = "i32" if operand == "i8" else "f32"
    tile, acc, out = (f"tensor<64x64x{e}>" for e in (operand, summed, element))
    x, y = f"memref<?x64x{operand}>", f"memref<?x?x{element}>"
    convert = "bitcast" if element == summed else "extsi" if operand == "i8" else "truncf"
    return Compiled(f"""
      func.func @f(%x: {x}, %y: {y}, %flag: memref<1xi32>) {{
        {CONSTANTS}
        %n = memref.dim %x, %c0 : {x}
        %zero = arith.constant dense<{"0" if operand == "i8" else "0.0"}> : {acc}
        scf.forall (%i) = (0) to (%n) step (64) {{
          %a = tile.load %x[%i, %c0] : {x} -> {tile}
          scf.for %p = %c0 to %n step %c64 {{
            %b = tile.load %x[%p, %c0] : {x} -> {tile}
            %bt = tile.transpose %b [1, 0] : {tile} -> {tile}
            %c = tile.mma %a, %bt, %zero : {tile}, {tile} -> {acc}
            %d = arith.{convert} %c : {acc} to {out}
            %next = arith.addi %p, %c1 : index
            tile.atomic {kind} %d, %y[%p, %c0] : {out}, {y}[index, index]
            tile.atomic {kind} %d, %y[%next, %c0] : {out}, {y}[index, index]
          }}
          {after}
        }}
        return
      }}""")


def check_reducing(program, combine, dtype, operand=F16, columns=56):
    x = aligned(np.random.default_rng(0).integers(-1, 2, (150, 64)), operand)
    expected = np.full((256, 64), 3.0)
    for i in range(0, 150, 64):
        for p in range(0, 150, 64):
            product = window(x, i, 0, (64, 64)) @ window(x, p, 0, (64, 64)).T
            for row in (p, p + 1):
                expected[row : row + 64] = combine(expected[row : row + 64], product)
    for seed in SEEDS:
        y, flag = Guarded((150, columns), dtype), np.zeros(1, np.int32)
        y.array[...] = 3
        program.emulate(x, y.array, flag, seed=seed, sm_count=2)
        np.testing.assert_array_equal(y.result(), expected[:150, :columns])


@pytest.mark.parametrize(
    ("kind", "element", "combine", "dtype"),
    [
        ("add", "f32", np.add, F32),
        ("add", "f16", np.add, F16),
        ("add", "i32", np.add, np.int32),
        ("minsi", "i32", np.minimum, np.int32),
        ("maxsi", "i64", np.maximum, np.int64),
    ],
)
def test_reducing_stores(kind, element, combine, dtype):
    integer = element.startswith("i")
    program = reducing(kind, element, "i8" if integer else "f16")
    assert program.uses_only_tma()
    assert "cp.reduce.async.bulk.tensor" in program.fast
    assert "sequential" not in [
        loop["schedule"] for loop in program.module.report["kernels"][0]["loops"][:1]
    ]
    for columns in (56, 53):
        check_reducing(program, combine, dtype, np.int8 if integer else F16, columns)


def test_a_release_covers_reducing_stores():
    program = reducing(
        after="""%one = arith.constant 1 : i32
        tile.atomic add %one, %flag[%c0] order release : i32, memref<1xi32>[index]"""
    )
    assert "cp.reduce" not in program.module.ptx
    check_reducing(program, np.add, F32)
