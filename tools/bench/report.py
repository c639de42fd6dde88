"""Results as JSON and as a table."""

import importlib.metadata
import json
import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import gpuc

from .kernel import BUILDS, OURS, Row
from .runner import Result
from .targets import Target
from .worker import Settings, Timing

Json = dict[str, Any]

_RATE_KEYS = {"TFLOP/s": "tflops", "TB/s": "terabytes_per_second"}


def versions() -> Json:
    found: Json = {"gpuc": gpuc.__version__, "python": platform.python_version()}
    for package in ("numpy", "torch", "triton"):
        try:
            found[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            found[package] = None
    return found


def write_json(document: Json, path: Path) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(document, indent=1) + "\n")
    partial.replace(path)


def format_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _fastest(timings: Sequence[Timing]) -> dict[str, float]:
    """The best median under each name."""
    return {t.name: min(u.median_ms for u in timings if u.name == t.name) for t in timings}


def _latency_table(latencies: Sequence[Json]) -> str:
    lines = [["latency of", "figure", "cycles in Machine.cpp", "measured cycles"]]
    for entry in latencies:
        described = f"{entry['described_cycles']} ({entry['described_as']})"
        measured = "not measured" if entry["measured_cycles"] is None else entry["measured_cycles"]
        lines.append([entry["what"], entry["figure"], described, str(measured)])
    return format_table(lines)


def _target_table(verdicts: Sequence[Json]) -> str:
    lines = [["target", "rows", "geometric mean", "worst", "wanted", "verdict"]]
    for verdict in verdicts:
        rows = f"{len(verdict['ratios'])} of {verdict['rows']}"
        ratios = [f"{verdict[key]:.3f}" for key in ("geometric_mean", "worst")]
        wanted = ", ".join(f"{key} {least:.2f}" for key, least in verdict["wanted"].items())
        lines.append([verdict["name"], rows, *ratios, wanted, verdict["verdict"]])
    return format_table(lines)


class Report:
    """An emulated report holds no rates, and its times have a key and a heading of their own."""

    def __init__(self, settings: Settings, device: Json, targets: Sequence[Target] = ()) -> None:
        self.settings = settings
        self.device = device
        self.emulated = settings.backend.emulated
        self.targets = targets
        self.results: list[Result] = []
        self.latencies: Sequence[Json] = []
        # Why the latencies are missing, if they were wanted.
        self.latency_error = ""

    @property
    def passed(self) -> bool:
        return not self.latency_error and all(result.status == "passed" for result in self.results)

    def _rates(self, row: Row) -> dict[str, float]:
        """In the kernel's unit, by contender."""
        timings = [t for r in self.results if r.row == row for t in r.measurements.timings]
        work = row.kernel.work(row.cases[0].shape)
        return {name: work / ms / 1e9 for name, ms in _fastest(timings).items()}

    def _verdicts(self) -> list[Json]:
        targets = () if self.emulated else self.targets
        return [verdict for target in targets if (verdict := target.judge(self._rates))]

    def to_json(self) -> Json:
        backend = self.settings.backend
        return {
            "format": 1,
            "emulated": self.emulated,
            "date": datetime.now(UTC).isoformat(timespec="seconds"),
            "device": self.device,
            "target": self.settings.target,
            "versions": versions(),
            "method": {
                "data": "standard normal",
                "seed": self.settings.seed,
                "check": "against NumPy in float64, with guard bytes: every element, or in the "
                "largest problems a sample of every tile",
                "builds": [asdict(build) for build in BUILDS],
                "clock": backend.clock,
                "order": "interleaved, rotating each round",
                "warm_up_rounds": backend.warm_up_rounds,
                "timed_rounds": backend.timed_rounds,
            },
            "tests": [self._row_json(r) for r in self.results if not r.row.timed],
            "benchmarks": [self._row_json(r) for r in self.results if r.row.timed],
            "targets": self._verdicts(),
            "latencies": self.latencies,
            "latency_error": self.latency_error,
        }

    def _row_json(self, result: Result) -> Json:
        row, timings = result.row, result.measurements.timings
        document: Json = {
            "kernel": row.kernel.name,
            "cases": list(map(str, row.cases)),
            "status": result.status,
            "message": result.message,
            "notes": result.measurements.notes,
        }
        if timings:
            document["emulator_timings" if self.emulated else "timings"] = [*map(asdict, timings)]
        if timings and not self.emulated:
            document[_RATE_KEYS[row.kernel.unit]] = self._rates(row)
        return document

    def _benchmark_table(self, results: Sequence[Result], unit: str) -> str:
        digits = 1 if unit == "TFLOP/s" else 2
        names = dict.fromkeys(t.name for result in results for t in result.measurements.timings)
        peers = [] if self.emulated else [name for name in names if name != OURS]
        ours = ["emulator ms"] if self.emulated else ["ms", unit]
        header = ["kernel", "size", "status", *ours]
        header += [heading for peer in peers for heading in (f"{peer} {unit}", f"x {peer}")]
        lines = [header]
        for result in results:
            kernel, case = result.row.kernel, result.row.cases[0]
            best, work = _fastest(result.measurements.timings), kernel.work(case.shape) / 1e9
            line = [kernel.name, str(case), result.status]
            if best:
                line.append(f"{best[OURS]:.4f}")
                line += [] if self.emulated else [f"{work / best[OURS]:.{digits}f}"]
                for ms in map(best.get, peers):
                    line += (
                        [f"{work / ms:.{digits}f}", f"{ms / best[OURS]:.2f}"] if ms else ["-", "-"]
                    )
            lines.append(line + ["-"] * (len(header) - len(line)))
        return format_table(lines)

    def to_text(self) -> str:
        """Ends with the table and the counts, which a reader of the last lines needs most."""
        lines = []
        for result in self.results:
            remarks = [f"{result.status}: {result.message}"] if result.message else []
            # The JSON has the whole message.
            for remark in remarks + result.measurements.notes:
                lines.append(f"{result.row}: {remark.splitlines()[0][:300]}")
        if self.latency_error:
            lines.append(f"latencies: {self.latency_error.splitlines()[0][:300]}")
        lines += [""] * bool(lines)
        lines.append(
            "Emulated on the CPU: nothing here was measured on a GPU."
            if self.emulated
            else f"Measured on {self.device['name']}. Medians; above 1.00 x, gpuc is faster."
        )
        if self.latencies:
            lines.append(_latency_table(self.latencies))
        for unit in _RATE_KEYS:
            if benchmarks := [r for r in self.results if r.row.timed and r.row.kernel.unit == unit]:
                lines.append(self._benchmark_table(benchmarks, unit))
        if verdicts := self._verdicts():
            lines.append(_target_table(verdicts))
        for title, timed in (("tests", False), ("benchmarks", True)):
            if counts := Counter(r.status for r in self.results if r.row.timed == timed):
                lines.append(f"{title}: " + ", ".join(f"{n} {s}" for s, n in counts.items()))
        return "\n".join(lines)
