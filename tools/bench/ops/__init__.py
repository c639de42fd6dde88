"""The rows of `gpuc.ops`. Each module has the `TARGETS` of its op."""

from ..targets import Target
from . import (
    attention,
    decode,
    grouped_matmul,
    kmeans,
    linear_attention,
    linear_cross_entropy,
    matmul,
    quantized_matmul,
    scaled_matmul,
)

TARGETS: list[Target] = [
    *attention.TARGETS,
    *decode.TARGETS,
    *grouped_matmul.TARGETS,
    *kmeans.TARGETS,
    *linear_attention.TARGETS,
    *linear_cross_entropy.TARGETS,
    *matmul.TARGETS,
    *quantized_matmul.TARGETS,
    *scaled_matmul.TARGETS,
]
