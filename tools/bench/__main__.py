"""Tests gpuc's kernels on a GPU, and times them beside cuBLAS, cuDNN and Triton."""

import argparse
import functools
import math
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from . import isolation, latency, rows, runner, static
from .backends import Emulator, Gpu
from .kernel import GPUC, HOPPER, Row
from .report import Report, write_json
from .worker import Settings, precompile

# Leaves room under 8 minutes for starting up, and for a last subprocess that is slow to die.
BUDGET_S = 440.0
EMULATED_ROW_LIMIT_S = 600.0
LATENCY_LIMIT_S = 30.0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--emulate", action="store_true", help="run the small cases in the emulator")
    mode("--static", action="store_true", help="report compile time and SASS; needs no GPU")
    mode("--compile-to", type=Path, metavar="FOLDER", help="only save both builds of each kernel")
    add("--target", choices=[*rows.TARGETS], default=HOPPER, help="default: %(default)s")
    add("--only", choices=["latencies", "tests", "benchmarks"], help="default: all")
    add("-k", "--match", default="", metavar="TEXT", help="only rows whose name contains this")
    add("--without", action="append", default=[], metavar="PEER", help="such as Triton")
    add("--kernels", type=Path, metavar="FOLDER", help="precompiled kernels (default: compile)")
    add("--budget", type=float, metavar="SECONDS", help=f"default: {BUDGET_S:g} on a GPU")
    add("--repeats", type=int, default=5, metavar="N", help="timed compiles of --static; may be 0")
    add("--seed", type=int, default=0, help="of the random data")
    add("--json", type=Path, default=Path("bench.json"), help="default: %(default)s")
    return parser


def run_suites(
    suites: Sequence[Sequence[Row]],
    settings: Settings,
    budget_s: float,
    path: Path,
    with_latencies: bool = False,
) -> Report:
    """Shares the budget between suites, so that hangs in one leave time for the next."""
    deadline = time.monotonic() + budget_s
    report = Report(settings, runner.describe_device(settings), rows.TARGETS[settings.target])
    if with_latencies:
        measure = functools.partial(latency.measure, settings.backend, settings.kernels)
        limit_s = EMULATED_ROW_LIMIT_S if report.emulated else LATENCY_LIMIT_S
        try:
            report.latencies = isolation.call(measure, min(limit_s, budget_s))
        except isolation.IsolatedError as error:
            report.latency_error = f"{error.status}: {error}"
        write_json(report.to_json(), path)
    for index, suite in enumerate(suites):
        share_s = (deadline - time.monotonic()) / (len(suites) - index)
        for result in runner.run(suite, settings, share_s):
            print(f"{result.status:9}  {result.row}", flush=True)
            report.results.append(result)
            # After every row, in case the run itself is cut short.
            write_json(report.to_json(), path)
    return report


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if not args.json.parent.is_dir():
        parser.error(f"{args.json.parent} is not a folder")

    with_latencies = args.only in (None, "latencies") and args.match in "latencies"
    # The probes are written for wgmma.
    with_latencies &= args.target == HOPPER
    if args.compile_to:
        args.compile_to.mkdir(parents=True, exist_ok=True)
        precompile([k for k in rows.KERNELS if args.match in k.name], args.compile_to, args.target)
        if with_latencies:
            latency.build(args.compile_to)
        return 0

    if args.static:
        kernels = [kernel for kernel in rows.BENCHMARKED if args.match in kernel.name]
        if not kernels or not GPUC.exists():
            parser.error("--static needs a built checkout" if kernels else "no kernel matches")
        document = static.measure(kernels, args.repeats, args.target)
        write_json(document, args.json)
        print(static.to_text(document))
        return 0

    suites = []
    for name, table in (("tests", rows.TESTS), ("benchmarks", rows.BENCHMARKS)):
        suite = [row for row in table if args.match in str(row)]
        if args.emulate:
            suite = [replace(row, limit_s=EMULATED_ROW_LIMIT_S) for row in runner.emulable(suite)]
        if suite and args.only in (None, name):
            suites.append(suite)
    if not suites and not with_latencies:
        parser.error("no row matches" + " that is small enough to emulate" * args.emulate)

    settings = Settings(
        Emulator if args.emulate else Gpu, args.kernels, args.without, args.seed, args.target
    )
    budget_s = args.budget or (math.inf if args.emulate else BUDGET_S)
    isolation.preload(["numpy"] if args.emulate else ["numpy", "torch"])
    try:
        report = run_suites(suites, settings, budget_s, args.json, with_latencies)
    except isolation.IsolatedError as error:
        print(f"error: {error}\nWithout a GPU and PyTorch, use --emulate.", file=sys.stderr)
        return 1
    print(f"\n{report.to_text()}\nWrote {args.json}")
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
