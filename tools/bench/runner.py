"""Runs rows, each in its own subprocess, within a budget of time."""

import functools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from . import isolation
from .kernel import Row
from .worker import Measurements, Settings, run_row

_DESCRIBE_SECONDS = 60


@dataclass(frozen=True)
class Result:
    row: Row
    # "passed", "not run", or the status of an IsolatedError.
    status: str
    message: str = ""
    measurements: Measurements = field(default_factory=Measurements)


def _describe(settings: Settings, announce: isolation.Announce) -> dict[str, Any]:
    announce("opening the device")
    return settings.backend().describe()


def describe_device(settings: Settings) -> dict[str, Any]:
    """Raises IsolatedError if there is no device. This process must never open it."""
    return isolation.call(functools.partial(_describe, settings), _DESCRIBE_SECONDS)


def emulable(rows: Sequence[Row]) -> list[Row]:
    """The rows without their hardware-only cases."""
    small = (replace(row, cases=[c for c in row.cases if not c.hardware_only]) for row in rows)
    return [row for row in small if row.cases]


def run(rows: Sequence[Row], settings: Settings, budget_s: float) -> Iterator[Result]:
    """Yields a result for every row, in order, whatever becomes of the others."""
    deadline = time.monotonic() + budget_s
    for row in rows:
        limit_s = min(row.limit_s, deadline - time.monotonic())
        if limit_s <= 0:
            yield Result(row, "not run", "the time budget is spent")
            continue
        try:
            measurements = isolation.call(functools.partial(run_row, row, settings), limit_s)
        except isolation.IsolatedError as error:
            yield Result(row, error.status, str(error))
        else:
            yield Result(row, "passed", measurements=measurements)
