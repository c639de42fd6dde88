"""A correct kernel with one thing changed, and the parts of such kernels.

In a snippet, `<<right|wrong>>` marks the change. The right kernel must pass in strict mode, and
the wrong one must be reported whatever the schedule.
"""

import re
from dataclasses import dataclass, field

import pytest
from snippets import run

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

    def check(self):
        for seed in range(6):
            self.run(wrong=False, seed=seed)
            with pytest.raises(self.error, match=self.message):
                self.run(wrong=True, seed=seed, strict=self.strict_only)
            if self.strict_only:
                self.run(wrong=True, seed=seed, strict=False)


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
