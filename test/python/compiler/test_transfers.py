"""Who moves a tile: TMA through views and into padded slots, and threads where it cannot."""

import re

import numpy as np
import pytest
from kernels import Guarded, aligned, gemm, small_integers, wide
from transfers import CONSTANTS, F16, F32, SEEDS, Compiled, loaded, unaligned, window

# Views


def sequences(shift="", row="%i", key="%p"):
    """For each sequence and head, y = (x xt) x, one tile of rows and of keys at a time."""
    x, y = "memref<?x?x64xf16>", "memref<?x?x64xf32>"
    xs, ys = (f"memref<?x64x{e}, strided<[?, 1], offset: ?>>" for e in ("f16", "f32"))
    tile, acc = "tensor<64x64xf16>", "tensor<64x64xf32>"
    return f"""
      func.func @f(%x: {x}, %starts: memref<?xi32>, %lengths: memref<?xi32>, %y: {y}) {{
        {CONSTANTS}
        %count = memref.dim %starts, %c0 : memref<?xi32>
        %heads = memref.dim %x, %c1 : {x}
        %zero = arith.constant dense<0.0> : {acc}
        scf.forall (%s, %h, %i) = (0, 0, 0) to (%count, %heads, 256) step (1, 1, 64) {{
          {loaded("start", "starts", "s")}
          {loaded("length", "lengths", "s")}
          %xs = memref.subview %x[%start, %h, 0] [%length, 1, 64] [1, 1, 1] : {x} to {xs}
          %ys = memref.subview %y[%start, %h, 0] [%length, 1, 64] [1, 1, 1] : {y} to {ys}
          {shift}
          %q = tile.load %xs[{row}, %c0] : {xs} -> {tile}
          %sum = scf.for %p = %c0 to %length step %c64 iter_args(%acc = %zero) -> {acc} {{
            %k = tile.load %xs[{key}, %c0] : {xs} -> {tile}
            %kt = tile.transpose %k [1, 0] : {tile} -> {tile}
            %scores = tile.mma %q, %kt, %zero : {tile}, {tile} -> {acc}
            %narrow = arith.truncf %scores : {acc} to {tile}
            %next = tile.mma %narrow, %k, %acc : {tile}, {tile} -> {acc}
            scf.yield %next : {acc}
          }}
          tile.store %sum, %ys[{row}, %c0] : {acc} -> {ys}
        }}
        return
      }}"""


def check_sequences(program, place=aligned):
    # Gaps between the sequences hold NaN, and must keep what they hold.
    starts, lengths = np.int32([0, 9, 80, 80, 145, 280]), np.int32([9, 70, 0, 64, 131, 1])
    rng = np.random.default_rng(0)
    x, expected = np.full((281, 2, 64), np.nan), np.full((281, 2, 64), 7.0)
    for start, length in zip(starts, lengths, strict=True):
        part = x[start : start + length] = rng.integers(-1, 2, (length, 2, 64))
        expected[start : start + length] = np.einsum("ihd,jhd,jhe->ihe", part, part, part)
    for seed in SEEDS:
        y = Guarded(x.shape, F32)
        y.array[...] = 7
        program.emulate(place(x, F16), starts, lengths, y.array, seed=seed, sm_count=3)
        np.testing.assert_array_equal(y.result(), expected)


def test_sequences_of_variable_length():
    program = Compiled(sequences())
    assert program.uses_only_tma()
    check_sequences(program)
    check_sequences(program, unaligned)


def test_tiles_that_start_before_their_view():
    program = Compiled(sequences("%r = arith.subi %i, %c32 : index", row="%r"))
    assert all("stand by" in reason and "negative" in reason for reason in program.fallbacks)
    assert len(program.fallbacks) == 2
    check_sequences(program)


def test_an_index_from_a_search_is_known_not_to_be_negative():
    search = """%r = scf.while (%at = %c0) : (index) -> index {
            %is_short = arith.cmpi slt, %at, %i : index
            scf.condition(%is_short) %at : index
          } do {
          ^bb0(%before: index):
            %next = arith.addi %before, %c32 : index
            scf.yield %next : index
          }"""
    program = Compiled(sequences(search, row="%r"))
    assert program.uses_only_tma()
    check_sequences(program)


def viewed(parent, view, indices, tile=(64, 32), at="%row, %column"):
    """y's view = (x's view) w. `view` makes %NAME_v from %NAME, given its type and element."""
    (x_view, xs), (y_view, ys) = (
        view(n, parent.format(e), e) for n, e in (("x", "f16"), ("y", "f32"))
    )
    a, b, acc = (
        f"tensor<{m}x{tile[1]}x{e}>"
        for m, e in ((tile[0], "f16"), (tile[1], "f16"), (tile[0], "f32"))
    )
    names = "\n".join(
        f"%at{n} = arith.constant {n} : index\n" + loaded(name, "numbers", f"at{n}")
        for n, name in enumerate(indices)
    )
    return f"""
      func.func @f(%x: {parent.format("f16")}, %w: memref<?x?xf16>, %numbers: memref<?xi32>,
                   %y: {parent.format("f32")}, %size: index) {{
        {CONSTANTS}
        %zero = arith.constant dense<0.0> : {acc}
        scf.forall (%row, %column) = (0, 0) to (192, 96) step {tile} {{
          {names}
          {x_view}
          {y_view}
          %a = tile.load %x_v[{at}] : {xs} -> {a}
          %b = tile.load %w[%c0, %c0] : memref<?x?xf16> -> {b}
          %c = tile.mma %a, %b, %zero : {a}, {b} -> {acc}
          tile.store %c, %y_v[{at}] : {acc} -> {ys}
        }}
        return
      }}"""


def check_view(program, shape, numbers, select, size=0):
    rng = np.random.default_rng(0)
    x, expected = np.full(shape, np.nan), np.full(shape, 7.0)
    w = small_integers(rng, (32, 32), F16)
    if select:
        part = x[select] = rng.integers(-3, 4, x[select].shape)
        product = window(part, 0, 0, (192, 96)) @ np.kron(np.eye(3), wide(w))
        expected[select] = product[: part.shape[0], : part.shape[1]]
    y = Guarded(shape, F32)
    y.array[...] = 7
    program.emulate(aligned(x, F16), w, np.int32(numbers), y.array, size, sm_count=2)
    np.testing.assert_array_equal(y.result(), expected)


def subview(offsets, sizes, steps, shape, strides):
    def view(name, parent, element):
        result = f"memref<{shape}x{element}, strided<[{strides}], offset: ?>>"
        part = f"%{name}[{offsets}] [{sizes}] [{steps}]"
        return f"%{name}_v = memref.subview {part} : {parent} to {result}", result

    return view


def test_view_whose_columns_are_known_only_on_the_device():
    view = subview("%top, %left", "%height, %width", "1, 1", "?x?", "?, 1")
    program = Compiled(viewed("memref<?x?x{}>", view, ["top", "left", "height", "width"]))
    for top, left, height, width in [(3, 8, 70, 40), (0, 0, 1, 8), (5, 3, 70, 40), (5, 8, 9, 37)]:
        select = np.s_[top : top + height, left : left + width]
        check_view(program, (80, 64), [top, left, height, width], select)


def test_view_whose_size_the_host_knows():
    view = subview("%top, 16", "%size, 40", "3, 1", "?x40", "?, 1")
    program = Compiled(viewed("memref<?x?x{}>", view, ["top"]))
    assert program.uses_only_tma()
    check_view(program, (220, 64), [4], np.s_[4:214:3, 16:56], size=70)
    check_view(program, (1, 64), [0], np.s_[0:1, 16:56], size=1)
    check_view(program, (220, 64), [4], None, size=0)
    check_view(program, (0, 64), [0], None, size=0)


def test_view_of_a_view_of_six_dimensions():
    outer = subview(
        "%u, 1, 0, %v, 2, 8", "1, 1, 1, 3, 90, 48", "1, 1, 1, 2, 1, 1", "3x90x48", "?, ?, 1"
    )
    inner = subview("1, %top, 8", "2, %height, 40", "1, 1, 1", "2x?x40", "?, ?, 1")

    def view(name, parent, element):
        first, middle = outer(name, parent, element)
        second, result = inner(f"{name}_m", middle, element)
        return f"{first.replace('_v', '_m')}\n{second.replace('_m_v', '_v')}", result

    names = ["u", "v", "top", "height", "plane"]
    program = Compiled(viewed("memref<?x?x?x?x?x?x{}>", view, names, at="%plane, %row, %column"))
    assert program.uses_only_tma()
    shape = (2, 2, 1, 7, 92, 56)
    check_view(program, shape, [1, 1, 5, 67, 1], np.s_[1, 1, 0, 5, 7:74, 16:56])
    for outside in (-1, 2):
        check_view(program, shape, [1, 1, 5, 67, outside], None)


# Padding for the tensor cores


def check_gemm(program, size, order="nn", place=(aligned, aligned), pitch=0, seed=0):
    m, n, k = size
    rng = np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (m, k)), rng.integers(-3, 4, (k, n))
    c = Guarded((m, n), F32, pitch)
    stored = [p(x if o == "n" else x.T, F16) for p, x, o in zip(place, (a, b), order, strict=True)]
    program.emulate(*stored, c.array, sm_count=2, seed=seed)
    np.testing.assert_array_equal(c.result(), a @ b)


@pytest.mark.parametrize(
    ("tile", "order"), [((100, 72, 40), "nn"), ((104, 72, 24), "tt"), ((30, 20, 8), "nt")], ids=str
)
def test_padded_tiles(tile, order):
    program = Compiled(gemm(tile, "f16", order, out="f32"))
    assert "cp.async.c" not in program.fast
    assert not any("threads" in reason for reason in program.fallbacks)
    for seed in SEEDS:
        check_gemm(program, (216, 152, 88), order, seed=seed)
    check_gemm(program, (8, 8, 8), order)
    check_gemm(program, (105, 75, 43), order)


def test_padding_hides_the_columns_beside_a_tile():
    # The tile's rows end inside 16 bytes, which a tensor map can clip only at a fixed place.
    x, y, acc = "tensor<64x20xf16>", "tensor<64x20xf16>", "tensor<64x64xf32>"
    program = Compiled(f"""
      func.func @f(%a: memref<64x64xf16>, %c: memref<64x64xf32>) {{
        {CONSTANTS}
        %zero = arith.constant dense<0.0> : {acc}
        scf.forall (%i) in (1) {{
          %x = tile.load %a[%c0, %c32] : memref<64x64xf16> -> {x}
          %y = tile.load %a[%c2, %c32] : memref<64x64xf16> -> {y}
          %yt = tile.transpose %y [1, 0] : {y} -> tensor<20x64xf16>
          %z = tile.mma %x, %yt, %zero : {x}, tensor<20x64xf16> -> {acc}
          tile.store %z, %c[%c0, %c0] : {acc} -> memref<64x64xf32>
        }}
        return
      }}""")
    assert program.uses_only_tma()
    a, c = np.full((64, 64), np.nan), Guarded((64, 64), F32)
    part = a[:, 32:52] = np.random.default_rng(0).integers(-3, 4, (64, 20))
    program.emulate(aligned(a, F16), c.array)
    np.testing.assert_array_equal(c.result(), part @ window(part, 2, 0, (64, 20)).T)


def test_only_edge_tiles_pay_for_padding_other_than_zero():
    text = gemm((64, 64, 32), "f16", out="f32").replace("%a[%i, %p]", "%a[%i, %p] pad %two")
    program = Compiled(text.replace("%c0 =", "%two = arith.constant 2.0 : f16\n%c0 ="))
    assert program.fallbacks == [
        "threads stand by to copy what TMA cannot: the padding is not zero"
    ]
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (127, 168), F16), small_integers(rng, (192, 64), F16)
    padded = np.full((130, 192), 2.0)
    padded[:127, :168] = a
    for seed in SEEDS:
        c = Guarded((130, 64), F32)
        program.emulate(a, b, c.array, seed=seed, sm_count=1)
        np.testing.assert_array_equal(c.result(), padded @ wide(b))


# The general variant


@pytest.fixture(scope="module")
def plain_gemm():
    return Compiled(gemm((128, 64, 64), "f16", out="f32", layout=", strided<[?, 1]>"))


@pytest.mark.parametrize("pitch", [0, 1])
@pytest.mark.parametrize("b", [aligned, unaligned])
@pytest.mark.parametrize("a", [aligned, unaligned])
def test_each_array_decides_who_copies_it(plain_gemm, a, b, pitch):
    assert plain_gemm.general.count("cp.async.bulk.tensor") >= 3
    for seed in SEEDS:
        check_gemm(plain_gemm, (136, 136, 712), place=(a, b), pitch=pitch, seed=seed)


def test_fetching_threads_do_not_wait_for_their_copies(plain_gemm):
    assert "cp.async.mbarrier.arrive" in plain_gemm.general
    assert not re.search(r"cp\.async\.wait", plain_gemm.general)


# Side inputs


@pytest.mark.parametrize("element", ["f32", "f16"])
@pytest.mark.parametrize("along", ["rows", "columns", "a column"])
def test_small_inputs_of_a_loop_go_ahead(along, element):
    x, y, acc = "tensor<128x32xf16>", "tensor<32x128xf16>", "tensor<128x128xf32>"
    scales, row = f"memref<?x?x{element}>", f"tensor<128x{element}>"
    widen = "bitcast" if element == "f32" else "extf"
    read = f"%row = tile.load %scales[%step, %c0] pad %one : {scales} -> {row}"
    if along == "a column":
        read = f"""%column = tile.load %scales[%c0, %step] pad %one
              : {scales} -> tensor<128x1x{element}>
          %row = tile.reshape %column : tensor<128x1x{element}> -> {row}"""
    program = Compiled(f"""
      func.func @f(%a: memref<128x?xf16>, %b: memref<?x128xf16>, %scales: {scales},
                   %c: memref<128x128xf32>) {{
        {CONSTANTS}
        %k = memref.dim %b, %c0 : memref<?x128xf16>
        %zero = arith.constant dense<0.0> : {acc}
        %one = arith.constant 1.0 : {element}
        scf.forall (%i) in (1) {{
          %sum = scf.for %p = %c0 to %k step %c32 iter_args(%acc = %zero) -> {acc} {{
            %x = tile.load %a[%c0, %p] : memref<128x?xf16> -> {x}
            %y = tile.load %b[%p, %c0] : memref<?x128xf16> -> {y}
            %step = arith.divui %p, %c32 : index
            {read}
            %wide = arith.{widen} %row : {row} to tensor<128xf32>
            %all = tile.broadcast %wide [{int(along != "columns")}] : tensor<128xf32> -> {acc}
            %part = tile.mma %x, %y, %zero : {x}, {y} -> {acc}
            %next = math.fma %part, %all, %acc : {acc}
            scf.yield %next : {acc}
          }}
          tile.store %sum, %c[%c0, %c0] : {acc} -> memref<128x128xf32>
        }}
        return
      }}""")
    assert "ld.global.nc" not in program.fast
    assert not program.fallbacks
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (128, 352), F16), small_integers(rng, (352, 128), F16)
    for seed, length in enumerate((128, 125, 1)):
        factors = np.ones((11, 128))
        factors[:, :length] = rng.integers(-3, 4, (11, length))
        given = factors[:, :length].T if along == "a column" else factors[:, :length]
        c = Guarded((128, 128), F32)
        program.emulate(
            a, b, unaligned(given, F32 if element == "f32" else F16), c.array, seed=seed
        )
        parts = np.einsum(
            "isk,skj->sij", wide(a).reshape(128, 11, 32), wide(b).reshape(11, 32, 128)
        )
        spread = factors[:, None, :] if along == "columns" else factors[:, :, None]
        np.testing.assert_array_equal(c.result(), (parts * spread).sum(0))
