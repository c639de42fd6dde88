"""A slice of `python -m tools.fuzz.files`: damaged files are read or refused."""

import functools
import re

import pytest

import gpuc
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
