"""Pins that suit Hopper, on Blackwell, whose MMAs have twice the rows."""

import numpy as np
import pytest
from kernels import (
    BLACKWELL,
    DTYPES,
    HOPPER,
    Guarded,
    build_all,
    gemm,
    rounded,
    small_integers,
    wide,
)

BF16 = DTYPES["bf16"]


def check(source):
    """Returns the report of the fast variant."""
    module, rng = build_all(source, BLACKWELL), np.random.default_rng(0)
    a, b = small_integers(rng, (300, 328), BF16), small_integers(rng, (328, 136), BF16)
    c = Guarded((300, 136), BF16)
    (name,) = module
    module[name].emulate(a, b, c.array, sm_count=2)
    np.testing.assert_array_equal(c.result(), rounded(wide(a) @ wide(b), BF16))
    return module.report["kernels"][0]


def pinned(source, pins):
    return source.replace("\n  }\n  return", f"\n  }} {{{pins}}}\n  return")


@pytest.mark.parametrize(("rows", "groups"), [(128, 2), (192, 3), (256, 4)])
def test_a_split_into_64_rows_adds_no_padding(rows, groups):
    kernel = check(pinned(gemm((rows, 160, 64)), f"tile.split = [{groups}, 1]"))
    (fallback,) = kernel["fallbacks"]
    assert "the pinned split is ignored" in fallback["reason"]
    (columns,) = [ring["columns"] for ring in kernel["rings"] if "columns" in ring]
    assert columns == -(-rows // 128) * 160


def test_a_split_with_rows_for_all_is_kept():
    assert check(pinned(gemm((192, 64, 64)), "tile.split = [2, 2]"))["roles"][0]["warps"] == 16


def test_a_depth_that_padding_leaves_no_room_for():
    source = gemm((192, 64, 128)).replace("[%i, %p] :", "[%i, %p] {tile.depth = 3} :")
    source = pinned(source, "tile.pairs = false")
    assert build_all(source, HOPPER).report["kernels"][0]["rings"][0]["depth"] == 3
    kernel = check(source)
    assert kernel["rings"][0]["depth"] == 2
    assert [entry["reason"] for entry in kernel["fallbacks"]] == [
        "shared memory has room for a depth of 2, less than is pinned"
    ]
