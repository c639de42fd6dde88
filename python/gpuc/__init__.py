"""Compile tile programs to warp-specialised CUDA kernels, and run or emulate them."""

import importlib as _importlib
import typing as _typing

from gpuc._autotune import TunedKernel, autotune
from gpuc._compile import compile
from gpuc._errors import CompileError, Error, LaunchError
from gpuc._function import Function
from gpuc._ir import IR, parse
from gpuc._kernel import Kernel, kernel
from gpuc._module import Module, load
from gpuc._runtime import VERSION as _VERSION
from gpuc._torch import torch_op
from gpuc._tuning_result import Tuning

__version__ = _VERSION

__all__ = [
    "IR",
    "CompileError",
    "Error",
    "Function",
    "Kernel",
    "LaunchError",
    "Module",
    "TunedKernel",
    "Tuning",
    "autotune",
    "compile",
    "kernel",
    "load",
    "parse",
    "torch_op",
]

# Hidden from type checkers, which would otherwise accept any attribute.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # On first use, so that importing gpuc does not import NumPy.
        if name in ("emulator", "language", "ops"):
            return _importlib.import_module(f"gpuc.{name}")
        raise AttributeError(f"module 'gpuc' has no attribute {name!r}")
