"""The kernels that models need, written in the tile language. See docs/library.md."""

from gpuc.ops._attention import attention
from gpuc.ops._attention_backward import attention_backward
from gpuc.ops._grouped_matmul import grouped_matmul
from gpuc.ops._kmeans import kmeans_assign
from gpuc.ops._latent_attention import latent_attention
from gpuc.ops._linear_attention import linear_attention
from gpuc.ops._linear_cross_entropy import linear_cross_entropy
from gpuc.ops._matmul import matmul
from gpuc.ops._paged_attention import paged_attention
from gpuc.ops._quantized_matmul import pack_weights, quantized_matmul
from gpuc.ops._scaled_matmul import scaled_matmul

__all__ = [
    "attention",
    "attention_backward",
    "grouped_matmul",
    "kmeans_assign",
    "latent_attention",
    "linear_attention",
    "linear_cross_entropy",
    "matmul",
    "pack_weights",
    "paged_attention",
    "quantized_matmul",
    "scaled_matmul",
]
