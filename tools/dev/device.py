"""Asks the NVIDIA driver for a GPU, without going through the code under test."""

import ctypes
import functools


@functools.cache
def why_no_gpu() -> str | None:
    """None if device 0 can run sm_90a kernels, and otherwise the reason."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver (libcuda.so.1)"
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if cuda.cuInit(0) != 0 or cuda.cuDeviceGet(ctypes.byref(device), 0) != 0:
        return "the NVIDIA driver finds no GPU"
    cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), device)
    if (major.value, minor.value) != (9, 0):
        return f"the GPU has compute capability {major.value}.{minor.value}, not 9.0"
    return None
