"""A launch of a Triton kernel, which can be timed, compiled without a GPU, or emulated."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_CAPABILITIES = {"sm_90a": 90, "sm_100a": 100}
_OPTIONS = ("num_warps", "num_stages")
_ELEMENTS = {
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "uint8": "u8",
}


def empty(like: Any, shape: Sequence[int], dtype: str = "float32") -> Any:
    """Scratch memory beside `like`, which is an array of NumPy or PyTorch."""
    if isinstance(like, np.ndarray):
        return np.empty(shape, dtype)
    import torch

    return like.new_empty(shape, dtype=getattr(torch, dtype))


def sm_count(array: Any) -> int:
    """For a persistent grid. In the emulator it is small, so that a program has several tiles."""
    if isinstance(array, np.ndarray):
        return 3
    import torch

    return int(torch.cuda.get_device_properties(array.device).multi_processor_count)


@dataclass(frozen=True)
class Descriptor:
    """An argument that the kernel takes as a tensor descriptor."""

    array: Any
    block: Sequence[int]


def _type(argument: Any) -> str:
    if isinstance(argument, Descriptor):
        block = ",".join(map(str, argument.block))
        return f"tensordesc<{_ELEMENTS[argument.array.dtype.name]}[{block}]>"
    if isinstance(argument, np.ndarray):
        return "*" + _ELEMENTS[argument.dtype.name]
    return {int: "i32", float: "fp32", type(None): "constexpr"}[type(argument)]


@dataclass(frozen=True)
class TritonCall:
    """Its arrays are PyTorch's for `bind`, and NumPy's otherwise."""

    kernel: Any
    grid: tuple[int, ...]
    arguments: Sequence[Any]
    # The `tl.constexpr` parameters, `num_warps` and `num_stages`.
    keywords: Mapping[str, object] = field(default_factory=dict)

    def bind(self) -> functools.partial[object]:
        from triton.tools.tensor_descriptor import TensorDescriptor

        arguments = [
            TensorDescriptor.from_tensor(a.array, [*a.block]) if isinstance(a, Descriptor) else a
            for a in self.arguments
        ]
        return functools.partial(self.kernel[self.grid], *arguments, **self.keywords)

    def compile(self, target: str, for_round_sizes: bool = False) -> Any:
        """Specialised on multiples of 16 as a launch is, or as if every integer were one."""
        import triton
        from triton.backends.compiler import GPUTarget
        from triton.compiler import ASTSource

        named = dict(zip(self.kernel.arg_names, self.arguments, strict=False))
        constants = {name: value for name, value in self.keywords.items() if name not in _OPTIONS}
        constants |= {name: None for name, value in named.items() if value is None}
        signature = {name: _type(value) for name, value in named.items()}
        aligned = {
            (index,): [["tt.divisibility", 16]]
            for index, value in enumerate(self.arguments)
            if isinstance(value, np.ndarray)
            or (isinstance(value, int) and (for_round_sizes or value % 16 == 0))
        }
        signature |= dict.fromkeys(constants, "constexpr")
        return triton.compile(
            ASTSource(self.kernel, signature, constants, aligned),
            target=GPUTarget("cuda", _CAPABILITIES[target], 32),
            options={name: self.keywords[name] for name in _OPTIONS if name in self.keywords},
        )

    def emulate(self, target: str) -> None:
        from gpuc import emulator

        compiled = self.compile(target)
        if compiled.metadata.shared > 227 * 1024:
            raise ValueError(f"{compiled.name} takes {compiled.metadata.shared} shared bytes")
        descriptors = iter(compiled.metadata.tensordesc_meta or ())
        values: list[Any] = []
        for argument in self.arguments:
            if isinstance(argument, Descriptor):
                array, meta = argument.array, next(descriptors)
                swizzle = 16 << meta["swizzle"] if meta["swizzle"] else 0
                values.append(emulator.TensorMap(array, meta["block_size"], swizzle))
                values += map(np.int32, array.shape)
                values += [np.int64(stride // array.itemsize) for stride in array.strides]
            elif isinstance(argument, int | float):
                values.append((np.int32 if isinstance(argument, int) else np.float32)(argument))
            elif argument is not None:
                values.append(argument)
        emulator.launch(
            compiled.asm["ptx"],
            compiled.name,
            grid=self.grid,
            block=32 * compiled.metadata.num_warps,
            shared_bytes=compiled.metadata.shared,
            # Triton's own two scratch pointers.
            args=[*values, None, None],
            check_races=False,
        )
