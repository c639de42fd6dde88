"""Loops unlike the examples agree with the interpreter, and get the schedules that they should."""

import numpy as np
import pytest
from kernels import DTYPES, Guarded, compiled, small_integers
from loops import LOOPS

BF16 = DTYPES["bf16"]
SKIPPING = "the loop visits only the trips that do work"


def fast_kernel(source):
    return compiled(source).report["kernels"][0]


def main_loop(source):
    return max(fast_kernel(source)["loops"], key=lambda loop: loop["tensor_cycles"])


def arguments(source, m, n, seed=0):
    rng = np.random.default_rng(seed)
    b = np.int8 if "?xi8>" in source else np.float16 if "?xf16>" in source else BF16
    shapes = {"a": (max(m, n), max(n, 128)), "b": (n, 128), "c": (n, 128), "side": (16, 512)}
    types = [BF16, b, BF16, np.float32]
    return [small_integers(rng, *pair) for pair in zip(shapes.values(), types, strict=True)]


def check(source, lengths=(0, 56, 136, 520), tolerance=0.0):
    function = compiled(source)["loop"]
    for seed, n in enumerate(lengths):
        inputs = arguments(source, 300, n, seed)
        got, expected = (Guarded((300, 128), np.float32) for _ in range(2))
        function.emulate(*inputs, got.array, seed=seed, sm_limit=2)
        function.interpret(*inputs, expected.array)
        np.testing.assert_allclose(got.result(), expected.result(), rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", LOOPS)
def test_results(name, target):
    source = LOOPS[name]
    kernel = fast_kernel(source)
    assert (kernel["spill_bytes"], kernel["ptxas_messages"]) == (0, [])
    assert main_loop(source)["schedule"] != "sequential"
    # A weight may round to the next bf16, and the values are at most 3.
    check(source, tolerance=3 * 2**-8 if "math.exp" in source else 0.0)


@pytest.mark.parametrize("name", ["block_scales", "block_sparse", "carried_operand", "gated"])
def test_the_model_keeps_the_tensor_cores_busy(name):
    inputs = arguments(LOOPS[name], 128, 2560)
    out = Guarded((128, 128), np.float32).array
    profile = compiled(LOOPS[name])["loop"].emulate(*inputs, out, profile=True)
    assert profile.launches[0]["modelled"]["main_loop"]["occupancy"]["tensor"] > 0.9


def test_flags_are_loaded_several_at_a_time():
    inputs = arguments(LOOPS["sparse_gemm"], 128, 3840)
    out = Guarded((128, 128), np.float32).array
    profile = compiled(LOOPS["sparse_gemm"])["loop"].emulate(*inputs, out, profile=True)
    assert profile.launches[0]["modelled"]["main_loop"]["occupancy"]["tensor"] > 0.8
    check(LOOPS["sparse_gemm"], lengths=(1024, 1100))


def sparse(*changes):
    source = LOOPS["sparse_gemm"]
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    return source


def skips(source):
    return SKIPPING in str(fast_kernel(source).get("rewrites"))


ACC = "tensor<128x128xf32>"
IDLE = f"scf.yield %acc : {ACC}"
SKIPPED = {
    "work on the else side": sparse(
        (f"}} else {{\n        {IDLE}\n", ""),
        (f"%wanted -> {ACC} {{", f"%wanted -> {ACC} {{\n{IDLE}\n}} else {{"),
    ),
    "narrow index from an offset": sparse(
        (
            "%r:1 = scf.for %p = %c0 to %n step %step",
            """%from = arith.constant 72 : i32
    %by = arith.constant 64 : i32
    %to = arith.index_cast %n : index to i32
    %r:1 = scf.for %p32 = %from to %to step %by""",
        ),
        (f"-> ({ACC}) {{", f"-> ({ACC}) : i32 {{\n%p = arith.index_cast %p32 : i32 to index"),
    ),
    "no trip wanted": sparse(("-1.5", "3.5")),
}
KEPT = {
    "both sides work": sparse((IDLE, f"%less = arith.negf %acc : {ACC}\nscf.yield %less : {ACC}")),
    "flags that the launch writes": sparse(("%side[%band, %block]", "%o[%i, %block]")),
}


@pytest.mark.parametrize("name", SKIPPED)
def test_idle_trips_are_skipped(name, target):
    assert skips(SKIPPED[name])
    check(SKIPPED[name])


@pytest.mark.parametrize("name", KEPT)
def test_a_branch_that_stays_is_reported(name):
    assert not skips(KEPT[name])
    loop = main_loop(KEPT[name])
    assert (loop["schedule"], loop["tensor_cycles"]) == ("sequential", 512)
    assert "points_in_flight" not in fast_kernel(KEPT[name])
    check(KEPT[name])


def test_a_while_loop_is_reported():
    source = sparse(
        (
            f"scf.for %p = %c0 to %n step %step\n        iter_args(%acc = %acc0) -> ({ACC}) {{",
            f"""scf.while (%sum = %acc0, %at = %c0) : ({ACC}, index) -> ({ACC}, index) {{
      %more = arith.cmpi slt, %at, %n : index
      scf.condition(%more) %sum, %at : {ACC}, index
    }} do {{
    ^bb0(%acc: {ACC}, %p: index):
      %next = arith.addi %p, %step : index""",
        ),
        (f"scf.yield %acc1 : {ACC}", f"scf.yield %acc1, %next : {ACC}, index"),
        ("%r:1", "%r:2"),
    )
    assert "number of trips" in main_loop(source)["reason"]
    check(source)
