#!/usr/bin/env python3
"""Checks format, lint and types. Needs a configured build/ and its generated headers."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import tidy
from project import CORES, LLVM_VERSION, ROOT, succeeds

CODE_FOLDERS = ("docs", "include", "lib", "python", "test", "tools")
TYPED_FOLDERS = ("python", "tools")


def files_under(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        yield from sorted(path.rglob("*")) if path.is_dir() else [path]


def lint(paths: Sequence[Path], jobs: int) -> list[str]:
    """Runs every check that has files to look at, and returns the names of those that failed."""
    files = list(files_under(paths))
    cpp = [path for path in files if path.suffix in (".h", ".cpp", ".c")]
    cuda = [path for path in files if path.suffix in (".cu", ".cuh")]
    python = [path for path in files if path.suffix in (".py", ".pyi")]
    typed = [path for path in python if path.relative_to(ROOT).parts[0] in TYPED_FOLDERS]

    clang_format = f"clang-format-{LLVM_VERSION}"
    checks: list[tuple[str, list[Path], Callable[[list[Path]], bool]]] = [
        ("clang-format", cpp + cuda, lambda f: succeeds(clang_format, "--dry-run", "--Werror", *f)),
        ("ruff format", python, lambda f: succeeds("ruff", "format", "--quiet", "--diff", *f)),
        ("ruff check", python, lambda f: succeeds("ruff", "check", "--quiet", *f)),
        ("mypy", typed, lambda f: succeeds("mypy", "--no-error-summary", *f)),
        ("clang-tidy", cpp, lambda f: tidy.check(f, jobs)),
    ]
    failed = []
    for name, inputs, check in checks:
        if inputs:
            print(f"{name}: {len(inputs)} files", flush=True)
            if not check(inputs):
                failed.append(name)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders (default: all code)")
    parser.add_argument(
        "-j",
        "--jobs",
        type=int,
        help="clang-tidy processes (default: one per core; with paths, one at low priority)",
    )
    args = parser.parse_args()
    paths = [path.resolve() for path in args.paths]
    for path in paths:
        if not path.exists() or path == ROOT or not path.is_relative_to(ROOT):
            parser.error(f"{path} is not a file or folder inside {ROOT}")
    if paths and not args.jobs:
        os.nice(10)
    jobs = args.jobs or (1 if paths else CORES)
    try:
        failed = lint(paths or [ROOT / folder for folder in CODE_FOLDERS], jobs)
    except FileNotFoundError as error:
        sys.exit(f"lint: {error.filename} is missing; run `make build` first")
    if failed:
        sys.exit(f"lint failed: {', '.join(failed)}")
    print("lint passed")


if __name__ == "__main__":
    main()
