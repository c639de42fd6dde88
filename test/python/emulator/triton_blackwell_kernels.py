"""Triton and Gluon kernels whose Blackwell code uses tensor memory."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import float2, mbarrier


@triton.jit
def gemm(
    a, b, c, K, M: tl.constexpr, N: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
    BK: tl.constexpr, TA: tl.constexpr, TB: tl.constexpr,
):  # fmt: skip
    """A is stored as K x M if TA, and B as N x K if TB. The sum has the type of C."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        x = tl.load(a + (m + k[None, :] * M if TA else m * K + k[None, :]))
        y = tl.load(b + (k[:, None] + n * K if TB else k[:, None] * N + n))
        total = tl.dot(x, y, total, out_dtype=c.dtype.element_ty)
    tl.store(c + m * N + n, total)


@triton.jit
def tma_gemm(
    a, b, c, M, N, K, TA: tl.constexpr, TB: tl.constexpr, SPECIALIZE: tl.constexpr
):  # fmt: skip
    """Persistent: each CTA takes every `num_programs`-th tile."""
    BM: tl.constexpr = c.block_shape[0]
    BN: tl.constexpr = c.block_shape[1]
    BK: tl.constexpr = a.block_shape[0 if TA else 1]
    across = tl.cdiv(N, BN)
    for tile in tl.range(
        tl.program_id(0), tl.cdiv(M, BM) * across, tl.num_programs(0),
        flatten=True, warp_specialize=SPECIALIZE,
    ):  # fmt: skip
        m = tile // across * BM
        n = tile % across * BN
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            k = step * BK
            x = a.load([k, m]).T if TA else a.load([m, k])
            y = b.load([n, k]).T if TB else b.load([k, n])
            total = tl.dot(x, y, total)
        c.store([m, n], total.to(c.dtype))


@triton.jit
def attention(q, k, v, out, keys, scale, SPECIALIZE: tl.constexpr):
    BM: tl.constexpr = q.block_shape[0]
    BN: tl.constexpr = k.block_shape[0]
    WIDTH: tl.constexpr = v.block_shape[1]
    row = tl.program_id(0) * BM
    queries = q.load([row, 0])
    peak = tl.full((BM,), float("-inf"), tl.float32)
    norm = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, WIDTH), tl.float32)
    for start in tl.range(0, keys, BN, warp_specialize=SPECIALIZE):
        scores = tl.dot(queries, k.load([start, 0]).T) * scale
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - higher[:, None])
        decay = tl.exp2(peak - higher)
        norm = norm * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(v.dtype), v.load([start, 0]), total * decay[:, None])
        peak = higher
    out.store([row, 0], (total / norm[:, None]).to(out.dtype))


@triton.jit
def load_scales(scales, tile, step, ROWS: tl.constexpr, COUNT: tl.constexpr):
    """From blocks of 128 rows by 4 scales, which `tcgen05.cp` can move as they are."""
    blocks = scales.load([0, tile * (ROWS // 128), step * (COUNT // 4), 0, 0])
    return (
        blocks.reshape(ROWS // 128, COUNT // 4, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(ROWS, COUNT)
    )


@triton.jit
def scaled_tma_gemm(
    a, a_scales, b, b_scales, c, steps, A: tl.constexpr, B: tl.constexpr, SPECIALIZE: tl.constexpr
):  # fmt: skip
    BM: tl.constexpr = c.block_shape[0]
    BN: tl.constexpr = c.block_shape[1]
    COUNT: tl.constexpr = a_scales.block_shape[2] * 4
    m = tl.program_id(0)
    n = tl.program_id(1)
    total = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(steps, warp_specialize=SPECIALIZE):
        x = a.load([m * BM, step * a.block_shape[1]])
        y = b.load([n * BN, step * b.block_shape[1]])
        x_scales = load_scales(a_scales, m, step, BM, COUNT)
        y_scales = load_scales(b_scales, n, step, BN, COUNT)
        total = tl.dot_scaled(x, x_scales, A, y.T, y_scales, B, total)
    c.store([m * BM, n * BN], total)


@triton.jit
def scaled_gemm(
    a, a_scales, b, b_scales, c, N: tl.constexpr, K: tl.constexpr, BLOCK: tl.constexpr,
    A: tl.constexpr, B: tl.constexpr,
):  # fmt: skip
    """128 rows, with row-major scales that pass through registers. B is stored as N x K."""
    BK: tl.constexpr = 128
    KA: tl.constexpr = 2 if A == "e2m1" else 1
    KB: tl.constexpr = 2 if B == "e2m1" else 1
    m = tl.arange(0, 128)[:, None]
    n = tl.arange(0, N)[:, None]
    total = tl.zeros((128, N), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(a + (m * K + k) // KA + tl.arange(0, BK // KA)[None, :])
        y = tl.load(b + (n * K + k) // KB + tl.arange(0, BK // KB)[None, :])
        blocks = k // BLOCK + tl.arange(0, BK // BLOCK)[None, :]
        x_scales = tl.load(a_scales + m * (K // BLOCK) + blocks)
        y_scales = tl.load(b_scales + n * (K // BLOCK) + blocks)
        total = tl.dot_scaled(x, x_scales, A, y.T, y_scales, B, total)
    tl.store(c + m * N + n.T, total)


@triton.jit
def gathered_gemm(a, sources, b, c, targets, ROWS: tl.constexpr):
    """c[targets] = a[sources] @ b"""
    rows = tl.arange(0, ROWS)
    product = tl.dot(a.gather(tl.load(sources + rows), 0), b.load([0, 0]))
    c.scatter(product.to(c.dtype), tl.load(targets + rows), 0)


@gluon.jit
def get_offsets(M: gl.constexpr, N: gl.constexpr, layout: gl.constexpr):
    m = gl.arange(0, M, gl.SliceLayout(1, layout))
    n = gl.arange(0, N, gl.SliceLayout(0, layout))
    return m[:, None] * N + n[None, :]


@gluon.jit
def round_trip(
    source, target, M: gl.constexpr, N: gl.constexpr, STRIDE: gl.constexpr, STORE: gl.constexpr,
    LOAD: gl.constexpr,
):  # fmt: skip
    """Stores to tensor memory in one shape, and loads in another."""
    dtype: gl.constexpr = source.dtype.element_ty
    cells: gl.constexpr = blackwell.TensorMemoryLayout((M, N), STRIDE)
    stored: gl.constexpr = blackwell.get_tmem_reg_layout(dtype, (M, N), cells, 4, STORE)
    loaded: gl.constexpr = blackwell.get_tmem_reg_layout(dtype, (M, N), cells, 4, LOAD)
    memory = blackwell.allocate_tensor_memory(dtype, (M, N), cells)
    memory.store(gl.load(source + get_offsets(M, N, stored)))
    gl.store(target + get_offsets(M, N, loaded), memory.load(loaded))


@gluon.jit
def copy_and_accumulate(a, b, c, N: gl.constexpr, K: gl.constexpr, SWIZZLE: gl.constexpr):
    """c += a @ b, where c reaches tensor memory by `tcgen05.cp` and A by `tcgen05.st`."""
    blocked: gl.constexpr = gl.BlockedLayout((1, 4), (4, 8), (4, 1), (1, 0))
    cells: gl.constexpr = blackwell.TensorMemoryLayout((128, N), 1)
    a_cells: gl.constexpr = blackwell.TensorMemoryLayout((128, K), 1)
    rows: gl.constexpr = blackwell.get_tmem_reg_layout(gl.float32, (128, N), cells, 4)
    a_rows: gl.constexpr = blackwell.get_tmem_reg_layout(gl.float16, (128, K), a_cells, 4)
    x = gl.load(a + get_offsets(128, K, a_rows))
    y = gl.load(b + get_offsets(K, N, blocked))
    z = gl.load(c + get_offsets(128, N, blocked))
    x = blackwell.allocate_tensor_memory(gl.float16, (128, K), a_cells, x)
    y = gl.allocate_shared_memory(gl.float16, (K, N), gl.NVMMASharedLayout(SWIZZLE, 16), y)
    z = gl.allocate_shared_memory(gl.float32, (128, N), gl.NVMMASharedLayout(SWIZZLE, 32), z)
    done = gl.allocate_shared_memory(gl.int64, (1,), mbarrier.MBarrierLayout())
    mbarrier.init(done, count=1)
    total = blackwell.allocate_tensor_memory(gl.float32, (128, N), cells)
    blackwell.fence_async_shared()
    blackwell.tcgen05_copy(z, total)
    blackwell.tcgen05_mma(x, y, total, mbarriers=[done])
    mbarrier.wait(done, phase=0, deps=[y, z])
    mbarrier.invalidate(done)
    gl.store(c + get_offsets(128, N, rows), total.load(rows))


@gluon.jit
def stage(values, SWIZZLE: gl.constexpr, TRANSPOSED: gl.constexpr):
    layout: gl.constexpr = gl.NVMMASharedLayout(
        SWIZZLE, values.dtype.primitive_bitwidth, transposed=TRANSPOSED
    )
    return gl.allocate_shared_memory(values.dtype, values.shape, layout, values)


@gluon.jit
def placed_gemm(
    a, b, c, N: gl.constexpr, K: gl.constexpr, A_SWIZZLE: gl.constexpr, A_MN: gl.constexpr,
    B_SWIZZLE: gl.constexpr, B_MN: gl.constexpr,
):  # fmt: skip
    """c = a @ b with operands in the given layouts. A is in tensor memory if it has none."""
    blocked: gl.constexpr = gl.BlockedLayout((1, 4), (8, 4), (4, 1), (1, 0))
    cells: gl.constexpr = blackwell.TensorMemoryLayout((128, N), 1)
    rows: gl.constexpr = blackwell.get_tmem_reg_layout(c.dtype.element_ty, (128, N), cells, 4)
    y = stage(gl.load(b + get_offsets(K, N, blocked)), B_SWIZZLE, not B_MN)
    if A_SWIZZLE is None:
        a_cells: gl.constexpr = blackwell.TensorMemoryLayout((128, K), 1)
        own: gl.constexpr = blackwell.get_tmem_reg_layout(a.dtype.element_ty, (128, K), a_cells, 4)
        x = gl.load(a + get_offsets(128, K, own))
        x = blackwell.allocate_tensor_memory(a.dtype.element_ty, (128, K), a_cells, x)
    else:
        x = stage(gl.load(a + get_offsets(128, K, blocked)), A_SWIZZLE, A_MN)
    done = gl.allocate_shared_memory(gl.int64, (1,), mbarrier.MBarrierLayout())
    mbarrier.init(done, count=1)
    total = blackwell.allocate_tensor_memory(c.dtype.element_ty, (128, N), cells)
    blackwell.fence_async_shared()
    blackwell.tcgen05_mma(x, y, total, use_acc=False, mbarriers=[done])
    mbarrier.wait(done, phase=0, deps=[y] if A_SWIZZLE is None else [x, y])
    mbarrier.invalidate(done)
    gl.store(c + get_offsets(128, N, rows), total.load(rows))


@gluon.jit
def pair_gemm(a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr):
    """Each of two CTAs holds half of the rows of A and C, and half of the columns of B."""
    by_rows: gl.constexpr = gl.BlockedLayout((1, 8), (4, 8), (4, 1), (1, 0), [[1, 0]])
    by_columns: gl.constexpr = gl.BlockedLayout((1, 8), (4, 8), (4, 1), (1, 0), [[0, 1]])
    a_layout: gl.constexpr = gl.NVMMASharedLayout(128, 16, cga_layout=[[1, 0]])
    b_layout: gl.constexpr = gl.NVMMASharedLayout(128, 16, cga_layout=[[0, 1]])
    cells: gl.constexpr = blackwell.TensorMemoryLayout((M // 2, N), 1, (2, 1), two_ctas=True)
    rows: gl.constexpr = blackwell.get_tmem_reg_layout(
        gl.float32, (M, N), cells, 4, cga_layout=((1, 0),)
    )
    x = gl.load(a + get_offsets(M, K, by_rows))
    y = gl.load(b + get_offsets(K, N, by_columns))
    x = gl.allocate_shared_memory(gl.float16, (M, K), a_layout, x)
    y = gl.allocate_shared_memory(gl.float16, (K, N), b_layout, y)
    done = gl.allocate_shared_memory(gl.int64, (1,), mbarrier.MBarrierLayout([[0]]))
    mbarrier.init(done, count=1)
    total = blackwell.allocate_tensor_memory(gl.float32, (M, N), cells)
    blackwell.fence_async_shared(cluster=True)
    blackwell.tcgen05_mma(x, y, total, use_acc=False, mbarriers=[done])
    mbarrier.wait(done, phase=0, deps=[x, y])
    mbarrier.invalidate(done)
    gl.store(c + get_offsets(M, N, rows), total.load(rows))


@gluon.jit
def packed_floats(source, target):
    """The sum, difference and product of the first two rows, on pairs of floats."""
    layout: gl.constexpr = gl.BlockedLayout([2], [32], [4], [0])
    at = gl.arange(0, 256, layout)
    a = float2.pack(gl.load(source + at), 0)
    b = float2.pack(gl.load(source + 256 + at), 0)
    gl.store(target + at, gl.convert_layout(float2.unpack(a + b, 0), layout))
    gl.store(target + 256 + at, gl.convert_layout(float2.unpack(a - b, 0), layout))
    gl.store(target + 512 + at, gl.convert_layout(float2.unpack(a * b, 0), layout))
