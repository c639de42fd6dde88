"""What the kernels assume of the GPU when they divide their work."""

import gpuc.language as gl
from gpuc._device import SM_COUNTS


def is_blackwell() -> bool:
    return gl.target() == "sm_100a"


def sm_count() -> int:
    """That of an H100 or a B200 and not the device's, so that all devices give the same bits."""
    return SM_COUNTS[gl.target()]
