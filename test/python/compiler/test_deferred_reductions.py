"""Loops that keep their reductions in each thread, against the interpreter."""

import numpy as np
import pytest
from kernels import Guarded, aligned, build


def reducing(shape, dims, element, kind, update, start):
    """`update` makes %new from %old, the reductions %x and %y, and the plain values %f and %g.

    All have the type $T, which is a scalar if all of `dims` are reduced.
    """
    kept = [extent for axis, extent in enumerate(shape) if axis not in dims]
    tile, reduced = (
        "tensor<" + "".join(f"{n}x" for n in extents) + f"{element}>" for extents in (shape, kept)
    )
    total = reduced if kept else element
    whole = f"memref<?x{tile[7:]}"
    totals = f"memref<?x{reduced[7:]}"
    zeros, kept_zeros = ", %c0" * len(shape), ", %c0" * len(kept)

    def reduce(name, source):
        result = f"%{name}" if kept else f"%{name}_tile"
        text = f"""%{name}s = tile.load %{source}[%i{zeros}] : {whole} -> {tile}
      {result} = tile.reduce {kind} %{name}s {list(dims)} : {tile} -> {reduced}"""
        return text if kept else f"{text}\n%{name} = tensor.extract {result}[] : {reduced}"

    first = f"tile.load %factors[%n{kept_zeros}] : {totals} -> {total}"
    if start is not None:
        first = f"arith.constant {f'dense<{start}>' if kept else start} : {total}"
    return f"""
func.func @reduce(%left: {whole}, %right: {whole}, %factors: {totals}, %out: {totals}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %left, %c0 : {whole}
  scf.forall (%only) in (1) {{
    %start = {first}
    %total, %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %start, %g = %start)
        -> ({total}, {total}) {{
      {reduce("x", "left")}
      {reduce("y", "right")}
      %f = tile.load %factors[%i{kept_zeros}] : {totals} -> {total}
      {update.replace("$T", total)}
      scf.yield %new, %f : {total}, {total}
    }}
    tile.store %total, %out[%c0{kept_zeros}] : {total} -> {totals}
  }}
  return
}}"""


@pytest.fixture
def check(run_tool, tmp_path):
    """Checks the results, which are exact, and says whether a reduction follows the loop."""

    def run(shape, dims, element, kind, update, start=None):
        source = reducing(shape, dims, element, kind, update, start)
        function = build(source)
        dtype = {"f32": np.float32, "i32": np.int32, "i8": np.int8}[element]
        kept = [extent for axis, extent in enumerate(shape) if axis not in dims]
        rng = np.random.default_rng(0)
        for trips in (0, 1, 5):
            left, right = (aligned(rng.integers(-99, 99, (trips, *shape)), dtype) for _ in "lr")
            factors = aligned(rng.integers(-2, 3, (trips + 1, *kept)), dtype)
            emulated, interpreted = Guarded((1, *kept), dtype), Guarded((1, *kept), dtype)
            function.emulate(left, right, factors, emulated.array)
            function.interpret(left, right, factors, interpreted.array)
            assert (emulated.result() == interpreted.result()).all()

        (tmp_path / "in.mlir").write_text(source)
        placed = run_tool("gpuc-opt", tmp_path / "in.mlir", "--gpuc-layouts").stdout
        after_loop = placed.split("scf.yield")[1].split("tile.store")[0]
        return "tile.reduce" in after_loop

    return run


DECAY = """%kept = arith.mulf %f, %old fastmath<reassoc> : $T
      %new = arith.addf %x, %kept fastmath<reassoc> : $T"""


@pytest.mark.parametrize("start", [None, 0.0])
@pytest.mark.parametrize(
    ("shape", "dims"),
    [((16, 256), [1]), ((64, 32), [0]), ((2048,), [0]), ((128,), [0]), ((4, 8, 64), [0, 2])],
)
def test_decaying_sums(check, shape, dims, start):
    assert check(shape, dims, "f32", "add", DECAY, start)


def test_rows_with_dead_slots(check):
    assert check((7, 128), [1], "f32", "add", DECAY)
    # A thread that has no element has no part of the sum either.
    assert not check((8, 101), [1], "f32", "add", DECAY)


@pytest.mark.parametrize("start", [None, 0.0])
def test_several_reductions_and_other_terms(check, start):
    update = """%0 = math.fma %old, %g, %x fastmath<reassoc> : $T
      %1 = math.fma %f, %0, %g fastmath<reassoc> : $T
      %2 = arith.addf %1, %y fastmath<reassoc> : $T
      %new = arith.addf %2, %f fastmath<reassoc> : $T"""
    assert check((16, 256), [1], "f32", "add", update, start)


@pytest.mark.parametrize(
    ("element", "kind", "op"),
    [
        ("f32", "maxnumf", "maxnumf"),
        ("f32", "minimumf", "minimumf"),
        ("i32", "maxsi", "maxsi"),
        ("i8", "minui", "minui"),
        ("i32", "or", "ori"),
    ],
)
@pytest.mark.parametrize("shape", [(64, 8), (512,)])
def test_idempotent_kinds(check, shape, element, kind, op):
    update = f"%0 = arith.{op} %old, %x : $T\n%new = arith.{op} %f, %0 : $T"
    assert check(shape, [len(shape) - 1], element, kind, update)


def test_integers_wrap(check):
    update = "%kept = arith.muli %old, %f : $T\n%new = arith.addi %kept, %x : $T"
    assert check((16, 256), [1], "i8", "add", update)


@pytest.mark.parametrize(
    ("kind", "update"),
    [
        ("add", "%new = arith.addf %old, %x : $T"),
        ("maxnumf", DECAY),
        ("maxnumf", DECAY.replace("addf", "maxnumf")),
        ("add", DECAY.replace("%new", "%0") + "\n%new = arith.addf %0, %old fastmath<fast> : $T"),
        ("add", "%new = math.fma %old, %x, %f fastmath<reassoc> : $T"),
    ],
    ids=["no flag", "two kinds", "scaled maximum", "read twice", "reduction as a factor"],
)
def test_what_is_left_alone(check, kind, update):
    assert not check((16, 32), [1], "f32", kind, update, 0.0)
