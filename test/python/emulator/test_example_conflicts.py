"""No example has a bank conflict, whichever of its variants runs."""

import pytest
from foreign import BLACKWELL, HOPPER
from own_kernels import compile_once, make_arguments

from project import ROOT

EXAMPLES = sorted((ROOT / "docs/examples").glob("*.mlir"))
EXTENTS = {"aligned": 272, "ragged": 139}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
@pytest.mark.parametrize("target", [HOPPER, BLACKWELL])
def test_example_is_free_of_bank_conflicts(path, target):
    module = compile_once(path, target)
    for function in module.manifest["functions"]:
        for kind, extent in EXTENTS.items():
            arguments = make_arguments(function, extent)
            # Other tests look for races, on arguments that make sense.
            profile = module[function["name"]].emulate(*arguments, check_races=False, profile=True)
            assert profile.launches
            for launch in profile.launches:
                assert not launch["bank_conflicts"], f"on {kind} arguments:\n{profile}"
