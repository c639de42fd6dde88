"""Each report of a race, on a correct kernel with one thing changed."""

import re

import numpy as np
import pytest
from faults import (
    ARRIVE,
    CLUSTER_SYNC,
    COMMIT,
    DRAIN,
    FENCE,
    FINISH,
    KEEP,
    LOAD,
    OPERANDS,
    PAIR,
    PEER,
    PROXY,
    READ_MINE,
    READ_OTHER,
    READY,
    STORE,
    SYNC,
    WARPGROUP,
    WRITE_MINE,
    Fault,
    expect,
    handoff,
    init,
    mma,
)
from snippets import run, wait

from gpuc.emulator import AccessError, DeadlockError, RaceError

RACES = {
    "read after write": Fault(
        RaceError, "race on shared memory", f"{WRITE_MINE} <<{SYNC}|>> {READ_OTHER}"
    ),
    "write after read": Fault(
        RaceError, r"read by warp", f"{WRITE_MINE} {SYNC} {READ_OTHER} <<{SYNC}|>> {WRITE_MINE}"
    ),
    "write after write": Fault(
        RaceError, r"(?s)write by warp.*write by warp",
        "and.b32 %y, %t, <<63|31>>; mad.lo.u32 %y, %y, 4, %smem; st.shared.u32 [%y], %t;",
    ),
    "one byte of a word": Fault(
        RaceError, "race on shared",
        f"{WRITE_MINE} <<{SYNC}|>> @%first ld.shared.u8 %h, [%smem+255];",
    ),
    "lanes of one warp": Fault(
        RaceError, "bar.warp.sync",
        f"{WRITE_MINE} <<bar.warp.sync -1;|>> xor.b32 %y, %mine, 4; ld.shared.u32 %x, [%y];",
    ),
    "half of a warp": Fault(
        RaceError, "race on shared",
        f"""{WRITE_MINE} and.b32 %z, %t, 16; shl.b32 %z, 0xffff, %z; bar.warp.sync %z;
        xor.b32 %y, %mine, <<4|64>>; ld.shared.u32 %x, [%y];""",
    ),
    "bar.arrive acquires nothing": Fault(
        RaceError, "race on shared",
        f"{WRITE_MINE} @%upper bar.sync 1, 64; @!%upper bar.<<sync|arrive>> 1, 64; {READ_OTHER}",
    ),
    "one lane arrives for the warp": Fault(
        RaceError, "race on shared",
        f"""{init(2)} {SYNC} {WRITE_MINE} <<bar.warp.sync -1;|>> elect.sync _|%p, -1;
        @%p {ARRIVE} {wait()} {READ_OTHER}""",
    ),
    "relaxed arrival": Fault(
        RaceError, "no release and acquire",
        f"""{init(64)} {SYNC} {WRITE_MINE} <<fence.acq_rel.cta;|>>
        mbarrier.arrive.relaxed.cta.shared.b64 _, [%bar]; {wait()} {READ_OTHER}""",
    ),
    "mbarrier used before its init": Fault(
        RaceError, "mbarrier operation", f"{init(64)} <<{SYNC}|>> {ARRIVE}"
    ),
    "two CTAs write one word": Fault(
        RaceError, r"(?s)global memory.*CTA \(39, 0, 0\)",
        "setp.eq.u32 %p, %cta, 39; @%p mov.u64 %result, <<%result|%out>>;"
        "@%first st.global.u32 [%result], 1;",
        {"grid": 40, "block": 1},
    ),
    "atomic and plain read": Fault(
        RaceError, "global memory",
        f"red.global.add.u32 [%out], 1; <<{SYNC}|>> ld.global.u32 %x, [%out];",
    ),
    "atomics of too small a scope": Fault(
        RaceError, "global memory", "atom.global.<<gpu|cta>>.add.u32 %x, [%out], 1;", {"grid": 2}
    ),
    "flag without release": Fault(
        RaceError, "global memory",
        handoff(SYNC, "st.<<release|relaxed>>.gpu", "ld.acquire.gpu"), {"grid": 2},
    ),
    "flag without barrier": Fault(
        RaceError, "global memory",
        handoff(f"<<{SYNC}|>>", "st.release.gpu", "ld.acquire.gpu"), {"grid": 2},
    ),
    "flag with too small a fence": Fault(
        RaceError, "global memory",
        handoff(f"{SYNC} membar.<<gl|cta>>;", "st.volatile", "ld.acquire.gpu"), {"grid": 2},
    ),
    "flag without acquire": Fault(
        RaceError, "global memory",
        handoff(SYNC, "st.release.gpu", "ld.relaxed.gpu", "<<fence.acq_rel.gpu;|>>"),
        {"grid": 2}, strict_only=True,
    ),
    "flag in shared memory": Fault(
        RaceError, "race on shared",
        f"""@%first st.shared.u32 [%bar], 0; {SYNC} @%upper bra consumer;
        {WRITE_MINE} bar.warp.sync -1; @%first st.<<release|relaxed>>.cta.shared.u32 [%bar], 1; ret;
        consumer: ld.acquire.cta.shared.u32 %x, [%bar]; setp.eq.u32 %p, %x, 0; @%p bra consumer;
        {READ_OTHER}""",
    ),
    "distributed shared memory": Fault(
        RaceError, "race on shared",
        f"""{CLUSTER_SYNC} {PEER} st.shared::cluster.u32 [%y], %t;
        barrier.cluster.arrive<<|.relaxed>>; barrier.cluster.wait; {READ_MINE}""", PAIR,
    ),
    "remote arrival at CTA scope": Fault(
        RaceError, "sufficient scope",
        f"""{init(64)} {CLUSTER_SYNC} {PEER} st.shared::cluster.u32 [%y], %t;
        mapa.shared::cluster.u32 %y, %bar, %z;
        mbarrier.arrive.release.<<cluster|cta>>.shared::cluster.b64 _, [%y];
        {wait(qualifiers=".acquire.cluster")} {READ_MINE}""", PAIR, strict_only=True,
    ),
    "cp.async read by its own thread": Fault(
        RaceError, "race on shared",
        f"""cp.async.ca.shared.global [%mine], [%result+2048], 4; cp.async.commit_group;
        cp.async.wait_group <<0|1>>; {READ_MINE} cp.async.wait_all;""",
    ),
    "cp.async read by another thread": Fault(
        RaceError, "race on shared",
        f"""cp.async.ca.shared.global [%mine], [%result+2048], 4; <<|{SYNC}>> cp.async.wait_all;
        <<{SYNC}|>> {READ_OTHER}""",
    ),
    "cp.async read by another lane": Fault(
        RaceError, "race on shared",
        """cp.async.ca.shared.global [%mine], [%result+2048], 4; cp.async.wait_all;
        <<bar.warp.sync -1;|>> xor.b32 %y, %mine, 4; ld.shared.u32 %x, [%y];""",
    ),
    "every lane issues one store": Fault(
        RaceError, "race on global",
        f"""{WRITE_MINE} {PROXY} {SYNC} mad.lo.u32 %y, %t, <<0|16>>, %smem;
        cp.async.bulk.global.shared::cta.bulk_group [%out], [%y], 16;
        cp.async.bulk.commit_group; {DRAIN}""", {"block": 16},
    ),
    "bulk load not waited for": Fault(
        RaceError, "asynchronous write",
        f"{init(1)} {SYNC} {expect(256)} {LOAD} {wait('<<0|1>>')} {READ_MINE} {wait()}",
    ),
    "bulk store's source overwritten": Fault(
        RaceError, "asynchronous read",
        f"""{WRITE_MINE} {PROXY} {SYNC} {STORE} cp.async.bulk.wait_group.read <<0|1>>; {SYNC}
        {WRITE_MINE} {DRAIN}""",
    ),
    "bulk store's target read": Fault(
        RaceError, "race on global",
        f"""{WRITE_MINE} {PROXY} {SYNC} {STORE} cp.async.bulk.wait_group<<|.read>> 0; {SYNC}
        ld.global.u32 %x, [%result];""",
    ),
    "no proxy fence before a store": Fault(
        RaceError, "proxy fence", f"{WRITE_MINE} <<{PROXY}|>> {SYNC} {STORE} {DRAIN}"
    ),
    "proxy fence before the write": Fault(
        RaceError, "proxy fence",
        f"{PROXY} {WRITE_MINE} {SYNC} <<@%first {PROXY}|>> {STORE} {DRAIN}",
    ),
    "proxy fence on the wrong space": Fault(
        RaceError, "proxy fence",
        f"""{init(1)} st.global.u32 [%result+2048], %t; fence.proxy.async.<<global|shared::cta>>;
        {SYNC} {expect(256)} {LOAD} {wait()}""",
    ),
    "no proxy fence after reads": Fault(
        RaceError, "proxy fence",
        f"""{init(1)} {WRITE_MINE} {PROXY} {READ_MINE} <<{PROXY}|>> {SYNC}
        {expect(256)} {LOAD} {wait()}""", strict_only=True,
    ),
    "equal values from two warps": Fault(
        RaceError, "race on shared", "<<@!%upper|>> st.shared.u32 [%smem], 7;", strict_only=True
    ),
    "a wait that may pass early": Fault(
        RaceError, "may pass early",
        f"""{init(1)} {SYNC} @%upper bra late; @%first {ARRIVE} {wait(0)} <<bar.arrive 1, 64;|>>
        bar.warp.sync -1; @%first {ARRIVE} bar.warp.sync -1; @%first st.volatile.u32 [%out], 1; ret;
        late: ld.volatile.u32 %x, [%out]; setp.eq.u32 %p, %x, 0; @%p bra late;
        <<bar.sync 1, 64;|>> {wait(1)}""", strict_only=True,
    ),
}  # fmt: skip

MMA_FAULTS = {
    "no proxy fence before wgmma": Fault(
        RaceError, "proxy fence", f"{OPERANDS} <<{PROXY}|>> {SYNC} {FENCE} {mma(0)} {FINISH}",
        WARPGROUP,
    ),
    "accumulator read in flight": Fault(
        RaceError, r"(?s)accumulator is read.*wgmma.mma_async",
        f"{READY} {FENCE} {mma(0)} {COMMIT} wgmma.wait_group.sync.aligned <<0|1>>; {KEEP}",
        WARPGROUP,
    ),
    "copy of an accumulator read in flight": Fault(
        RaceError, "accumulator is read",
        f"""{READY} {FENCE} {mma(0)} mov.b32 %x, %r0; <<{FINISH}|>> st.global.u32 [%result], %x;""",
        WARPGROUP,
    ),
    "wgmma not committed": Fault(
        RaceError, "accumulator is read",
        f"{READY} {FENCE} {mma(0)} <<{COMMIT}|>> wgmma.wait_group.sync.aligned 0; {KEEP}",
        WARPGROUP,
    ),
    "accumulator written in flight": Fault(
        RaceError, "accumulator is overwritten",
        f"{READY} {FENCE} {mma(0)} <<{FINISH}|>> mov.b32 %r1, 0; {FINISH}", WARPGROUP,
    ),
    "register operand written in flight": Fault(
        RaceError, "operand is overwritten",
        f"""{READY} mov.b32 %x, 0; {FENCE} {mma(0, "{%x, %x, %x, %x}")} <<{FINISH}|>>
        mov.b32 %x, 1; {FINISH}""", WARPGROUP,
    ),
    "register operand reloaded in a loop": Fault(
        RaceError, "operand is overwritten",
        f"""{READY} mov.b32 %y, 0; again: add.u32 %x, %y, 0; {FENCE} {mma(0, "{%x, %x, %x, %x}")}
        {COMMIT} wgmma.wait_group.sync.aligned <<0|1>>;
        add.u32 %y, %y, 1; setp.lt.u32 %p, %y, 2; @%p bra again; {FINISH}""", WARPGROUP,
    ),
    "shared operand written in flight": Fault(
        RaceError, "may still be in flight",
        f"{READY} {FENCE} {mma(0)} <<{FINISH}|>> {SYNC} {WRITE_MINE} {FINISH}", WARPGROUP,
    ),
    "no wgmma.fence": Fault(
        RaceError, "wgmma.fence is missing",
        f"""{READY} {FENCE} {mma(0)} {FINISH} add.f32 %r0, %r0, %r1; <<{FENCE}|>> {mma()}
        {FINISH}""", WARPGROUP,
    ),
    "two shapes on one accumulator": Fault(
        RaceError, "different kind of wgmma",
        f"{READY} {FENCE} {mma(0, columns=16)} <<{FINISH} {FENCE}|>> {mma()} {FINISH}", WARPGROUP,
    ),
    "uninitialised accumulator": Fault(
        AccessError, "uninitialised", f"{READY} {FENCE} {mma('<<0|1>>')} {FINISH} {KEEP}", WARPGROUP
    ),
    "uninitialised operand": Fault(
        AccessError, "uninitialised",
        f"{READY} add.u64 %d0, %d0, <<0|128>>; {FENCE} {mma(0)} {FINISH} {KEEP}", WARPGROUP,
    ),
    "descriptor beyond shared memory": Fault(
        AccessError, "illegal matrix descriptor",
        f"{READY} add.u64 %d0, %d0, <<0|500>>; {FENCE} {mma(0)} {FINISH}", WARPGROUP,
    ),
    "descriptors differ between warps": Fault(
        AccessError, "disagree",
        f"{READY} @%upper add.u64 %d0, %d0, <<0|1>>; {FENCE} {mma(0)} {FINISH}", WARPGROUP,
    ),
    "a warp skips the wgmma": Fault(
        DeadlockError, "rest of its warpgroup",
        f"{READY} <<|@!%upper ret;>> {FENCE} {mma(0)} {FINISH}", WARPGROUP,
    ),
}  # fmt: skip


FAULTS = RACES | MMA_FAULTS


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_reported_and_its_repair_is_not(name):
    FAULTS[name].check()


def test_report_names_the_lines_and_the_warps():
    body = f".loc 1 10 3\n{WRITE_MINE}\n.loc 1 20 5\n@%upper ld.shared.u32 %x, [%smem];"
    with pytest.raises(RaceError) as report:
        run(body, block=64, declarations='.file 1 "tile.py"')
    text = str(report.value)
    assert re.match(r"ptx:(17|19): race on shared memory of CTA \(0, 0, 0\) at 0x400", text)
    assert (
        f"write by warp 0 (lane 0) of CTA (0, 0, 0)\n    ptx:17 (tile.py:10:3): {WRITE_MINE}"
        in text
    )
    assert re.search(r"read by warp 1 .*\n    ptx:19 \(tile.py:20:5\): @%upper ld.shared", text)


def test_without_race_checks_a_missing_wait_reads_poison():
    body = f"{init(1)} {SYNC} {expect(256)} {LOAD} {READ_MINE} {wait()}"
    out = run(body, block=1, check_races=False)
    assert np.isnan(out[:1].view(np.float32))


@pytest.mark.parametrize(("last", "message"), [(0, "write by warp 1"), (4, "read by warp 1")])
def test_race_is_remembered_across_a_large_array(last, message):
    """Old pages of shadow memory are packed by the time that the last block runs."""
    body = f"""ld.global.u32 %x, [%result]; and.b32 %y, %t, 1; setp.eq.u32 %p, %y, 0;
        @%p st.global.u32 [%result], %x;
        setp.eq.and.u32 %p, %cta, 1199, %first; @%p st.global.u32 [%out+{160 + last}], 1;"""
    with pytest.raises(RaceError, match=rf"{message} \(lane {8 + last // 4}\) of CTA \(0, 0, 0"):
        run(body, grid=1200, block=256, out=np.zeros(1200 * 256, np.uint32), shared_bytes=0)
