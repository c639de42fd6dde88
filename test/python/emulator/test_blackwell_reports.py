"""Each fault in the use of tensor memory gets its report, and its correct neighbours none."""

import numpy as np
import pytest
from snippets import run
from tcgen05 import (
    AFTER,
    ALLOCATE,
    BARRIER,
    BEFORE,
    COLUMNS,
    COMMIT,
    COMPLETE,
    FREE,
    HAND_OVER,
    SHARED,
    WAIT,
    WAIT_LD,
    WAIT_ST,
    copy,
    descriptor,
    load,
    matrix,
    mma,
    store,
    wrap,
)

from gpuc.emulator import AccessError, DeadlockError, ParseError, RaceError, UnsupportedError

A = "[%cells + 64]"
SHIFT = "@%leader tcgen05.shift.GROUP.down [%cells + 64];"
SCALED = {
    "idesc": descriptor(d=0, extra=1 << 23),
    "kind": "mxf8f6f4.block_scale",
    "tail": "[%cells + 64], [%cells + 68], %true",
}
# The first thread of warp 1 issues and commits.
OTHER = "setp.eq.u32 %p, %t, 32;"
OTHER_COMPLETES = COMPLETE.replace("%leader", "%p")
USE = "add.u32 %r5, %r4, 1;"
RELINQUISH = "@%w0 tcgen05.relinquish_alloc_permit.GROUP.sync.aligned;"


def allocate(columns, by="%w0"):
    return f"@{by} tcgen05.alloc.GROUP.sync.aligned.shared::cta.b32 [%bar + 12], {columns};"


def free(columns):
    return (
        f"{BARRIER} ld.shared.b32 %r6, [%bar + 12];"
        f"@%w0 tcgen05.dealloc.GROUP.sync.aligned.b32 %r6, {columns};"
    )


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table.keys())


CORRECT = {
    "mma after mma": [mma(), mma(), COMPLETE],
    "mma after copy": [copy(column=64), mma(a=A), COMPLETE],
    "copy after mma": [copy(column=64), mma(a=A), copy(column=64), mma(a=A), COMPLETE],
    "accumulator over an earlier A": [mma(a=A), mma(d=64), COMPLETE],
    "scales after copy": [copy("32x128b.warpx4", 64), mma(**SCALED), COMPLETE],
    "shift and refresh": [mma(a=A), SHIFT, copy("4x256b", 64), mma(a=A), COMPLETE],
    "loads and stores of one warp": [store(), load(), store(), store()],
    "mma after store": [store(), WAIT_ST, HAND_OVER, mma(), COMPLETE],
    "mma after load": [load(), WAIT_LD, HAND_OVER, mma(), COMPLETE],
    "load beside an mma": [mma(), load(16), COMPLETE],
    "load of an operand": [mma(a=A), load(64), COMPLETE],
    "interleaved accumulators": [
        mma(descriptor(m=64)),
        mma(descriptor(m=64, n=8), d=16 << 16),
        COMPLETE,
    ],
    "commit of nothing": [COMPLETE],
    "second allocation": [allocate(64), free(64), RELINQUISH],
}


@cases(CORRECT)
def test_correct_orders_pass(case):
    for seed in range(3):
        assert wrap(*case)(seed=seed).steps > 0


IN_FLIGHT = "may still be in flight"
RACES = {
    "load during mma": (IN_FLIGHT, mma(), BARRIER, load(), COMPLETE),
    "store during mma": (IN_FLIGHT, mma(), BARRIER, store(15), COMPLETE),
    "store to A during mma": (IN_FLIGHT, mma(a=A), BARRIER, store(71), COMPLETE),
    "store to scales during mma": (IN_FLIGHT, mma(**SCALED), BARRIER, store(68), COMPLETE),
    "load during copy": (IN_FLIGHT, copy(), BARRIER, load(), COMPLETE),
    "load during shift": (IN_FLIGHT, SHIFT, BARRIER, load(64), COMPLETE),
    "no commit": ("tcgen05.commit", mma()),
    "no wait": ("tcgen05.commit", mma(), COMMIT),
    "mma after the commit": ("tcgen05.commit", COMMIT, mma(), WAIT, AFTER),
    "commit by another thread": ("tcgen05.commit", mma(), BARRIER, OTHER, OTHER_COMPLETES),
    "no wait for a load": ("wait::ld", load(), HAND_OVER, mma(), COMPLETE),
    "no wait for a store": ("wait::st", store(), HAND_OVER, mma(), COMPLETE),
    "the wrong wait": ("wait::st", store(), WAIT_LD, HAND_OVER, mma(), COMPLETE),
    "no barrier": (IN_FLIGHT, load(), WAIT_LD, BEFORE, AFTER, mma(), COMPLETE),
    "accumulators of two shapes": (IN_FLIGHT, mma(), mma(descriptor(n=32)), COMPLETE),
    "accumulators that overlap": (IN_FLIGHT, mma(), mma(d=8), COMPLETE),
    "accumulator as the next A": (IN_FLIGHT, mma(d=64), mma(a=A), COMPLETE),
    "accumulator over its own A": ("overlaps an operand", mma(d=56, a=A), COMPLETE),
    "unordered issuers": (IN_FLIGHT, mma(), OTHER, mma(by="%p"), COMPLETE),
    "shared operand overwritten": (
        "race on shared memory",
        mma(),
        BARRIER,
        "@%leader st.shared.b32 [%smem + 8192], 1;",
        COMPLETE,
    ),
    "no proxy fence": (
        "fence.proxy.async",
        "@%leader st.shared.b32 [%smem], 1;",
        BARRIER,
        mma(),
        COMPLETE,
    ),
}


@cases(RACES)
def test_races(case):
    for seed in range(3):
        with pytest.raises(RaceError, match=case[0]):
            wrap(*case[1:])(strict=False, seed=seed)


STRICT_RACES = {
    "no fence before": ("before_thread_sync", store(), WAIT_ST, BARRIER, AFTER, mma(), COMPLETE),
    "no fence after": ("after_thread_sync", store(), WAIT_ST, BEFORE, BARRIER, mma(), COMPLETE),
    "no fence after a commit": ("after_thread_sync", mma(), COMMIT, WAIT, load()),
    "fence before the wait": ("after_thread_sync", mma(), COMMIT, AFTER, WAIT, load()),
    "use in place of a wait": ("wait::ld", load(), USE, HAND_OVER, mma(), COMPLETE),
    "pipeline across warps": (
        IN_FLIGHT,
        mma(),
        HAND_OVER,
        OTHER,
        mma(by="%p"),
        OTHER_COMPLETES,
        BARRIER,
        COMPLETE.replace("[%bar], 0", "[%bar], 1"),
    ),
    "copy to the accumulator": (IN_FLIGHT, copy(), mma(), COMPLETE),
    "copy after copy": (IN_FLIGHT, copy(), copy(), COMPLETE),
}


@cases(STRICT_RACES)
def test_races_by_the_letter_of_the_manual(case):
    launch = wrap(*case[1:])
    launch(strict=False)
    with pytest.raises(RaceError, match=case[0]):
        launch()


def test_a_copy_of_a_loaded_register_does_not_wait_for_it():
    with pytest.raises(RaceError, match="wait::ld"):
        wrap(load(), "mov.b32 %r5, %r4;", HAND_OVER, mma(), COMPLETE)(strict=False)


def test_a_race_names_both_lines_and_warps():
    launch = wrap(
        ".loc 1 10 2", mma(), BARRIER, ".loc 1 20 4", "@%w1 " + load(3), COMPLETE,
        edit=(".address_size 64", '.address_size 64\n.file 1 "gemm.py"'),
    )  # fmt: skip
    with pytest.raises(RaceError) as error:
        launch()
    lines = launch.ptx.splitlines()
    first = lines.index(".loc 1 10 2") + 4
    second = lines.index(".loc 1 20 4") + 2
    for part in (
        "lane 32, column",
        f"warp 0 (lane 0) of CTA (0, 0, 0) accumulates in it\n    ptx:{first} (gemm.py:10:2)",
        f"warp 1 of CTA (0, 0, 0) loads it\n    ptx:{second} (gemm.py:20:4)",
    ):
        assert part in str(error.value)


def test_an_mma_that_nobody_waits_for_has_not_happened():
    shared = np.ones(SHARED // 2, np.float16)
    cells = np.zeros((128, COLUMNS), np.float32)
    wrap(mma(), shared=shared, cells=cells)(check_races=False)
    assert not cells.any()
    wrap(mma(), COMPLETE, shared=shared, cells=cells)(check_races=False)
    assert (cells[:, :16] == 16).all()


FAULTS = {
    "another warp's lanes": ("outside this warp's quarter", load().replace("%quarter", "%cells")),
    "lanes that straddle quarters": ("outside this warp's quarter", store(16 << 16)),
    "odd lane": ("multiple of 16", load(8 << 16).replace("32x32b", "16x64b")),
    "addresses that differ": ("different addresses", load().replace("%quarter", "%t")),
    "load beyond the allocation": (f"column {COLUMNS} .* not allocated", load(COLUMNS)),
    "accumulator beyond it": (f"column {COLUMNS} .* not allocated", mma(d=COLUMNS - 8)),
    "second half beyond it": (
        "not allocated",
        f"tcgen05.ld.sync.aligned.16x32bx2.x1.b32 {{%r4}}, [%quarter], {COLUMNS};",
    ),
    "use after free": ("not allocated", FREE, BARRIER),
    "leak": (r"without freeing[\s\S]*allocated columns 128-159", allocate(32)),
    "48 columns": ("not 48", allocate(48)),
    "16 columns": ("not 16", allocate(16)),
    "free of a part": ("no allocation", FREE.replace(str(COLUMNS), "32")),
    "allocation after relinquishing": ("given up", RELINQUISH, allocate(32)),
    "a group without a pair": ("needs pairs", mma().replace("GROUP", "cta_group::2")),
    "accumulator at lane 16": ("cannot begin at lane 16", mma(d=16 << 16)),
    "A in other lanes": ("A begins at lane 0", mma(descriptor(m=64), d=16 << 16, a=A)),
    "copy to lane 32": ("cannot begin at lane 32", copy(column=32 << 16)),
    "shift at lane 8": ("cannot begin at lane 8", SHIFT.replace("64", str(8 << 16))),
    "scales at lane 32": (
        "scales must begin",
        mma(**{**SCALED, "tail": f"[%cells + {32 << 16}], [%cells + 68], %true"}),
    ),
    "scales that are not replicated": (
        "different scales",
        store(68),
        WAIT_ST,
        HAND_OVER,
        mma(**SCALED),
        COMPLETE,
    ),
    "commit to no barrier": ("not been initialised", COMMIT.replace("%bar", "%smem")),
    "commit to no CTA": ("no CTA of rank 1", COMMIT.replace("%everyone", "2")),
    "operand outside shared memory": ("out-of-bounds", mma(b=matrix(SHARED)), COMPLETE),
    "Hopper's descriptor": ("bits 46-48", mma(b=matrix() - (1 << 46))),
    "swizzle 3": ("no such swizzle", mma(b=matrix(swizzle=3))),
    "transposed tf32 without its atom": (
        "32-byte atoms",
        mma(descriptor(a=2, b=2, extra=1 << 16), "tf32"),
    ),
    "transposed f16 with that atom": (
        "32-byte atoms",
        mma(descriptor(extra=1 << 16), b=matrix(swizzle=1)),
    ),
    "M = 256 alone": ("M cannot be 256", mma(descriptor(m=256))),
    "scaled M = 64": ("M cannot be 64", mma(**{**SCALED, "idesc": descriptor(64, d=0)})),
    "N = 0": ("N is 0", mma(descriptor(n=0))),
    "N = 264": ("N is 264", mma(descriptor(n=264))),
    "integer N = 40": ("multiple of 16", mma(descriptor(n=40, d=2), "i8")),
    "transposed bytes, N = 8": ("multiple of 16", mma(descriptor(n=8, extra=1 << 16), "f8f6f4")),
    "tf32 as f16": ("type of A", mma(descriptor(a=2))),
    "bf16 summed in f16": ("type of D", mma(descriptor(a=1, b=1, d=0))),
    "negated integers": ("bit 13 must be zero", mma(descriptor(d=2, extra=1 << 13), "i8")),
    "sparse bit": ("says sparse", mma(descriptor(extra=4))),
    "transposed A in tensor memory": ("cannot be transposed", mma(descriptor(extra=1 << 15), a=A)),
    "ue4m3 in blocks of 32": ("blocks of 16", mma(**{**SCALED, "idesc": descriptor(d=0)})),
    "two scales from byte 1": (
        "cannot begin at byte 1",
        mma(descriptor(a=1, b=1, d=1, extra=1 << 23), "mxf4.block_scale", tail=SCALED["tail"]),
    ),
}  # fmt: skip


@cases(FAULTS)
def test_faults(case):
    with pytest.raises(AccessError, match=case[0]):
        wrap(*case[1:])(strict=False)


STRICT_FAULTS = {
    "growing allocation": ("cannot follow one of 128", allocate(256), free(256)),
    "byte number in an address": (
        "scales must begin",
        mma(**{**SCALED, "tail": f"[%cells + {1 << 30 | 64}], [%cells + 68], %true"}),
        COMPLETE,
    ),
    "reserved descriptor bit": ("reserved bits", mma(b=matrix() | 1 << 55), COMPLETE),
    "transposed 4-bit type": (
        "cannot be transposed",
        mma(descriptor(b=5, extra=1 << 16), "f8f6f4"),
        COMPLETE,
    ),
    "shared offset as a generic address": (
        "not in shared memory",
        "cvt.u64.u32 %rd2, %bar;",
        "@%leader tcgen05.commit.GROUP.mbarrier::arrive::one.b64 [%rd2];",
        WAIT,
    ),
    "exit after a wait that spares a bulk store": (
        "may exit while",
        "ld.param.u64 %rd0, [bytes]; fence.proxy.async;",
        BARRIER,
        "@%first cp.async.bulk.global.shared::cta.bulk_group [%rd0], [%smem], 16;",
        "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 1;",
    ),
    "commit that nobody awaits": ("exit", COMMIT),
}


@cases(STRICT_FAULTS)
def test_faults_by_the_letter_of_the_manual(case):
    launch = wrap(*case[1:])
    launch(strict=False)
    with pytest.raises(AccessError, match=case[0]):
        launch()


def test_strict_mode_does_not_always_allocate_the_first_columns():
    launch = wrap("mov.u32 %cells, 0;")
    launch(strict=False)
    with pytest.raises(AccessError, match="no allocation"):  # noqa: PT012
        for seed in range(8):
            launch(seed=seed)


def test_allocating_too_much_blocks():
    with pytest.raises(DeadlockError, match=r"warp 1 .* waits for 512 columns of tensor memory"):
        wrap(allocate(512, "%w1"))(strict=False)


def test_a_blocked_allocation_goes_on_when_columns_are_freed():
    lines = allocate(512, "%w1"), FREE, BARRIER, free(512), "ret;"
    assert wrap(*lines)(strict=False).steps > 0


def test_freeing_must_follow_every_store():
    with pytest.raises(RaceError, match="frees it"):
        wrap(store(), BARRIER, FREE, "ret;")(strict=False)


def test_an_exited_lane_cannot_take_part():
    with pytest.raises(AccessError, match="all 32 threads"):
        wrap("@%first ret;", load())()


REALLOCATE = FREE, BARRIER, ALLOCATE, BARRIER


@pytest.mark.parametrize(
    ("lines", "is_garbage"),
    [
        ([], True),
        ([mma(descriptor(n=COLUMNS)), COMPLETE], True),
        ([mma(descriptor(n=COLUMNS), tail="!%true"), COMPLETE], False),
    ],
    ids=["loaded", "accumulated", "overwritten"],
)
def test_new_columns_are_uninitialised(lines, is_garbage):
    launch = wrap(*REALLOCATE, *lines)
    if is_garbage:
        with pytest.raises(AccessError, match=r"uninitialised[\s\S]*tcgen05.ld"):
            launch(strict=False)
    else:
        launch(strict=False)


@pytest.mark.parametrize("use", [mma(), copy()], ids=["mma", "copy"])
def test_uninitialised_shared_memory_reaches_the_result(use):
    launch = wrap(use, COMPLETE, edit=("st.shared.v4", "@!%first st.shared.v4"))
    with pytest.raises(AccessError, match="uninitialised"):
        launch()


PAIR_MMA = mma(descriptor(m=256))
ODD = "setp.ge.u32 %p, %id, 128;"
PAIR_FAULTS = {
    "the peer's load races": (RaceError, "tensor memory of CTA .1", ODD, "@%p " + load(), PAIR_MMA),
    "the peer's operand races": (
        RaceError,
        "shared memory of CTA .1",
        PAIR_MMA,
        "setp.eq.u32 %p, %id, 128; @%p st.shared.b32 [%smem], 1;",
        COMPLETE,
    ),
    "the peer leaks": (AccessError, "without freeing", ODD, "@%p ret;"),
    "one CTA allocates": (DeadlockError, "peer CTA", ODD, "@!%p bra even;", allocate(32), "even:"),
    "sizes differ": (AccessError, "different columns", ODD, "selp.u32 %r7, 32, 64, %p;",
                     allocate("%r7")),
    "freeing may block": (DeadlockError, "peer CTA", ODD, "@%p bra odd;", FREE, "odd:"),
    "groups are mixed": (AccessError, "cannot mix", mma().replace("GROUP", "cta_group::1")),
    "M = 64": (AccessError, "M cannot be 64", mma(descriptor(m=64))),
    "commit to a peer that may be gone": (
        AccessError,
        "exit",
        FREE,
        BARRIER,
        ODD,
        "@%p ret;",
        COMMIT,
        WAIT,
        "ret;",
    ),
}  # fmt: skip


@cases(PAIR_FAULTS)
def test_faults_of_pairs(case):
    for seed in range(3):
        with pytest.raises(case[0], match=case[1]):
            wrap(*case[2:], ctas=2)(strict=False, seed=seed)


def test_both_of_a_pair_must_finish_before_either_frees():
    launch = wrap(store(), WAIT_ST, BEFORE, "bar.sync 0;", FREE, "ret;", ctas=2)
    launch(strict=False)
    with pytest.raises(RaceError, match="frees it"):
        launch()


UNSUPPORTED = {
    "sparse": ("sparse", mma().replace("mma.", "mma.sp.")),
    "weight-stationary": ("weight-stationary", mma().replace("mma.", "mma.ws.")),
    "shifting A": ("shifts", mma(kind="f16.ashift", a=A)),
    "reducing load": ("reduce", load().replace("ld.", "ld.red.")),
    "absolute leading address": ("sm_103a", mma(b=matrix() | 1 << 52)),
    "K-major wide atom": ("K-major", mma(b=matrix(swizzle=1))),
    "four scales for mxf4": ("block16", mma(**{**SCALED, "kind": "mxf4.block_scale.block16"})),
    "no multicast": ("warpx4", copy("32x128b")),
}


@cases(UNSUPPORTED)
def test_unsupported_forms(case):
    with pytest.raises(UnsupportedError, match=case[0]):
        wrap(*case[1:])()


def test_hopper_has_no_tensor_memory():
    with pytest.raises(UnsupportedError, match="sm_100a"):
        wrap(edit=("sm_100a", "sm_90a"))()


@pytest.mark.parametrize(
    "line",
    [
        mma(tail="%true, 16"),
        mma(tail="{0, 0}, %true"),
        load().replace("x1", "x2"),
        load().replace("32x32b.x1", "16x256b.x64"),
        "tcgen05.ld.sync.aligned.16x32bx2.x1.b32 {%r4}, [%quarter], -1;",
    ],
)
def test_malformed_operands(line):
    with pytest.raises(ParseError, match=r"ptx:\d+"):
        wrap(line)()


def test_a_store_may_reach_another_warp_of_its_quarter_without_a_wait_but_for_strict_mode():
    body = f"""@!%upper tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%smem], 32;
        bar.sync 0; ld.shared.b32 %x, [%smem]; setp.ge.u32 %p, %t, 128;
        @!%upper tcgen05.st.sync.aligned.32x32b.x1.b32 [%x], {{%t}};
        {BEFORE} bar.sync 0; {AFTER}
        @%p tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%y}}, [%x]; @%p st.global.b32 [%result], %y;
        {WAIT_LD} {WAIT_ST} {BEFORE} bar.sync 0;
        @!%upper tcgen05.dealloc.cta_group::1.sync.aligned.b32 %x, 32;"""
    options = {"block": 160, "target": "sm_100a"}
    np.testing.assert_array_equal(run(body, strict=False, **options)[128:160], np.arange(32))
    with pytest.raises(RaceError, match="wait::st"):
        run(body, **options)
    with pytest.raises(RaceError, match="in flight"):
        run(body.replace(f"bar.sync 0; {AFTER}", ""), strict=False, **options)
