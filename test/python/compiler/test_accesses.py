"""Global memory: alignment, padding, views, gathers, atomics, and the order of accesses."""

import numpy as np
import pytest
from kernels import DTYPES, Guarded, aligned, build, compiled, gemm, rounded, small_integers, wide

import gpuc

F16, F32, I32 = np.float16, np.float32, np.int32
CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 64))


def source(arguments, body, grid="(%i) in (1)", host=""):
    return f"""func.func @f({arguments}) {{
      {CONSTANTS}
      {host}
      scf.forall {grid} {{ {body} }}
      return
    }}"""


def program(*parts, **options):
    return build(source(*parts, **options))


def variants(text):
    return [kernel["variant"] for kernel in gpuc.compile(text).report["kernels"]]


def window(array, origin, shape, padding):
    """What a load of `shape` at `origin` gives."""
    result = np.full(shape, padding, np.float64)
    for position in np.ndindex(shape):
        index = tuple(p + o for p, o in zip(position, origin, strict=True))
        if all(0 <= i < n for i, n in zip(index, array.shape, strict=True)):
            result[position] = array[index]
    return result


@pytest.mark.parametrize("size", [(64, 64, 511), (131, 77, 130), (3, 263, 1)], ids=str)
@pytest.mark.parametrize("order", ["nn", "tt"])
def test_gemm_with_unaligned_rows(size, order):
    m, n, k = size
    rng, dtype = np.random.default_rng(0), DTYPES["bf16"]
    a = small_integers(rng, (m, k) if order == "nn" else (k, m), dtype)
    b = small_integers(rng, (k, n) if order == "nn" else (n, k), dtype)
    c = Guarded((m, n), dtype)
    build(gemm((128, 128, 64), order=order)).emulate(a, b, c.array, sm_count=2)
    product = wide(a) @ wide(b) if order == "nn" else wide(a).T @ wide(b).T
    np.testing.assert_array_equal(c.result(), rounded(product, dtype))


def test_gemm_on_views_at_odd_addresses_with_reversed_rows():
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (70, 73), F16)[::-1, 1:], small_integers(rng, (72, 66), F16)[:, 2:]
    c = Guarded((70, 64), F32, pitch=3)
    build(gemm((64, 64, 32), "f16", out="f32", layout=", strided<[?, 1]>")).emulate(a, b, c.array)
    np.testing.assert_array_equal(c.result(), wide(a) @ wide(b))


def test_promised_alignment_needs_no_general_variant():
    def copy(attributes):
        return source(
            f"%a: memref<?x1024xf32> {attributes}, %b: memref<?x1024xf32> {attributes}",
            """%x = tile.load %a[%i, %c0] : memref<?x1024xf32> -> tensor<1024xf32>
            tile.store %x, %b[%i, %c0] : tensor<1024xf32> -> memref<?x1024xf32>""",
        )

    assert variants(copy("")) == ["fast", "general"]
    assert variants(copy("{tile.align = 16}")) == ["fast"]
    assert "ld.global.nc.v4.b32" in gpuc.compile(copy("{tile.align = 16}")).ptx


@pytest.mark.parametrize(
    ("row", "column"), [(0, 0), (1, 1), (-2, 8), (2, 130), (0, -5), (2**40, 0)]
)
def test_padded_load_and_clipped_store_from_any_start(row, column):
    function = program(
        "%a: memref<?x?xf16>, %b: memref<?x?xf16>, %c: memref<?x?xf16>, %r: index, %k: index",
        """%low = arith.constant -7.0 : f16
        %x = tile.load %a[%r, %k] pad %low : memref<?x?xf16> -> tensor<5x264xf16>
        tile.store %x, %b[%c0, %c0] : tensor<5x264xf16> -> memref<?x?xf16>
        tile.store %x, %c[%r, %k] : tensor<5x264xf16> -> memref<?x?xf16>""",
    )
    a = small_integers(np.random.default_rng(0), (4, 272), F16)
    b, c = Guarded((5, 264), F16), Guarded((4, 272), F16)
    c.array[...] = 9
    function.emulate(a, b.array, c.array, row, column)
    loaded = window(a, (row, column), (5, 264), -7)
    np.testing.assert_array_equal(b.result(), loaded)
    np.testing.assert_array_equal(c.result(), window(loaded, (-row, -column), (4, 272), 9))


def test_addresses_beyond_32_bits():
    function = program(
        "%a: memref<?x4096xi8>, %row: i32",
        """%ones = arith.constant dense<1> : tensor<1x4096xi8>
        %rows = tensor.splat %row : tensor<1xi32>
        tile.scatter %ones, %a[%rows, %c0]
            : tensor<1x4096xi8> -> memref<?x4096xi8>[tensor<1xi32>, index]""",
    )
    a = np.zeros((524289, 4096), np.int8)  # Untouched pages take no memory.
    function.emulate(a, 524288, check_races=False)
    assert (a[-1] == 1).all() and not a[:2].any() and not a[-2].any()


def test_sequences_through_views_and_a_grid_from_memory():
    view = "memref<?x64xf16, strided<[64, 1], offset: ?>>"
    out_view = view.replace("f16", "f32")
    function = program(
        "%x: memref<?x64xf16>, %w: memref<64x64xf16>, %out: memref<?x64xf32>, %at: memref<?xindex>",
        f"""%next = arith.addi %i, %c1 : index
        %end_at = arith.addi %i, %c2 : index
        %begin = tile.load %at[%next] : memref<?xindex> -> index
        %end = tile.load %at[%end_at] : memref<?xindex> -> index
        %length = arith.subi %end, %begin : index
        %xs = memref.subview %x[%begin, 0] [%length, 64] [1, 1] : memref<?x64xf16> to {view}
        %os = memref.subview %out[%begin, 0] [%length, 64] [1, 1] : memref<?x64xf32> to {out_view}
        %ws = tile.load %w[%c0, %c0] : memref<64x64xf16> -> tensor<64x64xf16>
        scf.for %p = %c0 to %length step %c64 {{
          %number = arith.index_cast %i : index to i32
          %bias = arith.sitofp %number : i32 to f32
          %acc = tensor.splat %bias : tensor<64x64xf32>
          %t = tile.load %xs[%p, %c0] : {view} -> tensor<64x64xf16>
          %y = tile.mma %t, %ws, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
          tile.store %y, %os[%p, %c0] : tensor<64x64xf32> -> {out_view}
        }}""",
        "(%i) in (%count)",
        "%count = tile.load %at[%c0] : memref<?xindex> -> index",
    )
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (79, 64), F16), small_integers(rng, (64, 64), F16)
    out = Guarded((79, 64), F32)
    function.emulate(x, w, out.array, np.array([3, 0, 70, 70, 79]), sm_count=2)
    bias = np.repeat([0, 2], [70, 9])[:, None]
    np.testing.assert_array_equal(out.result(), wide(x) @ wide(w) + bias)


def test_a_host_load_cannot_pass_a_write():
    text = source(
        "%a: memref<?xindex>",
        "tile.store %n, %a[%i] : index -> memref<?xindex>",
        host="%n = tile.load %a[%c0] : memref<?xindex> -> index",
    )
    with pytest.raises(gpuc.CompileError, match="cannot be written until they end"):
        gpuc.compile(text)


def test_a_loop_that_a_tile_ends():
    function = program(
        "%a: memref<?x64xf16>, %out: memref<64x64xf32>",
        """%zero = arith.constant dense<0.0> : tensor<64x64xf32>
        %limit = arith.constant 150.0 : f32
        %r:2 = scf.while (%acc = %zero, %at = %c0)
            : (tensor<64x64xf32>, index) -> (tensor<64x64xf32>, index) {
          %corner = tensor.extract %acc[%c1, %c2] : tensor<64x64xf32>
          %go = arith.cmpf olt, %corner, %limit : f32
          scf.condition(%go) %acc, %at : tensor<64x64xf32>, index
        } do {
        ^bb0(%acc: tensor<64x64xf32>, %at: index):
          %x = tile.load %a[%at, %c0] : memref<?x64xf16> -> tensor<64x64xf16>
          %y = tile.mma %x, %x, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
          %next = arith.addi %at, %c64 : index
          scf.yield %y, %next : tensor<64x64xf32>, index
        }
        tile.store %r#0, %out[%c0, %c0] : tensor<64x64xf32> -> memref<64x64xf32>""",
    )
    a = aligned(np.random.default_rng(0).integers(0, 3, (640, 64)), F16)
    out, expected = Guarded((64, 64), F32), np.zeros((64, 64))
    for block in wide(a).reshape(10, 64, 64):
        expected += (expected[1, 2] < 150) * (block @ block)
    function.emulate(a, out.array)
    np.testing.assert_array_equal(out.result(), expected)


def test_masked_gather_and_scatter_by_element():
    tile, indices = "tensor<7x33xf32>", "tensor<7x33xi32>"
    function = program(
        "%a: memref<?x?xf32>, %at: memref<2x7x33xi32>, %b: memref<7x33xf32>, %c: memref<?xf32>",
        f"""%low = arith.constant -9.0 : f32
        %three = arith.constant dense<3> : {indices}
        %rows = tile.load %at[%c0, %c0, %c0] : memref<2x7x33xi32> -> {indices}
        %columns = tile.load %at[%c1, %c0, %c0] : memref<2x7x33xi32> -> {indices}
        %keep = arith.cmpi ne, %rows, %three : {indices}
        %x = tile.gather %a[%rows, %columns] mask %keep pad %low
            : memref<?x?xf32>[{indices}, {indices}] -> {tile}
        tile.store %x, %b[%c0, %c0] : {tile} -> memref<7x33xf32>
        tile.scatter %x, %c[%columns] mask %keep : {tile} -> memref<?xf32>[{indices}]""",
    )
    rng = np.random.default_rng(0)
    a = small_integers(rng, (6, 200), F32)
    rows, columns = rng.integers(-1, 8, (7, 33)), rng.permutation(231).reshape(7, 33) - 4
    b, c = Guarded((7, 33), F32), Guarded((210,), F32)
    c.array[...] = 5
    function.emulate(a, np.array([rows, columns], I32), b.array, c.array)

    inside = (rows >= 0) & (rows < 6) & (columns >= 0) & (columns < 200) & (rows != 3)
    gathered = np.where(inside, a[rows.clip(0, 5), columns.clip(0, 199)], -9)
    scattered, written = np.full(210, 5.0), (rows != 3) & (columns >= 0) & (columns < 210)
    scattered[columns[written]] = gathered[written]
    np.testing.assert_array_equal(b.result(), gathered)
    np.testing.assert_array_equal(c.result(), scattered)


@pytest.mark.parametrize("length", [250, 252, 256])
def test_gathered_operand_beside_a_copied_one_and_a_side_row(length, target):
    half, single = "tensor<64x64xf16>", "tensor<64x64xf32>"
    text = source(
        "%a: memref<?x?xf16>, %at: memref<?xi32>, %b: memref<?x?xf16>, %s: memref<?xf32>, "
        "%c: memref<?x?xf32>",
        f"""%zero = arith.constant dense<0.0> : {single}
        %k = memref.dim %a, %c1 : memref<?x?xf16>
        %rows = tile.load %at[%c0] : memref<?xi32> -> tensor<64xi32>
        %sum = scf.for %p = %c0 to %k step %c64 iter_args(%acc = %zero) -> {single} {{
          %x = tile.gather %a[%rows, %p] : memref<?x?xf16>[tensor<64xi32>, index] -> {half}
          %y = tile.load %b[%p, %c0] : memref<?x?xf16> -> {half}
          %side = tile.load %s[%p] : memref<?xf32> -> tensor<64xf32>
          %product = tile.mma %x, %y, %acc : {half}, {half} -> {single}
          %sides = tile.broadcast %side [0] : tensor<64xf32> -> {single}
          %next = arith.addf %product, %sides : {single}
          scf.yield %next : {single}
        }}
        tile.store %sum, %c[%c0, %c0] : {single} -> memref<?x?xf32>""",
    )
    assert compiled(text).report["kernels"][0]["loops"][0]["schedule"] != "sequential"
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (90, 256), F16), small_integers(rng, (256, 64), F16)
    rows, side = rng.integers(0, 90, 64).astype(I32), small_integers(rng, (length,), F32)
    c = Guarded((64, 64), F32)
    build(text).emulate(a, rows, b, side, c.array)
    sides = np.pad(side, (0, 256 - length)).reshape(4, 64).sum(0)
    np.testing.assert_array_equal(c.result(), wide(a)[rows] @ wide(b) + sides)


ATOMICS = [
    ("add", "f32", F32, np.add),
    ("add", "f16", F16, np.add),
    ("add", "i8", np.int8, np.add),
    ("add", "i64", np.int64, np.add),
    ("maxnumf", "f32", F32, np.maximum),
    ("minnumf", "f16", F16, np.minimum),
    ("minsi", "i32", I32, np.minimum),
    ("maxsi", "i16", np.int16, np.maximum),
    ("xor", "i32", I32, np.bitwise_xor),
]


@pytest.mark.parametrize(("kind", "element", "dtype", "combine"), ATOMICS, ids=lambda x: str(x)[:8])
def test_reducing_stores(kind, element, dtype, combine):
    tile, memref = f"tensor<6x48x{element}>", f"memref<?x?x{element}>"
    function = program(
        f"%a: memref<4x6x48x{element}>, %b: {memref}",
        f"""%x = tile.load %a[%i, %c0, %c0] : memref<4x6x48x{element}> -> {tile}
        tile.atomic {kind} %x, %b[%c0, %c0] : {tile}, {memref}[index, index]""",
        "(%i) in (4)",
    )
    a, b = small_integers(np.random.default_rng(0), (4, 6, 48), dtype), Guarded((5, 46), dtype)
    b.array[...] = 1
    function.emulate(a, b.array)
    np.testing.assert_array_equal(b.result(), combine(combine.reduce(a[:, :5, :46]), 1))


def test_tickets(target):
    function = program(
        "%counter: memref<1xi32>, %out: memref<64x200xi32>",
        """%one = arith.constant 1 : i32
        %ticket = tile.atomic add %one, %counter[%c0] : i32, memref<1xi32>[index] -> i32
        %row = arith.index_cast %ticket : i32 to index
        %tile = tensor.splat %ticket : tensor<200xi32>
        tile.store %tile, %out[%row, %c0] : tensor<200xi32> -> memref<64x200xi32>""",
        "(%i) in (64)",
    )
    out = Guarded((64, 200), I32)
    function.emulate(np.zeros(1, I32), out.array)
    np.testing.assert_array_equal(out.result().T, [np.arange(64)] * 200)


def test_compare_and_swap_returns_the_old_tile():
    tile = "tensor<9xi32>"
    function = program(
        "%a: memref<?xi32>, %out: memref<9xi32>",
        f"""%new = arith.constant dense<-1> : {tile}
        %expected = tile.iota : {tile}
        %old = tile.atomic cas %new, %a[%c0] compare %expected
            : {tile}, memref<?xi32>[index] -> {tile}
        %sums = tile.scan add %old [0] : {tile}
        tile.store %sums, %out[%c0] : {tile} -> memref<9xi32>""",
    )
    a, out = np.array([0, 5, 2, 5, 4, 5, 5], I32), Guarded((9,), I32)
    function.emulate(a, out.array)
    assert a.tolist() == [-1, 5, -1, 5, -1, -1, 5]
    assert out.result().tolist() == [0, 5, 7, 12, 16, 21, 26, 26, 26]


@pytest.mark.parametrize("seed", range(3))
def test_the_last_arriver_sums_the_partial_products(seed, target):
    half, single, partials = "tensor<64x64xf16>", "tensor<64x64xf32>", "memref<4x64x64xf32>"
    function = program(
        f"%a: memref<?x?xf16>, %b: memref<?x?xf16>, %parts: {partials}, %counter: memref<1xi32>, "
        "%c: memref<64x64xf32>",
        f"""%zero = arith.constant dense<0.0> : {single}
        %one = arith.constant 1 : i32
        %three = arith.constant 3 : i32
        %p = arith.muli %i, %c64 : index
        %x = tile.load %a[%c0, %p] : memref<?x?xf16> -> {half}
        %y = tile.load %b[%p, %c0] : memref<?x?xf16> -> {half}
        %part = tile.mma %x, %y, %zero : {half}, {half} -> {single}
        tile.store %part, %parts[%i, %c0, %c0] : {single} -> {partials}
        %before = tile.atomic add %one, %counter[%c0] order acq_rel
            : i32, memref<1xi32>[index] -> i32
        %last = arith.cmpi eq, %before, %three : i32
        scf.if %last {{
          %sum = scf.for %q = %c0 to %c4 step %c1 iter_args(%acc = %zero) -> {single} {{
            %t = tile.load %parts[%q, %c0, %c0] : {partials} -> {single}
            %next = arith.addf %acc, %t : {single}
            scf.yield %next : {single}
          }}
          tile.store %sum, %c[%c0, %c0] : {single} -> memref<64x64xf32>
        }}""",
        "(%i) in (4)",
    )
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (64, 256), F16), small_integers(rng, (256, 64), F16)
    parts, c = Guarded((4, 64, 64), F32), Guarded((64, 64), F32)
    function.emulate(a, b, parts.array, np.zeros(1, I32), c.array, seed=seed, sm_count=3)
    np.testing.assert_array_equal(c.result(), wide(a) @ wide(b))


def test_a_scatter_keeps_one_of_the_values_for_an_element():
    function = program(
        "%out: memref<2xi32>",
        """%values = tile.iota : tensor<256xi32>
        %ones = arith.constant dense<1> : tensor<256xi32>
        %at = arith.andi %values, %ones : tensor<256xi32>
        tile.scatter %values, %out[%at] : tensor<256xi32> -> memref<2xi32>[tensor<256xi32>]""",
    )
    out = np.full(2, -2, I32)
    function.emulate(out)
    assert out[0] in range(0, 256, 2) and out[1] in range(1, 256, 2)


def test_a_memref_cannot_be_chosen_even_by_a_constant():
    text = source(
        "%a: memref<?xindex>, %b: memref<?xindex>",
        """%true = arith.constant true
        %m = arith.select %true, %a, %b : memref<?xindex>
        tile.store %i, %m[%i] : index -> memref<?xindex>""",
    )
    with pytest.raises(gpuc.CompileError, match="a memref must be an argument"):
        gpuc.compile(text)
