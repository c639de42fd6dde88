"""Random MMAs: alone, summed in a loop, and chained through row reductions as in attention."""

import math
from collections.abc import Callable
from dataclasses import replace

from tools.fuzz import accesses, loops, operations
from tools.fuzz.arrays import Shape
from tools.fuzz.builder import LIMITS, Builder, Tile, is_integer, tile_type
from tools.fuzz.operations import operand

MAX_TRIPS = 6
# Sums of products of these stay exact even where hardware accumulates fp8 with few bits.
FACTOR_BOUND = 2
FP8_SUM_LIMIT = 4096
ROLE_PIN = "{tile.role = 1}"

# The types of the two factors and of the accumulator.
FLOAT_TYPES = [
    *[("f16", "f16", "f32"), ("bf16", "bf16", "f32")] * 4,
    ("f8E4M3FN", "f8E4M3FN", "f32"),
    ("f8E5M2", "f8E4M3FN", "f32"),
    ("tf32", "tf32", "f32"),
]
TENSOR_CORE_TYPES = [*FLOAT_TYPES, ("i8", "i8", "i32")]
TYPES = [*TENSOR_CORE_TYPES, ("f32", "f32", "f32"), ("f64", "f64", "f64")]

# Adds a random statement where the builder stands.
Statement = Callable[[], None]


def multiply(b: Builder, left: Tile, right: Tile, acc: Tile) -> Tile:
    types = ", ".join(
        "unsigned " * (is_integer(acc.element) and b.chance(0.3)) + x.type for x in (left, right)
    )
    bound = acc.bound + left.shape[-1] * left.bound * right.bound
    is_fast = left.element.startswith("f8") and bound <= FP8_SUM_LIMIT and b.chance(0.5)
    text = f"tile.mma {left}, {right}, {acc}{' fastmath<afn>' * is_fast} : {types} ->"
    if is_integer(acc.element):
        bound = LIMITS[acc.element] + 1
    return b.tile(text, acc.shape, acc.element, bound)


def accumulator(b: Builder, shape: Shape, element: str) -> Tile:
    return b.splat(0, shape, element) if b.chance(0.8) else operand(b, shape, element, 100)


def mma(b: Builder, x: Tile) -> Tile:
    """Multiplies a computed tile by another, from the left or from the right."""
    left_type, right_type, element = b.random.choice(TYPES)
    *batch, rows, columns = x.shape
    extent = b.extent(b.max_elements // (math.prod(batch) * max(rows, columns)))
    if b.chance(0.7):
        left = b.convert(x, left_type, FACTOR_BOUND)
        right = operand(b, (*batch, columns, extent), right_type, FACTOR_BOUND)
    else:
        left = operand(b, (*batch, extent, rows), left_type, FACTOR_BOUND)
        right = b.convert(x, right_type, FACTOR_BOUND)
    return multiply(b, left, right, accumulator(b, (*left.shape[:-1], right.shape[-1]), element))


def factor(
    b: Builder, shape: Shape, element: str, depth: int, sweep: accesses.Sweep | None
) -> Tile:
    """An operand whose dimension `depth` is summed over."""
    with b.alike_in_rows(depth == 0):
        return _load_factor(b, shape, element, depth, sweep)


def _load_factor(
    b: Builder, shape: Shape, element: str, depth: int, sweep: accesses.Sweep | None
) -> Tile:
    if b.is_odd(0.06):
        return operand(b, shape, element, FACTOR_BOUND)
    # The tensor cores take all but 16-bit operands only if they are contiguous along the sum.
    if b.chance(0.3 if element in ("f16", "bf16") else 0.85 - 0.7 * depth):
        flipped = sweep and (1 - sweep[0], *sweep[1:])
        return operations.permute(
            b, accesses.load(b, shape[::-1], element, FACTOR_BOUND, flipped), [1, 0]
        )
    tile = accesses.load(b, shape, element, FACTOR_BOUND, sweep)
    if b.is_odd(0.1):
        return b.convert(operations.elementwise(b, tile), element, FACTOR_BOUND)
    return tile


def rows_and_columns(b: Builder) -> tuple[int, int]:
    """The shape of an accumulator for `wgmma`, which may need padding."""
    m = (
        b.random.choice([64, 64, 128, 128, 192, 256])
        if b.chance(0.75)
        else b.random.randint(33, 300)
    )
    most = max(8, min(2 * b.max_elements // m, 300))
    if b.is_pairable and b.chance(0.8):
        return m, 64 * b.random.randint(1, max(1, most // 64))
    return m, 8 * b.random.randint(1, most // 8) if b.chance(0.8) else b.extent(most)


def pick_depth(b: Builder) -> int:
    return b.random.choice([16, 32, 32, 64, 64, 64, 96, 128, 192]) if b.chance(0.85) else b.extent()


def end_body(b: Builder, outer: int, tiles: list[Tile], statement: Statement) -> None:
    """May add something else to a loop, which uses one of `tiles`."""
    if b.chance(0.2):
        b.keep(b.random.choice(tiles))
        statement()
    accesses.store_unused(b, outer)


def summing_loop(b: Builder, statement: Statement) -> Tile:
    if b.chance(0.85):
        left_type, right_type, element = b.random.choice(TENSOR_CORE_TYPES)
        (m, n), k = rows_and_columns(b), pick_depth(b)
    else:
        left_type, right_type, element = b.random.choice(TYPES)
        m = b.extent()
        n = b.extent(b.max_elements // m)
        k = b.extent(b.max_elements // max(m, n))
    first = accumulator(b, (m, n), element)
    total = first.bound + MAX_TRIPS * k * (255 if is_integer(element) else FACTOR_BOUND) ** 2
    with loops.loop(b, [replace(first, bound=total)], k, MAX_TRIPS) as loop:
        outer, depth = len(b.tiles), accesses.ragged(b, loop.end)
        left = factor(b, (m, k), left_type, 1, (1, loop.variable, depth))
        right = factor(b, (k, n), right_type, 0, (0, loop.variable, depth))
        if b.chance(0.05):
            left = _hide(b, loop, left, b.splat(0, left.shape, left_type))
        product = replace(multiply(b, left, right, loop.carried[0]), bound=total)
        if b.chance(0.05):
            b.keep(mma(b, product))
        end_body(b, outer, [left, right, product], statement)
        loops.finish(b, [product])
    return loop.results[0]


def _hide(b: Builder, loop: loops.Loop, x: Tile, filler: Tile) -> Tile:
    mask = loops.mask(b, loop, x.shape)
    sides = f"{x}, {filler}" if b.chance(0.8) else f"{filler}, {x}"
    text = f"arith.select {mask}, {sides} : {mask.type},"
    return b.tile(text, x.shape, x.element, max(x.bound, filler.bound))


def reduce_rows(b: Builder, kind: str, x: Tile, bound: int) -> Tile:
    return b.tile(f"tile.reduce {kind} {x} [1] : {x.type} ->", x.shape[:1], x.element, bound)


def _weigh(b: Builder, loop: loops.Loop, scores: Tile, old_top: Tile) -> tuple[Tile, Tile, Tile]:
    """The steps of an online softmax, with functions that keep numbers whole.

    Returns the weights, the new running maximum, and the factor for what has been summed so far.
    """
    shape, rows = scores.shape, old_top.shape
    if b.chance(0.5):
        scores = b.binary("mulf", scores, b.random.choice([2, 2, 3, -1]), 3 * scores.bound)
    if b.chance(0.7):
        minus_infinity = b.tile("arith.constant dense<0xFF800000> :", shape, "f32", 0)
        filler = (
            minus_infinity if b.chance(0.6) else b.splat(b.random.choice([0, -99]), shape, "f32")
        )
        scores = _hide(b, loop, scores, filler)
    own = reduce_rows(b, b.random.choice(["maxnumf", "maximumf"]), scores, old_top.bound)
    top = b.binary("maxnumf", old_top, own, old_top.bound)
    if b.chance(0.7):
        # Only what is near the maximum escapes the clamp below.
        base = operations.spread(b, b.binary("subf", top, 2, top.bound), shape, [1])
        scores = b.binary("subf", scores, base, 2 * top.bound)
    low = b.splat(-FACTOR_BOUND, shape, "f32")
    pin = f" {ROLE_PIN}" * b.chance(0.12)
    clamped = b.tile(f"arith.maxnumf {scores}, {low}{pin} :", shape, "f32", scores.bound)
    same = b.value(f"arith.cmpf oeq, {old_top}, {top} : {top.type}")
    one, other = (b.splat(n, rows, "f32") for n in (1, b.random.choice([0, -1, -1])))
    decay = b.tile(
        f"arith.select {same}, {one}, {other} : {tile_type(rows, 'i1')},", rows, "f32", 1
    )
    return b.binary("minnumf", clamped, FACTOR_BOUND, FACTOR_BOUND), top, decay


def online_loop(b: Builder, statement: Statement, has_mmas: bool = True) -> Tile:
    """Carries the maxima and sums of rows, which may lie between two MMAs."""
    left_type, right_type, _ = b.random.choice(FLOAT_TYPES)
    if has_mmas:
        (m, width), depth = rows_and_columns(b), pick_depth(b)
        n = min(pick_depth(b), max(16, b.max_elements // m // 16 * 16))
        queries = factor(b, (m, depth), left_type, 1, None)
    else:
        n = b.extent()
        m = b.extent(b.max_elements // n)
    # No score, sum or accumulator comes near this.
    bound = 2**14
    firsts = [b.splat(-99, (m,), "f32"), accumulator(b, (m,), "f32")]
    firsts += [accumulator(b, (m, width), "f32")] if has_mmas else []
    with loops.loop(b, [replace(x, bound=bound) for x in firsts], n, MAX_TRIPS) as loop:
        outer, length = len(b.tiles), accesses.ragged(b, loop.end)
        if has_mmas:
            keys = factor(b, (depth, n), right_type, 0, (1, loop.variable, length))
            scores = multiply(b, queries, keys, b.splat(0, (m, n), "f32"))
        else:
            scores = accesses.load(b, (m, n), "f32", 100, (1, loop.variable, length))
        weights, top, decay = _weigh(b, loop, scores, loop.carried[0])
        total, decays = loop.carried[1], b.chance(0.7)
        if decays:
            total = b.binary("mulf", total, decay, bound)
        nexts = [top, b.binary("addf", total, reduce_rows(b, "add", weights, bound), bound)]
        if has_mmas:
            acc = loop.carried[2]
            if decays:
                acc = b.binary("mulf", acc, operations.spread(b, decay, acc.shape, [1]), bound)
            values = factor(b, (n, width), right_type, 0, (0, loop.variable, length))
            nexts.append(multiply(b, b.convert(weights, left_type), values, acc))
        end_body(b, outer, [scores, weights, top], statement)
        loops.finish(b, nexts)
    for result in loop.results[:-1]:
        b.keep(result)
    return loop.results[-1]
