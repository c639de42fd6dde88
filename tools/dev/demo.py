#!/usr/bin/env python3
"""Compiles the example GEMM, runs it on the GPU or else in the emulator, and checks the result."""

import shlex
import sys

import ml_dtypes
import numpy as np

from device import why_no_gpu
from project import BUILD, ROOT, run

# No multiple of the tile, so that the edges are exercised too.
M, N, K = 300, 520, 328


def gpuc(*arguments: object) -> None:
    command = [str(word) for word in (BUILD.relative_to(ROOT) / "bin/gpuc", *arguments)]
    print("$", shlex.join(command))
    run(*command)


def main() -> None:
    folder = BUILD.relative_to(ROOT) / "demo"
    (ROOT / folder).mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    # .npy cannot name bf16, so the files hold bf16 values as float32.
    a, b = (
        rng.standard_normal(shape).astype(ml_dtypes.bfloat16).astype(np.float32)
        for shape in ((M, K), (K, N))
    )
    np.save(ROOT / folder / "a.npy", a)
    np.save(ROOT / folder / "b.npy", b)

    gpuc("compile", "docs/examples/gemm.mlir", "--target", "sm_90a", "-o", folder / "gemm.cubin")
    reason = why_no_gpu()
    place = "in the emulator" if reason else "on the GPU"
    print(f"Running {place}" + (f", because {reason}." if reason else "."))
    operands = (folder / "a.npy", folder / "b.npy", f"out={folder}/c.npy:{M}x{N}")
    gpuc("run", folder / "gemm.cubin", *(["--emulate"] if reason else []), *operands)

    expected = a.astype(np.float64) @ b.astype(np.float64)
    error = np.abs(np.load(ROOT / folder / "c.npy") - expected)
    # One rounding to bf16, after a sum in f32.
    wrong = np.count_nonzero(~(error <= 2.0**-8 * np.abs(expected) + 1e-3))
    if wrong:
        sys.exit(f"FAILED: {wrong} of {M * N} elements computed {place} differ from NumPy's.")
    print(f"OK: the {M}x{N}x{K} bf16 GEMM computed {place} matches NumPy.")


if __name__ == "__main__":
    main()
