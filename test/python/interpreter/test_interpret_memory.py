"""Loads, stores, atomics and views, against NumPy."""

import numpy as np
import pytest
from interpreting import assert_same, run

import gpuc
from gpuc._errors import AccessError
from gpuc._interpreter import interpret

M = np.arange(1, 31, dtype=np.float32).reshape(5, 6)
PAD = "%pad = arith.constant -1.0 : f32\n"


@pytest.mark.parametrize(("i", "j"), [(0, 0), (3, 4), (-2, -1), (5, 0), (2**63 - 1, -(2**63))])
def test_loads_pad_and_stores_drop(i, j):
    loaded, stored = np.zeros((3, 4), np.float32), np.zeros_like(M)
    body = """%x = tile.load %m[%i, %j] pad %pad : !m -> tensor<3x4xf32>
              tile.store %x, %loaded[%c0, %c0] : tensor<3x4xf32> -> !loaded
              tile.store %x, %stored[%i, %j] : tensor<3x4xf32> -> !stored"""
    run(PAD + body, m=M, loaded=loaded, stored=stored, i=i, j=j)
    expected_loaded, expected_stored = np.full_like(loaded, -1), np.zeros_like(M)
    for row, column in np.ndindex(loaded.shape):
        place = i + row, j + column
        if 0 <= place[0] < 5 and 0 <= place[1] < 6:
            expected_loaded[row, column] = expected_stored[place] = M[place]
    assert_same(loaded, expected_loaded)
    assert_same(stored, expected_stored)


def test_rows_scalars_and_empty_memrefs():
    out = np.ones((3, 4), np.float32)
    body = """%row = tile.load %m[%c2, %c3] : !m -> tensor<4xf32>
              tile.store %row, %out[%c0, %c0] : tensor<4xf32> -> !out
              %none = tile.load %empty[%c0, %c0] : !empty -> tensor<4xf32>
              tile.store %none, %out[%c1, %c0] : tensor<4xf32> -> !out
              %x = tile.load %m[%c4, %c5] : !m -> f32
              tile.store %x, %out[%c2, %c1] : f32 -> !out"""
    run(body, m=M, empty=M[:0], out=out)
    assert out.tolist() == [[16, 17, 18, 0], [0, 0, 0, 0], [1, 30, 1, 1]]


ROWS = np.int8([4, -1, 0, 5, 2, 2])
MASK = np.array([True, True, True, True, False, True])
INDICES = """%r = tile.load %rows[%c0] : !rows -> tensor<6xi8>
             %k = tile.load %mask[%c0] : !mask -> tensor<6xi1>
             %n = tile.iota : tensor<6xindex>
          """


def test_gather():
    elements, lines = np.zeros(6, np.float32), np.zeros((6, 3), np.float32)
    body = """
      %x = tile.gather %m[%r, %n] mask %k pad %pad
          : !m[tensor<6xi8>, tensor<6xindex>] -> tensor<6xf32>
      tile.store %x, %elements[%c0] : tensor<6xf32> -> !elements
      %y = tile.gather %m[%r, %c4] mask %k : !m[tensor<6xi8>, index] -> tensor<6x3xf32>
      tile.store %y, %lines[%c0, %c0] : tensor<6x3xf32> -> !lines"""
    run(PAD + INDICES + body, m=M, rows=ROWS, mask=MASK, elements=elements, lines=lines)
    assert elements.tolist() == [M[4, 0], -1, M[0, 2], -1, -1, M[2, 5]]
    expected = np.zeros_like(lines)
    expected[[0, 2, 5], :2] = M[[4, 0, 2], 4:]
    assert_same(lines, expected)


def test_scatter():
    out = np.zeros((5, 4), np.float32)
    body = """%x = tile.load %m[%c0, %c0] : !m -> tensor<6x5xf32>
              tile.scatter %x, %out[%r, %c-1] mask %k
                  : tensor<6x5xf32> -> !out[tensor<6xi8>, index]"""
    run(INDICES + body, m=M.T.copy(), rows=ROWS, mask=MASK, out=out)
    expected = np.zeros_like(out)
    expected[[4, 0, 2]] = M.T[[0, 2, 5], 1:]
    assert_same(out, expected)


@pytest.mark.parametrize(
    ("kind", "update", "dtype", "element"),
    [
        ("add", np.add, np.int8, "i8"),
        ("add", np.add, np.float16, "f16"),
        ("minsi", min, np.int32, "i32"),
        ("maxsi", max, np.int32, "i32"),
        ("minui", min, np.uint16, "i16"),
        ("maxui", max, np.uint16, "i16"),
        ("minnumf", min, np.float32, "f32"),
        ("maxnumf", max, np.float64, "f64"),
        ("and", np.bitwise_and, np.int64, "i64"),
        ("or", np.bitwise_or, np.int64, "i64"),
        ("xor", np.bitwise_xor, np.int64, "i64"),
        ("exchange", lambda old, new: new, np.float32, "f32"),
        ("cas", lambda old, new: new if old == 5 else old, np.int32, "i32"),
    ],
)
def test_atomics(kind, update, dtype, element):
    memory = np.array([5, 1, -3, 1, 6]).astype(dtype)
    values, old = np.array([-2, 9, 3, 9, 7, 12]).astype(dtype), np.ones(6, dtype)
    expected, expected_old = memory.copy(), np.zeros_like(old)
    for i in (0, 2, 5):
        expected_old[i] = memory[ROWS[i]]
        expected[ROWS[i]] = update(memory[ROWS[i]], values[i])
    tile = f"tensor<6x{element}>"
    compare = "compare %five" * (kind == "cas")
    body = f"""
      %five = arith.constant dense<5> : tensor<6xi32>
      %v = tile.load %values[%c0] : !values -> {tile}
      %o = tile.atomic {kind} %v, %m[%r] {compare} mask %k : {tile}, !m[tensor<6xi8>] -> {tile}
      tile.store %o, %old[%c0] : {tile} -> !old"""
    run(INDICES + body, m=memory, rows=ROWS, mask=MASK, values=values, old=old)
    assert_same(memory, expected)
    assert_same(old, expected_old)


def test_colliding_atomics_all_count():
    counts = np.zeros(5, np.int32)
    body = """%one = arith.constant dense<1> : tensor<6xi32>
              tile.atomic add %one, %counts[%r] : tensor<6xi32>, !counts[tensor<6xi8>]"""
    run(INDICES + body, counts=counts, rows=ROWS, mask=MASK)
    assert counts.tolist() == [1, 0, 2, 0, 1]


VIEW = """
  %v = memref.subview %m[3, %i] [1, %n] [1, 2] : !m to memref<?xf32, strided<[2], offset: ?>>
  %w = memref.cast %v : memref<?xf32, strided<[2], offset: ?>>
      to memref<?xf32, strided<[?], offset: ?>>
  %x = tile.load %w[%c-1] : memref<?xf32, strided<[?], offset: ?>> -> tensor<4xf32>
  %size = memref.dim %w, %c0 : memref<?xf32, strided<[?], offset: ?>>
  tile.store %x, %out[%size] : tensor<4xf32> -> !out"""


@pytest.mark.parametrize(("i", "n", "expected"), [(1, 2, [9, 9, 0, 20, 22, 0]), (6, 0, [0] * 4)])
def test_a_subview_narrows_the_bounds(i, n, expected):
    out = np.full(len(expected), 9, np.float32)
    run(VIEW, m=M, out=out, i=i, n=n)
    assert out.tolist() == expected


@pytest.mark.parametrize(("i", "n"), [(2, 3), (-1, 1), (7, 0), (0, -1), (1, 2**62 + 1)])
def test_a_subview_must_lie_inside(i, n):
    with pytest.raises(AccessError, match=f":5:8: error: a subview of size {n} at offset {i} "):
        run(VIEW, m=M, out=M[0].copy(), i=i, n=n)


def test_a_cast_must_be_true():
    body = """%v = memref.cast %m : !m to memref<?x?xf32>
              %w = memref.cast %v : memref<?x?xf32> to memref<6x5xf32>"""
    with pytest.raises(AccessError, match=r"shape \[5, 6\] and strides \[6, 1\] is not a"):
        run(body, m=M)


SCRATCH = """
!view = memref<?xi32, strided<[?], offset: ?>>
func.func @f(%out: !view, %n: index) {
  %c0 = arith.constant 0 : index
  %scratch = memref.alloc(%n) ZEROED : memref<?xi32>
  scf.forall (%i) in (3) {
    %x = arith.index_cast %i : index to i32
    tile.store %x, %scratch[%i] : i32 -> memref<?xi32>
  }
  scf.forall (%i) in (1) {
    %x = tile.load %scratch[%c0] : memref<?xi32> -> tensor<5xi32>
    tile.store %x, %out[%c0] : tensor<5xi32> -> !view
  }
  memref.dealloc %scratch : memref<?xi32>
  return
}"""


@pytest.mark.parametrize(("mark", "n"), [("", 3), ("{tile.zeroed}", 4)])
def test_scratch_passes_between_launches(mark, n):
    out = np.full(10, 9, np.int32)
    interpret(SCRATCH.replace("ZEROED", mark), "f", out[::2], n)
    assert out.tolist() == [0, 9, 1, 9, 2, 9, 0, 9, 0, 9]


@pytest.mark.parametrize(
    ("n", "error", "message"),
    [
        (4, AccessError, r":11:10: error: element \[3\] reads scratch memory that nothing has"),
        (-1, gpuc.LaunchError, "cannot have the extent -1"),
        (2**62, gpuc.LaunchError, "cannot allocate scratch memory"),
    ],
)
def test_scratch_faults(n, error, message):
    with pytest.raises(error, match=message):
        interpret(SCRATCH.replace("ZEROED", ""), "f", np.zeros(5, np.int32), n)
