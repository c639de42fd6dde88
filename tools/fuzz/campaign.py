"""Checks many programs in worker processes, which contain a crash or a hang, and sums up."""

import multiprocessing
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait

import gpuc

# Workers are forks of a process that has loaded all code, so a rebuild does not disturb a run.
import gpuc._compiler
import gpuc.emulator
from tools.fuzz import features
from tools.fuzz.compare import MismatchError, build, compare
from tools.fuzz.mmas import ROLE_PIN
from tools.fuzz.program import Program, generate

MIN_PIPELINED_SHARE = 1 / 3
MAX_REFUSED_SHARE = 0.02
# What a CTA can have.
SHARED_BYTES = 227 * 1024


@dataclass(frozen=True)
class Case:
    seed: int
    assemble: bool = True
    overlap: str | None = None
    statements: int | None = None
    target: str = "sm_90a"

    @property
    def program(self) -> Program:
        return generate(self.seed, self.statements, self.overlap)

    def __str__(self) -> str:
        return f"seed {self.seed}" + (f" --overlap {self.overlap}" if self.overlap else "")


@dataclass(frozen=True)
class Result:
    case: Case
    # "passed", "refused" for memory, or the kind of failure.
    outcome: str
    message: str = ""
    features: frozenset[str] = frozenset()


def _lacks_memory(message: str) -> bool:
    """Whether the error asks for more shared memory than there is."""
    needs = re.findall(r"(\d+) bytes", message.partition("\n")[0])
    return "shared memory" in message and any(int(need) > SHARED_BYTES for need in needs)


def _build(program: Program, case: Case) -> gpuc.Module:
    """Unlike other pins, one of a role is an error if it cannot be met. Then it is left out."""
    try:
        return build(program.source, case.assemble, case.target)
    except gpuc.CompileError as error:
        if ROLE_PIN not in program.source or not re.search("error: .*role 1", str(error)):
            raise
    return build(program.source.replace(ROLE_PIN, ""), case.assemble, case.target)


def check(case: Case) -> Result:
    program = case.program
    try:
        reached = compare(program, _build(program, case))
    except (gpuc.Error, MismatchError) as error:
        is_refusal = isinstance(error, gpuc.CompileError) and _lacks_memory(str(error))
        return Result(case, "refused" if is_refusal else type(error).__name__, str(error))
    return Result(case, "passed", features=frozenset(reached))


Check = Callable[[Case], Result]


def _serve(parent: Connection, check_case: Check) -> None:
    while True:
        parent.send(check_case(parent.recv()))


class _Worker:
    def __init__(self, check_case: Check) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, check_case), daemon=True)
        self.process.start()
        theirs.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


def run(
    cases: Iterable[Case], jobs: int = 1, timeout: float = 120, check_case: Check | None = None
) -> Iterator[Result]:
    """The results, in the order in which they come."""
    remaining = iter(cases)
    idle: list[_Worker] = []
    busy: dict[_Worker, tuple[Case, float]] = {}
    try:
        while True:
            while len(busy) < jobs and (following := next(remaining, None)):
                worker = idle.pop() if idle else _Worker(check_case or check)
                worker.pipe.send(following)
                busy[worker] = following, time.monotonic() + timeout
            if not busy:
                return
            wait([worker.pipe for worker in busy], timeout=1)
            for worker, (case, deadline) in list(busy.items()):
                if worker.pipe.poll():
                    try:
                        result = worker.pipe.recv()
                        idle.append(worker)
                    except EOFError:
                        worker.process.join()
                        result = Result(case, "crash", f"exit status {worker.process.exitcode}")
                elif time.monotonic() > deadline:
                    worker.stop()
                    result = Result(case, "timeout", f"no result after {timeout} s")
                else:
                    continue
                del busy[worker]
                yield result
    finally:
        for worker in (*idle, *busy):
            worker.stop()


@dataclass
class Summary:
    results: list[Result] = field(default_factory=list)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.outcome not in ("passed", "refused")]

    @property
    def reached(self) -> Counter[str]:
        return Counter(name for result in self.results for name in result.features)

    @property
    def pipelined_share(self) -> float:
        return self.reached[features.PIPELINED_MMA] / len(self.results)

    @property
    def refused_share(self) -> float:
        return sum(result.outcome == "refused" for result in self.results) / len(self.results)

    def __str__(self) -> str:
        outcomes = Counter(result.outcome for result in self.results)
        assembled = sum(result.case.assemble for result in self.results)
        reasons = Counter(
            re.sub(r"\d+", "N", result.message.partition("error: ")[2].partition("\n")[0])
            for result in self.results
            if result.outcome == "refused"
        )
        reached = self.reached
        return "\n".join(
            [
                "Programs whose kernels ran with:",
                *(f"{reached[name]:7} {name}" for name in features.NAMES),
                ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()),
                f"{assembled} of {len(self.results)} also went through ptxas",
                f"{self.pipelined_share:.1%} have {features.PIPELINED_MMA}",
                f"{self.refused_share:.1%} are refused for lack of memory",
                *(f"{count:7} {reason}" for reason, count in reasons.most_common()),
            ]
        )
