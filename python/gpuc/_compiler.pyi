"""The binding of libgpuc-compiler."""

def compile(
    source: bytes, source_name: bytes, target: bytes, fallback_ptxas: bytes, wait_limit_ms: int, /
) -> tuple[bytes, bytes, str]:
    """The manifest, the cubin and the warnings."""
