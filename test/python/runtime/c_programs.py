"""C programs that use the mock driver."""

import subprocess

import handwritten

# It declares the few driver calls itself, as C and as C++.
PRELUDE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void **, int);
int cuCtxPushCurrent_v2(void *);
int cuCtxPopCurrent_v2(void **);
int cuMemAlloc_v2(void **, size_t);
#ifdef __cplusplus
}
#endif

/* The host can read the mock's device memory. */
static void *upload(int device, const void *data, size_t bytes) {
  void *context, *memory;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, device) || cuCtxPushCurrent_v2(context) ||
      cuMemAlloc_v2(&memory, bytes) || cuCtxPopCurrent_v2(&context))
    abort();
  return memcpy(memory, data, bytes);
}
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def mock_driver():
    return handwritten.mock_driver_environment()["GPUC_LIBCUDA"]


def run_under_mock(program, modules, **settings):
    """`modules` is a folder with the cubins that it loads, and their manifests."""
    settings["GPUC_MOCK_CUDA_MODULES"] = str(modules)
    return run(program, env=handwritten.mock_driver_environment(**settings))
