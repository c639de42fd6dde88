"""`ops.paged_attention` and `ops.latent_attention`, beside Triton's decode kernels."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..attention import VarlenAttention
from ..kernel import Case, Launch, Peer, Shape, timed
from ..operands import BF16, I32, POISON, Operand, spread
from ..targets import Target
from ..triton_call import TritonCall
from .base import Op

_MOST_CHECKED = 8


@dataclass(frozen=True)
class Decode(Op):
    """Shapes are (batch, mean length). Lengths are from half to 1.5 times the mean."""

    unit = "GB/s"
    # The names of the caches. The last has the values.
    caches: ClassVar[tuple[str, ...]]
    key_heads: ClassVar[int]
    size: ClassVar[int]
    value_size: ClassVar[int]

    heads: int
    page: int

    @property
    def name(self) -> str:
        return f"ops.{self.op}-{self.heads}-heads-page-{self.page}"

    @property
    def scale(self) -> float:
        return float(np.float32(self.size**-0.5))

    @property
    @abstractmethod
    def token_shape(self) -> Shape: ...

    @staticmethod
    def lengths(shape: Shape) -> list[int]:
        return VarlenAttention.lengths((shape[0], 1, shape[1]))

    def work(self, shape: Shape) -> int:
        """The bytes of the tokens, each once."""
        return sum(self.lengths(shape)) * len(self.caches) * self.key_heads * self.size * BF16.size

    def cases(self) -> Sequence[Case]:
        return [
            Case((3, 210), sm_limit=5),
            Case((1, 1)),
            Case((301, 333), hardware_only=True),
        ]

    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        """Pages are in random order. What is beyond a length is NaN, or names no page."""
        lengths = np.array(self.lengths(shape))
        counts = -(-lengths // self.page)
        table = np.full((len(lengths), counts.max() + 1), 1 << 30)
        table[np.arange(table.shape[1]) < counts[:, None]] = rng.permutation(counts.sum())
        q = Operand.random("q", BF16, (len(lengths), self.heads, self.size), rng)
        extents = (int(counts.sum()), self.page, *self.token_shape)
        caches = [Operand.random(name, BF16, extents, rng) for name in self.caches]
        for cache in caches:
            data = cache.view(cache.memory).view(np.uint8)
            for own, length, count in zip(table, lengths, counts, strict=True):
                data[own[count - 1], length - (count - 1) * self.page :] = POISON

        checked = spread(len(lengths), max(len(lengths) // _MOST_CHECKED, 1), rng)
        o, slack = np.empty((2, len(checked), self.heads, self.value_size))
        for row, b in enumerate(checked):
            page, place = np.divmod(np.arange(lengths[b]), self.page)
            tokens = [
                cache.part((table[b, page], place)).reshape(-1, self.key_heads, self.size)
                for cache in caches
            ]
            keys, values = tokens[0], tokens[-1][..., : self.value_size].swapaxes(0, 1)
            queries = q.part(b).reshape(self.key_heads, -1, self.size)
            weights = np.exp(self.scale * queries @ keys.transpose(1, 2, 0))
            weights /= weights.sum(-1, keepdims=True)
            o[row] = (weights @ values).reshape(self.heads, -1)
            # Each weight is rounded to bf16, and then each part, all independently.
            deviation = np.sqrt(weights**2 @ values**2).reshape(self.heads, -1)
            slack[row] = BF16.roundoff * (4 * deviation + np.abs(o[row]))
        return [
            *(q, *caches),
            Operand.given("table", I32, table),
            Operand.given("lengths", I32, lengths),
            Operand.output("o", BF16, o, slack, (len(lengths), *o.shape[1:]), checked),
        ]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return () if emulated else self.triton_peers()

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        from .triton_decode import calls

        q, *caches, table, lengths, o = arrays
        return calls(configuration, q, caches[0], caches[-1], table, lengths, o, self.scale)


class PagedAttention(Decode):
    """The key heads of Llama 3."""

    op = "paged_attention"
    caches, key_heads, size, value_size = ("k", "v"), 8, 128, 128

    @property
    def token_shape(self) -> Shape:
        return self.key_heads, self.size

    def peers(self, emulated: bool) -> Sequence[Peer]:
        dense = Peer("PyTorch", "scaled_dot_product_attention, on a dense copy", self._torch)
        return () if emulated else [dense, *self.triton_peers()]

    def triton_configurations(self) -> Sequence[Any]:
        """Heads, tokens, warps, stages, and programs for each SM."""
        return (16, 64, 4, 3, 4), (16, 128, 4, 3, 2), (16, 64, 4, 4, 16), (16, 32, 4, 3, 8)

    def _torch(self, q: Any, k: Any, v: Any, table: Any, lengths: Any, _: Any) -> Launch:
        """For one sequence only. The copy is not timed."""
        from torch.nn.functional import scaled_dot_product_attention as attend

        length = int(lengths.item())
        pages = table[0, : -(-length // self.page)].long()
        keys, values = (x[pages].flatten(0, 1)[None, :length].transpose(1, 2) for x in (k, v))
        # The heads of a group as queries, so that each key is read once.
        queries = q.view(1, self.key_heads, -1, self.size)
        return lambda: {"o": attend(queries, keys, values, scale=self.scale).reshape(q.shape)}


class LatentAttention(Decode):
    """The sizes of DeepSeek-V3."""

    op = "latent_attention"
    caches, key_heads, size, value_size = ("cache",), 1, 576, 512

    @property
    def token_shape(self) -> Shape:
        return (self.size,)

    def triton_configurations(self) -> Sequence[Any]:
        narrow = (16, 32, 4, 3, 2), (16, 64, 8, 2, 1), (16, 64, 4, 3, 4)
        return narrow if self.heads < 64 else ((64, 64, 8, 2, 1), (64, 32, 8, 3, 4), *narrow)


_PAGED = [PagedAttention(32, page) for page in (16, 256)]
_BATCHES = (8, 8192), (64, 4096), (256, 1024)

TARGETS = [
    Target(
        "ops.paged_attention, one sequence",
        [timed(op, (1, length)) for op in _PAGED for length in (4096, 32768)],
        peers=("Triton", "PyTorch"),
    ),
    Target(
        "ops.paged_attention",
        [timed(op, shape, without=("PyTorch",)) for op in _PAGED for shape in _BATCHES],
        peers=("Triton",),
    ),
    Target(
        "ops.latent_attention",
        [
            timed(LatentAttention(heads, 64), shape)
            for heads in (16, 128)
            for shape in ((1, 32768), (16, 8192), (128, 4096))
        ],
        peers=("Triton",),
    ),
]
