"""A slice of `python -m tools.fuzz.files`: damaged files are read or refused."""

import functools
import os
import re

import pytest

import gpuc
from gpuc._compile import compile_for_emulator
from tools.fuzz import campaign
from tools.fuzz.files.check import GOOD_OUTCOMES, check


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("kind", "count"),
    [("source", 60), ("pipe", 40), ("bytecode", 60), ("manifest", 60), ("npy", 60)],
)
def test_random_damage(kind, count):
    cases = map(campaign.Case, range(count))
    results = list(campaign.run(cases, check_case=functools.partial(check, kind)))
    assert [result for result in results if result.outcome not in GOOD_OUTCOMES] == []
    assert {result.outcome for result in results} == set(GOOD_OUTCOMES)


@pytest.mark.parametrize("width", [0, 3, 8, -64, 2**40])
def test_an_access_wider_than_its_tile_allows(examples, width):
    text = gpuc.parse(examples / "vector_add.mlir").lower("pipe")
    with pytest.raises(gpuc.CompileError, match=r"^<source>:\d+:\d+: error: .*'pipe\.width'"):
        gpuc.compile(re.sub(r"pipe\.width = \d+", f"pipe.width = {width}", text))


def test_a_hoisted_constant_is_blamed_on_its_user():
    tile = 'tensor<4xi32, "odd">'
    source = f"""func.func @f(%a: memref<?xi32>) {{
      scf.forall (%i) in (4) {{
        %x = tile.load %a[%i] : memref<?xi32> -> {tile}
        %ones = arith.constant dense<1> : {tile}
        %y = arith.addi %x, %ones : {tile}
        tile.store %y, %a[%i] : {tile} -> memref<?xi32>
      }}
      return
    }}"""
    with pytest.raises(gpuc.CompileError, match=r"^<source>:\d+:\d+: error: .* an encoding"):
        gpuc.compile(source)


@pytest.mark.parametrize(
    "command",
    ["gpuc explain -", "gpuc-opt", "gpuc-opt --split-input-file", "gpuc-opt --verify-diagnostics"],
)
def test_an_error_in_a_region_whose_values_were_used_too_early(
    run_tool, command, unfinished_region
):
    result = run_tool(*command.split(), input=unfinished_region, timeout=60)
    assert result.returncode == 1 and ":6:9: error: " in result.stderr


def test_a_huge_count_anywhere_in_bytecode(run_tool, tmp_path):
    """The reader fails to allocate, and its exception must not bring the child back to Python."""
    data = run_tool(
        "gpuc-opt", "--emit-bytecode", input=b"func.func @f() {return}", text=False
    ).stdout
    path, parent, refused = tmp_path / "f.mlirbc", os.getpid(), 0
    count = (2**31 << 5 | 16).to_bytes(5, "little")
    for place in range(4, len(data) - 5):
        path.write_bytes(data[:place] + count + data[place + 5 :])
        try:
            compile_for_emulator(path)
        except gpuc.CompileError:
            refused += 1
        finally:
            if os.getpid() != parent:
                (tmp_path / "escaped").touch()
                os._exit(0)
    assert refused and not (tmp_path / "escaped").exists()
