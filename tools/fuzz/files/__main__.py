"""Gives damaged files to the tools: python -m tools.fuzz.files source 0 1000"""

import argparse
import functools
import os
import sys
from collections import Counter

from tools.fuzz import campaign
from tools.fuzz.files.check import GOOD_OUTCOMES, KINDS, check, make


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz.files", description=__doc__)
    add = parser.add_argument
    add("kind", choices=KINDS)
    add("first", type=int, help="the first seed; odd ones are for sm_100a")
    add("end", type=int, nargs="?", help="one past the last seed")
    add("--print", action="store_true", help="print the first seed's file instead")
    add("--jobs", "-j", type=int, default=1, help="files to check at once")
    add("--timeout", type=float, default=60, help="seconds for one file")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be positive")
    if options.print:
        sys.stdout.buffer.write(make(options.kind, options.first))
        return 0

    seeds = range(options.first, options.first + 1 if options.end is None else options.end)
    outcomes: Counter[str] = Counter()
    check_case = functools.partial(check, options.kind)
    for result in campaign.run(
        map(campaign.Case, seeds), options.jobs, options.timeout, check_case
    ):
        outcomes[result.outcome] += 1
        if result.outcome not in GOOD_OUTCOMES or options.end is None:
            shown = result.message.partition("\n")[0] if options.end else result.message
            print(f"{result.case}: {result.outcome}: {shown}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    print(f"{sum(os.times()[:4]):.0f} processor seconds")
    return int(not set(outcomes) <= set(GOOD_OUTCOMES))


if __name__ == "__main__":
    sys.exit(main())
