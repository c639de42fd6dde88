"""What the emulator counted and modelled."""

import json
import os
from pathlib import Path
from typing import Any

from gpuc._files import replace_files


class Profile:
    """The bank conflicts and the modelled time of a run. See docs/emulator-timing.md.

    `str(profile)` is a summary.
    """

    __module__ = "gpuc.emulator"

    def __init__(self, document: str) -> None:
        self._document = document
        parsed = json.loads(document)
        self._summary: str = parsed["summary"]
        self._launches = tuple(parsed["launches"])

    @property
    def launches(self) -> tuple[dict[str, Any], ...]:
        """The figures of each kernel launch, in order."""
        return self._launches

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the modelled timeline as JSON that Perfetto opens."""
        replace_files({Path(path): self._document.encode()})

    def __str__(self) -> str:
        return self._summary.rstrip("\n")
