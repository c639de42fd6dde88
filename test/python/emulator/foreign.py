"""Compiles kernels with Triton and nvcc, to check the emulator on PTX that GPUs run.

Compiled PTX is cached outside the checkout.
"""

import functools
import hashlib
import importlib.util
import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

from gpuc import emulator
from project import CACHE

HOPPER, BLACKWELL = "sm_90a", "sm_100a"

os.environ.setdefault("TRITON_CACHE_DIR", str(CACHE / "triton"))


@dataclass
class Launch:
    """The arguments of `emulator.launch`. Calling it runs the kernel, with any of them changed."""

    ptx: str
    entry: str
    options: dict = field(default_factory=dict)

    def __call__(self, ptx=None, **options):
        return emulator.launch(ptx or self.ptx, self.entry, **{**self.options, **options})


class Case:
    """A launch, its output, and the values expected there before they are rounded to its type."""

    def __init__(self, launch, output, expected, tolerance=0.0):
        self.launch, self.output, self.tolerance = launch, output, tolerance
        self.expected = expected.astype(output.dtype).astype(np.float64)
        self._before = output.copy()

    def check(self, ptx=None, **options):
        """Runs the launch afresh, checks its output, and returns its statistics."""
        self.output[...] = self._before
        statistics = self.launch(ptx, **options)
        actual = self.output.astype(np.float64)
        np.testing.assert_allclose(actual, self.expected, rtol=0, atol=self.tolerance)
        return statistics


def small_integers(shape, dtype, seed):
    """Values that every type holds, and whose products add up exactly in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32).astype(dtype)


# ---------------------------------------------------------------------------------------------
# nvcc


def find_cuda_tool(name):
    """The path of a program of the CUDA toolkit; skips the test without it."""
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    path = shutil.which(name) or shutil.which(name, path=home / "bin")
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


def find_cutlass():
    """The folder of CUTLASS's headers; skips the test without it."""
    package = importlib.util.find_spec("cutlass_library")
    if package is None:
        pytest.skip("the package nvidia-cutlass is not installed")
    return Path(package.origin).parent / "source/include"


@functools.cache
def _nvcc_version():
    return subprocess.check_output([find_cuda_tool("nvcc"), "--version"], text=True)


@functools.cache
def compile_cuda(name, target=HOPPER, *flags):
    """The PTX of the file `name` in the folder cuda. CUTLASS's headers may be included."""
    path = Path(__file__).parent / "cuda" / name
    source = path.read_text()
    if "<cute/" in source or "<cutlass/" in source:
        flags = (*flags, f"-I{find_cutlass()}", "--expt-relaxed-constexpr")
    options = ["-ptx", "-std=c++17", "-O3", f"-arch={target}", *flags]
    key = hashlib.sha256(repr((source, options, _nvcc_version())).encode()).hexdigest()
    cached = CACHE / "ptx" / f"{path.stem}-{key[:24]}.ptx"
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        partial = cached.with_suffix(f".{os.getpid()}")
        command = [find_cuda_tool("nvcc"), *options, path, "-o", partial]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            pytest.fail(f"nvcc failed:\n{result.stderr}", pytrace=False)
        partial.replace(cached)
    return cached.read_text()


# ---------------------------------------------------------------------------------------------
# Triton and Gluon

_TRITON_TYPES = {
    "bool": "u1", "float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64",
    "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5",
}  # fmt: skip


@dataclass
class Descriptor:
    """A tensor descriptor made on the host. Gluon also needs its shared `layout`."""

    array: np.ndarray
    block: tuple
    layout: object = None
    fill: str = "zero"


def _triton_type(dtype):
    return _TRITON_TYPES.get(dtype.name, f"{dtype.kind}{8 * dtype.itemsize}")


def _describe(value):
    """The type of an argument, and whether Triton's launcher would mark it a multiple of 16."""
    if isinstance(value, Descriptor):
        layout = "" if value.layout is None else f",{value.layout!r}"
        return f"tensordesc<{_triton_type(value.array.dtype)}{list(value.block)}{layout}>", False
    if isinstance(value, np.ndarray):
        return "*" + _triton_type(value.dtype), value.ctypes.data % 16 == 0
    return _triton_type(value.dtype), value.dtype.kind in "iu" and value % 16 == 0


def _expand(descriptor, metadata):
    """The parameters that Triton gives a descriptor: a tensor map, the shape, the strides."""
    array = descriptor.array
    shape, box = list(array.shape), list(metadata["block_size"])
    element_type = "b4x16_p64" if metadata["fp4_padded"] else None
    swizzle = (0, 32, 64, 128)[metadata["swizzle"]]
    return [
        emulator.TensorMap(array, box, swizzle, fill=descriptor.fill, element_type=element_type),
        *map(np.int32, shape),
        *(np.int64(stride // array.itemsize) for stride in array.strides),
    ]


def aligned(size, alignment=128):
    """Zeroed bytes at an aligned address."""
    buffer = np.zeros(size + alignment, np.uint8)
    return buffer[-buffer.ctypes.data % alignment :][:size]


def compile_triton(kernel, grid, *args, target=HOPPER, **options):
    """A Launch of a Triton or Gluon kernel.

    `args` are its leading arguments: arrays, Descriptors and numbers. `options` are the others,
    its compile-time constants, and Triton's own options, such as `num_warps`.
    """
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.experimental.gluon._runtime import GluonASTSource

    as_numpy = {int: np.int32, float: np.float32}
    leading, args = list(args), []
    signature, attributes, constants = {}, {}, {}
    for index, parameter in enumerate(kernel.params):
        value = leading.pop(0) if leading else options.pop(parameter.name, parameter.default)
        if parameter.is_constexpr:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
            continue
        args.append(as_numpy[type(value)](value) if type(value) in as_numpy else value)
        signature[parameter.name], divisible = _describe(args[-1])
        if divisible:
            attributes[index,] = [["tt.divisibility", 16]]
    source = GluonASTSource if kernel.is_gluon() else triton.compiler.ASTSource
    compiled = triton.compile(
        source(kernel, signature, constants, attributes),
        target=GPUTarget("cuda", int(target[3:-1]), 32),
        options=options,
    )

    metadata = compiled.metadata
    maps = iter(metadata.tensordesc_meta or ())
    packed = []
    for value in args:
        packed += _expand(value, next(maps)) if isinstance(value, Descriptor) else [value]
    grid = [*np.atleast_1d(grid)]
    grid[0] *= metadata.num_ctas
    scratch = metadata.global_scratch_size * int(np.prod(grid))
    launch = {
        "grid": grid,
        "block": 32 * metadata.num_warps,
        "cluster": metadata.num_ctas,
        "shared_bytes": metadata.shared,
        "args": [*packed, aligned(scratch) if scratch else None, None],
    }
    return Launch(compiled.asm["ptx"], metadata.name, launch)


def run_triton(kernel, grid, *args, **options):
    """Compiles as `compile_triton` does, and emulates with all checks on."""
    return compile_triton(kernel, grid, *args, **options)()
