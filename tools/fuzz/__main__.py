"""Compares emulated PTX with the interpreter on random programs: python -m tools.fuzz 0 100"""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from multiprocessing.connection import Connection

import gpuc
import gpuc._compiler  # Loaded once, for all the forked processes.
from tools.fuzz.compare import MismatchError, compare
from tools.fuzz.program import Program, generate


def _report(program: Program, parent: Connection) -> None:
    try:
        compare(program)
    except (gpuc.Error, MismatchError) as error:
        parent.send((type(error).__name__, str(error)))
    else:
        parent.send(("passed", ""))


def check(program: Program, seconds: float) -> tuple[str, str]:
    """The outcome and its message. A process of its own contains a crash or a hang."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(program, sender))
    process.start()
    sender.close()
    try:
        if not receiver.poll(seconds):
            return "timeout", f"no result after {seconds} s"
        outcome, message = receiver.recv()
    except EOFError:
        process.join()
        return "crash", f"exit status {process.exitcode}"
    finally:
        process.kill()
        process.join()
    return outcome, message


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", help="one past the last seed")
    parser.add_argument("--print", action="store_true", help="print the programs instead")
    parser.add_argument("--statements", type=int, help="end each program after this many")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one program")
    parser.add_argument("--seconds", type=float, help="start no program after this long")
    options = parser.parse_args()
    seeds = range(options.first, options.first + 1 if options.end is None else options.end)

    outcomes: Counter[str] = Counter()
    start = time.monotonic()
    for seed in seeds:
        if options.seconds and time.monotonic() - start > options.seconds:
            break
        program = generate(seed, options.statements)
        if options.print:
            print(program.source)
            continue
        outcome, message = check(program, options.timeout)
        outcomes[outcome] += 1
        if outcome != "passed":
            shown = message if len(seeds) == 1 else message.partition("\n")[0]
            print(f"seed {seed}: {outcome}: {shown}", flush=True)
    if outcomes:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
        print(f"{counts} in {time.monotonic() - start:.0f} s")
    return int(outcomes["passed"] != outcomes.total())


if __name__ == "__main__":
    sys.exit(main())
