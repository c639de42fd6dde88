"""A Llama decoder layer in PyTorch: the peer of `llama.py`, and the origin of its sources.

`python -m tools.bench.torch_llama` writes those again, and needs torch-mlir.
"""

from typing import Any

import torch
from torch.nn import functional

from . import llama


def _normalize(x: Any, weight: Any) -> Any:
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def _rotate(x: Any, cos: Any, sin: Any) -> Any:
    half = x.shape[-1] // 2
    return x * cos + torch.cat((-x[..., half:], x[..., :half]), -1) * sin


def _attend(q: Any, k: Any, v: Any) -> Any:
    batch, heads, length, width = q.shape
    shared = batch, k.shape[1], heads // k.shape[1], length, width
    k, v = (t[:, :, None].expand(shared).reshape(q.shape) for t in (k, v))
    places = torch.arange(length, device=q.device)
    scores = (q @ k.transpose(2, 3) * width**-0.5).masked_fill(places > places[:, None], -torch.inf)
    return torch.softmax(scores, -1, dtype=torch.float32).to(q.dtype) @ v


def attend_by_library(q: Any, k: Any, v: Any) -> Any:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def layer(x: Any, cos: Any, sin: Any, *weights: Any, attend: Any = _attend) -> Any:
    first_norm, wq, wk, wv, wo, second_norm, gate, up, down = weights
    y, heads = _normalize(x, first_norm), (*x.shape[:2], -1, cos.shape[-1])
    q, k, v = (functional.linear(y, w).view(heads).transpose(1, 2) for w in (wq, wk, wv))
    mixed = attend(_rotate(q, cos, sin), _rotate(k, cos, sin), v)
    x = x + functional.linear(mixed.transpose(1, 2).reshape(x.shape), wo)
    y = _normalize(x, second_norm)
    gated = functional.silu(functional.linear(y, gate)) * functional.linear(y, up)
    return x + functional.linear(gated, down)


def main() -> None:
    from torch_mlir import fx

    module = type("Layer", (torch.nn.Module,), {"forward": lambda _, *arrays: layer(*arrays)})()
    for kernel in (llama.SMALL, llama.LLAMA3_8B):
        shapes = kernel.shapes()
        arrays = [torch.empty(shape, dtype=torch.bfloat16) for shape in shapes.values()]
        text = fx.export_and_import(
            module, *arrays, output_type="linalg-on-tensors", func_name="llama_layer"
        )
        kernel.path.write_text(
            "// A Llama decoder layer, as torch-mlir emits it for tools/bench/torch_llama.py.\n"
            f"// The arguments are {', '.join(shapes)}.\n\n{text}"
        )


if __name__ == "__main__":
    main()
