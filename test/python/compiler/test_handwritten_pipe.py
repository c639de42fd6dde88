"""Roles and channels written by hand are verified, and then compiled as they stand."""

import re

import numpy as np
import pytest
from kernels import Guarded, build, gemm, rounded, small_integers, wide

import gpuc


def launch(declarations, first, second):
    """y[i] = f(x[i]) by blocks of 512. Both roles loop over the blocks, with these bodies."""
    return f"""
#registers = #tile.layout<register = [(4, 1, 0)], lane = [(32, 4, 0)], warp = [(4, 128, 0)]
    -> [512]>
#shared = #tile.layout<dim0 = [(512, 1, 0)] -> [512]>
!T = tensor<512xf32, #registers>
!Ring = !pipe.ring<tensor<512xf32, #shared>>
func.func @f(%x: memref<?xf32> {{tile.read}}, %y: memref<?xf32> {{tile.written}}) {{
  %one = arith.constant 1 : index
  %first = arith.constant 0 : index
  %size = memref.dim %x, %first : memref<?xf32>
  %x_at = memref.extract_aligned_pointer_as_index %x : memref<?xf32> -> index
  %y_at = memref.extract_aligned_pointer_as_index %y : memref<?xf32> -> index
  tile.launch persistent grid(%one) args(%x_at, %y_at, %size : index, index, index)
      attributes {{tile_warps = 4 : i32}} {{
  ^bb0(%cta: index, %from: index, %to: index, %n: index):
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %step = arith.constant 512 : index
    {declarations}
    pipe.role "first" threads 128 registers 255 {{
      %xs = pipe.array at %from extents[%n] strides[%c1] : memref<?xf32>
      %ys = pipe.array at %to extents[%n] strides[%c1] : memref<?xf32>
      scf.for %i = %c0 to %n step %step {{
        %in = tile.load %xs[%i] : memref<?xf32> -> !T
        {first}
        tile.store %out, %ys[%i] : !T -> memref<?xf32>
      }}
    }}
    pipe.role "second" threads 128 registers 255 {{
      scf.for %i = %c0 to %n step %step {{
        {second}
      }}
    }}
  }}
  return
}}"""


SEND = """%a = pipe.acquire %there
        pipe.write %in, %ring[%a] : !T -> !Ring
        pipe.commit %there[%a]"""
RECEIVE = """%b = pipe.wait %back
        %out = pipe.read %other[%b] : !Ring -> !T
        pipe.release %back[%b]"""
SQUARE = """%a = pipe.wait %there
        %old = pipe.read %ring[%a] : !Ring -> !T
        pipe.release %there[%a]
        %new = arith.mulf %old, %old : !T
        %b = pipe.acquire %back
        pipe.write %new, %other[%b] : !T -> !Ring
        pipe.commit %back[%b]"""

# One ring goes round: each role owns a slot in turn, and the second changes it in place.
CYCLE = launch(
    """%ring = pipe.ring depth 2 : !Ring
    %there = pipe.channel depth 2 guards(%ring : !Ring)
    %back = pipe.channel depth 2 guards(%ring : !Ring)""",
    f"{SEND}\n{RECEIVE}",
    SQUARE,
).replace("%other", "%ring")

# Two rings lie at one address, and the order of the hand-offs keeps them apart.
ALIASES = launch(
    """%ring = pipe.ring depth 1 at 0 : !Ring
    %other = pipe.ring depth 1 at 0 : !Ring
    %there = pipe.channel depth 1 guards(%ring : !Ring)
    %back = pipe.channel depth 1 guards(%other : !Ring)""",
    f"{SEND}\n{RECEIVE}",
    SQUARE,
)


@pytest.mark.parametrize("source", [CYCLE, ALIASES], ids=["cycle", "aliases"])
@pytest.mark.parametrize("n", [0, 100, 2700])
def test_it_runs(source, n):
    x = np.random.default_rng(n).integers(-99, 99, n).astype(np.float32)
    for seed in range(4):
        y = Guarded((n,), np.float32)
        build(source).emulate(x, y.array, seed=seed)
        np.testing.assert_array_equal(y.result(), x * x)


def refused(source, message):
    """The text of the line that the error names."""
    with pytest.raises(gpuc.CompileError, match=message) as error:
        gpuc.compile(source)
    return source.split("\n")[int(re.search(r":(\d+):\d+: error", str(error.value))[1]) - 1]


def swap(source, a, b):
    assert a in source
    assert b in source
    return source.replace(a, "\0").replace(b, a).replace("\0", b)


def test_a_slot_that_is_passed_on_too_early_races():
    source = swap(CYCLE, "pipe.write %new, %ring[%b] : !T -> !Ring", "pipe.commit %back[%b]")
    assert "%ring[%b]" in refused(source, "races with")


def test_aliases_race_once_nothing_orders_them():
    early = """%b = pipe.acquire %back
        %new = arith.constant dense<1.0> : !T
        pipe.write %new, %other[%b] : !T -> !Ring
        pipe.commit %back[%b]
        %a = pipe.wait %there
        pipe.release %there[%a]"""
    source = ALIASES.replace(SQUARE, early)
    assert "pipe.write" in refused(source, "this write of shared memory races with a write")
    gpuc.compile(source.replace("%other = pipe.ring depth 1 at 0", "%other = pipe.ring depth 1"))


def test_a_cycle_that_nobody_starts_deadlocks():
    assert "pipe.wait" in refused(swap(ALIASES, SEND, RECEIVE), "can block for ever")


def test_a_slot_that_is_never_released_deadlocks_on_a_later_lap():
    source = CYCLE.replace("pipe.release %there[%a]", "")
    assert "pipe.acquire" in refused(source, "can block for ever")


def test_a_slot_must_be_of_the_ring_and_of_the_channel():
    refused(ALIASES.replace("%other[%b] : !Ring", "%ring[%b] : !Ring"), "does not guard this ring")
    refused(CYCLE.replace("pipe.release %back[%b]", "pipe.release %back[%a]"), "was not taken from")


@pytest.fixture
def emit_pipe(run_tool, tmp_path):
    def emit(source):
        (tmp_path / "in.mlir").write_text(source)
        result = run_tool("gpuc", "compile", tmp_path / "in.mlir", "--emit", "pipe")
        assert result.returncode == 0, result.stderr
        return result.stdout

    return emit


def test_an_edit_that_outruns_an_mma_is_caught(emit_pipe):
    text = emit_pipe(gemm((128, 256, 64)))
    refused(re.sub(r".* = pipe.await %arg.*\n", "", text), "races with a read")
    result, source = re.findall(r"(%\w+) = pipe.await (%\w+)", text)[-1]
    unawaited = re.sub(f"arith.truncf {result} ", f"arith.truncf {source} ", text)
    unawaited = re.sub(r".* = pipe.await %\d.*\n", "", unawaited)
    refused(unawaited, "not awaited|races")


def test_an_mma_may_stay_in_flight_across_a_while_loop(emit_pipe):
    def as_while(match):
        result, index, start, end, step, acc, first, slot, taken, types, body, last = match.groups()
        state = f"{acc}, {slot}"
        return f"""{result}:3 = scf.while ({acc} = {first}, {slot} = {taken}, {index} = {start})
            : ({types}, index) -> ({types}, index) {{
          %more = arith.cmpi slt, {index}, {end} : index
          scf.condition(%more) {state}, {index} : {types}, index
        }} do {{
        ^bb0({acc}: {types.rsplit(",", 1)[0]}, {slot}: !pipe.slot, {index}: index):
          {body}%next = arith.addi {index}, {step} : index
          scf.yield {last}, %next : {types}, index"""

    text, count = re.subn(
        r"(%\d+):2 = scf.for (\S+) = (\S+) to (\S+) step (\S+) "
        r"iter_args\((\S+) = (\S+), (\S+) = (\S+)\) -> \((.*, !pipe.slot)\) {"
        r"((?s:.*?))scf.yield (.*) : .*",
        as_while,
        emit_pipe(gemm((128, 256, 64))),
    )
    assert count > 0
    rng = np.random.default_rng(0)
    a, b = (small_integers(rng, shape, "bfloat16") for shape in ((128, 640), (640, 256)))
    c = Guarded((128, 256), "bfloat16")
    gpuc.compile(text)["gemm"].emulate(a, b, c.array)
    np.testing.assert_array_equal(c.result(), rounded(wide(a) @ wide(b), "bfloat16"))


@pytest.mark.parametrize("name", ["gemm", "attention", "attention_backward", "gemm_split_k"])
def test_what_the_compiler_writes_passes(emit_pipe, examples, name):
    text = emit_pipe((examples / f"{name}.mlir").read_text())
    assert "pipe.role" in emit_pipe(text)
