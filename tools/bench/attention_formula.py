"""One head of attention in float64, and how far a kernel on 16-bit floats may be from that."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .operands import BF16, Values

# For sums in f32 and approximate exponentials.
ABSOLUTE_SLACK = 5e-5
# The hardware's tanh has a relative error of 2^-11, and scores of normal data stay below 5.
_TANH_SLACK = 5 * 2.0**-11


@dataclass(frozen=True)
class Formula:
    scale: float
    causal: bool = False
    window: int | None = None
    cap: float | None = None
    # Of the type to which weights are rounded.
    roundoff: float = BF16.roundoff

    @property
    def lse_slack(self) -> float:
        return ABSOLUTE_SLACK + (_TANH_SLACK if self.cap else 0)

    def forward(
        self, q: Values, k: Values, v: Values, positions: NDArray[np.intp] | None = None
    ) -> tuple[Values, Values, Values]:
        """The output, its slack and the lse. By default the last query stands at the last key."""
        weights, lse = self._softmax(self._scores(q, k), positions)
        return *self._product(weights, v), lse

    def backward(self, q: Values, k: Values, v: Values, o: Values, do: Values) -> list[Values]:
        """Each of dq, dk and dv, followed by its slack."""
        scores = self._scores(q, k)
        slopes = 1 - (scores / self.cap) ** 2 if self.cap else 1
        p, _ = self._softmax(scores, None)
        ds = self.scale * slopes * p * (do @ v.T - (do * o).sum(1, keepdims=True))
        return [*self._product(ds, k), *self._product(ds.T, q), *self._product(p.T, do)]

    def count_scores(self, length: int) -> int:
        """The visible ones. As is the custom, half of the diagonal counts as causal."""
        hidden = max(length - (self.window or length), 0) ** 2
        return (length**2 - hidden) // (2 if self.causal else 1)

    def _scores(self, q: Values, k: Values) -> Values:
        scores = self.scale * q @ k.T
        return self.cap * np.tanh(scores / self.cap) if self.cap else scores

    def _softmax(self, scores: Values, positions: NDArray[np.intp] | None) -> tuple[Values, Values]:
        """The weights, in the place of the scores, and the lse."""
        m, n = scores.shape
        own, keys = (np.arange(n - m, n) if positions is None else positions)[:, None], np.arange(n)
        if self.causal:
            scores[keys > own] = -np.inf
        if self.window:
            scores[(keys <= own - self.window) | (keys >= own + self.window)] = -np.inf
        # Scores of normal data are small, so nothing overflows.
        weights = np.exp(scores, out=scores)
        sums = weights.sum(1)
        weights /= np.where(sums == 0, 1, sums)[:, None]
        with np.errstate(divide="ignore"):
            return weights, np.log(sums)

    def _product(self, weights: Values, values: Values) -> tuple[Values, Values]:
        """`weights @ values`, and how far off it may be if each weight is first rounded."""
        # The roundings are independent, so this is seven standard deviations or more. The sum of
        # the terms' sizes would be a bound as large as the result itself once there are thousands.
        error = 4 * self.roundoff + (_TANH_SLACK if self.cap else 0)
        return weights @ values, error * np.sqrt(weights**2 @ values**2) + ABSOLUTE_SLACK
