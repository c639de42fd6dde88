"""Each report, on a correct kernel with one thing changed.

In a snippet, `<<right|wrong>>` marks the change. The right kernel must pass in strict mode, and
the wrong one must be reported whatever the schedule.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import pytest
from snippets import run, wait

from gpuc import emulator
from gpuc.emulator import AccessError, DeadlockError, RaceError, TrapError

_CHANGE = re.compile(r"<<(.*?)\|(.*?)>>", re.DOTALL)


@dataclass
class Fault:
    error: type
    message: str
    body: str
    options: dict = field(default_factory=dict)
    strict_only: bool = False

    def run(self, wrong, **options):
        body = _CHANGE.sub(r"\2" if wrong else r"\1", self.body)
        return run(body, **{"block": 64, **self.options, **options})


def init(count, barrier="%bar"):
    return f"@%first mbarrier.init.shared.b64 [{barrier}], {count};"


def expect(size):
    return f"@%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {size};"


def mma(accumulate=1, a="%d0", columns=8):
    sums = ", ".join(f"%r{i}" for i in range(columns // 2))
    transposes = "0, 0" if a == "%d0" else "0"
    return (
        f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.f16.f16 "
        f"{{{sums}}}, {a}, %d0, {accumulate}, 1, 1, {transposes};"
    )


SYNC = "bar.sync 0;"
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
WRITE_MINE = "st.shared.u32 [%mine], %t;"
READ_MINE = "ld.shared.u32 %x, [%mine]; st.global.u32 [%result], %x;"
READ_OTHER = "xor.b32 %y, %mine, 128; ld.shared.u32 %x, [%y]; st.global.u32 [%result], %x;"
ARRIVE = "mbarrier.arrive.shared.b64 _, [%bar];"
LOAD = (
    "@%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
    "[%smem], [%out+2048], 256, [%bar];"
)
STORE = (
    "@%first cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 256;"
    "cp.async.bulk.commit_group;"
)
DRAIN = "cp.async.bulk.wait_group 0;"
PROXY = "fence.proxy.async;"
PEER = "xor.b32 %z, %cta, 1; mapa.shared::cluster.u32 %y, %mine, %z;"
PAIR = {"grid": 2, "cluster": 2}
WARPGROUP = {"block": 128}
# Zeroes 2 KiB, and describes it in %d0 as an unswizzled matrix.
OPERANDS = """
    mad.lo.u32 %x, %t, 16, %smem; st.shared.v4.u32 [%x], {0, 0, 0, 0};
    cvt.u64.u32 %d0, %smem; shr.u64 %d0, %d0, 4; or.b64 %d0, %d0, 0x1000080000;
"""
READY = f"{OPERANDS} {PROXY} {SYNC}"
FENCE = "wgmma.fence.sync.aligned;"
COMMIT = "wgmma.commit_group.sync.aligned;"
FINISH = f"{COMMIT} wgmma.wait_group.sync.aligned 0;"
KEEP = "st.global.u32 [%result], %r0;"


def handoff(before_flag, flag, poll, after_poll=""):
    """CTA 1 writes words that CTA 0 reads once a flag is set."""
    return f"""
        setp.eq.u32 %p, %cta, 0; @%p bra consumer;
        st.global.u32 [%result], %t; {before_flag} @%first {flag}.u32 [%out+4000], 1; ret;
        consumer: {poll}.u32 %x, [%out+4000]; setp.eq.u32 %p, %x, 0; @%p bra consumer;
        {after_poll} ld.global.u32 %x, [%result+256];
    """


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

DEADLOCKS = {
    "too few arrivals": Fault(
        DeadlockError, r"(?s)warp 0 .* lacks 1 of 65 arrivals.*warp 1 .* lacks 1 of 65",
        f"{init('<<64|65>>')} {SYNC} {ARRIVE} {wait()}",
    ),
    "too many bytes expected": Fault(
        DeadlockError, "and 16 bytes", f"{init(1)} {SYNC} {expect('<<256|272>>')} {LOAD} {wait()}"
    ),
    "too few bytes expected": Fault(
        DeadlockError, "16 bytes too many",
        f"{init(1)} {SYNC} {expect('<<256|240>>')} {LOAD} {wait()}",
    ),
    "different barriers": Fault(
        DeadlockError, r"(?s)barrier 1, which has 32 of 64.*barrier 2",
        "@!%upper bar.sync 1; @%upper bar.sync <<1|2>>;",
    ),
    "counted barrier after an exit": Fault(
        DeadlockError, "has 32 of 64",
        "setp.ge.u32 %p, %t, <<64|32>>; @%p ret; bar.sync 1, 64;", {"block": 96},
    ),
    "lanes that never come": Fault(
        DeadlockError, "waits for its lanes 1-31",
        f"@%first bar.warp.sync <<1|-1>>; {SYNC}", {"block": 32},
    ),
    "cluster barrier without arrival": Fault(
        DeadlockError, "cluster's barrier",
        "<<|@%upper>> barrier.cluster.arrive; barrier.cluster.wait;", PAIR,
    ),
    "lapped waiter": Fault(
        DeadlockError, "lapped",
        f"""{init(1)} {SYNC} @%upper bra waiter;
        @%first {ARRIVE} {wait(0)} <<{SYNC}|>> @%first {ARRIVE} ret;
        waiter: {wait(0)} <<{SYNC}|>>""",
    ),
    "flag that is never set": Fault(
        DeadlockError, "waits for a change to global memory",
        handoff(SYNC, "st.release.gpu", "ld.acquire.gpu").replace("4000], 1", "4000], <<1|0>>"),
        {"grid": 2},
    ),
    "grid barrier beyond the resident CTAs": Fault(
        DeadlockError, "rest of the grid cannot start",
        """@%first red.release.gpu.add.u32 [%out], 1;
        again: ld.acquire.gpu.u32 %x, [%out]; setp.lt.u32 %p, %x, <<5|6>>; @%p bra again;""",
        {"grid": 6, "sm_count": 5, "shared_bytes": 200_000},
    ),
    "oversubscribed registers": Fault(
        DeadlockError, "oversubscribed",
        """setp.lt.u32 %p, %t, 128; @%p setmaxnreg.dec.sync.aligned.u32 40;
        @!%p setmaxnreg.inc.sync.aligned.u32 <<232|240>>;""",
        {"block": 384, "directives": ".maxntid 384 .minnctapersm 1"},
    ),
}  # fmt: skip

BAD_ACCESSES = {
    "beyond an array": Fault(
        AccessError, "offset 4096 of an array of 4096", "st.global.u32 [%out+<<4092|4096>>], 0;",
        {"block": 1},
    ),
    "before an array": Fault(AccessError, "offset -4 ", "ld.global.u32 %x, [%out+<<0|-4>>];"),
    "null pointer": Fault(
        AccessError, "at 0x0 in global", "mov.u64 %d0, <<%out|0>>; ld.u32 %x, [%d0];"
    ),
    "beyond shared memory": Fault(
        AccessError, "out-of-bounds read", "ld.shared.u32 %x, [%bar+<<60|64>>];"
    ),
    "beyond a frame": Fault(
        AccessError, "local memory", ".local .u32 a[4]; st.local.u32 [a+<<12|16>>], 0;"
    ),
    "kernel parameter written": Fault(
        AccessError, "read-only", "<<ld.param.u32 %x, [out]|st.param.u32 [out], 0>>;"
    ),
    "misaligned vector": Fault(
        AccessError, "multiple of 8", "ld.global.v2.u32 {%x, %y}, [%out+<<8|4>>];"
    ),
    "bulk copy of an odd size": Fault(
        AccessError, "not a multiple of 16",
        f"{init(1)} {SYNC} {expect(256)} {LOAD.replace('256', '<<256|250>>')} {wait()}",
    ),
    "uninitialised shared memory": Fault(
        AccessError, r"(?s)uninitialised.*comes from.*ld.shared",
        f"<<|@%upper>> {WRITE_MINE} {SYNC} {READ_OTHER}",
    ),
    "garbage through arithmetic and memory": Fault(
        AccessError, "uninitialised shared memory .* copied to global",
        f"""ld.shared.u32 %x, [%bar]; add.u32 %x, <<%t|%x>>, 1; st.shared.u32 [%mine], %x;
        {PROXY} {SYNC} {STORE} {DRAIN}""",
    ),
    "garbage selected": Fault(
        AccessError, "uninitialised",
        "ld.shared.u32 %x, [%bar]; setp.<<lt|ge>>.u32 %p, %t, 64; selp.u32 %x, %t, %x, %p;"
        "st.global.u32 [%result], %x;",
    ),
    "uninitialised branch": Fault(
        AccessError, "never written", "<<setp.eq.u32 %p, %t, 3;|>> @%p ret;"
    ),
    "uninitialised address": Fault(
        AccessError, "used as an address", "<<mov.u32 %y, %smem;|>> ld.shared.u32 %x, [%y];"
    ),
    "mbarrier never initialised": Fault(
        AccessError, "not been initialised", f"<<{init(64)}|>> {SYNC} {ARRIVE}"
    ),
    "mbarrier overwritten": Fault(
        AccessError, "overwritten",
        f"{init(64)} @%first st.shared.u32 [%bar+<<8|4>>], 0; {SYNC} {ARRIVE}",
    ),
    "more arrivals than expected": Fault(
        AccessError, "gets 3 arrivals",
        f"{init(2)} @%first mbarrier.arrive.shared.b64 _, [%bar], <<2|3>>;",
    ),
    "exit during a bulk store": Fault(
        AccessError, "may exit while", f"{WRITE_MINE} {PROXY} {SYNC} {STORE} <<{DRAIN}|>>"
    ),
    "exit during a bulk load": Fault(
        AccessError, "exit", f"{init(1)} {SYNC} {expect(256)} {LOAD} <<{wait()}|>>"
    ),
    "exit while a peer reads": Fault(
        AccessError, "exit",
        f"{WRITE_MINE} {CLUSTER_SYNC} {PEER} ld.shared::cluster.u32 %x, [%y]; <<{CLUSTER_SYNC}|>>",
        PAIR,
    ),
    "peer not started": Fault(
        AccessError, "may not have started",
        f"<<{CLUSTER_SYNC}|>> {PEER} st.shared::cluster.u32 [%y], %t; {CLUSTER_SYNC}", PAIR,
    ),
    "peer outside the cluster": Fault(
        AccessError, "out-of-bounds",
        "mapa.shared::cluster.u32 %y, %mine, <<0|1>>; st.shared::cluster.u32 [%y], %t;",
    ),
    "thread outside its mask": Fault(AccessError, "own member mask", "bar.warp.sync <<-1|-2>>;"),
    "barrier for part of a warp": Fault(AccessError, "whole warps", "bar.sync 1, <<64|48>>;"),
    "setmaxnreg the wrong way": Fault(
        AccessError, "wrong way", "setmaxnreg.dec.sync.aligned.u32 <<64|96>>;",
        {"block": 128, "directives": ".maxnreg 80"},
    ),
    "setmaxnreg in part of a warpgroup": Fault(
        AccessError, "skips", "<<|@%upper>> setmaxnreg.dec.sync.aligned.u32 64;",
        {"block": 128, "directives": ".maxnreg 80"}, strict_only=True,
    ),
    "divergent uniform branch": Fault(
        AccessError, "uniform branch", "@<<%upper|%first>> bra.uni end; end:", strict_only=True
    ),
    "trap": Fault(TrapError, "trapped", "setp.eq.u32 %p, %t, <<64|63>>; @%p trap;"),
}  # fmt: skip

FAULTS = RACES | MMA_FAULTS | DEADLOCKS | BAD_ACCESSES


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_reported_and_its_repair_is_not(name):
    fault = FAULTS[name]
    for seed in range(6):
        fault.run(wrong=False, seed=seed)
        with pytest.raises(fault.error, match=fault.message):
            fault.run(wrong=True, seed=seed, strict=fault.strict_only)
        if fault.strict_only:
            fault.run(wrong=True, seed=seed, strict=False)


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


def test_read_only_array_cannot_be_written():
    out = np.zeros(32, np.uint32)
    out.flags.writeable = False
    with pytest.raises(AccessError, match="read-only global memory"):
        run("st.global.u32 [%result], 1;", out=out)
    assert not out.any()


@pytest.mark.parametrize(("last", "message"), [(0, "write by warp 1"), (4, "read by warp 1")])
def test_race_is_remembered_across_a_large_array(last, message):
    """Old pages of shadow memory are packed by the time that the last block runs."""
    body = f"""ld.global.u32 %x, [%result]; and.b32 %y, %t, 1; setp.eq.u32 %p, %y, 0;
        @%p st.global.u32 [%result], %x;
        setp.eq.and.u32 %p, %cta, 1199, %first; @%p st.global.u32 [%out+{160 + last}], 1;"""
    with pytest.raises(RaceError, match=rf"{message} \(lane {8 + last // 4}\) of CTA \(0, 0, 0"):
        run(body, grid=1200, block=256, out=np.zeros(1200 * 256, np.uint32), shared_bytes=0)


def test_endless_loop_stops_at_the_step_limit():
    with pytest.raises(emulator.StepLimitError, match=r"(?s)limit of 5000 .*bra again"):
        run("again: bra again;", max_steps=5000)


def test_blocks_that_all_poll_share_the_step_limit():
    body = """mov.u32 %y, 0; again: add.u32 %y, %y, 1; ld.volatile.u32 %x, [%out];
        setp.eq.u32 %p, %x, 0; @%p bra again;"""
    with pytest.raises(emulator.StepLimitError, match="have polled"):
        run(body, grid=200, max_steps=20_000)


def test_bounded_polling_is_no_deadlock():
    body = """mov.u32 %y, 0;
        again: ld.volatile.u32 %x, [%out+4000]; add.u32 %y, %y, 1;
        setp.lt.u32 %p, %y, 50000; @%p bra again; st.global.u32 [%result], %y;"""
    assert (run(body)[:32] == 50000).all()
