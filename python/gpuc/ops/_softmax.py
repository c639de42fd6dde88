"""A softmax over scores that arrive a tile at a time.

The operations have the order and the flags under which the compiler makes each weight one FMA and
one `exp2`, and keeps the sums in each thread until the loop ends. See docs/rewrites.md.
"""

from __future__ import annotations

from typing import NamedTuple

import gpuc.language as gl


def logits(dots: gl.Tile, scale: float, cap: float | None = None) -> gl.Tile:
    """`scale * dots`, or with a soft cap `cap * tanh(scale * dots / cap)`."""
    with gl.fastmath("reassoc", "afn"):
        return dots * scale if cap is None else gl.tanh(dots * (scale / cap)) * cap


class OnlineSoftmax(NamedTuple):
    """For each softmax, the largest score so far and the sum of `exp(score - top)`.

        softmax, acc = OnlineSoftmax.start(128), gl.zeros((128, size))
        for ...:
            softmax, weights, decay = softmax.absorb(gl.where(visible, scores, -inf))
            acc = acc * decay + weights.astype(values.dtype) @ values
        out, lse = softmax.normalise(acc), softmax.lse()

    `axis` is the one along which the scores of one softmax lie.
    """

    top: gl.Tile
    total: gl.Tile

    @staticmethod
    def start(count: int) -> OnlineSoftmax:
        # A finite maximum, so that scores which are all -inf give no NaN.
        return OnlineSoftmax(gl.full(count, gl.float32.min), gl.zeros(count))

    def absorb(self, scores: gl.Tile, axis: int = 1) -> tuple[OnlineSoftmax, gl.Tile, gl.Tile]:
        """The next state, the weights of `scores`, and the factor for sums of earlier weights."""
        top = gl.maximum(self.top, scores.max(axis))
        with gl.fastmath("afn"):
            decay = gl.exp(self.top - top)
        with gl.fastmath("reassoc", "afn"):
            total = self.total * decay
            weights = gl.exp(scores - _along(top, axis))
            total += weights.sum(axis)
        return OnlineSoftmax(top, total), weights, _along(decay, axis)

    def normalise(self, acc: gl.Tile, axis: int = 1) -> gl.Tile:
        """A weighted sum as a weighted mean, which is zero where every score was -inf."""
        divisor = gl.where(self.total == 0, 1, self.total)
        with gl.fastmath("arcp", "afn"):
            return acc / _along(divisor, axis)

    def lse(self) -> gl.Tile:
        """The log of the sum of `exp(score)`, which is -inf where every score was."""
        with gl.fastmath("afn"):
            logs = gl.log(self.total)
        return self.top + logs


class BoundedSoftmax(OnlineSoftmax):
    """One that needs no maximum, since no score is further than `LIMIT` from 0.

    Its weights lie within 2^-87 and 2^87, so they may be rounded to bfloat16 but not to float16.
    """

    LIMIT = 60.0

    @staticmethod
    def start(count: int) -> OnlineSoftmax:
        return BoundedSoftmax(gl.zeros(count), gl.zeros(count))

    def absorb(self, scores: gl.Tile, axis: int = 1) -> tuple[OnlineSoftmax, gl.Tile, gl.Tile]:
        with gl.fastmath("reassoc", "afn"):
            weights = gl.exp(scores)
            return BoundedSoftmax(self.top, self.total + weights.sum(axis)), weights, gl.float32(1)


def _along(each: gl.Tile, axis: int) -> gl.Tile:
    return each[:, None] if axis else each[None, :]
