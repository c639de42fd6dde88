"""`ops.quantized_matmul`, beside `torch._weight_int4pack_mm` and a Triton kernel."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernel import Case, Launch, Peer, Shape, timed
from ..operands import BF16, F32, Element, Operand, spread
from ..targets import Target
from ..triton_call import TritonCall
from .base import Op

I16 = Element("i16", "int16", 0.0)
U8 = Element("i8", "uint8", 0.0, size=1)
GROUP_SIZE = 128
# Rows of x, rows of weights, warps and stages. The static figures are those of the first.
TRITON_CONFIGURATIONS = ((128, 128, 8, 4), (256, 128, 8, 3), (64, 128, 4, 4), (16, 64, 4, 4))
_MOST_CHECKED = 512


def unpack(packed: NDArray[np.int16], bits: int, rows: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Some rows of the levels, read as docs/library.md describes their format."""
    words = packed.reshape(len(packed), 8 * packed.shape[1], 8)[:, rows].transpose(1, 2, 0)
    strings = np.unpackbits(np.ascontiguousarray(words).view(np.uint8), -1, bitorder="little")
    count = len(packed) * 16 // bits
    levels = np.packbits(strings.reshape(len(rows), 8, count, bits), -1, bitorder="little")
    return levels[..., 0].transpose(0, 2, 1).reshape(len(rows), 8 * count)


@dataclass(frozen=True)
class QuantizedMatmul(Op):
    """Shapes are (m, n, k)."""

    op = "quantized_matmul"
    bits: int
    has_zeros: bool = False

    @property
    def name(self) -> str:
        return f"ops.quantized_matmul-{self.bits}" + "-zeros" * self.has_zeros

    def constants(self) -> Mapping[str, object]:
        return {"bits": self.bits}

    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        m, n, k = shape
        groups = -(-k // GROUP_SIZE)
        x = Operand.random("x", BF16, (m, k), rng)
        packed = Operand.random("packed", I16, (groups * self.bits, -(-n // 8), 64), rng)
        factors = rng.uniform(2, 4, (groups, n)) / 2**self.bits
        scales = Operand.given("scales", BF16, factors)
        points = np.full((groups, n), 2 ** (self.bits - 1))
        if self.has_zeros:
            points = rng.integers(2**self.bits, size=(groups, n))

        rows, columns = (spread(extent, max(extent // _MOST_CHECKED, 1), rng) for extent in (m, n))
        levels = unpack(packed.view(packed.memory), self.bits, columns)
        levels = levels.reshape(len(columns), groups, GROUP_SIZE)
        w = (levels - points.T[columns, :, None]) * scales.values().T[columns, :, None]
        w = BF16.decode(BF16.encode(w.astype(np.float32).ravel())).reshape(len(columns), -1)
        expected, slack = x.part(rows) @ w[:, :k].T, 4 * (k + 64) * math.sqrt(k) * F32.roundoff
        out = Operand.output("out", BF16, expected, slack, (m, n), np.ix_(rows, columns))
        return [x, packed, scales, out, *[Operand.given("zeros", U8, points)] * self.has_zeros]

    def work(self, shape: Shape) -> int:
        return 2 * math.prod(shape)

    def cases(self) -> Sequence[Case]:
        return [
            Case((5, 144, 1096)),
            Case((50, 272, 264), sm_limit=2),
            Case((1, 1, 1)),
            Case((1999, 4112, 1000), hardware_only=True),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        native = [Peer("PyTorch", "torch._weight_int4pack_mm", self._torch)] * (self.bits == 4)
        return () if emulated else [*native, *self.triton_peers()]

    def triton_configurations(self) -> Sequence[Any]:
        return TRITON_CONFIGURATIONS

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        from .triton_quantized_matmul import calls

        return calls(configuration, self.bits, *arrays)

    def _torch(self, x: Any, packed: Any, scales: Any, out: Any, zeros: Any = None) -> Launch:
        import torch

        levels = unpack(packed.cpu().numpy(), self.bits, np.arange(out.shape[1]))
        pairs = torch.from_numpy(levels[:, ::2] << 4 | levels[:, 1::2]).contiguous().to(x.device)
        weights = torch._convert_weight_to_int4pack(pairs, 8)
        # It computes (level - 8) * scale + offset.
        offsets = torch.zeros_like(scales) if zeros is None else (8 - zeros.int()) * scales
        both = torch.stack([scales, offsets], -1)
        return lambda: {"out": torch._weight_int4pack_mm(x, weights, GROUP_SIZE, both)}


TARGETS = [
    Target(
        "ops.quantized_matmul, 4 bits",
        [
            timed(QuantizedMatmul(4), (m, *weights))
            for weights in ((14336, 4096), (4096, 14336))
            for m in (1, 16, 128, 4096)
        ],
        peers=("Triton", "PyTorch"),
    ),
    Target(
        "ops.quantized_matmul, 3 bits",
        [timed(QuantizedMatmul(3, has_zeros=True), (m, 14336, 4096)) for m in (16, 4096)],
        peers=("Triton",),
    ),
]
