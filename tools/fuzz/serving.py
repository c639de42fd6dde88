"""Loops of MMAs as models are served: operands by index or in few bits, scaled sums, arg-maxima."""

from dataclasses import replace

from tools.fuzz import accesses, loops, mmas, operations
from tools.fuzz.accesses import Sweep
from tools.fuzz.arrays import Shape
from tools.fuzz.builder import LIMITS, Builder, Tile, tile_type
from tools.fuzz.mmas import FACTOR_BOUND, MAX_TRIPS, Statement

# No sum or score comes near this.
BOUND = 2**22


def _gathered(b: Builder, shape: Shape, element: str, sweep: Sweep) -> Tile:
    """Rows by a tile of indices, of which some are out of bounds."""
    dim, variable, extent = sweep
    rows, kind = b.random.randint(1, 200), b.random.choice(["i32", "i32", "i64"])
    at = accesses.load(b, shape[:1], kind, rows // 2 + 2, None if dim else sweep)
    at = b.binary("addi", at, rows // 2, rows + 2)
    width = extent if dim else accesses.ragged(b, shape[1])
    array = b.array(b.storable(element), [rows, width], -FACTOR_BOUND, FACTOR_BOUND)
    place = f"{array.name}[{at}, {variable if dim else b.index(0)}]"
    mask = f" mask {accesses.load(b, shape[:1], 'i1', 1)}" if b.chance(0.2) else ""
    text = f"tile.gather {place}{mask} : {array.type}[{at.type}, index] ->"
    return b.convert(b.tile(text, shape, array.element, FACTOR_BOUND), element)


def _paged(b: Builder, shape: Shape, element: str, sweep: Sweep) -> Tile:
    """One, two or four pages, whose numbers are in a table."""
    pages, count = b.random.randint(1, 5), b.random.choice([1, 1, 2, 4])
    count = count if shape[0] % count == 0 else 1
    page_shape = (shape[0] // count, shape[1])
    array = b.array(b.storable(element), [pages, *page_shape], -FACTOR_BOUND, FACTOR_BOUND)
    table, parts = b.array("i32", [sweep[2]], -1, pages), []
    for part in range(count):
        entry = f"{table.name}[{b.affine(sweep[1], 1, part)}]"
        number = b.value(f"tile.load {entry} : {table.type} -> i32")
        page = b.value(f"arith.index_cast {number} : i32 to index")
        text = f"tile.load {array.name}[{page}, {b.index(0)}, {b.index(0)}] : {array.type} ->"
        parts.append(b.tile(text, page_shape, array.element, FACTOR_BOUND))
    if count == 1:
        return b.convert(parts[0], element)
    names, types = ", ".join(x.name for x in parts), ", ".join(x.type for x in parts)
    text = f"tile.concatenate {names} [0] : {types} ->"
    return b.convert(b.tile(text, shape, array.element, FACTOR_BOUND), element)


def _decoded(b: Builder, shape: Shape, element: str, sweep: Sweep) -> Tile:
    """Small integers, cut from wider ones, which may be shifted and scaled row by row."""
    if shape[1] % 2 == 0 and b.chance(0.3):
        pairs = accesses.load(b, (shape[0], shape[1] // 2), "i8", LIMITS["i8"], sweep)
        levels = b.tile(f"tile.bitcast {pairs} : {pairs.type} ->", shape, "i4", 8)
    else:
        word = b.random.choice(["i8", "i16", "i16", "i32"])
        levels = accesses.load(b, shape, word, LIMITS[word], sweep)
        shift = b.random.randrange(int(word[1:]))
        levels = b.binary(b.random.choice(["shrui", "shrsi"]), levels, shift, LIMITS[word] + 1)
        levels = b.binary("andi", levels, b.random.choice([1, 3, 7, 15]), 15)
        if b.chance(0.7):
            zero = _per_row(b, shape, word, 8, sweep) if b.chance(0.5) else 8
            levels = b.binary("subi", levels, zero, 23)
    tile = b.tile(f"arith.sitofp {levels} : {levels.type} to", shape, element, levels.bound)
    if b.chance(0.7):
        tile = b.binary("mulf", tile, _per_row(b, shape, element, 2, sweep), 2 * tile.bound)
    return tile


def _per_row(
    b: Builder, shape: Shape, element: str, bound: int, sweep: Sweep, dim: int = 0
) -> Tile:
    """A tile that varies along `dim`, and mostly from trip to trip."""
    line = accesses.load(
        b, (shape[dim],), element, bound, (0, *sweep[1:]) if b.chance(0.8) else None
    )
    return operations.spread(b, line, shape, [1 - dim])


def _factor(b: Builder, shape: Shape, element: str, depth: int, sweep: Sweep) -> Tile:
    if b.chance(0.5):
        return mmas.factor(b, shape, element, depth, sweep)
    read = b.random.choice([_gathered, _paged, *[_decoded] * (element in ("f16", "bf16"))])
    if b.chance(0.85 - 0.75 * depth):
        flipped = read(b, shape[::-1], element, (1 - sweep[0], *sweep[1:]))
        return operations.permute(b, flipped, [1, 0])
    return read(b, shape, element, sweep)


def _rows_and_columns(b: Builder) -> tuple[int, int]:
    if b.chance(0.3):
        return b.random.choice([1, 5, 8, 16, 16, 24, 32]), b.random.choice([64, 128, 128, 256])
    if b.chance(0.1):
        return 128, b.random.choice([192, 256])
    return mmas.rows_and_columns(b)


def summing_loop(b: Builder, statement: Statement) -> Tile:
    """Each trip's product may be scaled before it is added."""
    left_type, right_type, _ = b.random.choice(mmas.FLOAT_TYPES)
    (m, n), k = _rows_and_columns(b), mmas.pick_depth(b)
    first = replace(mmas.accumulator(b, (m, n), "f32"), bound=BOUND)
    with loops.loop(b, [first], k, MAX_TRIPS) as loop:
        outer, depth = len(b.tiles), accesses.ragged(b, loop.end)
        left = _factor(b, (m, k), left_type, 1, (1, loop.variable, depth))
        right = _factor(b, (k, n), right_type, 0, sweep := (0, loop.variable, depth))
        if k * left.bound * right.bound * MAX_TRIPS * 4 < BOUND and b.chance(0.4):
            product = mmas.multiply(b, left, right, b.splat(0, (m, n), "f32"))
            scale = _per_row(b, (m, n), "f32", 2, sweep)
            if b.chance(0.5):
                scale = b.binary("mulf", scale, _per_row(b, (m, n), "f32", 2, sweep, 1), 4)
            scaled = b.binary("mulf", product, scale, BOUND)
            total = b.binary("addf", loop.carried[0], scaled, BOUND)
        else:
            total = replace(mmas.multiply(b, left, right, loop.carried[0]), bound=BOUND)
        mmas.end_body(b, outer, [left, right, total], statement)
        loops.finish(b, [total])
    return loop.results[0]


def _select(b: Builder, condition: str, x: Tile, y: Tile) -> Tile:
    text = f"arith.select {condition}, {x}, {y} : {tile_type(x.shape, 'i1')},"
    return b.tile(text, x.shape, x.element, max(x.bound, y.bound))


def record_loop(b: Builder, statement: Statement) -> Tile:
    """Carries the best score of each row, and its first place."""
    left_type, right_type, _ = b.random.choice(mmas.FLOAT_TYPES)
    shape, k = _rows_and_columns(b), mmas.pick_depth(b)
    (m, n), (kind, beats) = shape, b.random.choice([("maxnumf", "ogt"), ("minnumf", "olt")])
    points = mmas.factor(b, (m, k), left_type, 1, None)
    firsts = [b.splat(b.random.choice([-999, 0, 999]), (m,), "f32"), b.splat(-1, (m,), "i32")]
    with loops.loop(b, [replace(x, bound=BOUND) for x in firsts], n, MAX_TRIPS) as loop:
        outer, (best, place) = len(b.tiles), loop.carried
        sweep = (1, loop.variable, accesses.ragged(b, loop.end))
        centres = _factor(b, (k, n), right_type, 0, sweep)
        scores = mmas.multiply(b, points, centres, b.splat(0, shape, "f32"))
        if b.chance(0.5):
            scores = b.binary("addf", scores, _per_row(b, shape, "f32", 9, sweep, 1), BOUND)
        top = mmas.reduce_rows(b, kind, scores, BOUND)
        wide = operations.spread(b, top, shape, [1])
        hits = b.value(f"arith.cmpf oeq, {scores}, {wide} : {scores.type}")
        places = operations.spread(b, b.tile("tile.iota :", (n,), "i32", n), shape, [0])
        places = _select(b, hits, places, b.splat(LIMITS["i32"], shape, "i32"))
        start = b.value(f"arith.index_cast {loop.variable} : index to i32")
        starts = b.tile(f"tensor.splat {start} :", (m,), "i32", BOUND)
        found = b.binary("addi", starts, mmas.reduce_rows(b, "minsi", places, n), BOUND)
        better = b.value(f"arith.cmpf {beats}, {top}, {best} : {top.type}")
        best = _select(b, better, top, best) if b.chance(0.5) else b.binary(kind, best, top, BOUND)
        mmas.end_body(b, outer, [scores, top, found], statement)
        loops.finish(b, [best, _select(b, better, found, place)])
    b.keep(loop.results[0])
    return loop.results[1]
