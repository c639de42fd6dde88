"""The binding of libgpuc-compiler."""

from typing import Literal, TypeAlias

# Of the library as it is loaded.
FIRST_PAGE: bytes

# A manifest, a cubin, a text and warnings, of which some are empty.
_Results: TypeAlias = tuple[bytes, bytes, str, str]

def compile(
    source: bytes,
    source_name: bytes,
    target: str,
    wait_limit_ms: int,
    pdl: bool,
    dependent_reductions: bool,
    ptxas: bytes,
    goal: Literal["llvm", "ptx", "cubin", "layouts"],
    /,
) -> _Results:
    """The goal "layouts" is a cubin whose report has the layout of every tile."""

def transform(
    source: bytes, source_name: bytes, pipeline: bytes, locations: bool, generic: bool, /
) -> _Results: ...
def explain(manifest: bytes, entry: bytes, line: int, format: int, /) -> _Results: ...
def estimate(manifest: bytes, name: str, arguments: list[object], sm_count: int, /) -> float:
    """The modelled cycles of a call."""

def interpret(
    source: bytes, source_name: bytes, name: bytes, arguments: list[object], max_steps: int, /
) -> None:
    """An argument is an int, a float or an ArrayView. Zero steps is the default."""
