"""The dense wgmma forms that no compiler at hand emits, against the manual's layouts."""

import numpy as np
import pytest
from foreign import small_integers
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from snippets import run

DTYPES = {
    "f16": np.float16, "bf16": bfloat16, "tf32": np.float32, "e4m3": float8_e4m3fn,
    "e5m2": float8_e5m2, "s8": np.int8, "u8": np.uint8, "f32": np.float32, "s32": np.int32,
}  # fmt: skip
N = 24


def core_matrices(matrix, mn_major):
    """The bytes of an unswizzled operand, whose rows run along K, and its descriptor's offsets."""
    if mn_major:
        blocks = matrix.reshape(-1, 8, 2, 8).transpose(0, 2, 3, 1)
    else:
        blocks = matrix.view(np.uint8).reshape(-1, 8, 2, 16).transpose(0, 2, 1, 3)
    return blocks.tobytes(), (128 >> 4) << 16 | (256 >> 4) << 32


def multiply(form, a, b, start, tail="", mn_major=False):
    """D = A * B^T + start, for one instruction."""
    (a_bytes, offsets), (b_bytes, _) = core_matrices(a, mn_major), core_matrices(b, mn_major)
    memory = np.zeros(16384, np.uint8)
    memory[: 2048 + 32 * N] = np.frombuffer(a_bytes + b_bytes, np.uint8)
    count = N // 2 * start.itemsize // 4
    sums = ", ".join(f"%r{i}" for i in range(count))
    body = f"""mad.lo.u32 %y, %t, 32, %smem; mad.wide.u32 %d0, %t, 32, %out;
        cp.async.cg.shared.global [%y], [%d0], 16; cp.async.cg.shared.global [%y+16], [%d0+16], 16;
        cp.async.wait_all; fence.proxy.async; bar.sync 0;
        cvt.u64.u32 %d0, %smem; shr.u64 %d0, %d0, 4; or.b64 %d0, %d0, {offsets};
        add.u64 %d1, %d0, 128; mad.wide.u32 %d2, %t, {4 * count}, %out;
        {"".join(f"mov.b32 %r{i}, {np.full(4, start).view(np.uint32)[0]};" for i in range(count))}
        wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n{N}{form} {{{sums}}}, %d0, %d1, 1{tail};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        {"".join(f"st.global.b32 [%d2+{4096 + 4 * i}], %r{i};" for i in range(count))}"""
    run(body, block=128, out=memory)
    # By warp, row of eight, column pair, tile, half of the rows, and column of the pair.
    fragments = memory[4096:].view(start.dtype)[: 64 * N].reshape(4, 8, 4, N // 8, 2, 2)
    return fragments.transpose(0, 4, 1, 3, 2, 5).reshape(64, N)


@pytest.mark.parametrize(
    ("types", "tail", "sign"),
    [
        ("f32.f16.f16", ", -1, 1, 0, 0", -1),
        ("f16.f16.f16", ", -1, -1, 1, 1", 1),
        ("f32.bf16.bf16", ", 1, -1, 1, 1", -1),
        ("f32.tf32.tf32", ", 1, 1", 1),
        ("f32.e4m3.e5m2", ", 1, 1", 1),
        ("f16.e5m2.e4m3", ", -1, 1", -1),
        ("s32.u8.s8", "", 1),
        ("s32.s8.u8", "", 1),
        ("s32.u8.u8", "", 1),
    ],
)
def test_types_signs_and_unswizzled_layouts(types, tail, sign):
    d_type, a_type, b_type = (np.dtype(DTYPES[name]) for name in types.split("."))
    k = 32 // a_type.itemsize
    a = small_integers((64, k), np.int8, 0).astype(a_type)
    b = small_integers((N, k), np.int8, 1).astype(b_type)
    mn_major = tail.count(",") == 4 and tail.endswith("1")
    actual = multiply(f"k{k}.{types}", a, b, d_type.type(5), tail, mn_major)
    np.testing.assert_array_equal(actual, sign * a.astype(float) @ b.astype(float).T + 5)


def test_tf32_drops_the_low_bits():
    a = np.full((64, 8), 1 + 2.0**-10 - 2.0**-23, np.float32)
    actual = multiply("k8.f32.tf32.tf32", a, a[:N], np.float32(0), ", 1, 1")
    assert (actual == 8).all()


@pytest.mark.parametrize(("qualifier", "expected"), [("", 22 - 2**31), (".satfinite", 2**31 - 1)])
def test_integers_wrap_or_saturate(qualifier, expected):
    a = np.ones((64, 32), np.int8)
    assert (multiply(f"k32{qualifier}.s32.s8.s8", a, a[:N], np.int32(2**31 - 10)) == expected).all()


def test_single_bits():
    bits = np.random.default_rng(0).integers(0, 2, (64 + N, 256))
    a, b = np.split(np.packbits(bits, axis=1, bitorder="little"), [64])
    actual = multiply("k256.s32.b1.b1.and.popc", a, b, np.int32(3))
    np.testing.assert_array_equal(actual, bits[:64] @ bits[64:].T + 3)


@pytest.mark.parametrize(
    ("start", "first", "rest", "expected"),
    [
        (0, 256, 2, 65536),  # Each product of 4 is below the last bit, which is worth 8.
        (0, 256, 3, 65536 + 31 * 8),
        (-65536, 3, 3, -65536 + 32 * 8),
        (8192, 1, 1, 8192 + 32),
        (16383, 2, 0, 16386),  # The sum is cut too.
        (2.0**-149, 0, 0, 0),
        (1, np.inf, 1, np.inf),
        (-np.inf, np.inf, 1, np.nan),
    ],
)
def test_fp8_sums_keep_fourteen_bits(start, first, rest, expected):
    a = np.full((64, 32), rest, float8_e5m2)
    a[:, 0] = first
    actual = multiply("k32.f32.e5m2.e5m2", a, a[:N], np.float32(start), ", 1, 1")
    np.testing.assert_array_equal(actual, np.full((64, N), expected))
