"""Speed targets: each sums up some rows as ratios to another implementation."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .kernel import OURS, Row

# The work per second of each contender of a row; empty if the row was not timed.
Rates = Callable[[Row], Mapping[str, float]]


@dataclass(frozen=True)
class Target:
    name: str
    rows: Sequence[Row]
    # Each row is compared with the fastest of these peers, or else with gpuc in its baseline row.
    peers: Sequence[str] = ()
    baselines: Sequence[Row] = ()
    # The least that any ratio may be, and their geometric mean.
    worst: float = 1.0
    mean: float | None = None

    def _ratio(self, index: int, rates: Rates) -> float | None:
        own = rates(self.rows[index])
        if self.baselines:
            others = [rates(self.baselines[index]).get(OURS)]
        else:
            others = [own.get(peer) for peer in self.peers]
        # A peer that is missing might have been the fastest.
        if OURS not in own or None in others:
            return None
        return own[OURS] / max(filter(None, others))

    def judge(self, rates: Rates) -> dict[str, Any] | None:
        """None if no row has a ratio. A target is met only if all have."""
        ratios = {
            str(row): ratio
            for index, row in enumerate(self.rows)
            if (ratio := self._ratio(index, rates))
        }
        if not ratios:
            return None
        mean, worst = statistics.geometric_mean(ratios.values()), min(ratios.values())
        if worst >= self.worst and len(ratios) < len(self.rows):
            verdict = "incomplete"
        else:
            verdict = "met" if worst >= self.worst and mean >= (self.mean or 0) else "missed"
        return {
            "name": self.name,
            "rows": len(self.rows),
            "ratios": ratios,
            "geometric_mean": mean,
            "worst": worst,
            "wanted": {"worst": self.worst} | ({"mean": self.mean} if self.mean else {}),
            "verdict": verdict,
        }
