"""What autotuning found."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpuc._tuning_file import label


def describe(constants: Mapping[str, object]) -> str:
    return (
        ", ".join(f"{name}={label(value)}" for name, value in constants.items()) or "the defaults"
    )


@dataclass(frozen=True)
class Candidate:
    constants: dict[str, object]
    # Modelled. They serve only to rank.
    cycles: float | None
    # Measured, if the candidate was among those that were timed.
    microseconds: float | None
    # Why it was rejected, if it was.
    problem: str | None


@dataclass(frozen=True)
class Tuning:
    """A choice of compile-time parameters, from `TunedKernel.tune`. It prints as a table."""

    __module__ = "gpuc"

    constants: dict[str, object]
    # The GPU that it was timed on and its time there, or None if it was only modelled.
    device: str | None
    microseconds: float | None
    # Empty if the choice was read from disk.
    candidates: tuple[Candidate, ...] = ()

    @property
    def measured(self) -> bool:
        return self.device is not None

    def __str__(self) -> str:
        basis = "modelled, not measured on a GPU"
        if self.measured:
            basis = f"measured on {self.device}, {self.microseconds or 0:.1f} us"
        lines = [f"{describe(self.constants)} ({basis})"]
        for each in self.candidates:
            facts = [] if each.cycles is None else [f"{each.cycles:,.0f} modelled cycles"]
            facts += [] if each.microseconds is None else [f"{each.microseconds:.1f} us"]
            facts += [] if each.problem is None else [f"rejected: {each.problem.splitlines()[0]}"]
            lines.append(f"  {describe(each.constants)}: {'; '.join(facts)}")
        return "\n".join(lines)
