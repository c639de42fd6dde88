"""Runs clang-tidy, and remembers what passed.

A pass is recorded under a hash of the source, the headers of this checkout that it includes, its
flags, the configuration and clang-tidy's version. The checkout's own path is no part of the hash.
"""

import functools
import hashlib
import json
import re
import shlex
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from project import BUILD, CACHE, LLVM_VERSION, ROOT

CLANG_TIDY = f"clang-tidy-{LLVM_VERSION}"

_INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """A source file and the flags that it is parsed with."""

    source: Path
    flags: tuple[str, ...]

    @functools.cached_property
    def files(self) -> frozenset[Path]:
        """The source and all that it may include from the checkout, whatever its macros are."""
        folders = [
            folder
            for flag, value in zip(self.flags, [*self.flags[1:], ""], strict=True)
            if (folder := _search_folder(flag, value)) and folder.is_relative_to(ROOT)
        ]
        found = {self.source}
        pending = [self.source]
        while pending:
            includer = pending.pop()
            for name in _included_names(includer):
                for folder in (includer.parent, *folders):
                    if (folder / name).is_file():
                        header = (folder / name).resolve()
                        if header not in found:
                            found.add(header)
                            pending.append(header)
        return frozenset(found)

    def key(self, version: str) -> str:
        configurations = {folder / ".clang-tidy" for folder in self.source.parents}
        files = self.files | {p for p in configurations if p.is_relative_to(ROOT) and p.is_file()}
        lines = [version, str(self.source), *self.flags]
        lines += [
            f"{path} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in sorted(files)
        ]
        return hashlib.sha256("\n".join(lines).replace(str(ROOT), "").encode()).hexdigest()


def _search_folder(flag: str, next_flag: str) -> Path | None:
    for prefix in ("-I", "-isystem", "-iquote"):
        if flag.startswith(prefix):
            return Path(flag.removeprefix(prefix) or next_flag)
    return None


@functools.cache
def _included_names(path: Path) -> list[str]:
    return [name.decode() for name in _INCLUDE.findall(path.read_bytes())]


def parse_flags(command: str) -> tuple[str, ...]:
    """The flags of a compile command, less its files and its precompiled header.

    A precompiled header may be stale or not built, and a source must parse without it.
    """
    flags: list[str] = []
    words = iter(shlex.split(command)[1:])
    for word in words:
        if word in ("-o", "-c"):
            next(words)
        elif word == "-Xclang":
            option = next(words)
            if option in ("-include-pch", "-include"):
                next(words), next(words)
            elif "pch" not in option:
                flags += [word, option]
        elif word not in ("-Winvalid-pch", "-fpch-instantiate-templates"):
            flags.append(word)
    return tuple(flags)


def _units() -> dict[Path, Unit]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    units = (Unit(Path(entry["file"]), parse_flags(entry["command"])) for entry in entries)
    return {u.source: u for u in units if not u.source.is_relative_to(BUILD) and u.source.exists()}


def _check_unit(unit: Unit, version: str) -> bool:
    key = unit.key(version)
    record = CACHE / "clang-tidy" / key
    if record.exists():
        return True
    print(f"  {unit.source.relative_to(ROOT)}", flush=True)
    command = [CLANG_TIDY, "--quiet", str(unit.source), "--", *unit.flags]
    result = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return False
    # A file that was edited during the run has not been checked.
    if unit.key(version) == key:
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch()
    return True


def check(files: Sequence[Path], jobs: int) -> bool:
    """Checks C++ sources, and headers through a source that includes them."""
    units = _units()
    chosen = [units[path] for path in files if path in units]
    unreached = []
    for path in files:
        if any(path in unit.files for unit in chosen):
            continue
        if includers := [unit for unit in units.values() if path in unit.files]:
            chosen.append(min(includers, key=lambda u: (u.source.stem != path.stem, len(u.files))))
        else:
            unreached.append(path)
            print(f"{path.relative_to(ROOT)}: error: no target builds or includes this file")

    # The lines after the first describe the host.
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True).splitlines()[0]
    with ThreadPoolExecutor(jobs) as pool:
        passed = list(pool.map(lambda unit: _check_unit(unit, version), chosen))
    return all(passed) and not unreached
