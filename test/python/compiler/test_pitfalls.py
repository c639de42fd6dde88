"""Small inputs of the kinds that have broken other tile compilers.

Unused memory holds NaN, and outputs lie between guards.
"""

import re

import numpy as np
import pytest
from kernels import DTYPES, Guarded, aligned, build, compiled, gemm, small_integers, wide
from named_axes import Program

import gpuc

pytestmark = pytest.mark.usefixtures("target")

BF16, F16, F32, I32 = DTYPES["bf16"], np.float16, np.float32, np.int32


def source(arguments, body, grid="(%i) in (1)"):
    """A launch around `body`. !H and !S are arrays and !h and !s tiles, of f16 and f32."""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 7, 64, 256))
    return f"""!H = memref<?x?xf16>
    !S = memref<?x?xf32>
    !h = tensor<64x64xf16>
    !s = tensor<64x64xf32>
    func.func @f({arguments}) {{
      {constants}
      scf.forall {grid} {{
        %zero = arith.constant dense<0.0> : !s
        {body}
      }}
      return
    }}"""


def ones(shape, dtype):
    return aligned(np.ones(shape), dtype)


def product_of_ones(tile, m, n, k):
    c = Guarded((m, n), F32)
    build(gemm(tile, out="f32")).emulate(ones((m, k), BF16), ones((k, n), BF16), c.array)
    return c.result()


@pytest.mark.parametrize("trips", range(7))
def test_loop_shorter_than_the_pipeline(trips):
    assert (product_of_ones((128, 256, 64), 128, 256, 64 * trips) == 64 * trips).all()


def test_one_trip_specialised_loop():
    assert (product_of_ones((128, 128, 64), 128, 128, 64) == 64).all()


def test_unaligned_stride():
    assert (product_of_ones((128, 128, 64), 64, 64, 511) == 511).all()


COUNT = source(
    "%bound: memref<?xindex>, %out: memref<1xi32>, %n: index",
    """%none = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    scf.for %o = %c0 to %n step %c1 {
      %end = tile.load %bound[%c0] : memref<?xindex> -> index
      %count = scf.for %p = %c7 to %end step %c1 iter_args(%s = %none) -> i32 {
        %more = arith.addi %s, %one : i32
        scf.yield %more : i32
      }
      tile.store %count, %out[%c0] : i32 -> memref<1xi32>
    }""",
)


def test_reversed_bounds():
    out = Guarded((1,), I32)
    build(COUNT).emulate(aligned(np.array([2]), np.int64), out.array, 3)
    assert out.result() == 0


def test_load_hoisted_out_of_a_loop():
    out = Guarded((1,), I32)
    before = out.result()
    # The emulator reports any access to an empty array.
    build(COUNT).emulate(aligned(np.zeros(0), np.int64), out.array, 0)
    assert out.result() == before


def test_gathered_operand():
    text = source(
        "%a: !H, %at: memref<?xi32>, %b: !H, %c: !S",
        """%rows = tile.load %at[%i] : memref<?xi32> -> tensor<64xi32>
        %sum = scf.for %p = %c0 to %c256 step %c64 iter_args(%acc = %zero) -> !s {
          %x = tile.gather %a[%rows, %p] : !H[tensor<64xi32>, index] -> !h
          %y = tile.load %b[%p, %j] : !H -> !h
          %next = tile.mma %x, %y, %acc : !h, !h -> !s
          scf.yield %next : !s
        }
        tile.store %sum, %c[%i, %j] : !s -> !S""",
        "(%i, %j) = (0, 0) to (256, 256) step (64, 64)",
    )
    module = compiled(text)
    assert module.report["kernels"][0]["loops"][0]["schedule"] != "sequential"
    assert "cp.async.bulk.tensor.2d.shared" in module.ptx
    rows, c = aligned(np.random.default_rng(0).permutation(256), I32), Guarded((256, 256), F32)
    module["f"].emulate(ones((256, 256), F16), rows, ones((256, 256), F16), c.array, sm_count=3)
    assert (c.result() == 256).all()


def test_proxy_fences():
    """Threads read tiles that TMA will overwrite, and write tiles that TMA will store."""
    module = compiled(
        source(
            "%a: !H, %c: !S",
            """%n = memref.dim %a, %c0 : !H
            scf.for %p = %c0 to %n step %c64 {
              %x = tile.load %a[%p, %c0] : !H -> !h
              %square = tile.mma %x, %x, %zero : !h, !h -> !s
              %wide = arith.extf %x : !h to !s
              %sum = arith.addf %square, %wide : !s
              tile.store %sum, %c[%p, %c0] : !s -> !S
            }""",
        )
    )
    assert all(f"cp.async.bulk.tensor.2d.{to}" in module.ptx for to in ("shared", "global"))
    a = small_integers(np.random.default_rng(0), (20 * 64, 64), F16)
    blocks = wide(a).reshape(20, 64, 64)
    for seed in range(3):
        c = Guarded(a.shape, F32)
        module["f"].emulate(a, c.array, seed=seed)
        np.testing.assert_array_equal(c.result().reshape(blocks.shape), blocks @ blocks + blocks)


@pytest.mark.parametrize("column", [0, 1, 8, 130])
def test_unaligned_start(column):
    body = """%x = tile.load %a[%c0, %column] : !H -> tensor<64xf16>
    tile.store %x, %b[%c0, %c0] : tensor<64xf16> -> !H"""
    a, b = aligned(np.arange(256)[None], F16), Guarded((1, 64), F16)
    build(source("%a: !H, %b: !H, %column: index", body)).emulate(a, b.array, column)
    np.testing.assert_array_equal(b.result()[0], column + np.arange(64))


@pytest.mark.parametrize("width", [48, 512])
@pytest.mark.parametrize("from_mma", [False, True])
def test_box_against_swizzle(width, from_mma):
    tile, right = f"tensor<64x{width}xf32>", f"tensor<64x{width}xf16>"
    product = f"""%x = tile.load %a[%c0, %c0] : !H -> !h
    %y = tile.load %b[%c0, %c0] : !H -> {right}
    %none = arith.constant dense<0.0> : {tile}
    %ones = tile.mma %x, %y, %none : !h, {right} -> {tile}"""
    body = f"""{product if from_mma else f"%ones = arith.constant dense<1.0> : {tile}"}
    tile.atomic add %ones, %c[%c0, %c0] : {tile}, !S[index, index]"""
    c = Guarded((64, width), F32)
    c.array[...] = 0
    function = build(source("%a: !H, %b: !H, %c: !S", body, "(%i) in (4)"))
    function.emulate(aligned(np.eye(64), F16), ones((64, width), F16), c.array, sm_count=2)
    assert (c.result() == 4).all()


def test_32_bit_overflow():
    body = """%ones = arith.constant dense<1> : tensor<1x4096xi8>
    %at = arith.index_cast %row : i32 to index
    tile.store %ones, %a[%at, %c0] : tensor<1x4096xi8> -> memref<?x?xi8>"""
    # Pages that are only read take no memory. A row at each end is the guard.
    memory = np.zeros((1 + 524289 + 1, 4096), np.int8)
    build(source("%a: memref<?x?xi8>, %row: i32", body)).emulate(memory[1:-1], 524288)
    assert (memory[-2] == 1).all() and np.count_nonzero(memory) == 4096


@pytest.mark.parametrize(
    ("kind", "dtype", "factor", "rows"),
    [("i32", I32, 2**25, 0), ("i32", I32, 2**26 - 1, 64), ("i64", np.int64, 2**57, 0)],
)
def test_a_row_that_wraps_to_a_negative_one(kind, dtype, factor, rows):
    function = build(
        source(
            f"%a: !H, %ids: memref<1x{kind}>, %c: !S",
            f"""%id = tile.load %ids[%i] : memref<1x{kind}> -> {kind}
            %least = arith.constant 0 : {kind}
            %step = arith.constant 64 : {kind}
            %block = arith.maxsi %id, %least : {kind}
            %product = arith.muli %block, %step : {kind}
            %row = arith.index_cast %product : {kind} to index
            %x = tile.load %a[%c0, %c0] : !H -> tensor<128x64xf16>
            %y = tile.load %a[%c0, %c0] : !H -> !h
            %zeros = arith.constant dense<0.0> : tensor<128x64xf32>
            %z = tile.mma %x, %y, %zeros : tensor<128x64xf16>, !h -> tensor<128x64xf32>
            tile.store %z, %c[%row, %c0] : tensor<128x64xf32> -> !S""",
        )
    )
    c = Guarded((256, 64), F32)
    c.array[...] = 0
    function.emulate(ones((128, 64), F16), np.array([factor], dtype), c.array)
    assert (c.result() == 64 * (np.arange(256) < rows)[:, None]).all()


def test_grid_limits():
    batch, tile = "memref<?x16x16xf16>", "tensor<16x16xf16>"
    body = f"""%x = tile.load %a[%j, %c0, %c0] : {batch} -> {tile}
    %none = arith.constant dense<0.0> : tensor<16x16xf32>
    %sum = tile.mma %x, %x, %none : {tile}, {tile} -> tensor<16x16xf32>
    %y = arith.truncf %sum : tensor<16x16xf32> to {tile}
    tile.store %y, %c[%j, %c0, %c0] : {tile} -> {batch}"""
    function = build(source(f"%a: {batch}, %c: {batch}, %n: index", body, "(%i, %j) in (1, %n)"))
    c = Guarded((70000, 16, 16), F16)
    function.emulate(ones(c.array.shape, F16), c.array, 70000, check_races=False)
    assert (c.result() == 16).all()


@pytest.mark.parametrize("dynamic", ["i", "ij"])
def test_padding_in_a_fused_reduction(dynamic):
    """The compiler chooses the tile, which is wider than a row whose length it does not know."""
    p = Program(dynamic, i=1, j=3)
    x = p.input("ij", values=np.array([[1, 2, 3]]))
    centred = x - x.reduce("addf", "j") / 3.0
    variance = (centred * centred).reduce("addf", "j") / 3.0
    assert variance.values == [2 / 3]
    (group,) = p.check(variance, tolerance=1e-7)
    assert (group["tiles"][0][-1] > 3) == ("j" in dynamic)


@pytest.mark.parametrize(
    "literal",
    ["0xFF800000 : f32", "-inf : f8E4M3FN", "0xFF800000 : f8E4M3FN", "-1.0e999 : f8E4M3FN"],
)
def test_padding_a_type_lacks(literal):
    text = source(
        "%a: memref<?xf8E4M3FN>",
        f"%low = arith.constant {literal} "
        """%x = tile.load %a[%c0] pad %low : memref<?xf8E4M3FN> -> tensor<64xf8E4M3FN>
        tile.store %x, %a[%c0] : tensor<64xf8E4M3FN> -> memref<?xf8E4M3FN>""",
    )
    line = text.partition(" pad ")[0].count("\n") + 1
    with pytest.raises(gpuc.CompileError, match=rf"^<source>:{line}:\d+: error: "):
        compiled(text)


def stored_pair(literal, element):
    return source(
        "%a: memref<2xf32>",
        f"""%x = arith.constant dense<[1.0, // not 1.0e99
            {literal}]> : tensor<2x{element}>
        %y = arith.extf %x : tensor<2x{element}> to tensor<2xf32>
        tile.store %y, %a[%c0] : tensor<2xf32> -> memref<2xf32>""",
    )


@pytest.mark.parametrize(
    ("literal", "element"),
    [("500.0", "f8E4M3FN"), ("-1.0e999", "f4E2M1FN"), ("8.", "f4E2M1FN"), ("-2.0", "f8E8M0FNU")],
)
def test_a_literal_that_its_type_lacks(literal, element):
    with pytest.raises(gpuc.CompileError, match=f"{literal} is outside the range of '{element}'"):
        compiled(stored_pair(literal, element))


@pytest.mark.parametrize(
    ("literal", "element", "value"),
    [("-460.0", "f8E4M3FN", -448), ("0x7F", "f8E4M3FN", np.nan), ("6.0", "f4E2M1FN", 6)],
)
def test_a_literal_at_the_end_of_its_type(literal, element, value):
    a = np.zeros(2, F32)
    build(stored_pair(literal, element)).emulate(a)
    np.testing.assert_array_equal(a, [1, value])


def test_neighbouring_sequences():
    view, tile = "memref<?x64xf32, strided<[64, 1], offset: ?>>", "tensor<128x64xf32>"
    window = f"[%begin, 0] [%length, 64] [1, 1] : memref<?x64xf32> to {view}"
    function = build(
        source(
            "%x: memref<?x64xf32>, %y: memref<?x64xf32>, %at: memref<3xindex>",
            f"""%next = arith.addi %i, %c1 : index
            %begin = tile.load %at[%i] : memref<3xindex> -> index
            %end = tile.load %at[%next] : memref<3xindex> -> index
            %length = arith.subi %end, %begin : index
            %xs = memref.subview %x{window}
            %ys = memref.subview %y{window}
            %rows = tile.load %xs[%c0, %c0] : {view} -> {tile}
            %sum = tile.reduce add %rows [0] : {tile} -> tensor<64xf32>
            %sums = tile.broadcast %sum [0] : tensor<64xf32> -> {tile}
            tile.store %sums, %ys[%c0, %c0] : {tile} -> {view}""",
            "(%i) in (2)",
        )
    )
    x, y = small_integers(np.random.default_rng(0), (79, 64), F32), Guarded((79, 64), F32)
    function.emulate(x, y.array, np.array([0, 70, 79]))
    expected = np.repeat([x[:70].sum(0), x[70:].sum(0)], [70, 9], axis=0)
    np.testing.assert_array_equal(y.result(), expected)


def test_rank_3():
    array, tile = "memref<?x?x?xf32>", "tensor<4x128x32xf32>"
    body = f"""%x = tile.load %a[%c0, %c0, %c0] : {array} -> {tile}
    %sum = tile.reduce add %x [1] : {tile} -> tensor<4x32xf32>
    %sums = tile.broadcast %sum [1] : tensor<4x32xf32> -> {tile}
    %y = arith.subf %x, %sums : {tile}
    tile.store %y, %b[%c0, %c0, %c0] : {tile} -> {array}"""
    b = Guarded((4, 128, 32), F32)
    build(source(f"%a: {array}, %b: {array}", body)).emulate(ones((4, 128, 32), F32), b.array)
    assert (b.result() == -127).all()


def test_tiles_that_cannot_fit_in_shared_memory(target):
    """The compiler finds a slower way. Rings that leave it no choice are an error."""
    assert "no room left for its operands" in gpuc.parse(gemm((128, 128, 1024))).lower(
        "pipe", target
    )
    rings = gpuc.parse(gemm((128, 128, 64), out="f32")).lower("pipe", target)
    operands = re.search(r"pipe\.ring (depth \d+) [^\n]*x64xbf16", rings)[1]
    with pytest.raises(gpuc.CompileError, match="bytes of shared memory") as error:
        compiled(rings.replace(operands, "depth 16"))
    assert "262144 bytes for 'tensor<128x64xbf16>'" in str(error.value)
    assert re.search(r"\d+ bytes for 'tensor<64x\d+xbf16>'", str(error.value))


def test_huge_tile():
    tile = "tensor<4x65536xf32>"
    body = f"""%x = tile.load %a[%c0, %c0] : !S -> {tile}
    %y = arith.addf %x, %x : {tile}
    tile.store %y, %a[%c0, %c0] : {tile} -> !S"""
    with pytest.raises(gpuc.CompileError, match="at most 131072 elements"):
        compiled(source("%a: !S", body))


def test_reassociation_spares_ops_that_forbid_it():
    body = """%x = tile.load %a[%c0, %c0] : !S -> !s
    %narrow = arith.truncf %x : !s to tensor<64x64xf4E2M1FN>
    %wide = arith.extf %narrow : tensor<64x64xf4E2M1FN> to !s
    %t = arith.negf %x : !s
    %other = arith.truncf %t : !s to tensor<64x64xf4E2M1FN>
    %negated = arith.extf %other : tensor<64x64xf4E2M1FN> to !s
    %y = arith.mulf %wide, %negated fastmath<reassoc> : !s
    tile.store %y, %b[%c0, %c0] : !s -> !S"""
    a, b = small_integers(np.random.default_rng(0), (64, 64), F32), Guarded((64, 64), F32)
    build(source("%a: !S, %b: !S", body)).emulate(a, b.array)
    np.testing.assert_array_equal(b.result(), -(wide(a) ** 2))
