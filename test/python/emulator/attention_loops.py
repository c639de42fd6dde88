"""One loop, shaped like attention's, in several handwritten schedules.

Each of two warpgroups multiplies 64x128x128 into scores, takes the exponentials of those, and
multiplies them by a 128x128 matrix. That is 2048 cycles of the tensor cores for each trip.
"""

from snippets import kernel

TENSOR_CYCLES = 2048
_STEPS = 8
_SCORES = [f"%s{i}" for i in range(64)]
_SUMS = [f"%o{i}" for i in range(64)]
_WGMMA = "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16"


def _vector(registers):
    return "{" + ", ".join(registers) + "}"


def _group(mmas):
    return ["wgmma.fence.sync.aligned;", *mmas, "wgmma.commit_group.sync.aligned;"]


def _wait(pending):
    return [f"wgmma.wait_group.sync.aligned {pending};"]


_FIRST = _group(
    f"{_WGMMA} {_vector(_SCORES)}, %d0, %d0, {int(k != 0)}, 1, 1, 0, 0;" for k in range(_STEPS)
)
_SECOND = _group(
    f"{_WGMMA} {_vector(_SUMS)}, {_vector(f'%w{4 * k + i}' for i in range(4))}, %d0, 1, 1, 1, 0;"
    for k in range(_STEPS)
)
_SOFTMAX = [
    *(f"max.f32 %m{i % 2}, %m{i % 2}, {s};" for i, s in enumerate(_SCORES)),
    *(f"sub.f32 %e{i}, {s}, %m{i % 2};" for i, s in enumerate(_SCORES)),
    *(f"ex2.approx.ftz.f32 %e{i}, %e{i};" for i in range(64)),
    *(f"add.f32 %l{i % 2}, %l{i % 2}, %e{i};" for i in range(64)),
]
_PACK = [f"cvt.rn.bf16x2.f32 %w{i}, %e{2 * i + 1}, %e{2 * i};" for i in range(32)]
# A warpgroup waits at its own barrier, %r1, and passes the turn on at the other's, %r2.
_TAKE = ["bar.sync %r1, 256;"]
_PASS = ["bar.arrive %r2, 256;"]

BODIES = {
    "serial": _FIRST + _wait(0) + _SOFTMAX + _PACK + _SECOND + _wait(0),
    # The second product is that of the previous trip.
    "pipelined": _FIRST + _SECOND + _wait(1) + _SOFTMAX + _wait(0) + _PACK,
    "alternating": _TAKE + _FIRST + _SECOND + _PASS + _wait(1) + _SOFTMAX + _wait(0) + _PACK,
    "pipelined, early wait": _FIRST + _SECOND + _wait(0) + _SOFTMAX + _PACK,
    "alternating, early wait": (
        _TAKE + _FIRST + _wait(0) + _SECOND + _PASS + _SOFTMAX + _wait(0) + _PACK
    ),
}


def build(schedule, trips=12):
    """A kernel of `snippets`, for 256 threads and 8192 bytes of shared memory."""
    zeroed = [*_SUMS, *(f"%w{i}" for i in range(32)), "%m0", "%m1", "%l0", "%l1"]
    alternates = schedule.startswith("alternating")
    lines = [
        ".reg .b32 %s<64>, %e<64>, %o<64>, %w<32>, %m<2>, %l<2>;",
        *(f"mov.b32 {register}, 0;" for register in zeroed),
        # Every operand is the same matrix of zeros.
        *(f"st.shared.u32 [%mine+{1024 * i}], 0;" for i in range(8)),
        "fence.proxy.async; bar.sync 0;",
        "shr.u32 %x, %smem, 4; mov.b64 %d0, {%x, 0};",
        "shr.u32 %r1, %t, 7; add.u32 %r1, %r1, 1; xor.b32 %r2, %r1, 3; setp.eq.u32 %q, %r1, 2;",
        "@%q bar.arrive 1, 256;" if alternates else "",
        "mov.u32 %r0, 0;",
        "loop:",
        *BODIES[schedule],
        f"add.u32 %r0, %r0, 1; setp.lt.u32 %p, %r0, {trips}; @%p bra loop;",
        "@!%q bar.sync 1, 256;" if alternates else "",
        "st.global.b32 [%result], %l0;",
    ]
    return kernel("\n".join(lines))
