"""ptxas takes every kernel of every example as it was first scheduled."""

import pytest
from own_kernels import compile_once

from project import ROOT

EXAMPLES = sorted((ROOT / "docs/examples").glob("*.mlir"))


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_fits_its_registers(path, target):
    for kernel in compile_once(path, target).report["kernels"]:
        assert (kernel["spill_bytes"], kernel["ptxas_messages"]) == (0, []), kernel["name"]
        assert "register_feedback" not in kernel, kernel["name"]
