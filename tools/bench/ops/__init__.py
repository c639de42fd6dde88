"""The rows of `gpuc.ops`. Each module has the `TARGETS` of its op."""

from ..targets import Target
from . import attention, decode, matmul, scaled_matmul

TARGETS: list[Target] = [
    *attention.TARGETS,
    *decode.TARGETS,
    *matmul.TARGETS,
    *scaled_matmul.TARGETS,
]
