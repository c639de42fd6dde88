"""Compile tile programs to warp-specialised CUDA kernels, and run or emulate them."""

from gpuc._compile import compile
from gpuc._errors import CompileError, Error, LaunchError
from gpuc._function import Function
from gpuc._interpreter import interpret as _interpret  # noqa: F401
from gpuc._module import Module, load
from gpuc._runtime import VERSION as _VERSION

__version__ = _VERSION

__all__ = ["CompileError", "Error", "Function", "LaunchError", "Module", "compile", "load"]
