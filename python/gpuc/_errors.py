"""The exceptions that gpuc raises."""

import re

_PLACE = re.compile(r"^(.+?):(\d+):(\d+): error: ", re.MULTILINE)


class Error(Exception):
    """The base of all of gpuc's errors. Raised itself for a damaged saved module.

    `filename`, `line` and `column` are None unless the error has a place in a program.
    """

    __module__ = "gpuc"

    @property
    def filename(self) -> str | None:
        return place[1] if (place := _PLACE.search(str(self))) else None

    @property
    def line(self) -> int | None:
        return int(place[2]) if (place := _PLACE.search(str(self))) else None

    @property
    def column(self) -> int | None:
        return int(place[3]) if (place := _PLACE.search(str(self))) else None


class CompileError(Error):
    """The source is invalid or unsupported, or ptxas is missing or failed."""

    __module__ = "gpuc"


class LaunchError(Error):
    """The arguments or the launch were refused, or the driver failed."""

    __module__ = "gpuc"


class ParseError(Error):
    """The text is not well-formed PTX."""


class UnsupportedError(Error):
    """The PTX has an instruction, qualifier or mode that the emulator does not know."""


class RaceError(Error):
    """Nothing orders two conflicting accesses."""


class DeadlockError(Error):
    """No warp can make progress, or a waiter missed its barrier's phase."""


class AccessError(Error):
    """An access is out of bounds, misaligned, uninitialised or otherwise undefined."""


class StepLimitError(Error):
    """A block ran for more than `max_steps` instructions."""


class TrapError(Error):
    """The kernel executed `trap` or failed an assertion."""
