"""The Triton peer of `ops.scaled_matmul`, with TMA and an L2-friendly order of tiles."""

from typing import Any

import triton
import triton.language as tl

from ..triton_call import Descriptor, TritonCall


@triton.jit  # type: ignore[untyped-decorator]
def scaled_matmul(  # type: ignore[no-untyped-def]
    a, a_scales, b, b_scales, out, m, n, k, TILE_M: tl.constexpr, TILE_N: tl.constexpr
):
    row, column = tl.swizzle2d(
        tl.program_id(0) // tl.cdiv(n, TILE_N),
        tl.program_id(0) % tl.cdiv(n, TILE_N),
        tl.cdiv(m, TILE_M),
        tl.cdiv(n, TILE_N),
        8,
    )
    i, j, blocks = row * TILE_M, column * TILE_N, tl.cdiv(k, 128)
    a_scales += (i + tl.arange(0, TILE_M)) % m
    b_scales += j // 128 * blocks
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for block in range(blocks):
        scales = tl.load(a_scales + block * m) * tl.load(b_scales + block)
        product = tl.dot(a.load([i, block * 128]), b.load([j, block * 128]).T)
        total += product * scales[:, None]
    out.store([i, j], total.to(out.dtype))


def call(configuration: tuple[int, int, int, int], *arrays: Any) -> TritonCall:
    a, a_scales, b, b_scales, out = arrays
    rows, columns, warps, stages = configuration
    (m, k), n = a.shape, b.shape[0]
    x, w = Descriptor(a, (rows, 128)), Descriptor(b, (columns, 128))
    return TritonCall(
        scaled_matmul,
        (triton.cdiv(m, rows) * triton.cdiv(n, columns),),
        [x, a_scales, w, b_scales, Descriptor(out, (rows, columns)), m, n, k],
        {"TILE_M": rows, "TILE_N": columns, "num_warps": warps, "num_stages": stages},
    )
