"""Divides a matrix product among the SMs, by tiles of its result and by parts of K.

The sums of the parts go to scratch memory, and a second launch adds them in their order. So a call
gives the same bits on every run.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import gpuc.language as gl
from gpuc.ops._chip import is_blackwell, sm_count

# Takes a sum, and the slices of M, N and K of one step. Returns the sum with that step's product.
Step = Callable[[gl.Tile, slice, slice, slice], gl.Tile]

# Estimates: what an SM draws from L2 in a cycle, and the cycles that one more launch takes.
_L2_BYTES = 58
_LAUNCH_CYCLES = 4000
# The elements of a narrower right operand that an SM widens in a cycle.
_UNPACKED = 34
# A shorter part of K would hardly fill its ring of loads.
_LEAST_PART = 512


class Tiling(NamedTuple):
    """The extents of one step along M, N and K, and whether K may be split."""

    rows: int
    columns: int
    depth: int
    splits: bool = False

    @property
    def is_paired(self) -> bool:
        """Whether two SMs share the MMAs of two tiles, one above the other.

        K is split where there are few rows, and the second tile would often be missing.
        """
        return is_blackwell() and not self.splits


def _overlap(first: int, second: int) -> int:
    """The cycles of two jobs that run side by side, but not perfectly."""
    return max(first, second) + min(first, second) // 4


class _Product(NamedTuple):
    """Run-time extents, and the bits of an element of each operand."""

    m: int
    n: int
    k: int
    a_bits: int
    b_bits: int

    def count_tiles(self, tiling: Tiling) -> int:
        together = 2 if tiling.is_paired else 1
        return gl.cdiv(self.m, together * tiling.rows) * together * gl.cdiv(self.n, tiling.columns)

    def count_parts(self, tiling: Tiling) -> int:
        """As many as give each SM at most one point."""
        return max(min(sm_count() // max(self.count_tiles(tiling), 1), self.k // _LEAST_PART), 1)

    def estimate(self, tiling: Tiling, parts: int) -> int:
        """Cycles, by the slowest of the tensor cores, unpacking, an SM's loads and memory."""
        m, n, k, a_bits, b_bits = self
        rows, columns = tiling.rows, tiling.columns
        products, memory_bytes = (4096, 4000) if is_blackwell() else (2048, 1900)
        tensor = rows * columns * tiling.depth * max(a_bits, b_bits) // (16 * products)
        loaded = columns // 2 if tiling.is_paired else columns
        loads = (min(m, rows) * a_bits + loaded * b_bits) * tiling.depth // (8 * _L2_BYTES)
        unpacking = columns * tiling.depth // _UNPACKED if b_bits < a_bits else 0
        step = _overlap(max(tensor, unpacking), loads)
        point = gl.cdiv(k, tiling.depth * parts) * step + rows * columns // 32
        busy = gl.cdiv(self.count_tiles(tiling) * parts, sm_count()) * point
        return _overlap(busy, (m * a_bits + n * b_bits) * k // (8 * memory_bytes))

    def choose(self, tilings: Sequence[Tiling]) -> tuple[int, int]:
        """The position of the fastest tiling, and its number of parts."""
        options = []
        for position, tiling in enumerate(tilings):
            options.append((self.estimate(tiling, 1), position, 1))
            if tiling.splits:
                parts = self.count_parts(tiling)
                adding = _LAUNCH_CYCLES + 8 * parts * self.m * self.n // (32 * sm_count())
                options.append((self.estimate(tiling, parts) + adding, position, parts))
        best = options[0]
        for option in options[1:]:
            best = option if option[0] < best[0] else best
        return best[1], best[2]


def multiply(
    out: gl.Array, k: int, step: Step, tilings: Sequence[Tiling], bits: tuple[int, int]
) -> None:
    """Sums `step` over K into `out` [M, N], in the one of `tilings` that suits the extents.

    `bits` are those of an element of the left and of the right operand, as they lie in memory.
    """
    assert out.dtype.kind == "float", "out must have a floating-point type"
    m, n = out.shape
    chosen, parts = _Product(m, n, k, *bits).choose(tilings)
    sums = gl.scratch((parts if parts > 1 else 0, m, n), gl.float32)

    for position, tiling in enumerate(tilings):
        if position != chosen:
            continue
        rows, columns, depth, splits = tiling
        # Hopper's pairs only share loads, and form only where the extents allow it.
        pairs = tiling.is_paired or rows < 128 or not is_blackwell()
        count = parts if splits else 1
        span = gl.cdiv(gl.cdiv(k, depth), count) * depth
        for part, i, j in gl.grid(count, range(0, m, rows), range(0, n, columns), pairs=pairs):
            down, across = slice(i, i + rows), slice(j, j + columns)
            acc = gl.zeros((rows, columns))
            for p in range(part * span, min(part * span + span, k), depth):
                acc = step(acc, down, across, slice(p, p + depth))
            if count > 1:
                sums[part, down, across] = acc
            else:
                out[down, across] = acc

    if parts > 1:
        for i, j in gl.grid(m, range(0, n, 512)):
            total = gl.zeros(512)
            # Eight loads are on their way together.
            for first in range(0, parts, 8):
                total += sum(sums[first + part, i, j : j + 512] for part in gl.static(range(8)))
            out[i, j : j + 512] = total
