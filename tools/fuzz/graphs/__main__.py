"""Compares emulated PTX with NumPy on random linalg graphs: python -m tools.fuzz.graphs 0 1000"""

import argparse
import os
import sys
from collections import Counter

from tools.fuzz import campaign
from tools.fuzz.graphs.check import check, make_case
from tools.fuzz.graphs.generate import generate


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz.graphs", description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed; odd ones are compiled for sm_100a")
    add("end", type=int, nargs="?", help="one past the last seed")
    add("--print", action="store_true", help="print the graphs instead")
    add("--steps", type=int, help="end each graph after this many")
    add("--assemble", action="store_true", help="run ptxas too")
    add("--jobs", "-j", type=int, default=1, help="graphs to check at once")
    add("--timeout", type=float, default=120, help="seconds for one graph")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be positive")
    seeds = range(options.first, options.first + 1 if options.end is None else options.end)
    if options.print:
        for seed in seeds:
            print(generate(seed, options.steps).source)
        return 0

    outcomes: Counter[str] = Counter()
    cases = (make_case(seed, options.assemble, options.steps) for seed in seeds)
    for result in campaign.run(cases, options.jobs, options.timeout, check):
        outcomes[result.outcome] += 1
        if result.outcome != "passed":
            shown = result.message.partition("\n")[0] if options.end else result.message
            print(f"seed {result.case.seed}: {result.outcome}: {shown}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    print(f"{sum(os.times()[:4]):.0f} processor seconds")
    return int(outcomes["passed"] != len(seeds))


if __name__ == "__main__":
    sys.exit(main())
