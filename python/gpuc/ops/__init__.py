"""The kernels that models need, written in the tile language. See docs/library.md."""

from gpuc.ops._attention import attention
from gpuc.ops._attention_backward import attention_backward
from gpuc.ops._latent_attention import latent_attention
from gpuc.ops._paged_attention import paged_attention

__all__ = ["attention", "attention_backward", "latent_attention", "paged_attention"]
