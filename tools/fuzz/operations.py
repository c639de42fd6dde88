"""Random ops on tiles. Each takes a tile and gives a new one."""

import math
from collections.abc import Callable

from tools.fuzz import accesses
from tools.fuzz.arrays import Shape
from tools.fuzz.builder import ELEMENTS, LIMITS, Builder, Tile, is_integer, tile_type

BY_CONSTANTS = ["divsi", "remui", "shrsi"]
INTEGER_OPS = ["addi", "subi", "muli", "xori", "andi", "ori", "minsi", "maxui", *BY_CONSTANTS]
INTEGER_KINDS = ["add", "add", "mul", "minsi", "maxsi", "minui", "maxui", "and", "or", "xor"]


def operand(b: Builder, shape: Shape, element: str, bound: int | None = None) -> Tile:
    """A tile that is in scope, if one has this shape, or else a new one."""
    matches = [tile for tile in b.tiles if tile.shape == shape]
    if matches and b.chance(0.7):
        tile = b.random.choice(matches)
        b.unused.discard(tile)
    elif shape and b.chance(0.25):
        dim = b.random.randrange(len(shape))
        tile = b.tile("tile.iota :", (shape[dim],), "i32", shape[dim])
        tile = spread(b, tile, shape, [d for d in range(len(shape)) if d != dim])
    else:
        read = accesses.gather if shape and b.chance(0.1) else accesses.load
        tile = read(b, shape, element, min(bound or 2000, b.random.choice([8, 120, 2000])))
    return b.convert(tile, element, bound)


def spread(b: Builder, tile: Tile, shape: Shape, dims: list[int]) -> Tile:
    name = b.value(
        f"tile.broadcast {tile} {dims} : {tile.type} -> {tile_type(shape, tile.element)}"
    )
    return Tile(name, shape, tile.element, tile.bound)


def _with_extent(shape: Shape, dim: int, extent: int) -> Shape:
    return (*shape[:dim], extent, *shape[dim + 1 :])


def _room(b: Builder, shape: Shape, dim: int) -> int:
    """The largest extent that `dim` could have."""
    return b.max_elements * shape[dim] // math.prod(shape)


def elementwise(b: Builder, x: Tile) -> Tile:
    if x.element == "i1":
        return b.binary(b.random.choice(["andi", "ori", "xori"]), x, operand(b, x.shape, "i1"), 1)
    if is_integer(x.element):
        op = b.random.choice(INTEGER_OPS)
        y = b.random.randint(1, 3) if op in BY_CONSTANTS else None
        other = y or operand(b, x.shape, x.element)
        return b.binary(op, x, other, LIMITS[x.element] + 1)
    op = b.random.choice(["addf", "subf", "mulf", "maxnumf", "minimumf"])
    limit = math.isqrt(LIMITS[x.element]) if op == "mulf" else LIMITS[x.element] // 2
    x, other = b.convert(x, x.element, limit), operand(b, x.shape, x.element, limit)
    return b.binary(op, x, other, x.bound * other.bound if op == "mulf" else x.bound + other.bound)


def select(b: Builder, x: Tile) -> Tile:
    y = operand(b, x.shape, x.element)
    compare = "cmpi slt" if is_integer(x.element) else "cmpf oge"
    condition = b.value(f"arith.{compare}, {x}, {y} : {x.type}")
    bits = Tile(condition, x.shape, "i1", 1)
    if b.chance(0.3):
        return bits
    z = operand(b, x.shape, x.element)
    text = f"arith.select {bits}, {x}, {z} : {bits.type},"
    return b.tile(text, x.shape, x.element, max(x.bound, z.bound))


def convert(b: Builder, x: Tile) -> Tile:
    return b.convert(x, b.random.choice(ELEMENTS))


def call(b: Builder, x: Tile) -> Tile:
    y, name = operand(b, x.shape, x.element), f"@callee{len(b.functions)}"
    op = "maxsi" if is_integer(x.element) else "maximumf"
    b.functions.append(
        f"func.func private {name}(%a: {x.type}, %b: {x.type}) -> {x.type} {{\n"
        f"  %r = arith.{op} %a, %b : {x.type}\n  return %r : {x.type}\n}}"
    )
    text = f"func.call {name}({x}, {y}) : ({x.type}, {x.type}) ->"
    return b.tile(text, x.shape, x.element, max(x.bound, y.bound))


def broadcast(b: Builder, x: Tile) -> Tile:
    dim = b.random.randint(0, len(x.shape))
    extent = b.extent(b.max_elements // math.prod(x.shape))
    return spread(b, x, (*x.shape[:dim], extent, *x.shape[dim:]), [dim])


def reshape(b: Builder, x: Tile) -> Tile:
    rest, shape = math.prod(x.shape), []
    for _ in range(b.random.randint(0, 2)):
        shape.append(b.random.choice([n for n in range(1, 301) if rest % n == 0]))
        rest //= shape[-1]
    return b.tile(f"tile.reshape {x} : {x.type} ->", (*shape, rest), x.element, x.bound)


def permute(b: Builder, x: Tile, order: list[int]) -> Tile:
    shape = tuple(x.shape[dim] for dim in order)
    return b.tile(f"tile.transpose {x} {order} : {x.type} ->", shape, x.element, x.bound)


def transpose(b: Builder, x: Tile) -> Tile:
    return permute(b, x, b.random.sample(range(len(x.shape)), len(x.shape)))


def _window(b: Builder, shape: Shape) -> tuple[Shape, str]:
    sizes = tuple(n if b.chance(0.4) else b.extent(n) for n in shape)
    offsets = []
    for size, extent in zip(sizes, shape, strict=True):
        if b.chance(0.25):
            index = b.affine(b.random.choice(b.indices)[0], 7, 3)
            offsets.append(b.value(f"arith.remui {index}, {b.index(extent - size + 1)} : index"))
        else:
            offsets.append(str(b.random.choice([0, extent - size, (extent - size) // 2])))
    return sizes, ", ".join(offsets)


def slice_(b: Builder, x: Tile) -> Tile:
    sizes, offsets = _window(b, x.shape)
    return b.tile(f"tile.slice {x}[{offsets}] : {x.type} ->", sizes, x.element, x.bound)


def insert(b: Builder, x: Tile) -> Tile:
    sizes, offsets = _window(b, x.shape)
    block = operand(b, sizes, x.element)
    text = f"tile.insert {block} into {x}[{offsets}] : {block.type} into"
    return b.tile(text, x.shape, x.element, max(x.bound, block.bound))


def concatenate(b: Builder, x: Tile) -> Tile:
    dim = b.random.randrange(len(x.shape))
    extent = b.extent(_room(b, x.shape, dim) - x.shape[dim])
    y = operand(b, _with_extent(x.shape, dim, extent), x.element)
    text = f"tile.concatenate {x}, {y} [{dim}] : {x.type}, {y.type} ->"
    shape = _with_extent(x.shape, dim, x.shape[dim] + extent)
    return b.tile(text, shape, x.element, max(x.bound, y.bound))


def take(b: Builder, x: Tile) -> Tile:
    dim = b.random.randrange(len(x.shape))
    shape = _with_extent(x.shape, dim, b.extent(_room(b, x.shape, dim)))
    at = accesses.load(b, shape, "i32", x.shape[dim] // 2 + 1)
    at = b.binary("addi", at, x.shape[dim] // 2, x.shape[dim] + 1)
    text = f"tile.take {x}, {at} [{dim}] : {x.type}, {at.type} ->"
    return b.tile(text, shape, x.element, x.bound)


def bitcast(b: Builder, x: Tile) -> Tile:
    """Between integers, since the sign of a sum that is zero depends on its order."""
    x = b.convert(x, x.element if is_integer(x.element) else "i16")
    bits = x.shape[-1] * int(x.element[1:])
    room = max(_room(b, x.shape, len(x.shape) - 1), x.shape[-1])
    width = b.random.choice(
        [n for n in (1, 4, 8, 16, 32, 64) if bits % n == 0 and bits <= n * room]
    )
    shape = (*x.shape[:-1], bits // width)
    return b.tile(f"tile.bitcast {x} : {x.type} ->", shape, f"i{width}", 2 ** (width - 1))


def _choose_kind(b: Builder, x: Tile, count: int) -> tuple[str, Tile, int]:
    """A kind, a source of which it combines `count` elements exactly, and the results' bound."""
    if is_integer(x.element):
        kind = b.random.choice(INTEGER_KINDS)
        if kind == "mul" and x.element != "i1":
            # A product of odd numbers does not end up as zero.
            x = b.binary("ori", x, 1, x.bound + 1)
        return kind, x, LIMITS[x.element] + 1
    if b.chance(0.5):
        return b.random.choice(["minnumf", "maxnumf", "minimumf", "maximumf"]), x, x.bound
    element = x.element if LIMITS[x.element] >= 2 * count else "f32"
    x = b.convert(x, element, LIMITS[element] // count)
    return "add", x, x.bound * count


def reduce(b: Builder, x: Tile) -> Tile:
    rank = len(x.shape)
    dims = sorted(b.random.sample(range(rank), 1 if b.chance(0.7) else b.random.randint(1, rank)))
    shape = tuple(n for dim, n in enumerate(x.shape) if dim not in dims)
    kind, source, bound = _choose_kind(b, x, math.prod(x.shape) // math.prod(shape))
    text = f"tile.reduce {kind} {source} {dims} : {source.type} ->"
    result = b.tile(text, shape, source.element, bound)
    if b.chance(0.6):
        return result
    # As in a softmax, the result meets its source again.
    repeated = spread(b, b.convert(result, "f32", 2**20), x.shape, dims)
    return b.binary("subf", b.convert(x, "f32", 2**20), repeated, 2**21)


def scan(b: Builder, x: Tile) -> Tile:
    dim = b.random.randrange(len(x.shape))
    kind, x, bound = _choose_kind(b, x, x.shape[dim])
    reverse = " reverse" * b.chance(0.3)
    return b.tile(f"tile.scan {kind} {x} [{dim}]{reverse} :", x.shape, x.element, bound)


def _combine(b: Builder, head: str, x: Tile, y: Tile, shape: Shape, body: list[str]) -> Tile:
    """An op on two sources. In `body`, each `$` starts a name of the region's own."""
    results = [Tile(b.name(), shape, t.element, LIMITS[t.element] + 1) for t in (x, y)]
    first, second = results
    arguments = f"$a0: {x.element}, $b0: i32, $a1: {x.element}, $b1: i32"
    types = f"{x.type}, {y.type} -> {first.type}, {second.type}"
    with b.region(f"{first}, {second} = {head} : {types} {{"):
        for line in (f"^bb0({arguments}):", *body, f"tile.yield $a, $b : {x.element}, i32"):
            b.line(line.replace("$", f"{first}_"))
    b.keep(first if is_integer(x.element) else Tile(first.name, shape, x.element, x.bound))
    return second


def argmax(b: Builder, x: Tile) -> Tile:
    x, y = b.convert(x, "f32"), operand(b, x.shape, "i32")
    dim = b.random.randrange(len(x.shape))
    body = [
        "$least = arith.minsi $b0, $b1 : i32",
        "$tie = arith.cmpf oeq, $a0, $a1 : f32",
        "$left = arith.cmpf ogt, $a0, $a1 : f32",
        "$winner = arith.select $left, $b0, $b1 : i32",
        "$b = arith.select $tie, $least, $winner : i32",
        "$a = arith.maxnumf $a0, $a1 : f32",
    ]
    shape = x.shape[:dim] + x.shape[dim + 1 :]
    return _combine(b, f"tile.reduce {x}, {y} [{dim}]", x, y, shape, body)


def recurrence(b: Builder, x: Tile) -> Tile:
    """A scan that does not commute. Its factors are odd, so that no element is forgotten."""
    x, y = b.binary("ori", b.convert(x, "i32"), 1, 2**31), operand(b, x.shape, "i32")
    body = [
        "$a = arith.muli $a0, $a1 : i32",
        "$kept = arith.muli $b0, $a1 : i32",
        "$b = arith.addi $kept, $b1 : i32",
    ]
    head = f"tile.scan {x}, {y} [{b.random.randrange(len(x.shape))}]{' reverse' * b.chance(0.3)}"
    return _combine(b, head, x, y, x.shape, body)


def extract(b: Builder, x: Tile) -> str:
    point = ", ".join(b.index(b.random.randrange(n)) for n in x.shape)
    return b.value(f"tensor.extract {x}[{point}] : {x.type}")


def splat(b: Builder, x: Tile) -> Tile:
    return b.tile(f"tensor.splat {extract(b, x)} :", b.shape(), x.element, x.bound)


Operation = Callable[[Builder, Tile], Tile]

ON_ANY_RANK: list[Operation] = [*[elementwise] * 4, select, convert, call, broadcast, splat]
ON_RANK_1_UP: list[Operation] = [
    *[reduce] * 3,
    *[reshape, transpose, slice_, insert, concatenate, take, bitcast, scan, argmax, recurrence],
]
