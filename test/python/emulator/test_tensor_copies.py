"""Tensor copies against a model written from the manual, and the limits of tensor maps."""

import numpy as np
import pytest
from foreign import aligned
from ml_dtypes import bfloat16
from snippets import run, wait

from gpuc import LaunchError
from gpuc.emulator import AccessError, RaceError, TensorMap

PARAMETER = ", .param .align 64 .b8 map[128]"
MAP = "mov.u64 %d0, map; cvta.param.u64 %d0, %d0;"
EACH_WORD = "mov.u32 %z, %t; next: mad.lo.u32 %y, %z, 4, %smem; mad.wide.u32 %d1, %z, 4, %out;"
NEXT_WORD = "add.u32 %z, %z, 32; setp.lt.u32 %p, %z, {}; @%p bra next;"


def address(coordinates):
    """`coordinates` are in NumPy's order."""
    return f"[%d0, {{{', '.join(map(str, reversed(coordinates)))}}}]"


def load_text(coordinates, size, offset=0):
    return f"""@%first mbarrier.init.shared.b64 [%bar], 1; bar.sync 0;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {size};
        @%first cp.async.bulk.tensor.{len(coordinates)}d.shared::cta.global
            .mbarrier::complete_tx::bytes [%smem+{offset}], {address(coordinates)}, [%bar];
        {wait()} {EACH_WORD} ld.shared.u32 %x, [%y+{offset}]; st.global.u32 [%d1], %x;
        {NEXT_WORD.format(size // 4)}"""


def load(tensor_map, coordinates, size, offset=0, **options):
    """The bytes that the copy leaves in shared memory."""
    body = MAP + load_text(coordinates, size, offset)
    return run(body, tensor_map, parameters=PARAMETER, **options).view(np.uint8)[:size]


def store(tensor_map, coordinates, data, reduction="", **options):
    """Copies from shared memory that holds `data`."""
    name = "cp.reduce.async.bulk" if reduction else "cp.async.bulk"
    body = f"""{MAP} {EACH_WORD} ld.global.u32 %x, [%d1]; st.shared.u32 [%y], %x;
        {NEXT_WORD.format(data.nbytes // 4)} fence.proxy.async; bar.sync 0;
        @%first {name}.tensor.{len(coordinates)}d.global.shared::cta{reduction}.bulk_group
            {address(coordinates)}, [%smem];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    run(body, tensor_map, parameters=PARAMETER, out=data, **options)


def random_bytes(*shape):
    return np.random.default_rng(0).integers(1, 256, shape, np.uint8)


# For each mode: the bytes of a row, the bytes that move as one, and the rows before it repeats.
PATTERNS = {
    0: (128, 16, 1), 32: (32, 16, 2), 64: (64, 16, 4), 128: (128, 16, 8),
    "128_atom32": (128, 32, 4), "128_atom64": (128, 64, 2),
}  # fmt: skip


@pytest.mark.parametrize("swizzle", PATTERNS)
@pytest.mark.parametrize("offset", [0, 384])
def test_swizzle_follows_the_absolute_address(swizzle, offset):
    width, atom, period = PATTERNS[swizzle]
    array = random_bytes(1024 // width, width)
    shared = load(TensorMap(array, array.shape, swizzle), (0, 0), 1024, offset)
    lines = array.reshape(8, 128 // atom, atom)
    for line, actual in enumerate(shared.reshape(lines.shape)):
        order = np.arange(128 // atom) ^ (line + offset // 128) % period
        np.testing.assert_array_equal(actual[order], lines[line])


@pytest.mark.parametrize("swizzle", [*PATTERNS, "128_atom32_flip8"])
def test_store_undoes_load(swizzle):
    width = swizzle if swizzle in (32, 64) else 128
    source = random_bytes(20, 160)
    target = np.zeros_like(source)
    box = (16, width)
    shared = load(TensorMap(source, box, swizzle), (10, 144), 16 * width)
    store(TensorMap(target, box, swizzle), (10, 144), shared)
    source[:10], source[:, :144] = 0, 0
    np.testing.assert_array_equal(target, source)


@pytest.mark.parametrize("corner", [(-3, -4), (2, 8), (100, 0), (0, -64)])
def test_load_pads_outside_the_tensor(corner):
    array = np.arange(1, 81, dtype=np.float32).reshape(5, 16)[:, :13]
    padded = np.pad(array, 128, constant_values=np.nan)
    expected = padded[128 + corner[0] :, 128 + corner[1] :][:4, :8]
    actual = load(TensorMap(array, (4, 8), fill="nan"), corner, 128).view(np.float32)
    np.testing.assert_array_equal(actual.reshape(4, 8), expected)


def test_element_strides_skip_rows():
    array = random_bytes(4, 9, 32)
    actual = load(TensorMap(array, (3, 5, 32), element_strides=(2, 3, 1)), (1, 2, 0), 128)
    np.testing.assert_array_equal(actual, array[1::2, 2:7:3].ravel())


@pytest.mark.parametrize(
    ("name", "dtype", "function"),
    [
        ("add", np.float32, np.add),
        ("add", bfloat16, np.add),
        ("min", np.int32, np.minimum),
        ("max", np.float16, np.maximum),
        ("xor", np.uint64, np.bitwise_xor),
    ],
)
def test_reduction_is_typed_by_the_map(name, dtype, function):
    old, new = np.random.default_rng(0).integers(-9, 9, (2, 4, 16)).astype(dtype)
    expected = function(old, new)
    store(TensorMap(old, old.shape), (0, 0), new, "." + name)
    np.testing.assert_array_equal(old, expected)


def test_store_that_ends_inside_16_bytes_is_refused_in_strict_mode_only():
    whole = np.zeros((4, 32), np.uint8)
    tensor_map = TensorMap(whole[:, :20], (4, 32))
    with pytest.raises(AccessError, match="beyond the end of a row"):
        store(tensor_map, (0, 0), np.ones(128, np.uint8))
    store(tensor_map, (0, 0), np.ones(128, np.uint8), strict=False)
    assert whole[:, :20].all() and not whole[:, 20:].any()


def test_illegal_copies():
    tensor_map = TensorMap(random_bytes(8, 64), (4, 32))
    with pytest.raises(AccessError, match="inner coordinate 8"):
        load(tensor_map, (0, 8), 128)
    with pytest.raises(AccessError, match="multiple of 128"):
        load(tensor_map, (0, 0), 128, offset=64)
    with pytest.raises(AccessError, match="its rank is 2"):
        load(tensor_map, (0, 0, 0), 128)
    with pytest.raises(AccessError, match="negative coordinate"):
        store(tensor_map, (-1, 0), np.ones(128, np.uint8))
    with pytest.raises(AccessError, match=r"does not apply to \.u8"):
        store(tensor_map, (0, 0), np.ones(128, np.uint8), ".add")
    with pytest.raises(AccessError, match="illegal tensor map"):
        load(bytes(128), (0, 0), 128)
    # The map is valid, but its array was not given to the launch.
    with pytest.raises(AccessError, match="out-of-bounds read"):
        load(bytes(tensor_map), (0, 0), 128)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (aligned(64)[8:], {"box": (16,)}, "address .* multiple of 16"),
        (aligned(48).reshape(2, 24), {"box": (1, 16)}, "byte stride .* is 24"),
        (aligned(512), {"box": (272,)}, "box .* 1 to 256"),
        (aligned(64), {"box": (8,)}, "8 bytes, not a multiple of 16"),
        (aligned(256), {"box": (128,), "swizzle": 64}, "more than the swizzle's 64"),
        (aligned(64), {"box": (16,), "fill": "nan"}, "floating-point"),
        (aligned(64), {"box": (16,), "element_strides": (9,)}, "1 to 8"),
        (aligned(64)[:0], {"box": (16,)}, "extent"),
        (aligned(16).reshape(1, 1, 1, 1, 1, 16), {"box": (1, 1, 1, 1, 1, 16)}, "rank"),
        (aligned(64)[::2], {"box": (16,)}, "contiguous"),
        (aligned(64), {"box": (1, 16)}, "one entry for each"),
        (aligned(64), {"box": (16,), "swizzle": 96}, "swizzle must be"),
    ],
)
def test_illegal_maps(array, options, message):
    with pytest.raises(LaunchError, match=message):
        TensorMap(array, **options)


@pytest.mark.parametrize("missing", [None, "release", "acquire"])
def test_map_edited_in_global_memory_needs_both_fences(missing):
    old, new = random_bytes(2, 128)
    slot = aligned(128)
    slot[:] = np.frombuffer(bytes(TensorMap(old, (128,))), np.uint8)
    fences = {"release": "release.gpu", "acquire": "acquire.gpu [%d0], 128"}
    body = """ld.param.u64 %d0, [slot]; ld.param.u64 %d1, [source];
        @%first tensormap.replace.tile.global_address.global.b1024.b64 [%d0], %d1;"""
    body += "".join(
        f"fence.proxy.tensormap::generic.{v};" for k, v in fences.items() if k != missing
    )

    def launch():
        parameters = ", .param .u64 slot, .param .u64 source"
        return run(body + load_text((0,), 128), slot, new, parameters=parameters)

    if missing:
        with pytest.raises(RaceError, match=f"generic.{missing}"):
            launch()
    else:
        np.testing.assert_array_equal(launch().view(np.uint8)[:128], new)
