"""MMAs that wgmma does not run: batched, small, f64 or without room. They become mma.sync."""

import functools

import ml_dtypes
import numpy as np
import pytest
from kernels import Guarded, aligned, build_all, gemm, small_integers, wide

STORED = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
}


@functools.cache
def paths(module):
    reasons = [entry["reason"] for entry in module.report["kernels"][0]["fallbacks"]]
    return [reason.removeprefix("the MMA runs as ") for reason in reasons if "MMA runs" in reason]


def tensor(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def product(batch, tile, element, acc, unsigned=("", ""), transposed=False):
    """C += A B for one tile of C, in a loop over K."""
    (m, n, k), rank = tile, len(batch) + 2
    stored = "f32" if element == "tf32" else element
    operand, result = (f"memref<{'?x' * rank}{name}>" for name in (stored, acc))
    x, y, z = (*batch, m, k), (*batch, k, n), tensor((*batch, m, n), acc)
    flipped = (*batch, n, k) if transposed else y
    order = [*range(rank - 2), *((rank - 1, rank - 2) if transposed else (rank - 2, rank - 1))]
    origin = "%c0, " * len(batch)
    return f"""
      func.func @f(%a: {operand}, %b: {operand}, %c: {result}) {{
        %c0 = arith.constant 0 : index
        %last = arith.constant {rank - 1} : index
        %step = arith.constant {k} : index
        %k = memref.dim %a, %last : {operand}
        scf.forall (%i) in (1) {{
          %first = tile.load %c[{origin}%c0, %c0] : {result} -> {z}
          %sum = scf.for %p = %c0 to %k step %step iter_args(%acc = %first) -> {z} {{
            %x0 = tile.load %a[{origin}%c0, %p] : {operand} -> {tensor(x, stored)}
            %y0 = tile.load %b[{origin}{"%c0, %p" if transposed else "%p, %c0"}]
                : {operand} -> {tensor(flipped, stored)}
            %y1 = tile.transpose %y0 {order} : {tensor(flipped, stored)} -> {tensor(y, stored)}
            {convert("%x", "%x0", x, stored, element)}
            {convert("%y", "%y1", y, stored, element)}
            %next = tile.mma %x, %y, %acc
                : {unsigned[0]} {tensor(x, element)}, {unsigned[1]} {tensor(y, element)} -> {z}
            scf.yield %next : {z}
          }}
          tile.store %sum, %c[{origin}%c0, %c0] : {z} -> {result}
        }}
        return
      }}"""


def convert(name, value, shape, source, target):
    op = "tile.reshape" if source == target else "arith.truncf"
    arrow = "->" if source == target else "to"
    return f"{name} = {op} {value} : {tensor(shape, source)} {arrow} {tensor(shape, target)}"


def check(batch, tile, element, acc, unsigned=("", ""), transposed=False, ragged=0):
    module = build_all(product(batch, tile, element, acc, unsigned, transposed))
    m, n, k = tile[0] - ragged, tile[1] - ragged, 2 * tile[2] - ragged
    rng = np.random.default_rng(0)
    limit = 128 if element == "i8" else 3
    a, b = (
        aligned(rng.integers(-limit, limit, (*batch, *shape)), STORED.get(element, np.float32))
        for shape in ((m, k), (n, k) if transposed else (k, n))
    )
    c = Guarded((*batch, m, n), STORED[acc])
    c.array[...] = rng.integers(-3, 4, c.array.shape)
    x, y = (wide(v.view(np.uint8) if mark else v) for v, mark in zip((a, b), unsigned, strict=True))
    expected = wide(c.array) + x @ (y.swapaxes(-1, -2) if transposed else y)
    profile = module["f"].emulate(a, b, c.array, profile=True)
    assert ragged or not profile.launches[0]["bank_conflicts"]
    if acc == "i16":
        expected = expected.astype(np.int64).astype(np.int16)
    np.testing.assert_array_equal(c.result(), expected)
    return module


@pytest.mark.parametrize(
    ("element", "acc", "unsigned", "form"),
    [
        ("f16", "f32", ("", ""), "k16.row.col.f32.f16.f16.f32"),
        ("bf16", "f32", ("", ""), "k16.row.col.f32.bf16.bf16.f32"),
        ("f16", "f16", ("", ""), "k16.row.col.f32.f16.f16.f32"),
        ("f8E4M3FN", "f32", ("", ""), "k16.row.col.f32.f16.f16.f32"),
        ("tf32", "f32", ("", ""), "k8.row.col.f32.tf32.tf32.f32"),
        ("f64", "f64", ("", ""), "k8.row.col.f64.f64.f64.f64"),
        ("f32", "f64", ("", ""), "k8.row.col.f64.f64.f64.f64"),
        ("i8", "i32", ("", ""), "k32.row.col.s32.s8.s8.s32"),
        ("i8", "i32", ("unsigned", ""), "k32.row.col.s32.u8.s8.s32"),
        ("i8", "i16", ("", "unsigned"), "k32.row.col.s32.s8.u8.s32"),
        ("i8", "i32", ("unsigned", "unsigned"), "k32.row.col.s32.u8.u8.s32"),
    ],
)
def test_types_in_batches(element, acc, unsigned, form):
    module = check((2,), (32, 16, 32), element, acc, unsigned, transposed="unsigned" in unsigned)
    assert f"mma.sync.aligned.m16n8{form}" in module.ptx
    assert paths(module) == ["mma.sync: wgmma takes no batches"]


@pytest.mark.parametrize(
    ("batch", "tile", "element", "acc"),
    [
        ((3,), (17, 9, 21), "f16", "f32"),
        ((2, 3), (5, 24, 8), "bf16", "f32"),
        ((5,), (20, 11, 37), "i8", "i32"),
        ((), (37, 50, 11), "f64", "f64"),
        ((), (7, 100, 13), "tf32", "f32"),
        # The scratch takes these in parts: of K, of the batch and of N.
        ((2,), (16, 24, 600), "f16", "f32"),
        ((40,), (16, 8, 16), "bf16", "f32"),
        ((), (3, 600, 16), "f16", "f32"),
    ],
    ids=str,
)
def test_any_extents(batch, tile, element, acc):
    assert "mma.sync" in check(batch, tile, element, acc, ragged=1).ptx


@pytest.mark.parametrize(
    ("batch", "tile", "element", "acc", "transposed"),
    [
        ((1,), (128, 128, 64), "bf16", "f32", False),
        ((1, 1), (72, 40, 32), "f16", "f32", True),
        ((1,), (64, 64, 128), "f8E4M3FN", "f32", True),
    ],
    ids=str,
)
def test_a_batch_of_one_is_no_batch(batch, tile, element, acc, transposed):
    module = check(batch, tile, element, acc, transposed=transposed, ragged=8)
    assert "wgmma" in module.ptx
    # Only a padded result takes a slow path, as it does without a batch.
    reasons = [entry["reason"] for entry in module.report["kernels"][0]["fallbacks"]]
    assert ["stored from registers" in reason for reason in reasons] == [True] * (tile[0] % 64 > 0)


def test_padding_keeps_infinities_to_their_rows_and_columns():
    module = build_all(product((), (3, 600, 16), "f16", "f32"))
    a, b = np.ones((3, 16)), np.ones((16, 600))
    a[1, 2], b[5, 590] = np.inf, np.inf
    c = aligned(np.zeros((3, 600)), np.float32)
    module["f"].emulate(aligned(a, np.float16), aligned(b, np.float16), c)
    np.testing.assert_array_equal(c, (a[:, :, None] * b).sum(1))


def test_batches_of_specks_are_not_padded():
    module = check((256,), (2, 2, 2), "f16", "f32")
    assert "mma.sync" not in module.ptx
    assert paths(module)[0].startswith("FMAs: padded")


@pytest.mark.parametrize("order", ["nn", "nt", "tn"])
def test_few_rows_and_columns_make_a_light_launch(order):
    module = build_all(gemm((16, 32, 64), order=order))
    assert paths(module) == ["mma.sync: no MMA of the launch has enough rows for wgmma"]
    assert "ldmatrix" in module.ptx
    assert "mbarrier" not in module.ptx
    m, n, k = 24, 136, 72
    rng = np.random.default_rng(0)
    a = small_integers(rng, (m, k) if order[0] == "n" else (k, m), ml_dtypes.bfloat16)
    b = small_integers(rng, (k, n) if order[1] == "n" else (n, k), ml_dtypes.bfloat16)
    c = Guarded((m, n), ml_dtypes.bfloat16)
    module["gemm"].emulate(a, b, c.array)
    expected = wide(a if order[0] == "n" else a.T) @ wide(b if order[1] == "n" else b.T)
    np.testing.assert_array_equal(c.result(), expected)


def test_a_product_feeds_the_next_in_registers():
    """Dead columns of the scores hold 1 / 0, and must not reach the second sum."""
    q, k, v = "tensor<4x16x32xf16>", "tensor<4x32x20xf16>", "tensor<4x20x8xf16>"
    s, p, o = "tensor<4x16x20xf32>", "tensor<4x16x20xf16>", "tensor<4x16x8xf32>"
    halves, floats = "memref<?x?x?xf16>", "memref<?x?x?xf32>"
    module = build_all(f"""
      func.func @f(%q: {halves}, %k: {halves}, %v: {halves}, %o: {floats}) {{
        %c0 = arith.constant 0 : index
        %c20 = arith.constant 20 : index
        %c60 = arith.constant 60 : index
        scf.forall (%i) in (1) {{
          %zero = arith.constant dense<0.0> : {s}
          %one = arith.constant dense<1.0> : {s}
          %none = arith.constant dense<0.0> : {o}
          %x = tile.load %q[%c0, %c0, %c0] : {halves} -> {q}
          %sum = scf.for %j = %c0 to %c60 step %c20 iter_args(%acc = %none) -> {o} {{
            %y = tile.load %k[%c0, %c0, %j] : {halves} -> {k}
            %z = tile.load %v[%c0, %j, %c0] : {halves} -> {v}
            %s = tile.mma %x, %y, %zero : {q}, {k} -> {s}
            %r = arith.divf %one, %s : {s}
            %p = arith.truncf %r : {s} to {p}
            %next = tile.mma %p, %z, %acc : {p}, {v} -> {o}
            scf.yield %next : {o}
          }}
          tile.store %sum, %o[%c0, %c0, %c0] : {o} -> {floats}
        }}
        return
      }}""")
    rng = np.random.default_rng(0)
    a = aligned(np.eye(32)[rng.integers(0, 32, (4, 16))], np.float16)
    b = aligned(2.0 ** rng.integers(-2, 3, (4, 32, 60)), np.float16)
    c, out = small_integers(rng, (4, 60, 8), np.float16), Guarded((4, 16, 8), np.float32)
    module["f"].emulate(a, b, c, out.array)
    np.testing.assert_array_equal(out.result(), 1 / (wide(a) @ wide(b)) @ wide(c))
    assert "stmatrix" not in module.ptx


def test_beside_wgmma_when_shared_memory_is_full():
    """Two products add to one accumulator, and the operands of the first take all the room."""
    z, halves, floats = "tensor<64x256xf32>", "memref<?x?xf16>", "memref<?x?xf32>"
    types = [(f"tensor<64x{k}xf16>", f"tensor<{k}x256xf16>") for k in (256, 64)]
    loads = "".join(
        f"""%x{i} = tile.load %a[%i, %k{i}] : {halves} -> {x}
            %y{i} = tile.load %b[%k{i}, %j] : {halves} -> {y}
        """
        for i, (x, y) in enumerate(types)
    )
    module = build_all(f"""
      func.func @f(%a: {halves}, %b: {halves}, %c: {floats}) {{
        %k0 = arith.constant 0 : index
        %k1 = arith.constant 256 : index
        scf.forall (%i, %j) = (0, 0) to (128, 256) step (64, 256) {{
          %zero = arith.constant dense<0.0> : {z}
          {loads}
          %first = tile.mma %x0, %y0, %zero : {", ".join(types[0])} -> {z}
          %second = tile.mma %x1, %y1, %first : {", ".join(types[1])} -> {z}
          tile.store %second, %c[%i, %j] : {z} -> {floats}
        }} {{tile.overlap = "serial", tile.split = [1, 2]}}
        return
      }}""")
    assert "wgmma" in module.ptx
    assert paths(module) == ["mma.sync: shared memory has no room left for its operands"]
    rng = np.random.default_rng(0)
    for k in (312, 301):
        a, b = (small_integers(rng, shape, np.float16) for shape in ((70, k), (k, 200)))
        c = Guarded((70, 200), np.float32)
        module["f"].emulate(a, b, c.array)
        np.testing.assert_array_equal(c.result(), wide(a) @ wide(b))


def test_a_batch_in_the_epilogue_of_wgmma():
    """Each quarter of the rows of A B is multiplied by its own matrix."""
    halves, rows, weights = "tensor<128x16xf16>", "tensor<4x32x16xf16>", "tensor<4x16x16xf16>"
    epilogue = f"""
      %half = arith.truncf %sum : $T to {halves}
      %rows = tile.reshape %half : {halves} -> {rows}
      %weights = tile.load %w[%c0, %c0, %c0] : memref<4x16x16xf16> -> {weights}
      %none = arith.constant dense<0.0> : tensor<4x32x16xf32>
      %mixed = tile.mma %rows, %weights, %none : {rows}, {weights} -> tensor<4x32x16xf32>
      %value = tile.reshape %mixed : tensor<4x32x16xf32> -> $T"""
    module = build_all(
        gemm(
            (128, 16, 32),
            "f16",
            out="f32",
            arguments=", %w: memref<4x16x16xf16>",
            epilogue=epilogue,
        )
    )
    assert "wgmma" in module.ptx
    assert paths(module) == ["mma.sync: wgmma takes no batches"]
    rng = np.random.default_rng(0)
    a, b, w = (small_integers(rng, s, np.float16) for s in ((256, 72), (72, 16), (4, 16, 16)))
    c = Guarded((256, 16), np.float32)
    module["gemm"].emulate(a, b, c.array, w, sm_count=1)
    expected = (wide(a) @ wide(b)).reshape(2, 4, 32, 16) @ wide(w)
    np.testing.assert_array_equal(c.result(), expected.reshape(256, 16))
