"""Wraps a few lines of tcgen05 PTX in a kernel that follows the manual's rules.

Each CTA has four warps. It fills `SHARED` bytes of shared memory and `COLUMNS` columns of tensor
memory from arrays, runs the lines, and writes tensor memory back. The lines may use

    %cells, %quarter   the allocation, and the lanes of it that the warp may load and store
    %smem, %matrix     the shared bytes, as an address and as a descriptor's start field
    %bar               an mbarrier that expects one arrival
    %leader, %w0, %w1  the first thread of the cluster; warps 0 and 1 of each CTA
    %r0 to %r7, %rd0 to %rd3, %p
"""

import numpy as np
from foreign import Launch

SHARED = 16384
COLUMNS = 128

BEFORE = "tcgen05.fence::before_thread_sync;"
AFTER = "tcgen05.fence::after_thread_sync;"
BARRIER = "barrier.cluster.arrive; barrier.cluster.wait;"
HAND_OVER = f"{BEFORE}\n{BARRIER}\n{AFTER}"
WAIT_LD = "tcgen05.wait::ld.sync.aligned;"
WAIT_ST = "tcgen05.wait::st.sync.aligned;"
COMMIT = (
    "@%leader tcgen05.commit.GROUP.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64"
    " [%bar], %everyone;"
)
WAIT = "{ again: mbarrier.try_wait.parity.shared.b64 %p, [%bar], 0; @!%p bra again; }"
COMPLETE = f"{COMMIT}\n{WAIT}\n{AFTER}"
ALLOCATE = f"@%w0 tcgen05.alloc.GROUP.sync.aligned.shared::cta.b32 [%bar + 8], {COLUMNS};"
FREE = f"@%w0 tcgen05.dealloc.GROUP.sync.aligned.b32 %cells, {COLUMNS};"

_KERNEL = f"""
.version 8.8
.target sm_100a
.address_size 64
.extern .shared .align 1024 .b8 memory[];
.visible .entry test(.param .u64 bytes, .param .u64 words) {{
  .reg .pred %p, %first, %leader, %w0, %w1, %true;
  .reg .b16 %everyone;
  .reg .b32 %r<8>, %i, %t, %warp, %id, %smem, %bar, %cells, %quarter, %at;
  .reg .b64 %rd<4>, %matrix, %row, %from;
  mov.u32 %t, %tid.x;
  mov.u32 %id, %ctaid.x;
  shr.u32 %warp, %t, 5;
  setp.eq.u32 %w0, %warp, 0;
  setp.eq.u32 %w1, %warp, 1;
  setp.eq.u32 %first, %t, 0;
  setp.eq.and.u32 %leader, %id, 0, %first;
  setp.eq.u32 %true, %t, %t;
  mad.lo.u32 %id, %id, 128, %t;
  mov.u16 %everyone, MASK;
  mov.u32 %smem, memory;
  add.u32 %bar, %smem, {SHARED};
  bfe.u32 %at, %smem, 4, 14;
  cvt.u64.u32 %matrix, %at;
  @%first mbarrier.init.shared.b64 [%bar], 1;
  {ALLOCATE}

  ld.param.u64 %from, [bytes];
  mad.wide.u32 %from, %id, {SHARED // 128}, %from;
  mad.lo.u32 %at, %t, {SHARED // 128}, %smem;
  mov.u32 %i, 0;
stage:
  ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%from];
  st.shared.v4.b32 [%at], {{%r0, %r1, %r2, %r3}};
  add.u64 %from, %from, 16;
  add.u32 %at, %at, 16;
  add.u32 %i, %i, 16;
  setp.lt.u32 %p, %i, {SHARED // 128};
  @%p bra stage;
  fence.proxy.async;
  {BARRIER}

  ld.shared.b32 %cells, [%bar + 8];
  mad.lo.u32 %quarter, %warp, {32 << 16}, %cells;
  ld.param.u64 %row, [words];
  mad.wide.u32 %row, %id, {4 * COLUMNS}, %row;
  mov.u32 %i, 0;
fill:
  mad.wide.u32 %from, %i, 4, %row;
  add.u32 %at, %quarter, %i;
  ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%from];
  tcgen05.st.sync.aligned.32x32b.x4.b32 [%at], {{%r0, %r1, %r2, %r3}};
  add.u32 %i, %i, 4;
  setp.lt.u32 %p, %i, {COLUMNS};
  @%p bra fill;
  {WAIT_ST}
  {HAND_OVER}

BODY

  {WAIT_LD}
  {WAIT_ST}
  {HAND_OVER}
  mov.u32 %i, 0;
drain:
  mad.wide.u32 %from, %i, 4, %row;
  add.u32 %at, %quarter, %i;
  tcgen05.ld.sync.aligned.32x32b.x4.b32 {{%r0, %r1, %r2, %r3}}, [%at];
  st.global.v4.b32 [%from], {{%r0, %r1, %r2, %r3}};
  add.u32 %i, %i, 4;
  setp.lt.u32 %p, %i, {COLUMNS};
  @%p bra drain;
  {WAIT_LD}
  {HAND_OVER}
  {FREE}
  ret;
}}
"""


def wrap(*lines, shared=None, cells=None, ctas=1, edit=("", "")):
    """A strict Launch, which replaces `cells` with the result. `edit` changes the wrapper."""
    shared = np.zeros((ctas, SHARED), np.uint8) if shared is None else shared
    cells = np.zeros((ctas, 128, COLUMNS), np.uint32) if cells is None else cells
    assert edit[0] in _KERNEL
    ptx = _KERNEL.replace(*edit).replace("BODY", "\n".join(lines))
    ptx = ptx.replace("GROUP", f"cta_group::{ctas}").replace("MASK", str(2**ctas - 1))
    options = {"grid": ctas, "cluster": ctas, "block": 128, "shared_bytes": SHARED + 16}
    return Launch(ptx, "test", {**options, "args": [shared, cells], "strict": True})


def matrix(start=0, swizzle=0):
    """What to add to %matrix for rows of 32 bytes, laid out as `to_core_matrices` does."""
    return start >> 4 | 128 >> 4 << 16 | 256 >> 4 << 32 | 1 << 46 | swizzle << 61


def to_core_matrices(rows):
    """Rows of 32 bytes, in blocks of 8 rows by 16 bytes."""
    return rows.view(np.uint8).reshape(-1, 8, 2, 16).swapaxes(1, 2).ravel()


def descriptor(m=128, n=16, a=0, b=0, d=1, extra=0):
    return d << 4 | a << 7 | b << 10 | n >> 3 << 17 | m >> 4 << 24 | extra


def mma(idesc=None, kind="f16", d=0, a=None, b=None, tail="%true", by="%leader"):
    """A is at byte 0 of shared memory unless it is given as text, and B at byte 8192."""
    return (
        f"add.u64 %rd0, %matrix, {a if isinstance(a, int) else matrix()};\n"
        f"add.u64 %rd1, %matrix, {matrix(8192) if b is None else b};\n"
        f"@{by} tcgen05.mma.GROUP.kind::{kind} [%cells + {d}], "
        f"{a if isinstance(a, str) else '%rd0'}, %rd1, "
        f"{descriptor() if idesc is None else idesc}, {tail};"
    )


def copy(shape="128x256b", column=0):
    return (
        f"add.u64 %rd0, %matrix, {matrix()};\n"
        f"@%leader tcgen05.cp.GROUP.{shape} [%cells + {column}], %rd0;"
    )


def load(column=0):
    return f"tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r4}}, [%quarter + {column}];"


def store(column=0):
    return f"tcgen05.st.sync.aligned.32x32b.x1.b32 [%quarter + {column}], {{%t}};"
