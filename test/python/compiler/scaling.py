"""Block-scaled matrices, their forms in memory, and programs that multiply them."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
from kernels import aligned, wide

E2M1, E4M3, E5M2, E8M0 = "f4E2M1FN", "f8E4M3FN", "f8E5M2", "f8E8M0FNU"
DTYPES = {
    E2M1: ml_dtypes.float4_e2m1fn,
    E4M3: ml_dtypes.float8_e4m3fn,
    E5M2: ml_dtypes.float8_e5m2,
    E8M0: ml_dtypes.float8_e8m0fnu,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
}
# Every e2m1, which the other types hold too.
VALUES = np.arange(16, dtype=np.uint8).view(DTYPES[E2M1]).astype(np.float64)


def pack(values):
    nibbles = values.astype(DTYPES[E2M1]).view(np.uint8)
    return aligned((nibbles[:, ::2] | nibbles[:, 1::2] << 4).view(np.int8), np.int8)


def interleave(scales):
    """Blocks of 128 rows by 4 scales, filled up with zero bits."""
    rows, count = scales.shape
    blocks = np.zeros((-(-rows // 128), -(-count // 4), 512), np.uint8)
    r, s = np.indices(scales.shape)
    blocks[r // 128, s // 4, 16 * (r % 32) + 4 * (r % 128 // 32) + s % 4] = scales.view(np.uint8)
    return aligned(blocks.reshape(*blocks.shape[:2], 2, 256), np.uint8).view(scales.dtype)


def tensor(*parts):
    return f"tensor<{'x'.join(map(str, parts))}>"


@dataclass(frozen=True)
class Format:
    """How an operand lies in memory, with K last unless it is `across`."""

    element: str
    scale: str | None = E8M0
    block: int = 32
    interleaved: bool = False
    across: bool = False

    def draw(self, rng, rows, depth):
        """Elements and scales whose products sum exactly in f32, in any order."""
        choices = [0.5, 1, 2] if self.scale == E8M0 else [0.5, 0.75, 1, -1.5]
        scales = rng.choice(choices, (rows, -(-depth // self.block)))
        return rng.choice(VALUES, (rows, depth)), scales

    def value(self, elements, scales):
        if not self.scale:
            return elements
        return elements * np.repeat(abs(wide(scales)), self.block, 1)[:, : elements.shape[1]]

    def store(self, elements, scales):
        """The operand's arguments."""
        elements = elements.T if self.across else elements
        data = pack(elements) if self.element == E2M1 else aligned(elements, DTYPES[self.element])
        if not self.scale:
            return [data]
        scales = aligned(scales, DTYPES[self.scale])
        return [data, interleave(scales) if self.interleaved else scales]

    @property
    def memory(self):
        return f"memref<?x?x{'i8' if self.element == E2M1 else self.element}>"

    @property
    def scale_memory(self):
        return f"memref<?x?x{'2x256x' * self.interleaved}{self.scale}>"

    def parameters(self, x):
        return f"%{x}: {self.memory}" + f", %{x}s: {self.scale_memory}" * bool(self.scale)

    def load(self, x, row, rows, depth):
        """Text that defines %{x}_tile and %{x}_scales, which have K last, for step %p."""
        at, shape = [f"%{row}", "%p"], [rows, depth]
        if self.across:
            at, shape = at[::-1], shape[::-1]
        name, stored = f"%{x}_{'across' if self.across else 'tile'}", tensor(*shape, self.element)
        if self.element == E2M1:
            packed = tensor(shape[0], shape[1] // 2, "i8")
            text = f"""%{x}_half = arith.divui {at[1]}, %c2 : index
              %{x}_bytes = tile.load %{x}[{at[0]}, %{x}_half] : {self.memory} -> {packed}
              {name} = tile.bitcast %{x}_bytes : {packed} -> {stored}\n"""
        else:
            text = f"{name} = tile.load %{x}[{at[0]}, {at[1]}] : {self.memory} -> {stored}\n"
        if self.across:
            flipped = tensor(rows, depth, self.element)
            text += f"%{x}_tile = tile.transpose {name} [1, 0] : {stored} -> {flipped}\n"
        return text + (self._load_scales(x, row, rows, depth // self.block) if self.scale else "")

    def _load_scales(self, x, row, rows, count):
        result = tensor(rows, count, self.scale)
        text = f"""%{x}_unit = arith.constant {self.block * (4 if self.interleaved else 1)} : index
          %{x}_at = arith.divui %p, %{x}_unit : index\n"""
        if not self.interleaved:
            source = f"%{x}s[%{row}, %{x}_at] : {self.scale_memory}"
            return text + f"%{x}_scales = tile.load {source} -> {result}\n"
        down, along = rows // 128, count // 4
        blocks = tensor(down, along, 2, 256, self.scale)
        digits = tensor(down, along, 32, 4, 4, self.scale)
        ordered = tensor(down, 4, 32, along, 4, self.scale)
        return f"""{text}%{x}_down = arith.divui %{row}, %c128 : index
          %{x}_blocks = tile.load %{x}s[%{x}_down, %{x}_at, %c0, %c0]
              : {self.scale_memory} -> {blocks}
          %{x}_digits = tile.reshape %{x}_blocks : {blocks} -> {digits}
          %{x}_ordered = tile.transpose %{x}_digits [0, 3, 2, 1, 4] : {digits} -> {ordered}
          %{x}_scales = tile.reshape %{x}_ordered : {ordered} -> {result}\n"""


def scaled_gemm(tile, a, b):
    """C = A B^T over the first `%k` columns."""
    m, n, k = tile
    acc = tensor(m, n, "f32")
    left, left_type = "%a_tile", tensor(m, k, a.element)
    right, right_type = "%y", tensor(k, n, b.element)
    flips = f"%y = tile.transpose %b_tile [1, 0] : {tensor(n, k, b.element)} -> {right_type}"
    if a.scale:
        left += " scales %a_scales"
        left_type += f" scales {tensor(m, k // a.block, a.scale)}"
    if b.scale:
        flipped = tensor(k // b.block, n, b.scale)
        flips += f"""
          %sy = tile.transpose %b_scales [1, 0] : {tensor(n, k // b.block, b.scale)} -> {flipped}"""
        right += " scales %sy"
        right_type += f" scales {flipped}"
    return f"""
func.func @gemm({a.parameters("a")}, {b.parameters("b")}, %c: memref<?x?xf32>, %k: index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c128 = arith.constant 128 : index
  %step = arith.constant {k} : index
  %m = memref.dim %c, %c0 : memref<?x?xf32>
  %n = memref.dim %c, %c1 : memref<?x?xf32>
  scf.forall (%i, %j) = (0, 0) to (%m, %n) step ({m}, {n}) {{
    %zero = arith.constant dense<0.0> : {acc}
    %sum = scf.for %p = %c0 to %k step %step iter_args(%acc = %zero) -> {acc} {{
      {a.load("a", "i", m, k)}
      {b.load("b", "j", n, k)}
      {flips}
      %next = tile.mma {left}, {right}, %acc : {left_type}, {right_type} -> {acc}
      scf.yield %next : {acc}
    }}
    tile.store %sum, %c[%i, %j] : {acc} -> memref<?x?xf32>
  }}
  return
}}"""
