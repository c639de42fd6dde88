"""The GPUs of this machine."""

from typing import NamedTuple

from gpuc import _runtime
from gpuc._arguments import CURRENT_DEVICE
from gpuc._errors import CompileError, LaunchError

# The SMs that each target is planned for: those of an H100 SXM and of a B200.
SM_COUNTS = {"sm_90a": 132, "sm_100a": 148}
# The first serves where there is no GPU.
TARGETS = tuple(SM_COUNTS)


class Device(NamedTuple):
    ordinal: int
    name: str
    target: str
    sm_count: int


def describe(ordinal: int) -> Device:
    """A device that gpuc can compile for."""
    device = Device(*_runtime.device_info(ordinal))
    if device.target not in TARGETS:
        raise LaunchError(
            f"device {device.ordinal} ({device.name}) is an {device.target}, "
            f"but gpuc compiles only for {' and '.join(TARGETS)}"
        )
    return device


def choose_target(target: str | None) -> str:
    """`target`, or else that of the current device, if there is one and it is supported."""
    if target is None:
        try:
            return describe(CURRENT_DEVICE).target
        except LaunchError:
            return TARGETS[0]
    if not isinstance(target, str) or not target:
        raise CompileError(f"target must be a name such as 'sm_90a', not {target!r}")
    return target
