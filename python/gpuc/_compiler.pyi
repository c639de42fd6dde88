"""The binding of libgpuc-compiler."""

def compile(
    source: bytes,
    source_name: bytes,
    target: bytes,
    fallback_ptxas: bytes,
    wait_limit_ms: int,
    /,
    skip_ptxas: bool = False,
) -> tuple[bytes, bytes, str]:
    """The manifest, the cubin and the warnings."""

def interpret(
    source: bytes, source_name: bytes, name: bytes, arguments: list[object], max_steps: int, /
) -> None:
    """An argument is an int, a float or a HostArray. Zero steps is the default."""
