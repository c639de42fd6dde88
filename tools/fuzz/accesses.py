"""Random accesses to memory. Iterations write disjoint rows, or else add atomically."""

import math
from collections.abc import Sequence

from tools.fuzz.arrays import Array, Shape
from tools.fuzz.builder import LIMITS, Builder, Tile, is_integer, tile_type

# An index that a load must use in one dimension, and the extent that it ranges over.
Sweep = tuple[int, str, int]


def ragged(b: Builder, extent: int) -> int:
    """An extent for an array that tiles of this total extent cover, more or less."""
    if b.is_odd(0.02):
        return 0
    return max(1, extent + b.random.choice([0, 0, 1, 5, -1, -b.random.randint(0, extent // 3)]))


def _place(b: Builder, extent: int, is_last: bool) -> tuple[str, int]:
    """An offset for a tile, and the extent of the array in that dimension."""
    shift = b.random.randint(-3, 9) if b.is_odd(0.4) and not (is_last and b.is_aligned) else 0
    index, largest = b.random.choice(b.indices if b.is_odd(1) else b.indices[1:3])
    if b.chance(0.3) or (is_last and b.is_aligned and extent % 16):
        return b.index(shift), ragged(b, extent + max(shift, 0))
    return b.affine(index, extent, shift), ragged(b, extent * min(largest + 1, 4))


def _padding(b: Builder, element: str) -> str:
    if not b.is_odd(0.4):
        return ""
    literal = "1" if is_integer(element) else "-1.0"
    return f" pad {b.value(f'arith.constant {literal} : {element}')}"


def _view(b: Builder, array: Array, moves: bool) -> tuple[str, str]:
    """The name and type of the array or of a part of it, which `moves` lets iterations choose."""
    if not b.is_odd(0.25):
        return array.name, array.type
    starts = [b.random.randint(0, n // 4) for n in array.shape]
    sizes = [n - starts[d] - b.random.randint(0, n // 4) for d, n in enumerate(array.shape)]
    if b.is_aligned:
        starts[-1] -= starts[-1] % 16
        sizes[-1] = sizes[-1] if b.chance(0.3) else array.shape[-1] - starts[-1]
    offsets, extents = ([b.scalar_argument(n) for n in part] for part in (starts, sizes))
    if moves and b.chance(0.4):
        offsets[0], extents[0] = load_index(b, starts[0]), load_index(b, sizes[0])
    window = f"[{', '.join(offsets)}] [{', '.join(extents)}] {[1] * len(sizes)}"
    type = array.subview_type
    return b.value(f"memref.subview {array.name}{window} : {array.type} to {type}"), type


def load(b: Builder, shape: Shape, element: str, bound: int, sweep: Sweep | None = None) -> Tile:
    stored, bound = b.storable(element), min(bound, LIMITS[element])
    places = [_place(b, n, dim == len(shape) - 1) for dim, n in enumerate(shape)]
    if sweep:
        places[sweep[0]] = sweep[1:]
    if not shape or b.chance(0.15):
        places.insert(0, _place(b, 1, is_last=False))
    array = b.array(stored, [extent for _, extent in places], -bound, bound)
    name, type = _view(b, array, moves=True)
    indices = ", ".join(index for index, _ in places)
    padding = "" if sweep and b.chance(0.7) else _padding(b, stored)
    pin = f" {{tile.depth = {b.random.randint(1, 3)}}}" if sweep and b.chance(0.05) else ""
    text = f"tile.load {name}[{indices}]{padding}{pin} : {type} ->"
    return b.convert(b.tile(text, shape, stored, bound), element)


def load_index(b: Builder, largest: int) -> str:
    """A number from 0 to `largest`, which differs between iterations."""
    iteration, last = b.indices[0]
    array = b.array("i32", [last + 1], 0, largest)
    number = b.value(f"tile.load {array.name}[{iteration}] : {array.type} -> i32")
    return b.value(f"arith.index_cast {number} : i32 to index")


def _mask(b: Builder, shape: Shape) -> str:
    return f" mask {load(b, shape, 'i1', 1)}" if b.chance(0.5) else ""


def gather(b: Builder, shape: Shape, element: str, bound: int) -> Tile:
    """By element or by row, with some indices out of bounds."""
    stored, bound = b.storable(element), min(bound, LIMITS[element])
    split = b.random.randint(1, len(shape))
    points, rows = shape[:split], b.random.randint(1, 40)
    count = b.random.randint(1, 2)
    tiles = [load(b, points, b.random.choice(["i8", "i32", "i64"]), rows) for _ in range(count)]
    tiles = [b.binary("addi", t, rows // 2, 2 * rows) for t in tiles]
    places = [_place(b, n, is_last=True) for n in shape[split:]]
    array = b.array(stored, [rows] * count + [n for _, n in places], -bound, bound)
    indices = ", ".join([t.name for t in tiles] + [index for index, _ in places])
    types = ", ".join([t.type for t in tiles] + ["index"] * len(places))
    options = _mask(b, points) + _padding(b, stored)
    text = f"tile.gather {array.name}[{indices}]{options} : {array.type}[{types}] ->"
    return b.convert(b.tile(text, shape, stored, bound), element)


def _own_rows(b: Builder, shape: Shape) -> tuple[list[str], Sequence[int]]:
    """The offsets of the iteration's own block, and the shape of an array for all blocks."""
    if len(shape) == 2 and b.chance(0.4) and (shape[1] % 16 == 0 or not b.is_aligned):
        blocks = list(zip(b.indices[1:3], shape, strict=True))
        offsets = [b.affine(index, extent) for (index, _), extent in blocks]
        return offsets, [ragged(b, extent * (last + 1)) for (_, last), extent in blocks]
    iteration, last = b.indices[0]
    if not shape or b.chance(0.3):
        shape = (1, *shape)
    offsets = [b.affine(iteration, shape[0])]
    offsets += [b.index(0 if b.is_aligned else b.random.choice([0, 0, -1, 2])) for _ in shape[1:]]
    return offsets, [ragged(b, n) for n in (shape[0] * (last + 1), *shape[1:])]


def store(b: Builder, tile: Tile) -> None:
    tile = b.convert(tile, b.storable(tile.element))
    offsets, shape = _own_rows(b, tile.shape)
    name, type = _view(b, b.array(tile.element, shape, -1, 1), moves=False)
    place = f"{name}[{', '.join(offsets)}]"
    b.line(f"tile.store {tile}, {place} : {tile.type} -> {type}")
    if b.chance(0.06):
        # Memory effects keep their order within an iteration.
        text = f"tile.load {place} : {type} ->"
        b.keep(b.tile(text, tile.shape, tile.element, max(tile.bound, 1)))


def store_unused(b: Builder, first: int) -> None:
    """Stores the tiles in scope, from number `first` on, that nothing else has used."""
    while fresh := [tile for tile in b.tiles[first:] if tile in b.unused]:
        b.unused.discard(fresh[0])
        store(b, fresh[0])


def scatter(b: Builder, tile: Tile) -> None:
    """Permutes the rows of the iteration's block, by a plain or an atomic access."""
    is_atomic = b.chance(0.4)
    tile = b.convert(tile, "i32" if is_atomic else b.storable(tile.element))
    (iteration, last), rows = b.indices[0], tile.shape[0]
    factor = b.random.choice([n for n in range(1, 24) if math.gcd(n, rows) == 1])
    order = b.binary("muli", b.tile("tile.iota :", (rows,), "i32", rows), factor, rows * factor)
    first = b.value(f"arith.index_cast {b.affine(iteration, rows)} : index to i32")
    start = b.tile(f"tensor.splat {first} :", (rows,), "i32", rows * last)
    targets = b.binary("addi", b.binary("remui", order, rows, rows), start, rows * (last + 1))
    array = b.array(
        tile.element, [ragged(b, n) for n in (rows * (last + 1), *tile.shape[1:])], 0, 1
    )
    indices = ", ".join([targets.name] + [b.index(0) for _ in tile.shape[1:]])
    types = ", ".join([targets.type] + ["index"] * len(tile.shape[1:]))
    operands = f"{tile}, {array.name}[{indices}]{_mask(b, (rows,))} : {tile.type}"
    if is_atomic:
        kind = b.random.choice(["add", "maxsi", "minui", "xor", "exchange"])
        text = f"tile.atomic {kind} {operands}, {array.type}[{types}] ->"
        b.keep(b.tile(text, tile.shape, "i32", 2**31))
    else:
        b.line(f"tile.scatter {operands} -> {array.type}[{types}]")


def accumulate(b: Builder, tile: Tile) -> None:
    """All iterations update the same elements, in a way that commutes."""
    others = [("add", "i32"), ("add", "f64"), ("maxsi", "i64"), ("maxnumf", "f32")]
    kind, element = b.random.choice([("add", "f32")] * 3 + others)
    # Even in the deepest loops, these sums stay exact.
    tile = b.convert(tile, element, 8)
    if tile.shape and b.is_odd(0.4):
        array = b.array(element, [12], 0, 1)
        indices, types = load(b, tile.shape, "i32", 14).name, tile_type(tile.shape, "i32")
    else:
        array = b.array(element, [ragged(b, n) for n in tile.shape], 0, 1)
        indices = ", ".join(b.index(0) for _ in tile.shape)
        types = ", ".join("index" for _ in tile.shape)
    b.line(
        f"tile.atomic {kind} {tile}, {array.name}[{indices}] : {tile.type}, {array.type}[{types}]"
    )
