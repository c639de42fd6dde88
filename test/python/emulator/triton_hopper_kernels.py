"""Triton and Gluon kernels that reach Hopper's copies, barriers and wgmma forms."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.language.nvidia.ampere import mbarrier as ampere_mbarrier
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


@triton.jit
def ragged_gemm(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The masks become zero-filling `cp.async`s."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        k = step * BK + tl.arange(0, BK)
        x = tl.load(a + m * K + k[None, :], (m < M) & (k[None, :] < K), 0.0)
        y = tl.load(b + k[:, None] * N + n, (k[:, None] < K) & (n < N), 0.0)
        total = tl.dot(x, y, total)
    tl.store(c + m * N + n, total.to(c.dtype.element_ty), (m < M) & (n < N))


@triton.jit
def split_gemm(a, b, c, M, N, K, BLOCK: tl.constexpr):
    """Builds its tensor maps on the device, and adds each part of K with a TMA reduction."""
    x = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BLOCK, BLOCK])
    y = tl.make_tensor_descriptor(b, [K, N], [N, 1], [BLOCK, BLOCK])
    z = tl.make_tensor_descriptor(c, [M, N], [N, 1], [BLOCK, BLOCK])
    m = tl.program_id(0) * BLOCK
    n = tl.program_id(1) * BLOCK
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(tl.program_id(2) * BLOCK, K, tl.num_programs(2) * BLOCK):
        total = tl.dot(x.load([m, k]), y.load([k, n]), total)
    z.atomic_add([m, n], total)


@triton.jit
def converting_gemm(a, b, c, K):
    """A passes through registers, which the loop redefines while earlier wgmmas are in flight."""
    m = tl.arange(0, 64)[:, None]
    n = tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        y = tl.load(b + (k + m) * 64 + n)
        total = tl.dot(tl.load(a + m * K + k + n).to(y.dtype), y, total)
    tl.store(c + m * 64 + n, total)


@triton.jit
def causal_attention(q, k, v, out, length, scale, BLOCK: tl.constexpr, D: tl.constexpr):
    m = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    d = tl.arange(0, D)[None, :]
    queries = tl.load(q + m * D + d, m < length, 0.0)
    peak = tl.full((BLOCK,), float("-inf"), tl.float32)
    norm = tl.zeros((BLOCK,), tl.float32)
    total = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK, BLOCK):
        n = start + tl.arange(0, BLOCK)[:, None]
        scores = tl.dot(queries, tl.load(k + n * D + d, n < length, 0.0).T) * scale
        scores = tl.where(m >= n.T, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - higher[:, None])
        decay = tl.exp2(peak - higher)
        norm = norm * decay + tl.sum(weights, 1)
        values = tl.load(v + n * D + d, n < length, 0.0)
        total = tl.dot(weights.to(values.dtype), values, total * decay[:, None])
        peak = higher
    tl.store(out + m * D + d, (total / norm[:, None]).to(out.dtype.element_ty), m < length)


@triton.jit
def move_box(source, target, start):
    """Copies the box at `start` in each dimension but the last, which starts at -16."""
    RANK: tl.constexpr = len(source.block_shape)
    if RANK == 1:
        target.store([0], source.load([-16]))
    elif RANK == 2:
        target.store([0, 0], source.load([start, -16]))
    elif RANK == 3:
        target.store([0, 0, 0], source.load([start, start, -16]))
    elif RANK == 4:
        target.store([0, 0, 0, 0], source.load([start, start, start, -16]))
    else:
        target.store([0, 0, 0, 0, 0], source.load([start, start, start, start, -16]))


@gluon.jit
def _offsets(M: gl.constexpr, N: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, M, gl.SliceLayout(1, layout))
    return rows[:, None] * N + gl.arange(0, N, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def one_mma(
    a, b, c, N: gl.constexpr, K: gl.constexpr, A: gl.constexpr, B: gl.constexpr
):  # fmt: skip
    """c = a @ b for 64 rows, with these shared layouts. If A is None, A is in registers."""
    blocked: gl.constexpr = gl.BlockedLayout((1, 1), (4, 8), (4, 1), (1, 0))
    bits: gl.constexpr = a.dtype.element_ty.primitive_bitwidth
    sums: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, N, 256 // bits])
    x = gl.load(a + _offsets(64, K, blocked))
    if A is None:
        x = gl.convert_layout(x, gl.DotOperandLayout(0, sums, 32 // bits))
    else:
        x = gl.allocate_shared_memory(x.dtype, (64, K), A, x)
    y = gl.load(b + _offsets(K, N, blocked))
    y = gl.allocate_shared_memory(y.dtype, (K, N), B, y)
    hopper.fence_async_shared()
    total = hopper.warpgroup_mma(x, y, gl.zeros((64, N), c.dtype.element_ty, sums))
    gl.store(c + _offsets(64, N, sums), total)


@gluon.jit
def _produce(a, b, x, y, full, empty, steps):
    STAGES: gl.constexpr = x.shape[0]
    m = gl.program_id(0) * x.shape[1]
    for step in range(steps):
        slot = step % STAGES
        mbarrier.wait(empty.index(slot), step // STAGES % 2 ^ 1)
        mbarrier.expect(full.index(slot), a.block_type.nbytes + b.block_type.nbytes)
        tma.async_copy_global_to_shared(a, [m, step * x.shape[2]], full.index(slot), x.index(slot))
        tma.async_copy_global_to_shared(b, [step * x.shape[2], 0], full.index(slot), y.index(slot))


@gluon.jit
def _consume(c, x, y, full, empty, steps):
    STAGES: gl.constexpr = x.shape[0]
    sums: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, y.shape[2], 16])
    total = gl.full(c.block_type.shape, 0.0, gl.float32, sums)
    for step in range(steps):
        slot = step % STAGES
        mbarrier.wait(full.index(slot), step // STAGES % 2)
        total = hopper.warpgroup_mma(x.index(slot), y.index(slot), total)
        gl.thread_barrier()
        mbarrier.arrive(empty.index(slot), count=1)
    staged = gl.allocate_shared_memory(c.dtype, c.block_type.shape, c.layout, total.to(c.dtype))
    hopper.fence_async_shared()
    tma.async_copy_shared_to_global(c, [gl.program_id(0) * x.shape[1], 0], staged)
    tma.store_wait(0)


@gluon.jit
def specialised_gemm(a, b, c, steps, STAGES: gl.constexpr):
    """One warp loads into a ring, and a warpgroup multiplies."""
    x = gl.allocate_shared_memory(a.dtype, [STAGES] + a.block_type.shape, a.layout)  # noqa: RUF005
    y = gl.allocate_shared_memory(b.dtype, [STAGES] + b.block_type.shape, b.layout)  # noqa: RUF005
    full = gl.allocate_shared_memory(gl.int64, (STAGES, 1), mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, (STAGES, 1), mbarrier.MBarrierLayout())
    for slot in gl.static_range(STAGES):
        mbarrier.init(full.index(slot), count=1)
        mbarrier.init(empty.index(slot), count=1)
    gl.warp_specialize(
        [(_consume, (c, x, y, full, empty, steps)), (_produce, (a, b, x, y, full, empty, steps))],
        [1],
        [40],
    )


@gluon.jit
def transpose_after_copies(source, target, N: gl.constexpr):
    """Waits for `cp.async` on an mbarrier."""
    rows: gl.constexpr = gl.BlockedLayout((1, 4), (4, 8), (4, 1), (1, 0))
    tile = gl.allocate_shared_memory(gl.float32, (N, N), gl.SwizzledSharedLayout(4, 1, 8, (1, 0)))
    done = gl.allocate_shared_memory(gl.int64, (1,), mbarrier.MBarrierLayout())
    mbarrier.init(done, count=128)
    gl.thread_barrier()
    async_copy.async_copy_global_to_shared(tile, source + _offsets(N, N, rows))
    async_copy.mbarrier_arrive(done, increment_count=False)
    ampere_mbarrier.wait(done, 0)
    gl.store(target + _offsets(N, N, rows), tile.permute((1, 0)).load(rows))
