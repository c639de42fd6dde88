"""Runs kernels in the interpreter and in the emulator."""

import numpy as np


def run(kernel, *arguments, emulate=True, **constants):
    """Leaves the interpreter's results in the arrays, and checks that the emulator's agree."""
    copies = [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]
    kernel.interpret(*arguments, **constants)
    if emulate:
        kernel.emulate(*copies, **constants)
        for ours, theirs in zip(arguments, copies, strict=True):
            if isinstance(ours, np.ndarray) and ours.dtype.kind in "biu":
                np.testing.assert_array_equal(theirs, ours)
            elif isinstance(ours, np.ndarray):
                np.testing.assert_allclose(theirs.astype(float), ours.astype(float), 2e-6, 1e-6)
