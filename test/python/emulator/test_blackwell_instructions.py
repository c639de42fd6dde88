"""Blackwell's instructions, in forms that the foreign kernels lack, against models in NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from blackwell import CASES, place
from snippets import run, wait
from tcgen05 import COLUMNS, COMPLETE, SHARED, copy, descriptor, mma, to_core_matrices, wrap

from gpuc.emulator import AccessError, DeadlockError, RaceError, TensorMap

# The dtype and the bits of each code for a type in an instruction descriptor.
NARROW = {
    0: (ml_dtypes.float8_e4m3fn, 8),
    1: (ml_dtypes.float8_e5m2, 8),
    3: (ml_dtypes.float6_e2m3fn, 6),
    4: (ml_dtypes.float6_e3m2fn, 6),
    5: (ml_dtypes.float4_e2m1fn, 4),
}


def random(shape, dtype=np.uint8, low=0, high=256, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def pack(elements, bits):
    """Packs the low bits of bytes along the last axis."""
    spread = np.unpackbits(elements.view(np.uint8)[..., None], -1, bits, "little")
    return np.packbits(spread.reshape(*elements.shape[:-1], -1), -1, "little")


def pad(elements, bits):
    """Gives each 16 elements 16 bytes, whose padding is all ones."""
    chunks = pack(elements.reshape(-1, 16), bits)
    return np.pad(chunks, ((0, 0), (0, 16 - 2 * bits)), constant_values=255).reshape(elements.shape)


def operands(a, b):
    """The shared memory of each CTA, given its rows of A and B."""
    shared = np.zeros((len(a), SHARED), np.uint8)
    for memory, x, y in zip(shared, a, b, strict=True):
        memory[: x.nbytes] = to_core_matrices(x)
        memory[8192 : 8192 + y.nbytes] = to_core_matrices(y)
    return shared


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64).T


@pytest.mark.parametrize(("a_code", "b_code"), [(0, 3), (3, 4), (4, 5), (5, 1)])
@pytest.mark.parametrize("copies_a", [False, True])
def test_narrow_types(a_code, b_code, copies_a):
    (a_type, a_bits), (b_type, b_bits) = NARROW[a_code], NARROW[b_code]
    a = (random((128, 32), float, -12, 13) / 2).astype(a_type)
    b = (random((16, 32), float, -12, 13, seed=1) / 2).astype(b_type)
    expansion = {4: ".b8x16.b4x16_p64", 6: ".b8x16.b6x16_p32", 8: ""}[a_bits]
    cells = np.zeros((128, COLUMNS), np.float32)
    wrap(
        copy("128x256b" + expansion, 64) if copies_a else "",
        mma(descriptor(a=a_code, b=b_code), "f8f6f4", a="[%cells + 64]" if copies_a else None),
        COMPLETE,
        shared=operands([pad(a, a_bits)], [pad(b, b_bits)]),
        cells=cells,
    )()
    np.testing.assert_array_equal(cells[:, :16], product(a, b))


@pytest.mark.parametrize("saturates", [False, True])
def test_integer_overflow(saturates):
    a, b = random((128, 32), np.int8, -128, 128), random((16, 32), seed=1)
    cells = np.where(random((128, COLUMNS), high=2), 2**31 - 99, 99 - 2**31).astype(np.int32)
    exact = cells[:, :16] + product(a, b).astype(np.int64)
    idesc = descriptor(a=1, d=2, extra=saturates << 3)
    wrap(mma(idesc, "i8"), COMPLETE, shared=operands([a], [b]), cells=cells)()
    expected = exact.clip(-(2**31), 2**31 - 1) if saturates else exact
    np.testing.assert_array_equal(cells[:, :16], expected.astype(np.int32))


@pytest.mark.parametrize("ctas", [1, 2])
def test_disabled_lanes_negation_and_scaling(ctas):
    a = random((ctas, 128, 16), np.float16, -4, 5)
    b = random((ctas, 16, 16), np.float16, -4, 5, seed=1)
    cells = random((ctas, 128, COLUMNS), np.float32)
    disabled = random(128 * ctas, high=2, seed=2)
    words = ", ".join(map(str, pack(disabled, 1).view(np.uint32)))
    expected = cells.reshape(-1, COLUMNS).copy()
    d = expected[:, : 16 * ctas]
    d[disabled == 0] = (d / 8 - product(np.vstack(a), np.vstack(b)))[disabled == 0]
    line = mma(
        descriptor(128 * ctas, 16 * ctas, extra=1 << 14),
        "f16.collector::a::fill",
        tail=f"{{{words}}}, %true, 3",
    )
    wrap(line, COMPLETE, shared=operands(a, b), cells=cells, ctas=ctas)()
    np.testing.assert_array_equal(np.vstack(cells), expected)


def test_64_rows_in_the_upper_lanes():
    a, b = random((64, 16), np.float16, -4, 5), random((8, 16), np.float16, -4, 5, seed=1)
    cells = np.zeros((4, 2, 16, COLUMNS), np.float32)
    cells[:, 1, :, 64:72] = a.view(np.float32).reshape(4, 16, 8)
    line = mma(descriptor(64, 8), d=16 << 16, a=f"[%cells + {16 << 16 | 64}]")
    wrap(line, COMPLETE, shared=operands([a * 0], [b]), cells=cells)()
    np.testing.assert_array_equal(cells[:, 1, :, :8].reshape(64, 8), product(a, b))
    assert not cells[:, 0].any()


def test_scales_of_a_pair_with_128_rows():
    """Each half of the lanes has all 64 rows of A, and the scales of its own half of B."""
    e2m1 = ml_dtypes.float4_e2m1fn
    a, b = random((2, 64, 64), e2m1, -4, 5), random((2, 64, 64), e2m1, -4, 5, seed=1)
    # Far beyond a float's range on their own, but not as products.
    a_scales, b_scales = random((2, 2, 32, 2), low=252, high=255), random((2, 2, 32, 2), high=3)
    cells = np.zeros((2, 4, 32, COLUMNS, 4), np.uint8)
    for cta, quarter in itertools.product(range(2), range(4)):
        cells[cta, quarter, :, 64:66, 2:] = a_scales[cta].swapaxes(0, 1)
        cells[cta, quarter, :, 68:70, :2] = b_scales[quarter // 2].swapaxes(0, 1)
        cells[cta, quarter, :, 72:80] = pack(a[cta], 4).reshape(2, 32, 8, 4)[quarter % 2]
    line = mma(
        descriptor(128, 128, a=1, b=1, d=0, extra=1 << 23 | 2 << 29),
        "mxf4.block_scale",
        a="[%cells + 72]",
        tail="[%cells + 64], [%cells + 68], %true",
    )
    wrap(line, COMPLETE, shared=operands(pack(a, 4) * 0, pack(b, 4)), cells=cells, ctas=2)()

    def scaled(values, scales):
        return np.vstack(values) * np.exp2(scales.reshape(128, 2) - 127.0).repeat(32, 1)

    expected = product(scaled(a, a_scales), scaled(b, b_scales))
    d = cells.view(np.float32).reshape(2, 2, 64, COLUMNS)[..., :64]
    np.testing.assert_array_equal(d.swapaxes(1, 2).reshape(128, 128), expected)


LANES = np.arange(128)


@pytest.mark.parametrize("ctas", [1, 2])
@pytest.mark.parametrize(
    ("shape", "lanes", "rows", "size"),
    [
        ("128x256b", LANES, LANES, 32),
        ("128x128b", LANES, LANES, 16),
        ("64x128b.warpx2::02_13", LANES, np.r_[:64, :64], 16),
        ("64x128b.warpx2::01_23", LANES, np.r_[:32, :32, 32:64, 32:64], 16),
        ("32x128b.warpx4", LANES, LANES % 32, 16),
        ("4x256b", LANES[::32], LANES[:4], 32),
    ],
)
def test_copy(ctas, shape, lanes, rows, size):
    source, cells = random((ctas, 128, 32)), random((ctas, 128, 4 * COLUMNS), seed=1)
    expected = cells.copy()
    expected[:, lanes, 32 : 32 + size] = source[:, rows, :size]
    wrap(copy(shape, 8), COMPLETE, shared=operands(source, source), cells=cells, ctas=ctas)()
    np.testing.assert_array_equal(cells, expected)


def test_shift():
    cells = random((2, 4, 32, COLUMNS), np.uint32)
    expected = cells.copy()
    expected[:, :, :31, 8:16] = cells[:, :, 1:, 8:16]
    wrap("@%leader tcgen05.shift.GROUP.down [%cells + 8];", COMPLETE, cells=cells, ctas=2)()
    np.testing.assert_array_equal(cells, expected)


def snippet(body, *args, **options):
    return run(body, *args, target="sm_100a", **options)


# Shared memory gets the first 512 bytes of `out`, and lane i the address of its row i.
STAGE = """mad.lo.u32 %y, %t, 16, %smem; mad.wide.u32 %d1, %t, 16, %out;
    ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%d1]; st.shared.v4.b32 [%y], {%r0, %r1, %r2, %r3};
    fence.proxy.async; bar.sync 0;"""
UNSTAGE = """bar.sync 0; ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%y];
    st.global.v4.b32 [%d1], {%r0, %r1, %r2, %r3};"""


@pytest.mark.parametrize(
    ("form", "bits"),
    [
        ("m16n16.x2.trans.shared.b8", 8),
        ("m16n16.x2.trans.shared.b8x16.b6x16_p32", 6),
        ("m8n16.x4.shared.b8x16.b6x16_p32", 6),
        ("m8n16.x4.shared.b8x16.b4x16_p64", 4),
    ],
)
def test_ldmatrix_of_bytes(form, bits):
    rows = random((32, 16), high=2**bits)
    body = f"""{STAGE} ldmatrix.sync.aligned.{form} {{%r0, %r1, %r2, %r3}}, [%y];
        st.global.v4.b32 [%d1], {{%r0, %r1, %r2, %r3}};"""
    registers = snippet(body, out=pad(rows, bits))
    # Each group of four lanes holds one row of each 8 x 16 matrix.
    matrices = rows.reshape(2, 16, 16).swapaxes(1, 2) if "trans" in form else rows
    expected = matrices.reshape(4, 8, 4, 4).transpose(1, 2, 0, 3)
    np.testing.assert_array_equal(registers, expected.reshape(32, 16))


def test_stmatrix_of_bytes():
    matrices = random((4, 16, 8))
    # The accumulator's layout: two neighbours in row g, then two in row g + 8.
    registers = matrices.reshape(4, 2, 8, 4, 2).transpose(2, 3, 0, 1, 4).copy()
    body = f"""{STAGE} stmatrix.sync.aligned.m16n8.x4.trans.shared.b8 [%y], {{%r0, %r1, %r2, %r3}};
        {UNSTAGE}"""
    snippet(body, out=registers)
    np.testing.assert_array_equal(registers.reshape(4, 8, 16), matrices.swapaxes(1, 2))


MAP = "mov.u64 %d0, map; cvta.param.u64 %d0, %d0;"


def tensor_load(tensor_map, coordinates, size, mode="tile", then=UNSTAGE):
    body = f"""{MAP} {STAGE} @%first mbarrier.init.shared.b64 [%bar], 1; bar.sync 0;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {size};
        @%first cp.async.bulk.tensor.2d.shared::cta.global.{mode}.mbarrier::complete_tx::bytes
            [%smem], [%d0, {{{coordinates}}}], [%bar];
        {wait()} {then}"""
    parameters = ", .param .align 64 .b8 map[128]"
    return snippet(body, tensor_map, parameters=parameters, out=np.zeros((32, 16), np.uint8))


def tensor_store(tensor_map, coordinates, data):
    body = f"""{MAP} {STAGE}
        @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group
            [%d0, {{{coordinates}}}], [%smem];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    snippet(body, tensor_map, parameters=", .param .align 64 .b8 map[128]", out=data)


@pytest.mark.parametrize(("name", "bits"), [("b4x16_p64", 4), ("b6x16_p32", 6)])
def test_tensor_load_of_padded_elements(name, bits):
    packed = place(random((5, 32 * bits)))
    tensor_map = TensorMap(packed, (4, 128), element_type=name)
    data = """ld.shared.v2.b32 {%r0, %r1}, [%y]; st.global.v2.b32 [%d1], {%r0, %r1};"""
    if bits == 6:
        data += "ld.shared.b32 %r2, [%y + 8]; st.global.b32 [%d1 + 8], %r2;"
    chunks = tensor_load(tensor_map, "128, 2", 64 * bits, then=data)[:, : 2 * bits]
    np.testing.assert_array_equal(chunks[:24].reshape(3, -1), packed[2:, 16 * bits :])
    assert not chunks[24:].any()
    with pytest.raises(AccessError, match="uninitialised"):
        tensor_load(tensor_map, "128, 2", 64 * bits)
    with pytest.raises(AccessError, match="multiple of 128"):
        tensor_load(tensor_map, "64, 2", 64 * bits)


def test_tensor_store_of_padded_elements():
    elements, packed = random((4, 128)), place(np.zeros((3, 192), np.uint8))
    tensor_store(TensorMap(packed, (4, 128), element_type="b6x16_p32"), "128, 0", elements)
    np.testing.assert_array_equal(packed, np.pad(pack(elements[:3], 6), ((0, 0), (96, 0))))
    with pytest.raises(AccessError, match="cannot be stored"):
        tensor_store(TensorMap(packed, (4, 128), element_type="b4x16_p64"), "0, 0", elements)


def test_gathering_needs_a_box_of_one_row():
    rows = place(random((8, 256)))
    gathered = tensor_load(TensorMap(rows, (1, 128)), "16, 7, 0, 7, 3", 512, "tile::gather4")
    np.testing.assert_array_equal(gathered.reshape(4, 128), rows[[7, 0, 7, 3], 16:144])
    with pytest.raises(AccessError, match="box of one row"):
        tensor_load(TensorMap(rows, (4, 128)), "16, 7, 0, 7, 3", 512, "tile::gather4")


def test_bulk_store_and_256_bit_accesses():
    eight = "{%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}"
    body = f"""{STAGE} @%first st.bulk.weak.shared::cta [%smem + 16], 64, 0; {UNSTAGE} bar.sync 0;
        @%first ld.global.v8.b32 {eight}, [%out]; @%first st.global.v8.b32 [%out + 512], {eight};"""
    data = place(random(544, low=1))
    expected = data.copy()
    expected[16:80] = 0
    expected[512:] = expected[:32]
    np.testing.assert_array_equal(snippet(body, out=data), expected)


@pytest.mark.parametrize(("name", "size"), [("steal-ctas", 1), ("steal-clusters", 4)])
def test_cancelled_clusters_do_not_run(name, size):
    case = CASES[name]()
    case.check(sm_count=1)
    workers = case.launch.options["args"][1]
    assert len(set(workers)) <= 2 * size < len(workers)


CANCEL = """@%first
    clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128
    [%smem], [%bar];"""
EXPECT = "@%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 16;"
READ = "ld.shared.b128 %response, [%smem];"
QUERY = "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p, %response;"
FIRST = """clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %x, %response;
    st.global.u32 [%result], %x;"""
AGAIN = "bar.sync 0;", EXPECT, CANCEL, wait(1)


@pytest.mark.parametrize(
    ("error", "match", "lines"),
    [
        (RaceError, "shared memory", [EXPECT, CANCEL, READ, wait()]),
        (RaceError, "fence.proxy.async", [EXPECT, CANCEL, wait(), READ, *AGAIN]),
        (AccessError, "none is left", [EXPECT, CANCEL, wait(), READ, QUERY, *AGAIN]),
        (AccessError, "get_first_ctaid", [EXPECT, CANCEL, wait(), READ, FIRST]),
        (AccessError, "misaligned", [CANCEL.replace("%smem", "%smem + 8")]),
        (AccessError, "exit", [EXPECT, CANCEL]),
        (DeadlockError, "16 bytes", [EXPECT.replace("16", "32"), CANCEL, wait()]),
    ],
)
def test_faults_of_launch_control(error, match, lines):
    start = ".reg .b128 %response; @%first mbarrier.init.shared.b64 [%bar], 1; bar.sync 0;"
    with pytest.raises(error, match=match):
        snippet("\n".join([start, *lines]))
