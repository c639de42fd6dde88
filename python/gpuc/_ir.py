"""Programs between the text and the cubin."""

import json
import os
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, TypeVar, get_args

from gpuc import _toolchain
from gpuc._device import choose_target
from gpuc._errors import CompileError

_T = TypeVar("_T")

Source: TypeAlias = "str | os.PathLike[str] | IR"
Level: TypeAlias = Literal["tile", "layouts", "pipe", "nvvm", "llvm", "ptx"]
# The stages that lead to the first levels.
_STAGES = ("gpuc-fusion", "gpuc-layouts", "gpuc-scheduling", "gpuc-lowering")
# Under its source's name, an IR would have its own lines quoted as the source's.
_NAME = b"<ir>"


class Request(NamedTuple):
    """All that a caller has to say about the code, and so the caller's part of the cache key."""

    source: bytes
    source_name: bytes
    target: str
    wait_limit_ms: int = 0
    pdl: bool = False
    dependent_reductions: bool = True


class IR:
    """A verified program at any level that MLIR can hold, from `gpuc.parse`. It is immutable.

    `str(ir)` prints it. Errors in whatever is made from it point at the original source.
    """

    __module__ = "gpuc"

    def __init__(self, source: bytes, source_name: bytes, pipeline: str = "") -> None:
        text, remarks = _transform(source, source_name, pipeline, True, False)
        self._text = text.encode()
        if remarks:
            warnings.warn(remarks, stacklevel=3)

    def print(self, *, locations: bool = False, generic: bool = False) -> str:
        """The text, optionally with each op's location, or in MLIR's generic form."""
        return _transform(self._text, _NAME, "", bool(locations), bool(generic))[0]

    def run(self, pipeline: str) -> "IR":
        """The result of passes such as "canonicalize,cse" or "gpuc-layouts{target=sm_90a}"."""
        if not isinstance(pipeline, str):
            raise TypeError(f"pipeline must be a str, not {type(pipeline).__name__}")
        return IR(self._text, _NAME, pipeline)

    def lower(self, level: Level, target: str | None = None) -> str:
        """The text at a level of the pipeline. `target` is as for `gpuc.compile`."""
        target = choose_target(target)
        if level not in get_args(Level):
            raise CompileError(f"level must be one of {', '.join(get_args(Level))}, not {level!r}")
        if level not in ("llvm", "ptx"):
            if not target.isidentifier():
                raise CompileError(f"target must be a name such as 'sm_90a', not {target!r}")
            stages = _STAGES[: get_args(Level).index(level) + 1]
            return str(self.run(",".join(f"{each}{{target={target}}}" for each in stages)))
        compiler, ptxas = _toolchain.load_compiler(), os.fsencode(_toolchain.find_ptxas())
        manifest, _, text, _ = interruptibly(
            lambda: compiler.compile(*Request(self._text, _NAME, target), ptxas, level)
        )
        return str(text or json.loads(manifest)["ptx"])

    def __str__(self) -> str:
        return self.print()


def parse(source: Source) -> IR:
    """Parses and verifies MLIR text, or the file at a `pathlib.Path`."""
    return IR(*read_source(source))


def _transform(
    source: bytes, name: bytes, pipeline: str, locations: bool, generic: bool
) -> tuple[str, str]:
    compiler, passes = _toolchain.load_compiler(), pipeline.encode(errors="replace")
    _, _, text, remarks = interruptibly(
        lambda: compiler.transform(source, name, passes, locations, generic)
    )
    return text, remarks


def read_source(source: Source) -> tuple[bytes, bytes]:
    """The text, and the file name for diagnostics."""
    if isinstance(source, IR):
        return source._text, _NAME
    if isinstance(source, os.PathLike):
        return Path(source).read_bytes(), os.fsencode(source)
    if not isinstance(source, str):
        raise TypeError(f"source must be MLIR text or a pathlib.Path, not {type(source).__name__}")
    if source.endswith(".mlir") and "\n" not in source and "{" not in source:
        raise CompileError(f"a str is MLIR text; to compile a file, pass pathlib.Path({source!r})")
    return source.encode(errors="replace"), b""


def interruptibly(work: Callable[[], _T]) -> _T:
    """Keeps the main thread free for Ctrl-C. Interrupted work finishes in the background."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    from concurrent.futures import ThreadPoolExecutor

    executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="gpuc-compile")
    try:
        return executor.submit(work).result()
    finally:
        executor.shutdown(wait=False)
