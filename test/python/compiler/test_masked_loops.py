"""Loops that are split where their masks hide nothing, against the interpreter.

The loops compute a hash of what their masks let through, so each iteration must run once, in order.
"""

import itertools

import numpy as np
import pytest
from kernels import BLACKWELL, Guarded, aligned, build, gemm, small_integers, wide

WIDTH = 1024
TILE, MASK = "tensor<8x256xi32>", "tensor<8x256xi1>"
SELECT = f"""%x = tile.load %in[%top, %j] : memref<?x?xi32> -> {TILE}
      %seen = arith.select %mask, %x, %filler : {MASK}, {TILE}"""


def hashing(mask, element="index", counter="index", use=SELECT):
    """`mask` makes %mask from tiles of type $T: %row, %column and the arguments %a and %b."""
    integers = f"tensor<8x256x{element}>"

    def cast(name, source, before, after):
        if before == after:
            return f"%{name} = arith.maxsi %{source}, %{source} : {after}"
        return f"%{name} = arith.index_cast %{source} : {before} to {after}"

    return f"""
func.func @hash(%in: memref<?x?xi32>, %out: memref<?x?xi32>, %from: {counter}, %to: {counter},
                %step: {counter}, %first: {element}, %second: {element}) {{
  %c0 = arith.constant 0 : index
  %m = memref.dim %out, %c0 : memref<?x?xi32>
  scf.forall (%top) = (0) to (%m) step (8) {{
    %filler = arith.constant dense<7> : {TILE}
    %three = arith.constant dense<3> : {TILE}
    %hash = scf.for %i = %from to %to step %step iter_args(%old = %filler) -> {TILE} : {counter} {{
      {cast("j", "i", counter, "index")}
      {cast("left", "j", "index", element)}
      {cast("upper", "top", "index", element)}
      %down = tile.iota : tensor<8x{element}>
      %across = tile.iota : tensor<256x{element}>
      %downs = tile.broadcast %down [1] : tensor<8x{element}> -> {integers}
      %acrosses = tile.broadcast %across [0] : tensor<256x{element}> -> {integers}
      %uppers = tensor.splat %upper : {integers}
      %lefts = tensor.splat %left : {integers}
      %row = arith.addi %uppers, %downs : {integers}
      %column = arith.addi %lefts, %acrosses : {integers}
      %a = tensor.splat %first : {integers}
      %b = tensor.splat %second : {integers}
      {mask.replace("$T", integers).replace("$M", MASK)}
      {use}
      %mixed = arith.muli %old, %three : {TILE}
      %new = arith.addi %mixed, %seen : {TILE}
      scf.yield %new : {TILE}
    }}
    tile.store %hash, %out[%top, %c0] : {TILE} -> memref<?x?xi32>
  }}
  return
}}"""


@pytest.fixture
def count_copies(run_tool, tmp_path):
    """The loops of a program that came of a split."""

    def count(source):
        (tmp_path / "in.mlir").write_text(source)
        return run_tool("gpuc-opt", tmp_path / "in.mlir", "--gpuc-layouts").stdout.count(
            "gpuc.split"
        )

    return count


def agree(source, cases, target=None):
    function = build(source, target)
    values = aligned(np.random.default_rng(0).integers(-99, 99, (16, WIDTH)), np.int32)
    for case in cases:
        emulated, interpreted = Guarded((16, 256), np.int32), Guarded((16, 256), np.int32)
        function.emulate(values, emulated.array, *case)
        function.interpret(values, interpreted.array, *case)
        assert (emulated.result() == interpreted.result()).all(), case


BELOW = "%mask = arith.cmpi slt, %column, %a : $T"
BAND = """%low = arith.addi %row, %a : $T
      %high = arith.addi %row, %b : $T
      %after = arith.cmpi sge, %column, %low : $T
      %before = arith.cmpi sle, %column, %high : $T
      %mask = arith.andi %after, %before : $M"""
MASKS = {
    "end": BELOW,
    "start": "%mask = arith.cmpi sgt, %column, %a : $T",
    "unsigned": "%mask = arith.cmpi ult, %column, %a : $T",
    "band": BAND,
    "inverted": """%early = arith.cmpi slt, %column, %a : $T
      %late = arith.cmpi sgt, %column, %b : $T
      %hidden = arith.ori %early, %late : $M
      %ones = arith.constant dense<true> : $M
      %mask = arith.xori %hidden, %ones : $M""",
    "either": """%diagonal = arith.addi %row, %a : $T
      %before = arith.cmpi sle, %column, %diagonal : $T
      %prefix = arith.cmpi slt, %column, %b : $T
      %mask = arith.ori %before, %prefix : $M""",
    "rows too": """%after = arith.cmpi sge, %column, %a : $T
      %limit = arith.subi %b, %a : $T
      %exists = arith.cmpi slt, %row, %limit : $T
      %mask = arith.andi %after, %exists : $M""",
    "scaled": """%slope = arith.constant dense<-3> : $T
      %scaled = arith.muli %column, %slope : $T
      %shifted = arith.addi %scaled, %a : $T
      %four = arith.constant dense<4> : $T
      %group = arith.divui %row, %four : $T
      %least = arith.minsi %group, %b : $T
      %mask = arith.cmpi sge, %shifted, %least : $T""",
    "with data": f"""%inside = arith.cmpi slt, %column, %a : $T
      %flags = tile.load %in[%top, %j] : memref<?x?xi32> -> {TILE}
      %large = arith.cmpi sgt, %flags, %three : {TILE}
      %mask = arith.andi %large, %inside : $M""",
}
# The last two have no iteration.
LOOPS = [(0, WIDTH, 256), (-300, 901, 200), (256, 256, 256), (512, 0, 256)]
# Around the first limits for which a whole tile passes.
LIMITS = [(-500, 9000), (255, 260), (256, 767), (249, 768), (1540, 1), (512, 524), (-1, 2), (0, 9)]


@pytest.mark.parametrize("name", MASKS)
def test_forms_of_masks(name, count_copies):
    source = hashing(MASKS[name])
    assert count_copies(source) == 2
    cases = [(*loop, *limits) for loop, limits in itertools.product(LOOPS[:2], LIMITS)]
    agree(source, cases + [(*loop, 300, 700) for loop in LOOPS[2:]])


@pytest.mark.parametrize("element", ["i8", "i16", "i32", "index"])
@pytest.mark.parametrize("name", ["band", "unsigned"])
def test_integers_that_wrap(name, element, count_copies):
    source = hashing(MASKS[name], element)
    assert count_copies(source) == 2
    most = 2 ** (63 if element == "index" else int(element[1:]) - 1) - 1
    limits = [(-most - 1, most), (most - 3, most), (-most - 1, most - 20), (-1, most - 9), (0, 100)]
    loops = [LOOPS[0], (most - 1000, most - 64, 64), (-most - 1, -most + 900, 256)]
    agree(source, [(*loop, *pair) for loop, pair in itertools.product(loops, limits)])


@pytest.mark.parametrize("name", ["end", "start", "band"])
def test_narrow_induction_variable(name, count_copies):
    source = hashing(MASKS[name], counter="i16")
    assert count_copies(source) == 2
    loops = [*LOOPS[:2], (-32000, 20001, 10000), (0, 32001, 8100)]
    agree(source, [(*loop, *pair) for loop in loops for pair in [(256, 768), (-20000, 32700)]])


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, BLACKWELL) for name in ("end", "start", "band", "with data")),
        *((name, "sm_90a") for name in ("band", "rows alone")),
    ],
)
def test_masks_beside_mmas_are_under_a_branch(name, target, run_tool, tmp_path):
    wider, narrow, sums = (f"tensor<{x}>" for x in ("128x32xi32", "128x32xi8", "128x128xi32"))
    use = f"""{SELECT.replace("%seen", "%passed")}
      %block = tile.load %in[%c0, %j] : memref<?x?xi32> -> {wider}
      %bytes = arith.trunci %block : {wider} to {narrow}
      %turned = tile.transpose %bytes [1, 0] : {narrow} -> tensor<32x128xi8>
      %zero = arith.constant dense<0> : {sums}
      %dots = tile.mma %bytes, %turned, %zero : {narrow}, tensor<32x128xi8> -> {sums}
      %all = tile.reduce add %dots [0, 1] : {sums} -> tensor<i32>
      %total = tensor.extract %all[] : tensor<i32>
      %totals = tensor.splat %total : {TILE}
      %seen = arith.addi %passed, %totals : {TILE}"""
    source = hashing(MASKS.get(name, BELOW.replace("%column", "%row")), use=use)
    (tmp_path / "in.mlir").write_text(source)
    placed = run_tool("gpuc-opt", tmp_path / "in.mlir", f"--gpuc-layouts=target={target}").stdout
    assert (placed.count("gpuc.split"), placed.count("gpuc.seldom")) == (1, 1)
    # The last limits are too large for a range to be computed.
    limits = [*LIMITS, (2**50, -(2**50)), (-(2**50), 2**50)]
    agree(source, [(*loop, *pair) for loop in LOOPS[:2] for pair in [*limits, (12, 0)]], target)


def test_mask_of_a_gather(count_copies):
    gather = f"""%pad = arith.constant 5 : i32
      %seen = tile.gather %in[%row, %column] mask %mask pad %pad
          : memref<?x?xi32>[{TILE}, {TILE}] -> {TILE}"""
    source = hashing(BAND, "i32", use=gather)
    assert count_copies(source) == 2
    agree(source, [(*LOOPS[0], *limits) for limits in LIMITS])


def test_limit_that_a_tile_gives_is_left_alone(count_copies):
    mask = f"""%flags = tile.load %in[%top, %c0] : memref<?x?xi32> -> {TILE}
      %all = tile.reduce add %flags [0, 1] : {TILE} -> tensor<i32>
      %limit = tensor.extract %all[] : tensor<i32>
      %limits = tensor.splat %limit : $T
      %mask = arith.cmpi slt, %column, %limits : $T"""
    source = hashing(mask, "i32")
    assert count_copies(source) == 0
    agree(source, [(*LOOPS[0], 0, 0)])


@pytest.mark.parametrize("band", [(-1000, 1000), (-70, 200), (0, 0), (64, 1000), (5, -5)])
def test_banded_matrix_product(band, count_copies):
    """Both ends are masked, in an operand that the MMA takes from registers."""
    integers, flags, operand = (f"tensor<128x64x{element}>" for element in ("index", "i1", "bf16"))
    masking = f"""%down = tile.iota : tensor<128xindex>
      %across = tile.iota : tensor<64xindex>
      %rows = tile.broadcast %down [1] : tensor<128xindex> -> {integers}
      %columns = tile.broadcast %across [0] : tensor<64xindex> -> {integers}
      %within = arith.subi %columns, %rows : {integers}
      %corner = arith.subi %p, %i : index
      %corners = tensor.splat %corner : {integers}
      %distance = arith.addi %within, %corners : {integers}
      %lows = tensor.splat %low : {integers}
      %highs = tensor.splat %high : {integers}
      %after = arith.cmpi sge, %distance, %lows : {integers}
      %before = arith.cmpi sle, %distance, %highs : {integers}
      %mask = arith.andi %after, %before : {flags}
      %none = arith.constant dense<0.0> : {operand}
      %kept = arith.select %mask, %x, %none : {flags}, {operand}
      %next = tile.mma %kept"""
    source = gemm((128, 128, 64), out="f32", arguments=", %low: index, %high: index")
    source = source.replace("%next = tile.mma %x", masking)
    assert count_copies(source) == 1

    rng = np.random.default_rng(1)
    a, b = (small_integers(rng, shape, "bfloat16") for shape in ((200, 456), (456, 136)))
    c = Guarded((200, 136), np.float32)
    build(source).emulate(a, b, c.array, *band)
    assert (c.result() == np.triu(np.tril(wide(a), band[1]), band[0]) @ wide(b)).all()
