"""A whole random program: its launch, its control flow and its MMAs."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tools.fuzz import accesses, operations
from tools.fuzz.arrays import Array, Shape
from tools.fuzz.builder import ELEMENTS, LIMITS, Builder, Tile, is_integer
from tools.fuzz.operations import operand

MAX_TRIPS = 6
MAX_NESTING = 3
# Sums of products of these stay exact even where hardware accumulates fp8 with few bits.
FACTOR_BOUND = 2

# The types of the two factors and of the accumulator.
MMA_TYPES = [
    *[("f16", "f16", "f32"), ("bf16", "bf16", "f32")] * 4,
    ("f8E4M3FN", "f8E4M3FN", "f32"),
    ("f8E5M2", "f8E4M3FN", "f32"),
    ("i8", "i8", "i32"),
    ("tf32", "tf32", "f32"),
    ("f32", "f32", "f32"),
    ("f64", "f64", "f64"),
]


@dataclass(frozen=True)
class Program:
    """The function `f` takes the arrays and then the scalars."""

    seed: int
    source: str
    arrays: list[Array]
    scalars: list[int]
    has_mma_loop: bool


def _pick(b: Builder) -> Tile:
    if not b.tiles or b.chance(0.1):
        return operand(b, b.shape(), b.random.choice(ELEMENTS))
    fresh = [tile for tile in b.tiles if tile in b.unused]
    tile = b.random.choice(fresh if fresh and b.chance(0.8) else b.tiles)
    b.unused.discard(tile)
    return tile


def _trip_count(b: Builder, most: int) -> tuple[str, int]:
    """A constant, an argument or a number from memory, and its largest value."""
    if b.chance(0.3):
        return accesses.load_index(b, most), most
    count = b.random.randint(0 if b.chance(0.2) else 1, most)
    return (b.index if b.chance(0.4) else b.scalar_argument)(count), count


def _store_unused(b: Builder, first: int) -> None:
    """Stores the tiles in scope, from number `first` on, that nothing else has used."""
    while fresh := [tile for tile in b.tiles[first:] if tile in b.unused]:
        b.unused.discard(fresh[0])
        accesses.store(b, fresh[0])


def _statement(b: Builder, nesting: int) -> None:
    x, kind = _pick(b), b.random.random()
    if kind < 0.18 and nesting < MAX_NESTING:
        b.keep(b.random.choice([_for, _for, _if, _while])(b, x, nesting + 1))
    elif kind < 0.22 and nesting < MAX_NESTING:
        b.unused.add(x)
        b.keep(_mma_loop(b, nesting + 1))
    elif kind < 0.3 and len(x.shape) in (2, 3) and math.prod(x.shape[:-2]) <= 4:
        b.keep(_mma(b, x))
    elif kind < 0.36:
        (accesses.scatter if x.shape and b.chance(0.5) else accesses.accumulate)(b, x)
    else:
        choices = operations.ON_ANY_RANK + (operations.ON_RANK_1_UP if x.shape else [])
        b.keep(b.random.choice(choices)(b, x))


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
    _store_unused(b, outer)
    return result


@contextmanager
def _loop(b: Builder, first: Tile, step: int, most: int) -> Iterator[tuple[Tile, Tile, str, int]]:
    """Gives the loop's result, its carried tile, its variable and the most trips it makes."""
    count, trips = _trip_count(b, most)
    result, carried, variable = replace(first, name=b.name()), b.name(), b.name()
    bounds = f"{b.index(0)} to {b.affine(count, step)} step {b.index(step)}"
    carries = f"iter_args({carried} = {first}) -> {first.type}"
    with b.region(f"{result} = scf.for {variable} = {bounds} {carries} {{"):
        b.indices.append((variable, trips * step))
        yield result, replace(first, name=carried), variable, trips


def _for(b: Builder, x: Tile, nesting: int) -> Tile:
    with _loop(b, _carry(b, x), b.random.randint(1, 2), 3) as (result, carried, _, _):
        b.line(f"scf.yield {_body(b, carried, nesting)} : {x.type}")
    return result


def _if(b: Builder, x: Tile, nesting: int) -> Tile:
    x = _carry(b, x)
    if b.chance(0.5):
        condition = operations.extract(b, b.convert(x, "i1"))
    else:
        condition = b.value(f"arith.index_cast {b.random.choice(b.indices)[0]} : index to i1")
    result = replace(x, name=b.name())
    with b.region(f"{result} = scf.if {condition} -> {x.type} {{", closing=None):
        b.line(f"scf.yield {_body(b, x, nesting)} : {x.type}")
    with b.region("} else {"):
        b.line(f"scf.yield {_body(b, x, nesting) if b.chance(0.5) else x} : {x.type}")
    return result


def _while(b: Builder, x: Tile, nesting: int) -> Tile:
    x, (count, trips) = _carry(b, x), _trip_count(b, 3)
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


def _multiply(b: Builder, left: Tile, right: Tile, acc: Tile) -> Tile:
    types = ", ".join(
        "unsigned " * (is_integer(acc.element) and b.chance(0.3)) + x.type for x in (left, right)
    )
    text = f"tile.mma {left}, {right}, {acc} : {types} ->"
    bound = acc.bound + left.shape[-1] * left.bound * right.bound
    if is_integer(acc.element):
        bound = LIMITS[acc.element] + 1
    return b.tile(text, acc.shape, acc.element, bound)


def _accumulator(b: Builder, shape: Shape, element: str) -> Tile:
    return b.splat(0, shape, element) if b.chance(0.7) else operand(b, shape, element, 100)


def _mma(b: Builder, x: Tile) -> Tile:
    """Multiplies a computed tile by another, from the left or from the right."""
    left_type, right_type, element = b.random.choice(MMA_TYPES)
    *batch, rows, columns = x.shape
    extent = b.extent(8192 // (math.prod(batch) * max(rows, columns)))
    if b.chance(0.7):
        left = b.convert(x, left_type, FACTOR_BOUND)
        right = operand(b, (*batch, columns, extent), right_type, FACTOR_BOUND)
    else:
        left = operand(b, (*batch, extent, rows), left_type, FACTOR_BOUND)
        right = b.convert(x, right_type, FACTOR_BOUND)
    return _multiply(b, left, right, _accumulator(b, (*left.shape[:-1], right.shape[-1]), element))


def _factor(b: Builder, shape: Shape, element: str, sweep: accesses.Sweep) -> Tile:
    if b.chance(0.1):
        return operand(b, shape, element, FACTOR_BOUND)
    if b.chance(0.3):
        stored = accesses.load(b, shape[::-1], element, FACTOR_BOUND, (1 - sweep[0], *sweep[1:]))
        return operations.permute(b, stored, [1, 0])
    tile = accesses.load(b, shape, element, FACTOR_BOUND, sweep)
    return (
        b.convert(operations.elementwise(b, tile), element, FACTOR_BOUND) if b.chance(0.1) else tile
    )


def _mma_loop(b: Builder, nesting: int) -> Tile:
    left_type, right_type, element = b.random.choice(MMA_TYPES)
    if b.chance(0.6) and left_type not in ("f32", "f64"):
        m, k = b.random.choice([64, 64, 128, 192]), b.random.choice([32, 64, 64, 96, 128])
        n = 8 * b.random.randint(1, 2048 // m)
    else:
        m = b.extent()
        n = b.extent(8192 // m)
        k = b.extent(min(128, 4096 // max(m, n)))
    first = _accumulator(b, (m, n), element)
    total = first.bound + MAX_TRIPS * k * (255 if is_integer(element) else FACTOR_BOUND) ** 2
    with _loop(b, replace(first, bound=total), k, MAX_TRIPS) as (result, acc, variable, trips):
        outer, depth = len(b.tiles), accesses.ragged(b, max(trips, 1) * k)
        left = _factor(b, (m, k), left_type, (1, variable, depth))
        right = _factor(b, (k, n), right_type, (0, variable, depth))
        product = replace(_multiply(b, left, right, acc), bound=total)
        if b.chance(0.35):
            b.keep(b.random.choice([left, right, product]))
            _statement(b, nesting)
        elif b.chance(0.2):
            # As in attention, one product feeds another.
            b.keep(_mma(b, product))
        _store_unused(b, outer)
        b.line(f"scf.yield {product} : {product.type}")
    return result


def generate(seed: int, most_statements: int | None = None) -> Program:
    """With `most_statements`, the program stops early, which helps to find a fault."""
    b = Builder(seed)
    rows, columns, count = b.random.randint(1, 3), b.random.randint(1, 2), b.random.randint(1, 7)
    has_mma_loop = seed % 2 == 0
    count -= has_mma_loop
    with b.region(f"scf.forall (%i, %j) in ({b.scalar_argument(rows)}, {columns}) {{"):
        iteration = b.value(f"arith.addi {b.affine('%i', columns)}, %j : index")
        b.indices = [(iteration, rows * columns - 1), ("%i", rows - 1), ("%j", columns - 1)]
        if has_mma_loop:
            b.keep(_mma_loop(b, nesting=1))
        for _ in range(count)[:most_statements]:
            _statement(b, nesting=0)
        _store_unused(b, 0)
    arguments = [f"{array.name}: {array.type}" for array in b.arrays]
    arguments += [f"{name}: index" for name in b.scalars]
    signature = "func.func @f(\n    " + ",\n    ".join(arguments) + ") {"
    source = "\n".join([signature, *b.lines, "  return", "}", *b.functions, ""])
    return Program(seed, source, b.arrays, list(b.scalars.values()), has_mma_loop)
