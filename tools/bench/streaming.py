"""The examples that memory bounds, which are rated by the bytes that they must move."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from .kernel import EXAMPLES, Case, Kernel, Launch, Peer, Shape
from .operands import BF16, F32, I32, Operand
from .triton_call import TritonCall

Rng = np.random.Generator


class Streaming(Kernel):
    """A file of docs/examples. Shapes are (rows, columns), unless a kernel says otherwise."""

    unit = "TB/s"
    example: ClassVar[str]
    # For each element of the shape, counting each array of that size once.
    bytes_per_element: ClassVar[int]
    timed_shape: ClassVar[Shape] = (16384, 4096)
    small_shapes: ClassVar[Sequence[Shape]] = ((1, 8), (9, 301), (3, 8200))
    has_triton_peer: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return f"{self.example}.mlir"

    def source(self, target: str) -> str:
        return (EXAMPLES / self.name).read_text()

    def work(self, shape: Shape) -> int:
        return self.bytes_per_element * int(np.prod(shape))

    def cases(self) -> Sequence[Case]:
        return [*map(Case, self.small_shapes)]

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return () if emulated else [Peer("copy", "Tensor.copy_", self._copy), *self.triton_peers()]

    def triton_configurations(self) -> Sequence[str]:
        return [f"{warps} warps" for warps in (4, 8, 16) if self.has_triton_peer]

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        from . import triton_streaming

        return [triton_streaming.call(self.example, int(configuration.split()[0]), *arrays)]

    def sample_arrays(self) -> list[Any]:
        """A row is Triton's block, so it has the length at which it is timed."""
        shape = (2, *self.timed_shape[1:])
        operands = self.operands(shape, np.random.default_rng(0))
        return [operand.view(operand.memory) for operand in operands]

    def _copy(self, first: Any, *others: Any) -> Launch:
        """Reads and writes as many bytes in all as the kernel must. It has no result."""
        import torch

        words = self.work(tuple(first.shape)) // 8
        source, target = (torch.ones(words, dtype=torch.int32, device=first.device) for _ in "st")

        def launch() -> dict[str, Any]:
            target.copy_(source)
            return {}

        return launch


class VectorAdd(Streaming):
    example, bytes_per_element = "vector_add", 12
    timed_shape, small_shapes = (1 << 26,), ((1,), (5001,))

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        a, b = (Operand.random(name, F32, shape, rng) for name in "ab")
        return [a, b, Operand.output("c", F32, a.values() + b.values(), 0)]


class Transpose(Streaming):
    example, bytes_per_element = "transpose", 8

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        x = Operand.random("x", F32, shape, rng)
        return [x, Operand.output("y", F32, x.values().T, 0)]


class Cumsum(Streaming):
    example, bytes_per_element = "cumsum", 8

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        x = Operand.random("x", F32, shape, rng)
        # A few dozen roundings, of partial sums that reach several times sqrt(n).
        slack = 128 * shape[1] ** 0.5 * F32.roundoff
        return [x, Operand.output("y", F32, x.values().cumsum(1), slack)]


class Softmax(Streaming):
    example, bytes_per_element = "softmax", 8

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        x = Operand.random("x", F32, shape, rng)
        weights = np.exp(x.values())
        weights /= weights.sum(1, keepdims=True)
        return [x, Operand.output("y", F32, weights, 1e-5 * weights.max())]


def _scales(x: Operand) -> Any:
    return (np.mean(x.values() ** 2, 1) + 1e-6) ** -0.5


class RmsNorm(Streaming):
    example, bytes_per_element = "rmsnorm", 4

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        x, w = Operand.random("x", BF16, shape, rng), Operand.random("w", BF16, shape[1:], rng)
        scales = _scales(x)
        y = Operand.output("y", BF16, x.values() * scales[:, None] * w.values(), 1e-5)
        return [x, w, y, Operand.output("scales", F32, scales, 1e-5)]


class RmsNormBackward(Streaming):
    example, bytes_per_element, has_triton_peer = "rmsnorm_backward", 6, False

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        x, dy = (Operand.random(name, BF16, shape, rng) for name in ("x", "dy"))
        w = Operand.random("w", BF16, shape[1:], rng)
        scales = Operand.given("scales", F32, _scales(x))
        scale = scales.values()[:, None]
        u, g = x.values() * scale, dy.values() * w.values()
        dx = Operand.output("dx", BF16, (g - u * np.mean(g * u, 1, keepdims=True)) * scale, 1e-5)
        # One rounding for every 8 rows, of a sum of typical size sqrt(m).
        slack = (shape[0] / 8 + 64) * shape[0] ** 0.5 * F32.roundoff
        return [x, w, scales, dy, dx, Operand.output("dw", F32, (dy.values() * u).sum(0), slack)]


class CrossEntropy(Streaming):
    example, bytes_per_element, timed_shape = "cross_entropy", 2, (2048, 32000)

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        logits, labels = (
            Operand.random("logits", BF16, shape, rng),
            rng.integers(shape[1], size=shape[0]),
        )
        x = logits.values()
        losses = np.log(np.exp(x).sum(1)) - x[np.arange(shape[0]), labels]
        return [
            logits,
            Operand.given("labels", I32, labels),
            Operand.output("losses", F32, losses, 1e-5),
        ]


class Rotary(Streaming):
    """Shapes are (tokens, heads, head size)."""

    example, bytes_per_element = "rotary", 4
    timed_shape, small_shapes = (16384, 32, 128), ((1, 1, 2), (3, 20, 150))

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        x, positions = Operand.random("x", BF16, shape, rng), rng.integers(2048, size=shape[0])
        angles = rng.uniform(0, 2 * np.pi, (2048, shape[2] // 2))
        turned = x.values().view(np.complex128) * np.exp(1j * angles)[positions, None]
        return [
            x,
            Operand.given("positions", I32, positions),
            Operand.given("cosines", F32, np.cos(angles)),
            Operand.given("sines", F32, np.sin(angles)),
            Operand.output("y", BF16, turned.view(np.float64), 1e-5),
        ]


class TopK(Streaming):
    example, bytes_per_element, has_triton_peer = "top_k", 4, False
    timed_shape = (65536, 256)

    def operands(self, shape: Shape, rng: Rng) -> list[Operand]:
        x = Operand.random("x", F32, shape, rng)
        columns = np.argsort(-x.values(), axis=1, kind="stable")[:, :8]
        values = Operand.output("values", F32, np.take_along_axis(x.values(), columns, 1), 0)
        return [x, values, Operand.output("columns", I32, columns.astype(np.float64), 0)]


KERNELS = [
    VectorAdd(),
    Transpose(),
    Cumsum(),
    Softmax(),
    RmsNorm(),
    RmsNormBackward(),
    CrossEntropy(),
    Rotary(),
    TopK(),
]
