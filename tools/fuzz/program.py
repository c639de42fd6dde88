"""A whole random program: its launch, its statements and its control flow."""

import math
from dataclasses import dataclass, replace
from functools import partial

from tools.fuzz import accesses, loops, mmas, operations, serving
from tools.fuzz.arrays import Array
from tools.fuzz.builder import ELEMENTS, LIMITS, Builder, Tile, is_integer
from tools.fuzz.operations import operand

MAX_NESTING = 3
OVERLAPS = ["serial", "pipelined", "alternating", "interleaved"]
SPLITS = [[1, 1], [2, 1], [1, 2], [2, 2], [3, 1], [4, 1]]


@dataclass(frozen=True)
class Program:
    """The function `f` takes the arrays and then the scalars."""

    seed: int
    source: str
    arrays: list[Array]
    scalars: list[int]


def _pick(b: Builder) -> Tile:
    if not b.tiles or b.chance(0.1):
        return operand(b, b.shape(), b.random.choice(ELEMENTS))
    fresh = [tile for tile in b.tiles if tile in b.unused]
    tile = b.random.choice(fresh if fresh and b.chance(0.8) else b.tiles)
    b.unused.discard(tile)
    return tile


def _statement(b: Builder, nesting: int) -> None:
    if b.budget <= 0:
        return
    x, kind = _pick(b), b.random.random()
    if kind < 0.18 and nesting < MAX_NESTING:
        b.keep(b.random.choice([_for, _for, _if, _while])(b, x, nesting + 1))
    elif kind < 0.22 and nesting < MAX_NESTING:
        b.unused.add(x)
        inner = partial(_statement, b, nesting + 1)
        b.keep(_mma_loop(b, nesting) if b.chance(0.3) else mmas.online_loop(b, inner, False))
    elif kind < 0.32 and len(x.shape) in (2, 3) and math.prod(x.shape[:-2]) <= 8:
        b.keep(mmas.mma(b, x))
    elif kind < 0.38:
        (accesses.scatter if x.shape and b.chance(0.5) else accesses.accumulate)(b, x)
    else:
        choices = operations.ON_ANY_RANK + (operations.ON_RANK_1_UP if x.shape else [])
        b.keep(b.random.choice(choices)(b, x))


def _mma_loop(b: Builder, nesting: int) -> Tile:
    """A loop of MMAs, at times inside another loop or a branch."""
    if nesting + 1 < MAX_NESTING and b.chance(0.12):
        outer = len(b.tiles)
        count, trips = loops.trip_count(b, 2)
        if b.chance(0.6):
            head = f"scf.for {b.name()} = {b.index(0)} to {count} step {b.index(1)}"
        else:
            head = f"scf.if {b.value(f'arith.cmpi eq, {count}, {b.index(trips)} : index')}"
        with b.region(f"{head} {{"):
            accesses.accumulate(b, _mma_loop(b, nesting + 1))
            accesses.store_unused(b, outer)
        return operand(b, (b.extent(),), b.random.choice(ELEMENTS))
    kind = mmas.online_loop if b.chance(0.3) else mmas.summing_loop
    if b.is_serving:
        kind = serving.record_loop if b.chance(0.25) else serving.summing_loop
    return kind(b, partial(_statement, b, nesting + 1))


def _carry(b: Builder, x: Tile) -> Tile:
    """`x`, with the bound that it keeps on every trip of a loop."""
    bound = LIMITS[x.element] + 1 if is_integer(x.element) else min(LIMITS[x.element], 1000)
    return replace(b.convert(x, x.element, bound), bound=bound)


def _body(b: Builder, x: Tile, nesting: int) -> Tile:
    """The inside of a region, which gives a tile like `x` that depends on it."""
    outer = len(b.tiles)
    b.tiles.append(x)
    for _ in range(b.random.randint(0, 2)):
        _statement(b, nesting)
    result = b.convert(operations.elementwise(b, x), x.element, x.bound)
    accesses.store_unused(b, outer)
    return result


def _for(b: Builder, x: Tile, nesting: int) -> Tile:
    with loops.loop(b, [_carry(b, x)], b.random.randint(1, 2), 3) as loop:
        loops.finish(b, [_body(b, loop.carried[0], nesting)])
    return loop.results[0]


def _if(b: Builder, x: Tile, nesting: int) -> Tile:
    x = _carry(b, x)
    if b.chance(0.5):
        condition = operations.extract(b, b.convert(x, "i1"))
    else:
        condition = b.value(f"arith.index_cast {b.random.choice(b.indices)[0]} : index to i1")
    result = replace(x, name=b.name())
    with b.region(f"{result} = scf.if {condition} -> {x.type} {{", closing=None):
        loops.finish(b, [_body(b, x, nesting)])
    with b.region("} else {"):
        loops.finish(b, [_body(b, x, nesting) if b.chance(0.5) else x])
    return result


def _while(b: Builder, x: Tile, nesting: int) -> Tile:
    x, (count, trips) = _carry(b, x), loops.trip_count(b, 3)
    loop, left, carried, types = b.name(), b.name(), b.name(), f"index, {x.type}"
    head = f"scf.while ({left} = {count}, {carried} = {x}) : ({types}) -> ({types})"
    with b.region(f"{loop}:2 = {head} {{", closing=None):
        more = b.value(f"arith.cmpi sgt, {left}, {b.index(0)} : index")
        b.line(f"scf.condition({more}) {left}, {carried} : {types}")
    with b.region("} do {"):
        b.line(f"^bb0({left}: index, {carried}: {x.type}):")
        b.indices.append((left, trips))
        result = _body(b, replace(x, name=carried), nesting)
        fewer = b.value(f"arith.subi {left}, {b.index(1)} : index")
        b.line(f"scf.yield {fewer}, {result} : {types}")
    return replace(x, name=f"{loop}#1")


def _pins(b: Builder, overlap: str | None) -> str:
    """The attributes of a launch that has MMAs."""
    drawn = b.random.choice([*OVERLAPS, *OVERLAPS[2:], *[None] * 8])
    pins = [f'tile.overlap = "{overlap or drawn}"'] if overlap or drawn else []
    if b.chance(0.1):
        pins.append(f"tile.split = {b.random.choice(SPLITS)}")
    return f" {{{', '.join(pins)}}}" if pins else ""


def _grid_bound(b: Builder, rows: int) -> str:
    if b.chance(0.9):
        return b.scalar_argument(rows)
    array = b.array("i32", [1], rows, rows)
    number = b.value(f"tile.load {array.name}[{b.index(0)}] : {array.type} -> i32")
    return b.value(f"arith.index_cast {number} : i32 to index")


def generate(seed: int, most_statements: int | None = None, overlap: str | None = None) -> Program:
    """With `most_statements`, the program stops early, which helps to find a fault.

    `overlap` pins the schedule of a program that starts with a loop of MMAs.
    """
    b = Builder(seed)
    rows, columns = b.random.choice([1, 2, 2, 3, 4]), b.random.choice([1, 1, 2, 2, 3])
    mma_loops = b.random.choice([1, 1, 1, 1, 1, 2]) if seed % 2 == 0 else 0
    count = b.random.choice([0, 0, 0, 1, 1, 2, 3, 6]) if mma_loops else b.random.randint(1, 8)
    pins = _pins(b, overlap) if mma_loops else ""
    with b.region(f"scf.forall (%i, %j) in ({_grid_bound(b, rows)}, {columns}) {{", "}" + pins):
        iteration = b.value(f"arith.addi {b.affine('%i', columns)}, %j : index")
        b.indices = [(iteration, rows * columns - 1), ("%i", rows - 1), ("%j", columns - 1)]
        for _ in range(mma_loops):
            if b.chance(0.5):
                accesses.store_unused(b, 0)
            b.keep(result := _mma_loop(b, nesting=0))
            if b.chance(0.15):
                b.unused.discard(result)
                accesses.accumulate(b, result)
        for _ in range(count)[:most_statements]:
            _statement(b, nesting=0)
        accesses.store_unused(b, 0)
    arguments = [f"{array.name}: {array.type}" for array in b.arrays]
    arguments += [f"{name}: index" for name in b.scalars]
    signature = "func.func @f(\n    " + ",\n    ".join(arguments) + ") {"
    source = "\n".join([signature, *b.lines, "  return", "}", *b.functions, ""])
    return Program(seed, source, b.arrays, list(b.scalars.values()))
