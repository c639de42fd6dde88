"""C = A B, in the shape of docs/examples/gemm.mlir, for any type, tile and operand order."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .kernel import BLACKWELL, EXAMPLES, Case, Kernel, Launch, Peer, Shape
from .operands import BF16, Element, Operand, spread
from .triton_call import TritonCall

# Above this many operations, only a sample of the result is compared.
MAX_EXACT_WORK = 150e9


def _llama_weights(hidden: int, feed_forward: int) -> list[tuple[int, int]]:
    """(N, K) of q, k and v as one, the output, gate or up, and down."""
    key_width = 8 * 128
    qkv = hidden + 2 * key_width
    return [(qkv, hidden), (hidden, hidden), (feed_forward, hidden), (hidden, feed_forward)]


LLAMA3_8B_WEIGHTS = _llama_weights(4096, 14336)
LLAMA3_70B_WEIGHTS = _llama_weights(8192, 28672)

_SOURCE = """\
func.func @gemm(%a: {memref}, %b: {memref}, %c: {memref}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %step = arith.constant {k} : index
  %m = memref.dim %c, %c0 : {memref}
  %n = memref.dim %c, %c1 : {memref}
  %k = memref.dim %a, {k_axis} : {memref}
  scf.forall (%i, %j) = (0, 0) to (%m, %n) step ({m}, {n}) {{
    %zero = arith.constant dense<0.0> : {sum}
    %sum = scf.for %p = %c0 to %k step %step iter_args(%acc = %zero) -> {sum} {{
      {load_a}
      {load_b}
      %next = tile.mma %x, %y, %acc : tensor<{m}x{k}x{type}>, tensor<{k}x{n}x{type}> -> {sum}
      scf.yield %next : {sum}
    }}
    %out = arith.truncf %sum : {sum} to tensor<{m}x{n}x{type}>
    tile.store %out, %c[%i, %j] : tensor<{m}x{n}x{type}> -> {memref}
  }}
  return
}}
"""


@dataclass(frozen=True)
class TritonConfiguration:
    tile: tuple[int, int, int]
    stages: int
    warps: int
    # Fuses the tile loop with the K loop, which hides a tile's first loads under an epilogue.
    flatten: bool = False
    # Stores a tile in two halves, which leaves shared memory for one more stage.
    halves: bool = False

    def __str__(self) -> str:
        text = f"{'x'.join(map(str, self.tile))}, {self.stages} stages, {self.warps} warps"
        return text + ", flattened" * self.flatten + ", stored in halves" * self.halves


TRITON_CONFIGURATIONS = (
    TritonConfiguration((128, 256, 64), stages=3, warps=8, flatten=True),
    TritonConfiguration((128, 256, 64), stages=4, warps=8, flatten=True, halves=True),
    TritonConfiguration((128, 128, 64), stages=5, warps=4, flatten=True),
    TritonConfiguration((64, 64, 128), stages=4, warps=4),
)


@dataclass(frozen=True)
class Gemm(Kernel):
    """Shapes and tiles are (M, N, K). `order` has a letter per operand: t if stored transposed."""

    element: Element = BF16
    tile: tuple[int, int, int] = (128, 256, 64)
    order: str = "nn"
    # A file in docs/examples that is this kernel. Without one, the source is generated.
    example: str | None = None

    @property
    def name(self) -> str:
        tile = "x".join(map(str, self.tile))
        return self.example or f"gemm-{self.element.mlir}-{tile}-{self.order}"

    @property
    def result(self) -> Element:
        return self.element

    @property
    def transposed(self) -> tuple[bool, bool]:
        return self.order[0] == "t", self.order[1] == "t"

    def source(self, target: str) -> str:
        if self.example:
            return (EXAMPLES / self.example).read_text()
        m, n, k = self.tile
        element = self.element.mlir
        memref = f"memref<?x?x{element}>"

        def load(to: str, array: str, at: tuple[str, str], rows: int, cols: int, flip: bool) -> str:
            tile, stored = f"tensor<{rows}x{cols}x{element}>", f"tensor<{cols}x{rows}x{element}>"
            if not flip:
                return f"{to} = tile.load {array}[{at[0]}, {at[1]}] : {memref} -> {tile}"
            return (
                f"{to}t = tile.load {array}[{at[1]}, {at[0]}] : {memref} -> {stored}\n"
                f"      {to} = tile.transpose {to}t [1, 0] : {stored} -> {tile}"
            )

        flip_a, flip_b = self.transposed
        return _SOURCE.format(
            m=m,
            n=n,
            k=k,
            type=element,
            memref=memref,
            sum=f"tensor<{m}x{n}xf32>",
            k_axis="%c0" if flip_a else "%c1",
            load_a=load("%x", "%a", ("%i", "%p"), m, k, flip_a),
            load_b=load("%y", "%b", ("%p", "%j"), k, n, flip_b),
        )

    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        m, n, k = shape
        flip_a, flip_b = self.transposed
        a = Operand.random("a", self.element, (k, m) if flip_a else (m, k), rng)
        b = Operand.random("b", self.element, (n, k) if flip_b else (k, n), rng)
        step = 1 if self.work(shape) <= MAX_EXACT_WORK else 32
        rows, columns = spread(m, step, rng), spread(n, step, rng)
        x = a.part(np.s_[:, rows]).T if flip_a else a.part(rows)
        y = b.part(columns).T if flip_b else b.part(np.s_[:, columns])
        sample = ... if step == 1 else np.ix_(rows, columns)
        return [a, b, Operand.output("c", self.result, x @ y, self.slack(k), (m, n), sample)]

    def slack(self, k: int) -> float:
        # Tensor cores truncate, so errors add up with one sign: allow an f32 ulp per product, of a
        # sum of typical size sqrt(k). The constant covers short sums, in which one term dominates.
        return (k + 64) * math.sqrt(k) * 2.0**-23

    def work(self, shape: Shape) -> int:
        m, n, k = shape
        return 2 * m * n * k

    def aligned(self, m: int, n: int, k: int) -> Shape:
        """Rounds up those extents that are a row's length, to 16 bytes."""
        flip_a, flip_b = self.transposed
        is_row = (flip_a, True, not flip_a or flip_b)
        unit = 16 // self.element.size
        return tuple(e + -e % unit if row else e for e, row in zip((m, n, k), is_row, strict=True))

    def cases(self) -> Sequence[Case]:
        m, n, k = self.tile
        return [
            Case(self.aligned(m, n, 0)),
            Case(self.aligned(1, 1, 1)),
            Case(self.aligned(m, n, k)),
            # Many times round the ring.
            Case(self.aligned(m - 11, n - 11, 40 * k + 3)),
            # The ring's position carries from tile to tile.
            Case(self.aligned(2 * m + 5, n + 21, 2 * k + 9), sm_limit=2),
            # Unaligned rows take the general variant.
            Case((m + 5, n + 3, 5 * k + 1), sm_limit=2),
            # Several tiles for every SM, all contending for memory.
            Case(self.aligned(3001, 3001, 601), hardware_only=True),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return () if emulated else [Peer("cuBLAS", "torch.mm", self._cublas), *self.triton_peers()]

    def triton_configurations(self) -> Sequence[TritonConfiguration]:
        return TRITON_CONFIGURATIONS

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        from . import triton_gemm

        return [triton_gemm.call(self, configuration, target, *arrays)]

    def static_triton_configuration(self, target: str) -> TritonConfiguration | None:
        if not self.triton_configurations() or any(e.bit_count() > 1 for e in self.tile):
            return None
        # Flattened, the epilogue counts as part of the main loop, unless other warps run it.
        flatten = target == BLACKWELL and self.tile[0] >= 128
        warps = 8 if self.tile[0] * self.tile[1] > 128 * 128 else 4
        return TritonConfiguration(self.tile, 3, warps, flatten)

    def _cublas(self, a: Any, b: Any, c: Any) -> Launch:
        import torch

        flip_a, flip_b = self.transposed
        return functools.partial(torch.mm, a.T if flip_a else a, b.T if flip_b else b, out=c)
