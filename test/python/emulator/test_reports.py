"""Each report of a deadlock or a bad access, on a correct kernel with one thing changed."""

import numpy as np
import pytest
from faults import (
    ARRIVE,
    CLUSTER_SYNC,
    DRAIN,
    LOAD,
    PAIR,
    PEER,
    PROXY,
    READ_OTHER,
    STORE,
    SYNC,
    WRITE_MINE,
    Fault,
    expect,
    handoff,
    init,
)
from snippets import run, wait

from gpuc import emulator
from gpuc.emulator import AccessError, DeadlockError, TrapError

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


FAULTS = DEADLOCKS | BAD_ACCESSES


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_reported_and_its_repair_is_not(name):
    FAULTS[name].check()


def test_read_only_array_cannot_be_written():
    out = np.zeros(32, np.uint32)
    out.flags.writeable = False
    with pytest.raises(AccessError, match="read-only global memory"):
        run("st.global.u32 [%result], 1;", out=out)
    assert not out.any()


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
