"""A compiled module, in memory and on disk."""

import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from gpuc import _runtime, _toolchain
from gpuc._arguments import integer_option
from gpuc._errors import CompileError, Error
from gpuc._files import replace_files
from gpuc._function import Function
from gpuc._ir import Request, interruptibly

# In the order of GpucExplainFormat.
_FORMATS = ("text", "json", "svg")


class _UnknownFunctionError(Error, KeyError):
    # KeyError would print the message in quotes.
    __str__ = Error.__str__


class Module:
    """A cubin with its manifest, from `compile` or `load`. It iterates over function names."""

    __module__ = "gpuc"

    def __init__(self, manifest: bytes, cubin: bytes, _request: Request | None = None) -> None:
        self._whole = functools.cache(functools.partial(_runtime.Module, manifest, cubin))
        if _request is None:
            # It does not come from the compiler, so it is verified at once.
            self._whole()
        self._json = manifest
        self._cubin = cubin
        self._request = _request
        # What `explain` quotes in place of the MLIR: the Python file of a kernel.
        self._listing: dict[str, str] = {}
        try:
            self._manifest: dict[str, Any] = json.loads(manifest)
        except ValueError as error:
            # The runtime's parser is a little more lenient about numbers.
            raise Error(f"the manifest is damaged: {error}") from None
        self._entries = {entry["name"]: entry for entry in self._manifest["functions"]}
        self._functions: dict[str, Function] = {}

    @property
    def cubin(self) -> bytes:
        return self._cubin

    @property
    def ptx(self) -> str:
        """The text that ptxas assembled, and that the emulator runs."""
        return self._manifest.get("ptx") or ""

    @property
    def manifest(self) -> dict[str, Any]:
        """The manifest's JSON, freshly decoded."""
        manifest: dict[str, Any] = json.loads(self._json)
        return manifest

    @property
    def report(self) -> Any:
        """What the compiler decided, as decoded JSON. Its layout may change between versions."""
        return self._manifest.get("report")

    def explain(
        self,
        entry: str = "",
        *,
        line: int | None = None,
        format: Literal["text", "json", "svg"] = "text",
    ) -> str:
        """What `gpuc explain` prints: schedules, resources and fallbacks.

        Args:
            entry: The one function or kernel to show.
            line: Shows the layouts of the tiles on this line of the source instead, for which
                the source is compiled again.
            format: As "svg", it is a timeline of each loop, or the layouts in colour.
        """
        if format not in _FORMATS:
            raise CompileError(f"format must be one of {', '.join(_FORMATS)}, not {format!r}")
        number = integer_option("line", line, 1, 32, CompileError)
        compiler, manifest = _toolchain.load_compiler(), self._manifest
        if number:
            if not manifest.get("source"):
                raise CompileError("the manifest holds no source whose layouts could be shown")
            source, name = manifest["source"].encode(), (manifest.get("source_name") or "").encode()
            request = self._request or Request(source, name, manifest["target"])
            ptxas = os.fsencode(_toolchain.find_ptxas())
            results = interruptibly(lambda: compiler.compile(*request, ptxas, "layouts"))
            manifest = json.loads(results[0])
        document = json.dumps(manifest | self._listing).encode()
        return str(compiler.explain(document, entry.encode(), number, _FORMATS.index(format))[2])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the cubin to `path`, and the manifest beside it with the suffix `.json`."""
        replace_files({Path(path): self._cubin, _manifest_path(Path(path)): self._json})

    def __getitem__(self, name: str) -> Function:
        if name not in self._entries:
            known = ", ".join(self._entries) or "none"
            raise _UnknownFunctionError(f"there is no function {name!r}; the module has {known}")
        if name not in self._functions:
            function = Function(self._load(name), self._whole, self._entries[name], self._manifest)
            self._functions.setdefault(name, function)
        return self._functions[name]

    def _load(self, name: str) -> _runtime.Module:
        """Reading the whole manifest and hashing the cubin would take most of a cache hit's time.

        Both come straight from the compiler, or from an entry that the cache has checked.
        """
        if self._request is None:
            return self._whole()
        needed = {
            key: self._manifest[key] for key in ("format", "producer", "target", "cubin_sha256")
        }
        text = json.dumps(needed | {"functions": [self._entries[name]]}, separators=(",", ":"))
        return _runtime.Module(text.encode(), self._cubin, hashes_cubin=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __reduce__(self) -> tuple[type["Module"], tuple[bytes, bytes, Request | None]]:
        return Module, (self._json, self._cubin, self._request)

    def __repr__(self) -> str:
        return f"<gpuc.Module for {self._manifest['target']}: {', '.join(self._entries)}>"


def load(path: str | os.PathLike[str]) -> Module:
    """Reads a cubin and the manifest beside it. This needs neither a GPU nor the compiler."""
    path = Path(path)
    cubin = path.read_bytes()
    manifest_path = _manifest_path(path)
    try:
        return Module(manifest_path.read_bytes(), cubin)
    except FileNotFoundError:
        raise Error(f"{path}: its manifest {manifest_path} is missing") from None
    except Error as error:
        raise Error(f"{manifest_path}: {error}") from None


def _manifest_path(cubin: Path) -> Path:
    if cubin.suffix == ".json":
        raise Error(f"{cubin}: name the cubin; its manifest is found beside it")
    return cubin.with_suffix(".json")
