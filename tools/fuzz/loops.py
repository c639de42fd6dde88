"""Random `scf.for` loops, and masks that depend on their variables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tools.fuzz import accesses, operations
from tools.fuzz.arrays import Shape
from tools.fuzz.builder import Builder, Tile, tile_type

PREDICATES = [*["slt", "sle", "sgt", "sge"] * 3, "ult", "uge", "eq", "ne"]


@dataclass(frozen=True)
class Loop:
    variable: str
    upper: str
    # The variable stays below this.
    end: int
    carried: list[Tile]
    results: list[Tile]


def trip_count(b: Builder, most: int) -> tuple[str, int]:
    """A number from memory, from the grid, an argument or a constant, and its largest value."""
    if b.is_odd(0.3):
        return accesses.load_index(b, most), most
    if b.chance(0.25):
        index, largest = b.random.choice(b.indices[1:3])
        factor = max(1, min(b.random.randint(1, 2), most // (largest + 1)))
        trips = b.affine(index, factor, b.random.randint(0, factor))
        return b.value(f"arith.minsi {trips}, {b.index(most)} : index"), most
    count = b.random.randint(0 if b.chance(0.2) else 1, most)
    return (b.index if b.chance(0.4) else b.scalar_argument)(count), count


@contextmanager
def loop(b: Builder, firsts: Sequence[Tile], step: int, most: int) -> Iterator[Loop]:
    """A loop of at most `most` trips. The body must end with `finish`."""
    with b.alike_in_rows():
        count, trips = trip_count(b, most)
        lower = b.index(0) if b.chance(0.85) else b.affine(trip_count(b, 2)[0], step)
    upper = b.affine(count, step, -b.random.randrange(step) * b.chance(0.4))
    results, carried = ([replace(x, name=b.name()) for x in firsts] for _ in range(2))
    variable, names = b.name(), ", ".join(x.name for x in results)
    pairs = ", ".join(f"{x} = {first}" for x, first in zip(carried, firsts, strict=True))
    bounds = f"{lower} to {upper} step {b.index(step)}"
    carries = f"iter_args({pairs}) -> ({', '.join(x.type for x in firsts)})"
    with b.region(f"{names} = scf.for {variable} = {bounds} {carries} {{"):
        b.indices.append((variable, trips * step))
        yield Loop(variable, upper, max(trips, 1) * step, carried, results)


def finish(b: Builder, tiles: Sequence[Tile]) -> None:
    b.line(f"scf.yield {', '.join(map(str, tiles))} : {', '.join(x.type for x in tiles)}")


def _positions(b: Builder, start: str, extent: int, element: str, counts: bool = True) -> Tile:
    if element != "index":
        start = b.value(f"arith.index_cast {start} : index to {element}")
    type = tile_type((extent,), element)
    name = b.value(f"tensor.splat {start} : {type}")
    if counts:
        name = b.value(f"arith.addi {name}, {b.value(f'tile.iota : {type}')} : {type}")
    return Tile(name, (extent,), element, 0)


def _compare(b: Builder, x: Tile, y: Tile) -> Tile:
    name = b.value(f"arith.cmpi {b.random.choice(PREDICATES)}, {x}, {y} : {x.type}")
    return Tile(name, x.shape, "i1", 1)


def mask(b: Builder, around: Loop, shape: Shape) -> Tile:
    """Compares the columns that the loop has come to with a length, or with the rows."""
    element = b.random.choice(["index", "index", "i32", "i32", "i64", "i8"])
    element = "i32" if element == "i8" and max(shape) > 256 else element
    columns = _positions(b, around.variable, shape[1], element)
    if b.chance(0.5):
        length = around.upper if b.chance(0.5) else b.scalar_argument(b.random.randint(-2, 300))
        inside = _compare(b, columns, _positions(b, length, shape[1], element, counts=False))
        result = operations.spread(b, inside, shape, [0])
    else:
        top = b.affine(b.random.choice(b.indices[:3])[0], shape[0], b.random.randint(-9, 99))
        rows = operations.spread(b, _positions(b, top, shape[0], element), shape, [1])
        result = _compare(b, operations.spread(b, columns, shape, [0]), rows)
    if b.chance(0.25):
        return b.binary(b.random.choice(["andi", "andi", "ori"]), result, mask(b, around, shape), 1)
    return result
