"""Compiling from Python."""

import os
import warnings

from gpuc import _cache, _toolchain
from gpuc._arguments import integer_option
from gpuc._device import TARGETS, choose_target
from gpuc._errors import CompileError
from gpuc._ir import Request, Source, interruptibly, read_source
from gpuc._module import Module


def compile(
    source: Source,
    target: str | None = None,
    *,
    wait_limit_ms: int = 0,
    pdl: bool = False,
    dependent_reductions: bool = True,
    cache: bool = True,
) -> Module:
    """Compiles a module. This needs ptxas, but no GPU. Several threads may compile at once.

    Args:
        source: MLIR text, a `pathlib.Path` to a file of it, or an `IR`.
        target: The GPU architecture. The default is that of the current device, or "sm_90a" if
            there is none that gpuc supports.
        wait_limit_ms: If not zero, a barrier wait that lasts this long traps, so that a
            deadlock on hardware ends in an error.
        pdl: Whether kernels are programmatic dependent launches, whose prologue may overlap the
            previous kernel of their stream.
        dependent_reductions: Whether a sum in `linalg` input may share a pass with the reductions
            that it uses, as in a softmax before a matmul. That changes rounding.
        cache: Whether to use the cache on disk.
    """
    text, name = read_source(source)
    limit = integer_option("wait_limit_ms", wait_limit_ms, 0, 32, CompileError)
    request = Request(
        text, name, choose_target(target), limit, bool(pdl), bool(dependent_reductions)
    )
    module, remarks = build(request, cache)
    if remarks:
        warnings.warn(remarks, stacklevel=2)
    return module


def build(request: Request, cache: bool = True) -> tuple[Module, str]:
    """Internal: the module and the compiler's warnings. It can run in another process."""
    ptxas = _toolchain.find_ptxas()

    def make_key() -> str | None:
        identity = _toolchain.identify(ptxas) if cache and _cache.folder() else None
        return _cache.make_key("module", tuple(request), identity) if identity else None

    if (key := make_key()) and (entry := _cache.read(key)):
        return Module(entry[0], entry[1], request), entry[2].decode()
    compiler = _toolchain.load_compiler()
    manifest, cubin, _, remarks = interruptibly(
        lambda: compiler.compile(*request, os.fsencode(ptxas), "cubin")
    )
    # Only now is it sure which build of the compiler this process has.
    if key := make_key():
        _cache.write(key, [manifest, cubin, remarks.encode()])
    return Module(manifest, cubin, request), remarks


def compile_for_emulator(source: Source, target: str = TARGETS[0]) -> Module:
    """Internal: like `compile`, but stops at PTX and drops the warnings."""
    request, ptxas = Request(*read_source(source), target), os.fsencode(_toolchain.find_ptxas())
    manifest, *_ = _toolchain.load_compiler().compile(*request, ptxas, "ptx")
    return Module(manifest, b"")
