"""Whatever schedule is chosen or pinned, the results are the same; and the choices make sense."""

import functools
import re
import shutil

import numpy as np
import pytest
from kernels import DTYPES, Guarded, gemm, rounded, small_integers, wide

import gpuc

BF16 = DTYPES["bf16"]
OVERLAPS = ["serial", "pipelined", "alternating", "interleaved"]


def pinned(source, pins):
    """`source` with `pins` on its only launch."""
    text, count = re.subn(r"\n  }\n  return", f"\n  }} {{{pins}}}\n  return", source)
    assert count == 1
    return text


@functools.cache
def compiled(source):
    return gpuc.compile(source)


def fast_kernel(source):
    return compiled(source).report["kernels"][0]


def build(source):
    """The only function of `source`, whose fast variant must neither spill nor serialise."""
    assert (fast_kernel(source)["spill_bytes"], fast_kernel(source)["ptxas_messages"]) == (0, [])
    (name,) = compiled(source)
    return compiled(source)[name]


def main_loop(kernel):
    return max(kernel["loops"], key=lambda loop: loop["tensor_cycles"])


def check_gemm(source, m, n, k, expect=lambda product: product):
    rng = np.random.default_rng(0)
    a, b = small_integers(rng, (m, k), BF16), small_integers(rng, (k, n), BF16)
    for seed in range(3):
        c = Guarded((m, n), BF16)
        build(source).emulate(a, b, c.array, seed=seed, sm_limit=2)
        np.testing.assert_array_equal(c.result(), rounded(expect(wide(a) @ wide(b)), BF16))


def chain(rows=128, width=64, between="%p = math.absf %s : $S", machine=""):
    """y = sum over blocks of f(x w) u, where `between` makes %p from %s."""
    s, acc = f"tensor<{rows}x{width}xf32>", f"tensor<{rows}x128xf32>"
    x, p = f"tensor<{rows}x128xbf16>", f"tensor<{rows}x{width}xbf16>"
    w, u = f"tensor<128x{width}xbf16>", f"tensor<{width}x128xbf16>"
    return f"""
!M = memref<?x?xbf16>
module attributes {{gpuc.machine = {{{machine}}}}} {{
func.func @chain(%x: !M, %w: !M, %u: !M, %y: memref<?x?xf32>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %step = arith.constant {width} : index
  %m = memref.dim %x, %c0 : !M
  %n = memref.dim %w, %c1 : !M
  scf.forall (%i) = (0) to (%m) step ({rows}) {{
    %xs = tile.load %x[%i, %c0] : !M -> {x}
    %none = arith.constant dense<0.0> : {acc}
    %sum = scf.for %j = %c0 to %n step %step iter_args(%acc = %none) -> {acc} {{
      %ws = tile.load %w[%c0, %j] : !M -> {w}
      %zero = arith.constant dense<0.0> : {s}
      %s = tile.mma %xs, %ws, %zero : {x}, {w} -> {s}
      {between.replace("$S", s)}
      %narrow = arith.truncf %p : {s} to {p}
      %us = tile.load %u[%j, %c0] : !M -> {u}
      %next = tile.mma %narrow, %us, %acc : {p}, {u} -> {acc}
      scf.yield %next : {acc}
    }}
    tile.store %sum, %y[%i, %c0] : {acc} -> memref<?x?xf32>
  }}
  return
}}
}}"""


def check_chain(source, function=np.abs, lengths=(0, 40, 136, 456), tolerance=0.0):
    rng = np.random.default_rng(1)
    for seed, n in enumerate(lengths):
        x, w = small_integers(rng, (300, 128), BF16), small_integers(rng, (128, n), BF16)
        u = small_integers(rng, (n, 128), BF16)
        y = Guarded((300, 128), np.float32)
        build(source).emulate(x, w, u, y.array, seed=seed, sm_limit=1)
        p = rounded(function(wide(x) @ wide(w)), BF16)
        assert (np.abs(y.result() - p @ wide(u)) <= tolerance * (np.abs(p) @ np.abs(wide(u)))).all()


# Pins


@pytest.mark.parametrize("overlap", OVERLAPS)
def test_gemm_under_every_overlap(overlap):
    source = pinned(gemm((128, 128, 64)), f'tile.overlap = "{overlap}"')
    kernel = fast_kernel(source)
    assert (main_loop(kernel)["schedule"] == "sequential") == (overlap == "serial")
    assert main_loop(kernel).get("copies", 1) == (2 if overlap == "alternating" else 1)
    assert ("points_in_flight" in kernel) == (overlap == "interleaved")
    # One, an odd and an even number of points for each CTA, and loops of 0 to 6 trips.
    for m, n, k in [(100, 72, 0), (380, 136, 64), (500, 248, 136), (640, 8, 384)]:
        check_gemm(source, m, n, k)


@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.parametrize("rows", [64, 192])
def test_chained_mmas_under_every_overlap(overlap, rows):
    check_chain(pinned(chain(rows), f'tile.overlap = "{overlap}"'))


@pytest.mark.parametrize("split", [(1, 1), (2, 1), (3, 1), (1, 2), (2, 2)])
def test_pinned_split(split):
    source = pinned(gemm((128, 128, 64)), f"tile.split = {list(split)}")
    assert fast_kernel(source)["roles"][0]["warps"] == 4 * split[0] * split[1]
    check_gemm(source, 300, 136, 200)


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_pinned_depth(depth):
    source = gemm((128, 128, 64)).replace("[%i, %p] :", f"[%i, %p] {{tile.depth = {depth}}} :")
    assert [ring["depth"] for ring in fast_kernel(source)["rings"][:2]] == [depth, depth]
    check_gemm(source, 300, 136, 456)


@pytest.mark.parametrize("rows", [64, 128])
def test_an_op_pinned_to_a_second_role_is_handed_its_tile(rows):
    source = chain(rows, between="%p = math.absf %s {tile.role = 1} : $S").replace(
        "%xs, %ws, %zero :", "%xs, %ws, %zero {tile.role = 0} :"
    )
    nodes = main_loop(fast_kernel(source))["nodes"]
    assert {"compute", "assistant"} <= {node["role"] for node in nodes}
    check_chain(source)


def test_an_epilogue_pinned_to_a_second_role():
    source = gemm((64, 128, 64), epilogue="%value = arith.negf %sum {tile.role = 1} : $T")
    assert "assistant" in [role["name"] for role in fast_kernel(source)["roles"]]
    check_gemm(source, 300, 136, 200, np.negative)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pinned(gemm((64, 64, 64)), "tile.split = [3, 2]"), "at most 4 in all"),
        (pinned(gemm((64, 64, 64)), 'tile.overlap = "fast"'), '"serial", "pipelined"'),
        (pinned(gemm((64, 64, 64)), "tile.depth = 2"), "is for a 'tile.load'"),
        (gemm((64, 64, 64)).replace("%p] :", "%p] {tile.depth = 0} :"), "from 1 to 32"),
        (gemm((64, 64, 64)).replace("%c[%i, %j] :", "%c[%i, %j] {tile.role = 2} :"), "0 or 1"),
        (chain(machine="sfuPerCycle = 0"), "out of range"),
    ],
    ids=["split", "overlap", "place", "depth", "role", "machine"],
)
def test_bad_pins_are_refused(source, message):
    with pytest.raises(gpuc.CompileError, match=r":\d+:\d+: error: .*" + re.escape(message)):
        gpuc.compile(source)


# Choices

EXP2 = """%small = arith.constant dense<0.015625> : $S
      %t = arith.mulf %s, %small : $S
      %p = math.exp2 %t fastmath<afn> : $S"""


def test_warpgroups_take_turns_where_that_hides_arithmetic():
    source = chain(128, 128, EXP2)
    loop = main_loop(fast_kernel(source))
    assert (loop["schedule"], loop["copies"]) == ("optimal", 2)
    assert loop["interval"] == loop["tensor_cycles"]
    in_step = main_loop(fast_kernel(pinned(source, 'tile.overlap = "pipelined"')))
    serial = main_loop(fast_kernel(pinned(source, 'tile.overlap = "serial"')))
    assert loop["interval"] <= in_step["interval"] < serial["interval"]
    check_chain(source, lambda s: np.exp2(s / 64), tolerance=2**-7)


def test_a_lone_warpgroup_hands_work_to_a_second_one():
    # The weights take as much arithmetic as the scores take special functions.
    u, steps = "tensor<64x128xbf16>", 6
    bend = "".join(
        f"%u{i + 1} = arith.{'maximumf' if i % 2 else 'minimumf'} %u{i}, %limit{i % 2} : {u}\n"
        for i in range(steps)
    )
    source = chain(64, 64, EXP2, machine="sfuPerCycle = 8").replace(
        f"%us = tile.load %u[%j, %c0] : !M -> {u}",
        f"""%u0 = tile.load %u[%j, %c0] : !M -> {u}
      %limit0 = arith.constant dense<8.0> : {u}
      %limit1 = arith.constant dense<-8.0> : {u}
      {bend.replace(f"%u{steps} =", "%us =")}""",
    )
    divided = pinned(source, "tile.split = [1, 1]")
    alone = pinned(source, 'tile.split = [1, 1], tile.overlap = "pipelined"')
    assert "assistant" in [role["name"] for role in fast_kernel(divided)["roles"]]
    assert main_loop(fast_kernel(divided))["interval"] < main_loop(fast_kernel(alone))["interval"]
    check_chain(divided, lambda s: np.exp2(s / 64), tolerance=2**-7)


def test_small_tiles_overlap_their_epilogue_and_large_ones_share_a_point():
    small, large = fast_kernel(gemm((128, 128, 64))), fast_kernel(gemm((128, 256, 64)))
    assert small["points_in_flight"] == 2
    assert "points_in_flight" not in large
    assert fast_kernel(gemm((192, 192, 64)))["roles"][0]["warps"] == 12


def test_a_branch_on_tiles_stays_in_a_pipelined_loop():
    between = """%first = arith.cmpi eq, %j, %c0 : index
      %p = scf.if %first -> $S {
        %negated = arith.negf %s : $S
        scf.yield %negated : $S
      } else {
        %size = math.absf %s : $S
        scf.yield %size : $S
      }"""
    source = chain(between=between)
    assert main_loop(fast_kernel(source))["schedule"] == "optimal"
    check_chain(source, lambda s: np.where(np.arange(s.shape[1]) < 64, -s, np.abs(s)))


# The machine's description


def attention_loop(examples, machine):
    text = (examples / "attention.mlir").read_text().split("// The last query sees")[0]
    aliases, functions = text.split("func.func", 1)
    module = f"module attributes {{gpuc.machine = {{{machine}}}}}"
    return fast_kernel(f"{aliases}{module} {{\nfunc.func{functions}}}")["loops"][0]


def starts(loop, name):
    return [node["start"] for node in loop["nodes"] if node["name"] == name]


def test_attention_overlaps_its_softmax_with_mmas(examples):
    loop = attention_loop(examples, "")
    assert (loop["schedule"], loop["copies"], loop["stages"]) == ("optimal", 2, 2)
    assert loop["interval"] <= 1.05 * 128 * 176 * 128 * 4 / 4096
    # The second MMA of the iteration before is in flight throughout the softmax.
    (softmax,), (_, issue), (_, end) = (starts(loop, name) for name in ("exp2", "mma", "await"))
    assert issue < softmax + loop["interval"] < end


def test_slower_special_functions_become_the_limit(examples):
    def solve(rate):
        # FMA units this slow take no share of the exponentials.
        return attention_loop(examples, f"sfuPerCycle = {rate}, fmaPerCycle = {8 * rate}")

    half, quarter = solve(8), solve(4)
    exponentials = 128 * 176
    assert half["limit"] == quarter["limit"] == "unit 'special functions'"
    assert exponentials / 8 <= half["interval"] <= 1.1 * exponentials / 8
    assert exponentials / 4 <= quarter["interval"] <= 1.1 * exponentials / 4


def test_fast_fma_units_make_up_for_slower_special_functions(examples):
    assert attention_loop(examples, "sfuPerCycle = 4")["interval"] < 0.6 * 128 * 176 / 4


def test_fewer_registers_hold_fewer_iterations(examples):
    full, small = (attention_loop(examples, f"maxRegistersPerThread = {n}") for n in (255, 200))
    assert small["registers"] <= small["register_budget"] < full["registers"]
    assert small["interval"] > full["interval"]


# Feedback from ptxas


def test_a_spill_makes_the_loop_take_fewer_registers(tmp_path, monkeypatch):
    source = chain(128, 128, EXP2)
    before = main_loop(fast_kernel(source))
    real, wrapper = shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas", tmp_path / "ptxas"
    # This ptxas claims a spill in the fast variant, the first time that it assembles.
    wrapper.write_text(f"""#!/bin/sh
if [ "$1" = --version ] || [ -e {tmp_path}/seen ]; then exec {real} "$@"; fi
touch {tmp_path}/seen
{real} "$@" 2>&1 | sed '/for chain_kernel/{{n;s/ 0 bytes spill st/ 512 bytes spill st/}}' >&2
""")
    wrapper.chmod(0o755)
    monkeypatch.setenv("GPUC_PTXAS", str(wrapper))
    kernel = gpuc.compile(source).report["kernels"][0]
    assert kernel["spill_bytes"] == 0
    assert "solved again" in kernel["register_feedback"][0]
    assert main_loop(kernel)["registers"] < before["registers"]
