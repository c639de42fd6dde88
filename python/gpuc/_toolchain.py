"""The compiler's library and NVIDIA's tools, and what tells one version of them from another."""

import functools
import hashlib
import os
import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from gpuc import _runtime
from gpuc._errors import CompileError

if TYPE_CHECKING:
    from types import ModuleType

# An ELF note of the type NT_GNU_BUILD_ID. Linkers put it in the first page.
_BUILD_ID = re.compile(rb"\x04\0\0\0(.)\0\0\0\x03\0\0\0GNU\0", re.DOTALL)
_PAGE = 4096


def load_compiler() -> "ModuleType":
    """Loaded late: it holds MLIR and LLVM, which launches and cache hits do not need."""
    try:
        import gpuc._compiler as compiler
    except ImportError as error:
        raise CompileError(f"this installation of gpuc has no compiler: {error}") from error
    return compiler


def packaged_ptxas() -> str:
    """The ptxas of the package nvidia-cuda-nvcc, or nothing."""
    for folder in sys.path:
        ptxas = Path(folder, "nvidia/cu13/bin/ptxas")
        if os.access(ptxas, os.X_OK):
            return str(ptxas.absolute())
    return ""


def find_ptxas() -> str:
    """The ptxas that the tool would take, or nothing, for which the compiler has the words."""
    if named := os.environ.get("GPUC_PTXAS"):
        return shutil.which(named) or ""
    homes = filter(None, (os.environ.get("CUDA_HOME"), "/usr/local/cuda"))
    places = ["ptxas", *(f"{home}/bin/ptxas" for home in homes)]
    # The package has the version that gpuc needs, which a Toolkit may not.
    return packaged_ptxas() or next(filter(None, map(shutil.which, places)), "")


def identify(ptxas: str) -> tuple[str, ...] | None:
    """All that code depends on besides the source and the options, or None if that is unknown."""
    try:
        build = _build_id()
        if not build or not ptxas:
            return None
        # Unless it is named, libdevice comes with ptxas.
        libdevice = os.environ.get("GPUC_LIBDEVICE")
        digest = hashlib.sha256(Path(libdevice).read_bytes()).hexdigest() if libdevice else ""
        status = Path(ptxas).stat()
        return build, _ptxas_version(ptxas, status.st_size, status.st_ctime_ns), digest
    except OSError:
        return None


def _build_id() -> str:
    path = Path(os.fsdecode(_runtime.LIBRARY)).with_name("libgpuc-compiler.so")
    # Once the library is loaded, its file may be replaced by another build.
    if "gpuc._compiler" in sys.modules or not path.exists():
        header = load_compiler().FIRST_PAGE
    else:
        with path.open("rb") as library:
            header = library.read(_PAGE)
    note = _BUILD_ID.search(header)
    return header[note.end() : note.end() + ord(note[1])].hex() if note else ""


@functools.lru_cache(maxsize=8)
def _ptxas_version(ptxas: str, size: int, changed: int) -> str:
    # Importing `subprocess` would take as long as running this.
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as output:
        try:
            actions = [(os.POSIX_SPAWN_DUP2, writer, stream) for stream in (1, 2)]
            child = os.posix_spawn(ptxas, [ptxas, "--version"], os.environ, file_actions=actions)
        finally:
            os.close(writer)
        text = output.read()
    if os.waitpid(child, 0)[1] != 0 or not text:
        raise OSError(f"{ptxas} tells no version")
    # A wrapper script may add flags.
    start = Path(ptxas).read_bytes() if size < 16 * _PAGE else b""
    return hashlib.sha256(text + start).hexdigest()
