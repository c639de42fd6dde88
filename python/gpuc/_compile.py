"""Compiling from Python."""

import os
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from gpuc._arguments import integer_option
from gpuc._errors import CompileError
from gpuc._module import Module

_T = TypeVar("_T")


def compile(
    source: str | os.PathLike[str], target: str = "sm_90a", *, wait_limit_ms: int = 0
) -> Module:
    """Compiles a module. This needs ptxas, but no GPU. Several threads may compile at once.

    Args:
        source: MLIR text, or a `pathlib.Path` to a file of it.
        target: The GPU architecture.
        wait_limit_ms: If not zero, a barrier wait that lasts this long traps, so that a
            deadlock on hardware ends in an error.
    """
    text, name = _read(source)
    if not isinstance(target, str) or not target:
        raise CompileError(f"target must be a name such as 'sm_90a', not {target!r}")
    limit = integer_option("wait_limit_ms", wait_limit_ms, 0, 32, CompileError)
    try:
        # Imported late: it holds MLIR and LLVM, which loading and launching do not need.
        import gpuc._compiler as compiler
    except ImportError as error:
        raise CompileError(f"this installation of gpuc has no compiler: {error}") from error

    manifest, cubin, remarks = _interruptibly(
        lambda: compiler.compile(text, name, target.encode(), _packaged_ptxas(), limit)
    )
    if remarks:
        warnings.warn(remarks.rstrip(), stacklevel=2)
    return Module(manifest, cubin)


def compile_for_emulator(source: str) -> Module:
    """Internal: like `compile`, but stops at PTX and drops the warnings."""
    import gpuc._compiler as compiler

    manifest, cubin, _ = compiler.compile(*_read(source), b"", _packaged_ptxas(), 0, True)
    return Module(manifest, cubin)


def _read(source: str | os.PathLike[str]) -> tuple[bytes, bytes]:
    """The text, and the file name for diagnostics."""
    if isinstance(source, os.PathLike):
        return Path(source).read_bytes(), os.fsencode(source)
    if not isinstance(source, str):
        raise TypeError(f"source must be MLIR text or a pathlib.Path, not {type(source).__name__}")
    if source.endswith(".mlir") and "\n" not in source and "{" not in source:
        raise CompileError(f"a str is MLIR text; to compile a file, pass pathlib.Path({source!r})")
    return source.encode(errors="replace"), b""


def _packaged_ptxas() -> bytes:
    """The ptxas of the package nvidia-cuda-nvcc, or nothing."""
    for folder in sys.path:
        ptxas = Path(folder, "nvidia/cu13/bin/ptxas")
        if os.access(ptxas, os.X_OK):
            return os.fsencode(ptxas.absolute())
    return b""


def _interruptibly(work: Callable[[], _T]) -> _T:
    """Keeps the main thread free for Ctrl-C. Interrupted work finishes in the background."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="gpuc-compile")
    try:
        return executor.submit(work).result()
    finally:
        executor.shutdown(wait=False)
