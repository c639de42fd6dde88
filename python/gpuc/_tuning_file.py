"""The choices of autotuning, in a JSON file that can be shipped. See docs/autotuning.md."""

import contextlib
import fcntl
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gpuc._errors import Error
from gpuc._files import replace_files

_FORMAT = 1


def label(value: object) -> object:
    """A compile-time value as JSON that is the same in every process."""
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else repr(value)
    if isinstance(value, tuple):
        return [label(element) for element in value]
    return getattr(value, "__qualname__", None) or str(value)


def spell(constants: Mapping[str, object]) -> str:
    """Text that is equal if the labels are, and which tells 1 from 1.0 and from true."""
    return json.dumps(constants, sort_keys=True)


class Problem(NamedTuple):
    """What one choice is for."""

    kernel: str
    target: str
    # The kind of each argument, such as "bfloat16, rank 2, contiguous, aligned".
    arguments: dict[str, str]
    # The labels of the compile-time parameters that the caller gave.
    given: dict[str, object]
    # Each extent is rounded up to a power of two.
    sizes: dict[str, list[int]]

    def distance(self, other: "Problem") -> int | None:
        """The doublings between the sizes, or None if more than the sizes differ."""
        ranks = [{name: len(shape) for name, shape in p.sizes.items()} for p in (self, other)]
        if self[:3] != other[:3] or spell(self.given) != spell(other.given) or ranks[0] != ranks[1]:
            return None
        return sum(
            abs(mine.bit_length() - theirs.bit_length())
            for name, shape in self.sizes.items()
            for mine, theirs in zip(shape, other.sizes[name], strict=True)
        )


class Entry(NamedTuple):
    problem: Problem
    # Their labels.
    constants: dict[str, object]
    # Both are None for a choice that was only modelled.
    device: str | None
    microseconds: float | None

    def to_json(self) -> dict[str, Any]:
        fields = self._asdict()
        return {**fields.pop("problem")._asdict(), **fields}

    @staticmethod
    def from_json(fields: Any) -> "Entry":
        """Raises ValueError for anything that `to_json` could not have made."""
        kinds = {"kernel": str, "target": str, "arguments": dict, "given": dict, "sizes": dict}
        others = {"constants": dict, "device": str | None, "microseconds": int | float | None}
        if not isinstance(fields, dict):
            raise ValueError("an entry is not an object")
        for name, kind in (kinds | others).items():
            if not isinstance(fields.get(name), kind):
                raise ValueError(f"an entry's '{name}' is missing or has the wrong type")
        for shape in fields["sizes"].values():
            if not isinstance(shape, list) or any(type(extent) is not int for extent in shape):
                raise ValueError("an entry's 'sizes' are not lists of integers")
        problem = Problem(*(fields[name] for name in kinds))
        return Entry(problem, fields["constants"], fields.get("device"), fields.get("microseconds"))


def read(path: Path) -> list[Entry]:
    """A file that is missing has no entries. One that is not understood is an error."""
    try:
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or "format" not in document:
            raise ValueError("it has no 'format'")
        if document["format"] != _FORMAT:
            raise Error(f"{path}: the format is {document['format']!r}, but gpuc reads {_FORMAT}")
        if not isinstance(document.get("entries"), list):
            raise ValueError("it has no list of 'entries'")
        return [Entry.from_json(fields) for fields in document["entries"]]
    except FileNotFoundError:
        return []
    except (RecursionError, ValueError) as error:
        raise Error(f"{path}: this is not a tuning file: {error}") from None


def add(path: Path, entry: Entry) -> None:
    """The entry replaces one for the same problem from the same device or from the model."""

    def is_kept(old: Entry) -> bool:
        return old.problem.distance(entry.problem) != 0 or old.device not in (None, entry.device)

    path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(path.resolve().parent):
        replace_files({path: _to_text([*filter(is_kept, read(path)), entry]).encode()})


def _to_text(entries: Sequence[Entry]) -> str:
    # One sorted line for each entry keeps the differences between versions small.
    lines = ",\n".join(sorted(f"  {json.dumps(entry.to_json())}" for entry in entries))
    return f'{{"format": {_FORMAT}, "entries": [\n{lines}\n]}}\n'


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The file is replaced, so its folder bears the lock."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Without locks, as on some network file systems, a writer may lose another's entry.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
