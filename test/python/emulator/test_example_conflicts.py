"""No example has a bank conflict, whichever of its variants runs."""

from pathlib import Path

import pytest
from own_kernels import make_argument

import gpuc

EXAMPLES = sorted((Path(__file__).parents[3] / "docs/examples").glob("*.mlir"))
EXTENTS = {"aligned": 272, "ragged": 139}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_is_free_of_bank_conflicts(path):
    module = gpuc.compile(path)
    for function in module.manifest["functions"]:
        for kind, extent in EXTENTS.items():
            arguments = [make_argument(argument, extent) for argument in function["arguments"]]
            # Other tests look for races, on arguments that make sense.
            profile = module[function["name"]].emulate(*arguments, check_races=False, profile=True)
            assert profile.launches
            for launch in profile.launches:
                assert not launch["bank_conflicts"], f"on {kind} arguments:\n{profile}"
