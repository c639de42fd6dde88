"""One row, as its subprocess runs it: check both builds, then time beside the peers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import gpuc

from .backends import Backend
from .isolation import Announce, describe
from .kernel import BUILDS, HOPPER, OURS, Build, Kernel, Launch, Row
from .operands import Operand


@dataclass(frozen=True)
class Settings:
    backend: type[Backend]
    # A folder of precompiled kernels. Without one, each row compiles its own.
    kernels: Path | None = None
    # The names of peers to leave out.
    without: Sequence[str] = ()
    seed: int = 0
    target: str = HOPPER


@dataclass(frozen=True)
class Timing:
    name: str
    configuration: str
    median_ms: float
    quartiles_ms: tuple[float, float]


@dataclass
class Measurements:
    timings: list[Timing] = field(default_factory=list)
    # Why each peer that was not timed is missing.
    notes: list[str] = field(default_factory=list)


def _compile(kernel: Kernel, build: Build, target: str) -> gpuc.Module:
    return gpuc.compile(
        kernel.source(target), target=target, wait_limit_ms=build.wait_limit_ms, cache=False
    )


def precompile(kernels: Sequence[Kernel], folder: Path, target: str = HOPPER) -> None:
    for kernel in {kernel.program: kernel for kernel in kernels}.values():
        for build in BUILDS:
            _compile(kernel, build, target).save(build.path(folder, kernel))


def _function(kernel: Kernel, build: Build, settings: Settings) -> gpuc.Function:
    if settings.kernels:
        module = gpuc.load(build.path(settings.kernels, kernel))
    else:
        module = _compile(kernel, build, settings.target)
    (name,) = [kernel.entry] if kernel.entry else module
    return module[name]


def interleave(backend: Backend, launches: Sequence[Launch]) -> list[list[float]]:
    """The times of each launch. All meet the same clocks and heat, and take turns to go first."""
    count = len(launches)
    rounds = backend.warm_up_rounds + backend.timed_rounds
    order = [(turn + place) % count for turn in range(rounds) for place in range(count)]
    samples: list[list[float]] = [[] for _ in launches]
    for index, ms in zip(order, backend.measure([launches[i] for i in order]), strict=True):
        samples[index].append(ms)
    return [times[backend.warm_up_rounds :] for times in samples]


class _Problem:
    """Operands on the backend, with the outputs poisoned."""

    def __init__(self, backend: Backend, operands: Sequence[Operand]) -> None:
        self.backend = backend
        self.operands = operands
        self.memories, self.arrays = zip(*map(backend.upload, operands), strict=True)

    def check(self) -> None:
        for operand, memory in zip(self.operands, self.memories, strict=True):
            operand.check(self.backend.download(memory))

    def check_peer(self, returned: object) -> None:
        """`returned` is what its launch gave."""
        for operand, memory, array in zip(self.operands, self.memories, self.arrays, strict=True):
            if isinstance(returned, dict):
                if operand.name not in returned:
                    continue
                array[...] = returned[operand.name]
            if operand.expected is not None:
                operand.check_roughly(self.backend.download(memory))


def run_row(row: Row, settings: Settings, announce: Announce) -> Measurements:
    backend = settings.backend()
    announce("making operands")
    rng = np.random.default_rng(settings.seed)
    cases = [(case, row.kernel.operands(case.shape, rng)) for case in row.cases]
    for build in BUILDS:
        announce(f"loading the {build.name} build")
        function = _function(row.kernel, build, settings)
        for case, operands in cases:
            announce(f"{build.name} build, {case}")
            problem = _Problem(backend, operands)
            arguments = row.kernel.arguments(case.shape, problem.arrays)
            backend.launch(function, arguments, case.sm_limit)
            problem.check()
    measurements = Measurements()
    if not row.timed:
        return measurements

    contenders: dict[tuple[str, str], Launch] = {
        (OURS, ""): lambda: backend.launch(function, arguments, case.sm_limit)
    }
    for peer in row.kernel.peers(backend.emulated):
        if peer.name in (*settings.without, *row.without):
            continue
        announce(label := f"{peer.name} ({peer.configuration})")
        try:
            own = _Problem(backend, operands)
            launch = peer.bind(*own.arrays)
            own.check_peer(launch())
            contenders[peer.name, peer.configuration] = launch
        except Exception as error:
            measurements.notes.append(f"{label}: {describe(error)}")

    announce("timing")
    for names, times in zip(contenders, interleave(backend, [*contenders.values()]), strict=True):
        low, median, high = map(float, np.quantile(times, [0.25, 0.5, 0.75]))
        measurements.timings.append(Timing(*names, median, (low, high)))
    # A race has now had many more chances to show.
    announce("checking after timing")
    problem.check()
    return measurements
