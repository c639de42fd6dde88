"""Launches that are written by hand fuse where that is right, and nowhere else.

The interpreter runs them one after another, and the emulator finds the races of a wrong fusion.
"""

import numpy as np
import pytest
from kernels import Guarded, aligned, build, gemm, small_integers, wide

from gpuc._compile import compile_for_emulator

DOUBLE = """%x = tile.load %a[%i, %c0] : !M -> !T
    %y = arith.addf %x, %x : !T
    %z = arith.addf %y, %ones : !T"""
PRODUCE = f"{DOUBLE}\n tile.store %z, %t[%i, %c0] : !T -> !M"


def consume(at="%i, %c0", source="%t", kind="!M", pad=""):
    """Sums the whole tile, so that what lies outside the array counts."""
    return f"""%u = tile.load {source}[{at}] {pad} : {kind} -> !T
    %s = tile.reduce add %u [0, 1] : !T -> tensor<f32>
    %b = tile.broadcast %s [0, 1] : tensor<f32> -> !T
    %v = arith.addf %u, %b : !T
    tile.store %v, %out[%i, %c0] : !T -> !M"""


def program(*bodies, host="", bounds=(), steps=(), marks="", pin=""):
    """%t is scratch memory and %w an argument. `host` goes between the first two launches."""
    bounds, steps = [*bounds, *["%m"] * len(bodies)], [*steps, *[4] * len(bodies)]
    launches = [
        f"scf.forall (%i) = (0) to ({bound}) step ({step}) {{\n {body}\n }} {pin}"
        for body, bound, step in zip(bodies, bounds, steps, strict=False)
    ]
    launches.insert(1, host)
    return f"""!M = memref<?x?xf32>
    !View = memref<?x?xf32, strided<[?, 1], offset: ?>>
    !T = tensor<4x32xf32>
    func.func @f(%a: !M {marks}, %w: !M {marks}, %out: !M) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c4 = arith.constant 4 : index
      %seven = arith.constant 7.0 : f32
      %ones = arith.constant dense<1.0> : !T
      %m = memref.dim %a, %c0 : !M
      %n = memref.dim %a, %c1 : !M
      %rows = memref.dim %out, %c0 : !M
      %t = memref.alloc(%m, %n) {{tile.zeroed}} : !M
      {chr(10).join(launches)}
      return
    }}"""


def to_argument(body):
    return body.replace("%t[", "%w[")


def shifted(rows):
    return f"%d = arith.constant {rows} : index\n %k = arith.addi %i, %d : index\n"


VIEW = """%narrow = arith.subi %n, %c2 : index
    %view = memref.subview %t[%c0, %c1] [%m, %narrow] [1, 1] : !M to !View\n"""
BY_ROWS = """%end = arith.addi %i, %c4 : index
    scf.for %r = %i to %end step %c1 {
      %row = tile.load %a[%r, %c0] : !M -> tensor<32xf32>
      tile.store %row, %t[%r, %c0] : tensor<32xf32> -> !M
    }"""
SOMETIMES = f"""{DOUBLE}
    %is_later = arith.cmpi ne, %i, %c4 : index
    scf.if %is_later {{ tile.store %z, %t[%i, %c0] : !T -> !M }}"""
SAME_ROWS = '%same = arith.cmpi eq, %rows, %m : index\n cf.assert %same, "rows"'
OVERWRITE = "tile.store %ones, %t[%i, %c2] : !T -> !M\n"
FIRST_ELEMENT = """%f = tile.load %w[%c0, %c0] : !M -> f32
    %fs = tensor.splat %f : !T"""

# The source, and whether scratch memory is left.
FUSED = {
    "scratch": (program(PRODUCE, consume()), False),
    "padding": (program(PRODUCE, consume(pad="pad %seven")), False),
    "argument": (program(to_argument(PRODUCE), consume(source="%w")), False),
    "before the start": (
        program(
            shifted(-2) + PRODUCE.replace("%t[%i", "%t[%k"),
            shifted(-2) + consume("%k, %c0", pad="pad %seven"),
        ),
        False,
    ),
    "same view": (
        program(
            VIEW + PRODUCE.replace("%t[%i, %c0] : !T -> !M", "%view[%i, %c0] : !T -> !View"),
            VIEW + consume(source="%view", kind="!View", pad="pad %seven"),
        ),
        False,
    ),
    "three": (
        program(
            PRODUCE,
            to_argument(consume().replace("%out[", "%t[")).replace("load %w", "load %t"),
            consume(source="%w"),
        ),
        False,
    ),
    "asserted grid": (program(PRODUCE, consume(), host=SAME_ROWS, bounds=["%m", "%rows"]), False),
    "other view": (program(PRODUCE, VIEW + consume(source="%view", kind="!View")), True),
    "other columns": (program(PRODUCE, consume("%i, %c2")), True),
    "row by row": (program(BY_ROWS, consume()), True),
    "conditional store": (program(SOMETIMES, consume()), True),
    "overwritten in the first": (program(f"{PRODUCE}\n{OVERWRITE}", consume()), True),
    "overwritten in the second": (program(PRODUCE, OVERWRITE + consume()), True),
}

# The source, and a part of the reason.
APART = {
    "next row": (program(PRODUCE, shifted(1) + consume("%k, %c0")), "another iteration"),
    "previous row": (program(PRODUCE, shifted(-1) + consume("%k, %c0")), "another iteration"),
    "first tile": (program(PRODUCE, consume("%c0, %c0")), "another iteration"),
    "view of later rows": (
        program(
            PRODUCE,
            "%less = arith.subi %m, %c1 : index\n"
            "%view = memref.subview %t[1, 0] [%less, %n] [1, 1] : !M to !View\n"
            + consume(source="%view", kind="!View"),
        ),
        "another iteration",
    ),
    "input overwritten": (
        program(PRODUCE, f"{consume()}\n{shifted(4)} tile.store %v, %a[%k, %c0] : !T -> !M"),
        "another iteration",
    ),
    "arguments that may alias": (
        program(PRODUCE, consume().replace("%out[", "%w["), marks="{tile.may_alias}"),
        "another iteration",
    ),
    "sum of all iterations": (
        program(
            f"{DOUBLE}\n tile.atomic add %z, %t[%c0, %c0] : !T, !M[index, index]",
            consume("%c0, %c0"),
        ),
        "another iteration",
    ),
    "load in host code": (
        program(
            to_argument(PRODUCE),
            consume(source="%w").replace("%u, %b", "%u, %fs"),
            host=FIRST_ELEMENT,
        ),
        "must stay between",
    ),
    "other bound": (program(PRODUCE, consume(), bounds=["%m", "%rows"]), "grids"),
    "other step": (program(PRODUCE, consume(), steps=[4, 8]), "grids"),
    "unrelated": (program(to_argument(PRODUCE), consume(source="%a")), "reads nothing"),
    "pinned": (program(PRODUCE, consume(), pin="{tile.separate}"), "tile.separate"),
}


def check_against_the_interpreter(function):
    for shape in [(16, 32), (14, 21), (1, 3)]:
        results = []
        for run in (function.interpret, function.emulate):
            rng = np.random.default_rng(0)
            arrays = [Guarded(shape, np.float32) for _ in range(3)]
            for array in arrays:
                array.array[...] = rng.integers(-9, 10, shape)
            run(*(array.array for array in arrays))
            results.append([array.result() for array in arrays])
        np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("name", FUSED)
def test_fused(name):
    source, keeps_scratch = FUSED[name]
    module = compile_for_emulator(source)
    assert len(module["f"].launches) == 1, module.report["fusion"]
    assert bool(module.manifest["functions"][0].get("scratch")) == keeps_scratch
    (group,) = module.report["fusion"]["f"]
    assert (group["bytes_saved"] > 0) != keeps_scratch
    check_against_the_interpreter(module["f"])


@pytest.mark.parametrize("name", APART)
def test_apart(name):
    source, reason = APART[name]
    module = compile_for_emulator(source)
    assert len(module["f"].launches) == 2
    assert reason in module.report["fusion"]["f"][1]["boundary"]
    check_against_the_interpreter(module["f"])


def test_scratch_that_a_later_launch_reads_is_still_written():
    later = shifted(1) + consume("%k, %c0").replace("%out[", "%w[")
    module = compile_for_emulator(program(PRODUCE, consume(), later))
    assert [len(group["launches"]) for group in module.report["fusion"]["f"]] == [2, 1]
    check_against_the_interpreter(module["f"])


def with_epilogue(loads):
    """A GEMM, and a launch that adds the tiles of other arrays to its result."""
    matrix, tile = "memref<?x?xf32>", "tensor<128x64xf32>"
    arguments = "".join(f", %r{k}: {matrix}" for k in range(loads))
    sums = "".join(
        f"""%x{k} = tile.load %r{k}[%i, %j] : {matrix} -> {tile}
        %v{k + 1} = arith.addf %v{k}, %x{k} : {tile}\n"""
        for k in range(loads)
    )
    return gemm((128, 64, 64), out="f32", arguments=arguments).replace(
        "  return",
        f"""scf.forall (%i, %j) = (0, 0) to (%m, %n) step (128, 64) {{
          %v0 = tile.load %c[%i, %j] : {matrix} -> {tile}
          {sums} tile.store %v{loads}, %c[%i, %j] : {tile} -> {matrix}
        }}
        return""",
    )


def test_an_epilogue_joins_a_gemm(target):
    function, rng = build(with_epilogue(1)), np.random.default_rng(0)
    assert len(function.launches) == 1
    for m, n, k in [(150, 72, 136), (131, 77, 45)]:
        a, b = (small_integers(rng, shape, "bfloat16") for shape in [(m, k), (k, n)])
        c, residual = Guarded((m, n), np.float32), aligned(rng.integers(9, size=(m, n)), "f4")
        function.emulate(a, b, c.array, residual, sm_count=2)
        np.testing.assert_array_equal(c.result(), wide(a) @ wide(b) + residual)


def test_explain_says_why_a_heavy_epilogue_does_not(run_tool, tmp_path):
    (path := tmp_path / "f.mlir").write_text(with_epilogue(5))
    assert "would lose more time" in " ".join(run_tool("gpuc", "explain", path).stdout.split())


def random_pair(rng):
    """Two launches over a grid of 8 x 8 tiles, whose accesses are shifted and sized at random."""

    def access(name):
        rows, columns = rng.choice([8, 8, 8, 4]), rng.choice([8, 8, 8, 3])
        down, right = (rng.choice([0] * 5 + [1, 4, -1]) for _ in "dr")
        place = f"""%{name}d = arith.constant {down} : index
            %{name}r = arith.constant {right} : index
            %{name}i = arith.addi %{"j" if rng.random() < 0.05 else "i"}, %{name}d : index
            %{name}j = arith.addi %j, %{name}r : index"""
        return place, f"[%{name}i, %{name}j]", f"tensor<{rows}x{columns}xf32>"

    def copy(source, target, read, write):
        return f"""scf.forall (%i, %j) = (0, 0) to (%m, %n) step (8, 8) {{
          {read[0]}
          {write[0].replace("%p", "%q")}
          %x = tile.load {source}{read[1]} pad %seven : !M -> {read[2]}
          %s = tile.reduce add %x [0, 1] : {read[2]} -> tensor<f32>
          %y = tile.broadcast %s [0, 1] : tensor<f32> -> {write[2]}
          tile.store %y, {target}{write[1].replace("%p", "%q")} : {write[2]} -> !M
        }}"""

    def store():
        while "addi %j, %pd" in (write := access("p"))[0]:
            pass
        return write

    passed, written = rng.choice(["%t", "%w"]), store()
    read = written if rng.random() < 0.3 else access("p")
    launches = copy("%a", passed, access("p"), written)
    launches += copy(passed, rng.choice(["%out", "%out", "%a"]), read, store())
    return program(host=launches)


def test_random_pairs():
    rng, counts = np.random.default_rng(0), []
    for _ in range(60):
        function = compile_for_emulator(random_pair(rng))["f"]
        check_against_the_interpreter(function)
        counts.append(len(function.launches))
    assert 15 < counts.count(1) < 45
