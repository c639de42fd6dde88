"""Accumulators in Blackwell's tensor memory: the forms that chains of MMAs take."""

import numpy as np
import pytest
from kernels import BLACKWELL, DTYPES, Guarded, build, compiled, gemm, rounded, small_integers, wide
from loops import ACC, QUERIES, SCORES, STORE, ZERO, F, H, R, X, Y, program, tensor

BF16 = DTYPES["bf16"]
OPERANDS = f"""%x = tile.load %a[%i, %p] : !A -> {X}
      %y = tile.load %b[%p, %j] : !B -> {Y}"""
FACTORS = f"""%group = arith.divui %p, %step : index
      %any = tile.load %side[%group, %i] : !O -> {R}
      %one = arith.constant dense<1.0> : {R}
      %factor = math.copysign %one, %any : {R}"""
ODD = """%trip = arith.divui %p, %step : index
      %low = arith.andi %trip, %c1 : index
      %odd = arith.cmpi eq, %low, %c1 : index"""


def mma(result, acc):
    return f"%{result} = tile.mma %x, %y, %{acc} : {X}, {Y} -> {F}"


def loop(body, carried=ACC, before="", after=STORE):
    return program(128, 64, before, carried, f"{OPERANDS}\n{body}", after)


def rescaled(dims):
    return f"""{FACTORS}
      %factors = tile.broadcast %factor [{dims}] : {R} -> {F}
      %kept = arith.mulf %factors, %acc : {F}"""


def inner_loop(start):
    return f"""%acc1 = scf.for %q = %c0 to %trip step %c1 iter_args(%inner = %{start}) -> {F} {{
        {mma("next", "inner")}
        scf.yield %next : {F}
      }}"""


CHAINS = {
    "from zero": loop(mma("acc1", "acc")),
    "from another value": loop(mma("acc1", "acc"), [("acc", F, "3.0")]),
    "two MMAs a trip": loop(mma("half", "acc") + "\n" + mma("acc1", "half")),
    "through an inner loop that may be empty": loop(f"{ODD}\n{inner_loop('acc')}"),
    "through a branch": loop(f"""{ODD}
      %acc1 = scf.if %odd -> {F} {{
        {mma("once", "acc")}
        {mma("twice", "once")}
        scf.yield %twice : {F}
      }} else {{
        {mma("other", "acc")}
        scf.yield %other : {F}
      }}"""),
    "past a branch": loop(
        f"""{ODD}
      %acc1 = scf.if %odd -> {F} {{
        {mma("once", "acc")}
        scf.yield %once : {F}
      }} else {{
        tile.store %zero, %o[%i, %w] : {F} -> !O
        scf.yield %acc : {F}
      }}""",
        before=ZERO,
    ),
    "rows rescaled": loop(f"{rescaled(1)}\n{mma('acc1', 'kept')}", [("acc", F, "2.0")]),
    "all rescaled": loop(f"""%factors = arith.constant dense<-1.0> : {F}
      %kept = arith.mulf %acc, %factors : {F}
      {mma("half", "kept")}
      {mma("acc1", "half")}"""),
    "rescaled around an inner loop": loop(f"{ODD}\n{rescaled(1)}\n{inner_loop('kept')}"),
    "columns rescaled": loop(f"{rescaled(0)}\n{mma('acc1', 'kept')}"),
    "read in every trip": loop(
        f"{mma('acc1', 'acc')}\n%top1 = arith.maxnumf %top, %acc1 : {F}",
        [("top", F, "-9.0"), *ACC],
    ),
    "two that swap places": loop(
        f"{mma('other1', 'acc')}\n%acc1 = arith.negf %other : {F}", [*ACC, ("other", F, "1.0")]
    ),
}


def fast_kernel(source):
    return compiled(source, BLACKWELL).report["kernels"][0]


def tensor_rings(source):
    return [ring for ring in fast_kernel(source)["rings"] if ring.get("memory") == "tensor"]


def reasons(source):
    return " ".join(fallback["reason"] for fallback in fast_kernel(source)["fallbacks"])


def check(source, lengths=(0, 56, 136, 328), tolerance=0.0):
    function = compiled(source, BLACKWELL)["loop"]
    for seed, n in enumerate(lengths):
        rng = np.random.default_rng(seed)
        shapes = (600, max(n, 128)), (n, 128), (n, 128)
        inputs = [small_integers(rng, shape, BF16) for shape in shapes]
        inputs.append(small_integers(rng, (16, 1024), np.float32))
        got, expected = (Guarded((600, 128), np.float32) for _ in range(2))
        function.emulate(*inputs, got.array, seed=seed, sm_limit=2)
        function.interpret(*inputs, expected.array)
        np.testing.assert_allclose(got.result(), expected.result(), rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", CHAINS)
def test_chains(name):
    source = CHAINS[name]
    assert len(tensor_rings(source)) == 1
    assert "mma.sync" not in compiled(source, BLACKWELL).ptx
    check(source)


def test_an_accumulator_is_double_buffered_unless_it_is_rescaled():
    assert [ring["depth"] for ring in tensor_rings(CHAINS["from zero"])] == [2]
    assert [ring["depth"] for ring in tensor_rings(CHAINS["rows rescaled"])] == [1]


def test_a_factor_of_nan_reaches_a_sum_that_starts_at_zero():
    body = f"{rescaled(1)}\n{mma('acc1', 'kept')}".replace("math.copysign", "arith.mulf")
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (128, 64), BF16), small_integers(rng, (64, 128), BF16)
    side, out = small_integers(rng, (1, 128), np.float32), Guarded((128, 128), np.float32)
    side[0, 5] = np.nan
    compiled(loop(body), BLACKWELL)["loop"].emulate(a, b, b, side, out.array)
    assert np.flatnonzero(np.isnan(out.result()).all(axis=1)).tolist() == [5]


def test_control_flow_that_depends_on_a_tile_takes_mma_sync():
    source = loop(f"""%sum = tile.reduce add %acc [0, 1] : {F} -> tensor<f32>
      %total = tensor.extract %sum[] : tensor<f32>
      %none = arith.constant 0.0 : f32
      %wanted = arith.cmpf oge, %total, %none : f32
      %acc1 = scf.if %wanted -> {F} {{
        {mma("once", "acc")}
        scf.yield %once : {F}
      }} else {{
        %less = arith.negf %acc : {F}
        scf.yield %less : {F}
      }}""")
    assert "mma.sync: whether it runs depends on a tile" in reasons(source)
    check(source)


def products(widths, together):
    """MMAs of these widths. Their results are live `together`, or one after another."""
    lines, stores, column = [f"%x = tile.load %a[%i, %c0] : !A -> {X}"], [], 0
    for n, width in enumerate(widths):
        right, acc = tensor(64, width, "bf16"), tensor(128, width, "f32")
        part = tensor(128, 16, "f32")
        lines.append(f"""%y{n} = tile.load %b[%p, %c0] : !B -> {right}
      %z{n} = arith.constant dense<0.0> : {acc}
      %d{n} = tile.mma %x, %y{n}, %z{n} : {X}, {right} -> {acc}""")
        (stores if together else lines).append(f"""%at{n} = arith.constant {column} : index
      %s{n} = tile.slice %d{n} [0, {16 * n}] : {acc} -> {part}
      tile.store %s{n}, %o[%i, %at{n}] : {part} -> !O""")
        column += 16
    body = "\n".join([*lines, *stores, "%unused1 = arith.negf %unused : " + R])
    return program(128, 64, "", [("unused", R, "0.0")], body, "")


def test_columns_are_reused():
    source = products([256, 224, 192], together=False)
    assert any("shares_memory_with" in ring for ring in tensor_rings(source))
    assert "mma.sync" not in reasons(source)
    check(source)


def test_an_accumulator_without_room_is_reported():
    source = products([256, 224, 64], together=True)
    assert "tensor memory has no room left" in reasons(source)
    check(source, lengths=[72])


@pytest.mark.parametrize(
    "tile", [(128, 256, 64), (256, 224, 64), (128, 512, 32), (384, 160, 32)], ids=str
)
def test_an_epilogue_larger_than_the_registers_runs_in_parts(tile):
    epilogue = """%bias = tile.load %v[%j] : memref<?xf32> -> tensor<$Nxf32>
    %biases = tile.broadcast %bias [0] : tensor<$Nxf32> -> $T
    %moved = arith.addf %sum, %biases : $T
    %value = arith.maxnumf %moved, %sum : $T""".replace("$N", str(tile[1]))
    function = build(gemm(tile, arguments=", %v: memref<?xf32>", epilogue=epilogue), BLACKWELL)
    rng = np.random.default_rng(0)
    for k in (0, 136):
        a, b = small_integers(rng, (600, k), BF16), small_integers(rng, (k, 520), BF16)
        bias, c = small_integers(rng, (520,), np.float32), Guarded((600, 520), BF16)
        function.emulate(a, b, c.array, bias, sm_count=2)
        expected = wide(a) @ wide(b) + np.maximum(bias, 0)
        np.testing.assert_array_equal(c.result(), rounded(expected, BF16))


# Trips in turn


def scanning(update, carried, before=""):
    """A loop with much arithmetic on its scores, whose first carried vector is stored."""
    return program(
        128,
        128,
        f"{QUERIES}\n{before}",
        carried,
        f"""{SCORES}
      %size = math.absf %s : {F}
      %root = math.sqrt %size : {F}
      %whole = math.floor %root : {F}
      %own = tile.reduce add %whole [1] : {F} -> {R}
      {update}""",
        f"""%rows = tile.broadcast %r#0 [1] : {R} -> {F}
    tile.store %rows, %o[%i, %j] : {F} -> !O""",
    )


IN_TURN = {
    "an update whose order matters": scanning(
        f"%u1 = arith.subf %own, %u : {R}", [("u", R, "1.0")]
    ),
    "a value from two trips before": scanning(
        f"%u1 = arith.subf %own, %v : {R}\n%v1 = arith.negf %u : {R}",
        [("u", R, "1.0"), ("v", R, "2.0")],
    ),
    "a value that is only overwritten": scanning(f"%u1 = arith.negf %own : {R}", [("u", R, "7.0")]),
    "a loaded vector from outside": scanning(
        f"%t = arith.mulf %own, %bias : {R}\n%u1 = arith.subf %t, %u : {R}",
        [("u", R, "0.0")],
        f"%bias = tile.load %side[%c0, %i] : !O -> {R}",
    ),
    "a side input in every trip": scanning(
        f"{FACTORS}\n%t = arith.mulf %u, %factor : {R}\n%u1 = arith.addf %t, %own : {R}",
        [("u", R, "0.0")],
    ),
}
ALONE = {
    "a store in the loop": scanning(
        f"%u1 = arith.subf %own, %u : {R}\ntile.store %own, %o[%m, %p] : {R} -> !O",
        [("u", R, "1.0")],
    ),
    "a vector that an earlier MMA made": scanning(
        f"%t = arith.addf %own, %bias : {R}\n%u1 = arith.subf %t, %u : {R}",
        [("u", R, "0.0")],
        f"""%first = tile.mma %q, %q, %zero : {H}, {H} -> {F}
    %bias = tile.reduce add %first [1] : {F} -> {R}""",
    ),
}


def takes_turns(source):
    return any("trips_in_turn" in entry for entry in fast_kernel(source)["loops"])


@pytest.mark.parametrize("name", IN_TURN)
def test_two_warpgroups_take_trips_in_turn(name):
    assert takes_turns(IN_TURN[name])
    check(IN_TURN[name], lengths=[0, 100, 256, 300, 500, 640])


@pytest.mark.parametrize("name", ALONE)
def test_what_only_one_warpgroup_can_do_stays_with_it(name):
    assert not takes_turns(ALONE[name])
    check(ALONE[name], lengths=[0, 300])


@pytest.mark.parametrize("kernel", ["attention_kernel", "causal_attention_kernel"])
def test_the_schedule_of_attention(examples, kernel):
    module = compiled(examples / "attention.mlir", BLACKWELL)
    (report,) = (entry for entry in module.report["kernels"] if entry["name"] == kernel)
    warps = {role["name"]: role["warps"] for role in report["roles"]}
    assert warps == {"compute": 4, "assistant": 4, "load": 1, "store": 1, "mma": 1}
    main = max(report["loops"], key=lambda entry: entry["tensor_cycles"])
    assert (main["schedule"], main["trips_in_turn"]) == ("optimal", 2)
    keys = 128 if "causal" in kernel else 176
    assert main["tensor_cycles"] == 2 * (2 * 2 * 128 * 128 * keys) // 8192
    assert main["interval"] <= 1.15 * main["tensor_cycles"]
    # A thread has a whole row.
    assert "shfl.sync.bfly" not in module.ptx
