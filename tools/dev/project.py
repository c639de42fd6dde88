"""Where things are and how commands are run, for the development scripts."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
VENV = ROOT / ".venv"
LLVM_VERSION = 22

# Outside the checkout, so that every clone shares it.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuc-dev"

CORES = len(os.sched_getaffinity(0))


def succeeds(*command: object) -> bool:
    """Runs a command in the checkout's root, with .venv's programs first on PATH."""
    path = f"{VENV / 'bin'}{os.pathsep}{os.environ['PATH']}"
    words = [str(word) for word in command]
    sys.stdout.flush()
    try:
        return subprocess.call(words, cwd=ROOT, env={**os.environ, "PATH": path}) == 0
    except FileNotFoundError:
        sys.exit(f"error: {words[0]} is not installed; see docs/development.md")


def run(*command: object) -> None:
    """Like `succeeds`, but a failure ends the script."""
    if not succeeds(*command):
        sys.exit(f"error: this command failed: {shlex.join(map(str, command))}")
