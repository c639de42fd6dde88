"""The commands that a wheel puts on PATH. Each becomes the program of its name in `bin`."""

import os
import signal
import sys
from pathlib import Path

from gpuc._toolchain import packaged_ptxas


def _become(name: str) -> None:
    # NVIDIA's package may be anywhere on Python's path, which the program does not know.
    if not os.environ.get("GPUC_PTXAS") and (ptxas := packaged_ptxas()):
        os.environ["GPUC_PTXAS"] = ptxas
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def tool() -> None:
    _become("gpuc")


def opt() -> None:
    _become("gpuc-opt")


def lsp_server() -> None:
    _become("gpuc-lsp-server")
