"""The Triton peer: a persistent GEMM with TMA loads and stores, in an L2-friendly tile order."""

from typing import Any

import triton
import triton.language as tl

from .gemm import Gemm, TritonConfiguration
from .kernel import BLACKWELL
from .triton_call import Descriptor, TritonCall, sm_count


@triton.jit  # type: ignore[untyped-decorator]
def matmul(  # type: ignore[no-untyped-def]
    a,
    b,
    c,
    m,
    n,
    k,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    FLIP_A: tl.constexpr,
    FLIP_B: tl.constexpr,
    FLATTEN: tl.constexpr,
    HALVES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):
    rows, columns = tl.cdiv(m, TILE_M), tl.cdiv(n, TILE_N)
    steps = tl.cdiv(k, TILE_K)
    for tile in tl.range(
        tl.program_id(0),
        rows * columns,
        tl.num_programs(0),
        flatten=FLATTEN,
        warp_specialize=SPECIALIZE,
    ):
        # Tiles go column by column through bands of 8 rows.
        top = tile // (8 * columns) * 8
        height = tl.minimum(rows - top, 8)
        place = tile % (8 * columns)
        i, j = (top + place % height) * TILE_M, place // height * TILE_N
        total = tl.zeros((TILE_M, TILE_N), tl.float32)
        for step in range(steps):
            p = step * TILE_K
            x = a.load([p, i]).T if FLIP_A else a.load([i, p])
            y = b.load([j, p]).T if FLIP_B else b.load([p, j])
            total = tl.dot(x, y, total)
        if HALVES:
            left, right = total.reshape(TILE_M, 2, TILE_N // 2).permute(0, 2, 1).split()
            c.store([i, j], left.to(c.dtype))
            c.store([i, j + TILE_N // 2], right.to(c.dtype))
        else:
            c.store([i, j], total.to(c.dtype))


def call(
    gemm: Gemm, configuration: TritonConfiguration, target: str, a: Any, b: Any, c: Any
) -> TritonCall:
    (rows, columns, step), (flip_a, flip_b) = configuration.tile, gemm.transposed
    (m, n), k = c.shape, a.shape[0 if flip_a else 1]
    descriptors = (
        Descriptor(a, (step, rows) if flip_a else (rows, step)),
        Descriptor(b, (columns, step) if flip_b else (step, columns)),
        Descriptor(c, (rows, columns // 2 if configuration.halves else columns)),
    )
    keywords = {
        "TILE_M": rows,
        "TILE_N": columns,
        "TILE_K": step,
        "FLIP_A": flip_a,
        "FLIP_B": flip_b,
        "FLATTEN": configuration.flatten,
        "HALVES": configuration.halves,
        # Triton specialises warps only for Blackwell, and only in a flattened loop.
        "SPECIALIZE": target == BLACKWELL and configuration.flatten,
        "num_stages": configuration.stages,
        "num_warps": configuration.warps,
    }
    programs = min(triton.cdiv(m, rows) * triton.cdiv(n, columns), sm_count(c))
    return TritonCall(matmul, (programs,), (*descriptors, m, n, k), keywords)
