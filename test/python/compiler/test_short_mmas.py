"""On Blackwell, MMAs of at most 64 rows use half of each warp's lanes and all of its threads."""

import numpy as np
import pytest
from kernels import BLACKWELL, DTYPES, Guarded, build, compiled, gemm, rounded, small_integers, wide
from loops import program, tensor

BF16 = DTYPES["bf16"]


def check_profile(source, profile):
    assert "16x32bx2" in compiled(source, BLACKWELL).ptx
    assert all(not kernel["fallbacks"] for kernel in compiled(source, BLACKWELL).report["kernels"])
    assert not profile.launches[0]["bank_conflicts"], profile


@pytest.mark.parametrize(
    ("tile", "order", "out"),
    [((64, 256, 64), "nn", "bf16"), ((64, 48, 32), "tt", "f32"), ((40, 512, 32), "nt", "f32")],
)
@pytest.mark.parametrize("shape", [(136, 528, 200), (67, 45, 33)])
def test_gemm(tile, order, out, shape):
    (m, n, k), rng = shape, np.random.default_rng(0)
    a = small_integers(rng, (m, k) if order[0] == "n" else (k, m), BF16)
    b = small_integers(rng, (k, n) if order[1] == "n" else (n, k), BF16)
    # A pinned split keeps the product from being transposed.
    source = gemm(tile, order=order, out=out).replace(
        "}\n  return", "} {tile.split = [1, 2]}\nreturn"
    )
    c = Guarded((m, n), DTYPES[out])
    profile = build(source, BLACKWELL).emulate(a, b, c.array, profile=True)
    # Rows that TMA cannot take leave through a flush, which no MMA's layout concerns.
    if n % 8 == 0:
        check_profile(source, profile)
    x, y = (wide(v if way == "n" else v.T) for v, way in zip((a, b), order, strict=True))
    np.testing.assert_array_equal(c.result(), rounded(x @ y, DTYPES[out]))


@pytest.mark.parametrize("rows", [64, 48])
def test_a_product_feeds_a_rescaled_chain(rows):
    f, h, r = tensor(rows, 128, "f32"), tensor(rows, 128, "bf16"), tensor(rows, "f32")
    square = tensor(128, 128, "bf16")
    source = program(
        rows,
        128,
        f"%q = tile.load %a[%i, %c0] : !A -> {h}\n%zero = arith.constant dense<0.0> : {f}",
        [("acc", f, "0.0")],
        f"""%k = tile.load %b[%p, %c0] : !B -> {square}
      %v = tile.load %c[%p, %c0] : !A -> {square}
      %s = tile.mma %q, %k, %zero : {h}, {square} -> {f}
      %size = math.absf %s : {f}
      %root = math.sqrt %size : {f}
      %whole = math.floor %root : {f}
      %total = tile.reduce add %s [1] : {f} -> {r}
      %one = arith.constant dense<1.0> : {r}
      %sign = math.copysign %one, %total : {r}
      %signs = tile.broadcast %sign [1] : {r} -> {f}
      %kept = arith.mulf %acc, %signs : {f}
      %weights = arith.truncf %whole : {f} to {h}
      %acc1 = tile.mma %weights, %v, %kept : {h}, {square} -> {f}""",
        f"tile.store %r#0, %o[%i, %j] : {f} -> !O",
    )
    function, rng = build(source, BLACKWELL), np.random.default_rng(0)
    for n in (0, 128, 380):
        inputs = [small_integers(rng, (size, 128), BF16) for size in (150, n, n)]
        inputs.append(np.zeros((4, 4), np.float32))
        got, expected = (Guarded((150, 128), np.float32) for _ in range(2))
        check_profile(source, function.emulate(*inputs, got.array, sm_limit=2, profile=True))
        function.interpret(*inputs, expected.array)
        np.testing.assert_array_equal(got.result(), expected.result())
