"""Where things are, for the development scripts."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
VENV = ROOT / ".venv"
LLVM_VERSION = 22

# Outside the checkout, so that every clone shares it.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuc-dev"

CORES = len(os.sched_getaffinity(0))
