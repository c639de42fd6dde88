"""The Triton peer: a persistent GEMM with TMA loads and stores, in an L2-friendly tile order."""

import functools
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.tools.tensor_descriptor import TensorDescriptor

from .gemm import Gemm, TritonConfiguration
from .kernel import BLACKWELL, CAPABILITIES, HOPPER, Launch, is_on_blackwell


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


def _blocks(gemm: Gemm, configuration: TritonConfiguration) -> list[list[int]]:
    m, n, k = configuration.tile
    flip_a, flip_b = gemm.transposed
    stored = [m, n // 2 if configuration.halves else n]
    return [[k, m] if flip_a else [m, k], [n, k] if flip_b else [k, n], stored]


def _constants(gemm: Gemm, configuration: TritonConfiguration, target: str) -> dict[str, int]:
    names = ("TILE_M", "TILE_N", "TILE_K", "FLIP_A", "FLIP_B", "FLATTEN", "HALVES")
    values = (*configuration.tile, *gemm.transposed, configuration.flatten, configuration.halves)
    # Triton specialises warps only for Blackwell, and only in a flattened loop.
    specialize = target == BLACKWELL and configuration.flatten
    return dict(zip(names, values, strict=True)) | {"SPECIALIZE": specialize}


def _options(configuration: TritonConfiguration) -> dict[str, int]:
    return {"num_stages": configuration.stages, "num_warps": configuration.warps}


def bind(gemm: Gemm, configuration: TritonConfiguration, sm_count: int, *tensors: Any) -> Launch:
    a, _, c = tensors
    (m, n), k = c.shape, a.shape[0 if gemm.transposed[0] else 1]
    tiles = triton.cdiv(m, configuration.tile[0]) * triton.cdiv(n, configuration.tile[1])
    descriptors = map(TensorDescriptor.from_tensor, tensors, _blocks(gemm, configuration))
    target = BLACKWELL if is_on_blackwell(c) else HOPPER
    keywords = _constants(gemm, configuration, target) | _options(configuration)
    return functools.partial(matmul[(min(tiles, sm_count),)], *descriptors, m, n, k, **keywords)


def compile_offline(gemm: Gemm, configuration: TritonConfiguration, target: str = HOPPER) -> Any:
    element = {"bf16": "bf16", "f16": "fp16"}[gemm.element.mlir]
    constants = _constants(gemm, configuration, target)
    signature = {
        name: f"tensordesc<{element}[{rows},{columns}]>"
        for name, (rows, columns) in zip("abc", _blocks(gemm, configuration), strict=True)
    }
    signature |= dict.fromkeys("mnk", "i32") | dict.fromkeys(constants, "constexpr")
    source = ASTSource(matmul, signature, constants)
    return triton.compile(
        source, target=GPUTarget("cuda", CAPABILITIES[target], 32), options=_options(configuration)
    )
