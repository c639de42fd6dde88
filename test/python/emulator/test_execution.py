"""What control flow, collectives, memory and asynchronous copies compute."""

import numpy as np
import pytest
from snippets import run, wait

from gpuc import emulator

LANES = np.arange(32)
KEEP = "st.global.u32 [%result], %x;"


def lanes(body, **options):
    """The value of %x in each lane of one warp."""
    return run(body + KEEP, **options)[:32].tolist()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("shfl.sync.up.b32 %x, %t, 3, 0, -1;", np.where(LANES >= 3, LANES - 3, LANES)),
        ("shfl.sync.down.b32 %x, %t, 2, 0x181f, -1;", np.where(LANES % 8 < 6, LANES + 2, LANES)),
        ("shfl.sync.bfly.b32 %x, %t, 5, 31, -1;", LANES ^ 5),
        ("shfl.sync.idx.b32 %x, %t, 19, 0x101f, -1;", LANES // 16 * 16 + 3),
        ("shfl.sync.down.b32 %y|%p, %t, 30, 31, -1; selp.u32 %x, 1, 0, %p;", LANES < 2),
        ("setp.lt.u32 %p, %t, 5; vote.sync.ballot.b32 %x, !%p, -1;", 0xFFFFFFE0),
        ("vote.sync.any.pred %p, %first, -1; selp.u32 %x, 1, 0, %p;", 1),
        ("vote.sync.all.pred %p, %first, -1; selp.u32 %x, 1, 0, %p;", 0),
        ("vote.sync.uni.pred %p, %upper, -1; selp.u32 %x, 1, 0, %p;", 1),
        ("shr.u32 %y, %t, 3; match.any.sync.b32 %x, %y, -1;", 0xFF << (LANES // 8 * 8)),
        ("match.all.sync.b32 %x|%p, %t, -1;", 0),
        ("match.all.sync.b64 %x, %out, -1;", 0xFFFFFFFF),
        ("redux.sync.add.u32 %x, %t, -1;", LANES.sum()),
        ("sub.s32 %y, %t, 7; redux.sync.min.s32 %x, %y, -1;", 2**32 - 7),
        ("and.b32 %y, %t, 16; shl.b32 %y, 0xffff, %y; redux.sync.max.u32 %x, %t, %y;", LANES | 15),
        ("and.b32 %y, %t, 24; shl.b32 %y, 0xff, %y; elect.sync %x|%p, %y;", LANES & 24),
        ("mov.u32 %x, 0; setp.lt.u32 %p, %t, 4; @%p activemask.b32 %x;", 15 * (LANES < 4)),
        ("mov.u32 %x, %lanemask_le;", 2 ** (LANES + 1) - 1),
        ("setp.lt.u32 %p, %t, 9; bar.red.popc.u32 %x, 0, %p;", 9),
        ("bar.red.or.pred %p, 0, %first; selp.u32 %x, 1, 0, %p;", 1),
        ("barrier.red.and.pred %p, 0, 32, !%first; selp.u32 %x, 1, 0, %p;", 0),
        ("mov.u32 %x, (1 << 4) * -3 / 2 + (WARP_SZ > 8 ? 100 : 0) + 010 + 0b11;", 87),
        ("mov.f32 %x, -1.5e1;", np.float32(-15).view(np.uint32)),
        ("mov.b64 %d0, {%t, 9}; mov.b64 {_, %x}, %d0;", 9),
        (".reg .v2 .u32 %v; mov.v2.u32 %v, {%t, 3}; add.u32 %x, %v.x, %v.y;", LANES + 3),
        ("st.shared.u32 [%mine], 0x80; ld.shared.s8 %x, [%mine];", 2**32 - 128),
    ],
)
def test_value_in_each_lane(code, expected):
    assert lanes(code) == np.broadcast_to(expected, 32).astype(np.int64).tolist()


def test_float_reduction_on_blackwell():
    body = "cvt.rn.f32.u32 %y, %t; neg.f32 %y, %y; redux.sync.max.abs.f32 %x, %y, -1;"
    assert lanes(body, target="sm_100a") == [np.float32(31).view(np.uint32)] * 32


def test_lanes_meet_at_different_shuffles():
    body = """and.b32 %y, %t, 1; setp.eq.u32 %p, %y, 0; @%p bra even;
        add.u32 %y, %t, 100; shfl.sync.bfly.b32 %x, %y, 1, 31, -1; bra end;
        even: shfl.sync.bfly.b32 %z, %t, 1, 31, -1; mov.u32 %x, %z; end:"""
    assert lanes(body) == ((LANES ^ 1) + 100 * (LANES % 2 == 0)).tolist()


def test_lanes_of_one_warp_can_wait_for_each_other():
    body = """again: ld.acquire.gpu.u32 %x, [%out+4000]; setp.ne.u32 %p, %x, %t; @%p bra again;
        add.u32 %y, %t, 1; st.release.gpu.u32 [%out+4000], %y;"""
    assert lanes(body) == LANES.tolist()


def test_indexed_branch():
    body = """rem.u32 %y, %t, 3; table: .branchtargets a, b, c; brx.idx %y, table;
        a: mov.u32 %x, 10; bra end; b: mov.u32 %x, 20; bra end; c: mov.u32 %x, 30; end:"""
    assert lanes(body) == (10 + LANES % 3 * 10).tolist()


def test_recursion_with_register_parameters():
    function = """.func (.reg .b32 %sum) triangle(.reg .b32 %n) {
        .reg .pred %last; .reg .b32 %less, %rest;
        setp.eq.u32 %last, %n, 0; mov.u32 %rest, 0; sub.u32 %less, %n, 1;
        @!%last call (%rest), triangle, (%less);
        add.u32 %sum, %rest, %n; @%last mov.u32 %sum, 1000; }"""
    expected = 1000 + LANES * (LANES + 1) // 2
    assert lanes("call (%x), triangle, (%t);", declarations=function) == expected.tolist()


def test_endless_recursion_overflows_the_stack():
    with pytest.raises(emulator.AccessError, match="stack overflow"):
        run("call f;", declarations=".func f() { call f; }", block=1)


def test_stack_allocation():
    body = """stacksave.u64 %d1; alloca.u64 %d0, 16, 16; st.local.u32 [%d0+12], %t;
        ld.local.u32 %x, [%d0+12]; stackrestore.u64 %d1;"""
    assert lanes(body) == LANES.tolist()
    with pytest.raises(emulator.AccessError, match="out-of-bounds"):
        lanes(body + "ld.local.u32 %x, [%d0+12];")


def test_module_variables_start_from_their_initialisers():
    declarations = """.const .u16 table[][3] = {{1, 2}, {3, 4, 5}}; .global .u32 counter = 40;
        .global .u64 pointers[2] = {generic(table) + 8, counter};"""
    body = """ld.global.v2.u64 {%d0, %d1}, [pointers]; ld.u16 %y, [%d0]; ld.const.u16 %z, [table+4];
        atom.global.add.u32 %x, [%d1], %y; add.u32 %x, %x, %z;"""
    declarations = declarations.replace(".global .u64", ".global .align 16 .u64")
    for _ in range(2):
        assert sorted(lanes(body, declarations=declarations)) == (40 + 4 * LANES).tolist()


def test_generic_addresses_round_trip():
    body = """.local .u32 own; cvt.u64.u32 %d0, %mine; cvta.shared.u64 %d0, %d0;
        cvta.local.u64 %d1, own; st.u32 [%d1], %t; ld.local.u32 %x, [own]; st.u32 [%d0], %x;
        cvta.to.shared.u64 %d2, %d0; ld.shared.u32 %x, [%d2];
        isspacep.shared %p, %d0; @!%p trap; isspacep.global %p, %d1; @%p trap;"""
    assert lanes(body) == LANES.tolist()


def test_variable_in_a_generic_address():
    body = """.local .u32 own; .shared .u32 common; ld.u32 %x, [seven]; st.u32 [own], %x;
        ld.local.u32 %x, [own]; st.u32 [common], %x; ld.shared.u32 %x, [common];"""
    assert lanes(body, declarations=".const .u32 seven = 7;") == [7] * 32


def test_wide_compare_and_swap_has_one_winner():
    body = """.reg .b128 %zero, %new, %old; cvt.u64.u32 %d0, %t; mov.b128 %new, {%d0, 77};
        mov.b128 %zero, {0, 0}; atom.cas.b128 %old, [%out+4000], %zero, %new;
        mov.b128 {_, %d1}, %old; cvt.u32.u64 %x, %d1;"""
    assert sorted(lanes(body)) == [0] + [77] * 31


def test_coordinates_of_threads_blocks_and_clusters():
    names = ["ctaid.x", "ctaid.y", "ctaid.z", "cluster_ctarank", "clusterid.y", "tid.y", "tid.z"]
    body = """mov.u32 %x, %ctaid.z; mov.u32 %y, %ctaid.y; mad.lo.u32 %x, %x, 4, %y;
        mad.lo.u32 %x, %x, 2, %cta; mov.u32 %y, %laneid; mad.lo.u32 %x, %x, 6, %y;
        mad.wide.u32 %d0, %x, 28, %out;"""
    for index, name in enumerate(names):
        body += f"mov.u32 %x, %{name}; st.global.u32 [%d0+{4 * index}], %x;"
    out = run(body, grid=(2, 4, 2), cluster=(2, 2), block=(1, 3, 2))
    z, y, x, tz, ty = np.indices((2, 4, 2, 2, 3)).reshape(5, -1)
    expected = np.stack([x, y, z, x + y % 2 * 2, y // 2, ty, tz], 1)
    np.testing.assert_array_equal(out[: expected.size], expected.ravel())


def test_hints_and_grid_dependencies_change_nothing():
    body = """griddepcontrol.wait; griddepcontrol.launch_dependents; prefetch.global.L2 [%out+8192];
        createpolicy.fractional.L2::evict_last.b64 %d0, 0.5;
        st.global.L1::no_allocate.L2::cache_hint.u32 [%result], %t, %d0;
        ld.global.L2::cache_hint.L2::128B.u32 %x, [%result], %d0;"""
    assert lanes(body) == LANES.tolist()


def test_sleep_advances_the_timer():
    body = """mov.u64 %d0, %globaltimer; nanosleep.u32 5000; mov.u64 %d1, %globaltimer;
        sub.u64 %d1, %d1, %d0; cvt.u32.u64 %x, %d1;"""
    assert all(5000 <= elapsed < 6000 for elapsed in lanes(body))


def test_seed_picks_the_schedule():
    def order(seed):
        return run("atom.global.add.u32 %x, [%out+4000], 1;" + KEEP, block=256, seed=seed).tobytes()

    assert order(1) == order(1)
    assert len({order(seed) for seed in range(4)}) > 1


def test_garbage_that_is_dropped_is_no_fault():
    body = """ld.shared.u16 %h, [%mine]; mov.b32 %x, {5, %h}; and.b32 %x, %x, 0xffff;"""
    assert lanes(body) == [5] * 32


def test_an_unwritten_half_does_not_spoil_the_other():
    body = """.reg .b16 never, five; mov.b16 five, 5;
        mov.b32 %x, {never, five}; shr.u32 %x, %x, 16;"""
    assert lanes(body) == [5] * 32


def test_mbarrier_state_and_drop():
    body = """@%first mbarrier.init.shared.b64 [%bar], 33; bar.sync 0;
        @%first mbarrier.arrive_drop.noComplete.shared.b64 %d1, [%bar], 1; bar.sync 0;
        mbarrier.arrive.shared.b64 %d0, [%bar];
        again: mbarrier.test_wait.shared.b64 %p, [%bar], %d0; @!%p bra again;
        mbarrier.arrive.shared.b64 %d0, [%bar]; mbarrier.pending_count.b64 %x, %d0;"""
    assert sorted(lanes(body + wait(1))) == (LANES + 1).tolist()


def test_copy_fills_what_its_source_lacks_with_zero():
    out = np.full(1024, 0x01010101, np.uint32)
    body = """rem.u32 %y, %t, 5; cp.async.ca.shared.global [%mine], [%result+2048], 4, %y;
        cp.async.wait_all; ld.shared.u32 %x, [%mine];"""
    assert lanes(body, out=out) == (0x01010101 % 256 ** (LANES % 5)).tolist()


def test_bulk_store_with_a_byte_mask():
    body = """st.shared.u32 [%mine], 0x04030201; fence.proxy.async; bar.sync 0;
        @%first cp.async.bulk.global.shared::cta.bulk_group.cp_mask [%out], [%smem], 32, 0x0f05;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    assert run(body, target="sm_100a")[:9].tolist() == [0x030001, 0, 0x04030201, 0] * 2 + [0]


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize(("load", "store"), [("", ".trans"), (".trans", ""), ("", "")])
def test_matrix_moves(count, load, store):
    matrices = np.arange(64 * count, dtype=np.uint16).reshape(count, 8, 8)
    out = np.resize(matrices, 2048).view(np.uint32)
    registers = "{" + ", ".join(f"%r{i}" for i in range(count)) + "}"
    body = f"""mad.lo.u32 %y, %t, 16, %smem; mad.wide.u32 %d0, %t, 16, %out;
        cp.async.cg.shared.global [%y], [%d0], 16; cp.async.wait_all; bar.sync 0;
        ldmatrix.sync.aligned.m8n8.x{count}{load}.shared.b16 {registers}, [%y];
        st.global.u32 [%result+2048], %r{count - 1};
        stmatrix.sync.aligned.m8n8.x{count}{store}.shared.b16 [%y], {registers}; bar.sync 0;
        ld.shared.v4.u32 {{%r0, %r1, %r2, %r3}}, [%y];
        st.global.v4.u32 [%d0], {{%r0, %r1, %r2, %r3}};"""
    result = run(body, out=out).view(np.uint16).reshape(-1, 8, 8)
    np.testing.assert_array_equal(result[16], matrices[-1].T if load else matrices[-1])
    np.testing.assert_array_equal(result[:count], matrices if load == store else matrices.mT)


def test_an_asynchronous_store_reaches_reserved_shared_memory():
    """Its barrier lies as far into reserved memory as another does into the CTA's own."""
    body = f"""mov.u32 %y, %reserved_smem_offset_1; add.u32 %z, %y, 16;
        mbarrier.init.shared.b64 [%y], 1; mbarrier.init.shared.b64 [%smem], 2;
        mbarrier.arrive.expect_tx.shared.b64 _, [%y], 4;
        st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%z], 7, [%y];
        {wait(barrier="%y")} ld.shared.u32 %x, [%z]; st.global.u32 [%result], %x;"""
    assert run(body, block=1)[0] == 7
