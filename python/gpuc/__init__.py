"""Compile tile programs to warp-specialised CUDA kernels, and run or emulate them."""

from gpuc._errors import CompileError, Error, LaunchError

__all__ = ["CompileError", "Error", "LaunchError"]
