"""Compares emulated PTX with the interpreter on random programs: python -m tools.fuzz 0 100"""

import argparse
import os
import sys
import time
from collections.abc import Iterator

from tools.fuzz import campaign
from tools.fuzz.campaign import Case
from tools.fuzz.program import OVERLAPS

# The shares of fewer programs than this say little.
MIN_SAMPLE = 100


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("end", type=int, nargs="?", help="one past the last seed")
    add("--target", choices=["sm_90a", "sm_100a"], default="sm_90a")
    add("--print", action="store_true", help="print the programs instead")
    add("--statements", type=int, help="end each program after this many")
    add("--overlap", choices=[*OVERLAPS, "all"], help="pin this schedule, or each in turn")
    add("--assemble", type=int, default=1, metavar="N", help="run ptxas on every N-th program")
    add("--jobs", "-j", type=int, default=1, help="programs to check at once")
    add("--timeout", type=float, default=120, help="seconds for one program")
    add("--seconds", type=float, help="start no program after this long")
    options = parser.parse_args()
    if min(options.assemble, options.jobs) < 1:
        parser.error("--assemble and --jobs must be positive")
    return options


def _cases(options: argparse.Namespace) -> Iterator[Case]:
    start = time.monotonic()
    for seed in range(options.first, options.first + 1 if options.end is None else options.end):
        if options.seconds and time.monotonic() - start > options.seconds:
            return
        # Seeds go in pairs, of which the first has a loop of MMAs.
        assemble = seed // 2 % options.assemble == 0
        overlaps = OVERLAPS if options.overlap == "all" else [options.overlap]
        for overlap in overlaps if seed % 2 == 0 else [None]:
            yield Case(seed, assemble, overlap, options.statements, options.target)


def main() -> int:
    options = _parse()
    if options.print:
        for case in _cases(options):
            print(case.program.source)
        return 0

    summary, start = campaign.Summary(), time.monotonic()
    for result in campaign.run(_cases(options), options.jobs, options.timeout):
        summary.results.append(result)
        if result.outcome != "passed":
            shown = result.message.partition("\n")[0] if options.end else result.message
            print(f"{result.case}: {result.outcome}: {shown}", flush=True)
    if not (count := len(summary.results)):
        return 0
    print(summary)
    processor = sum(os.times()[:4]) / count
    print(f"{time.monotonic() - start:.0f} s in all; {processor:.2f} processor seconds a program")
    misses_shares = count >= MIN_SAMPLE and (
        summary.pipelined_share < campaign.MIN_PIPELINED_SHARE
        or summary.refused_share >= campaign.MAX_REFUSED_SHARE
    )
    return int(bool(summary.failures) or misses_shares)


if __name__ == "__main__":
    sys.exit(main())
