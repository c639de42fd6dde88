"""Writes the text of a program, and tracks what each value may hold.

Every floating-point value is a whole number, small enough that its type holds it and all partial
sums exactly. So no order of summation can change a result, and the comparison needs no tolerance.
"""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tools.fuzz.arrays import DTYPES, Array, Shape

# Up to these magnitudes, a type holds every whole number.
LIMITS = {
    "i1": 1,
    "i4": 7,
    **{f"i{bits}": 2 ** (bits - 1) - 1 for bits in (8, 16, 32, 64)},
    "f4E2M1FN": 4,
    "f8E5M2": 8,
    "f8E4M3FN": 16,
    "bf16": 256,
    "f16": 2048,
    "tf32": 2048,
    "f32": 2**24,
    "f64": 2**30,
}
ELEMENTS = [*LIMITS, *["f32", "f32", "f32", "i32", "i32", "f16", "bf16"]]
MAX_EXTENT = 300
# Compile time grows with the elements of all ops, so most programs are kept small.
TILE_SIZES = [*[512, 1024, 2048] * 3, 4096, 4096, 8192]
BUDGETS = [*[20_000, 40_000] * 4, 80_000, 160_000]


def is_integer(element: str) -> bool:
    return element.startswith("i")


def tile_type(shape: Shape, element: str) -> str:
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


@dataclass(frozen=True)
class Tile:
    name: str
    shape: Shape
    element: str
    # No element has a larger magnitude.
    bound: int

    @property
    def type(self) -> str:
        return tile_type(self.shape, self.element)

    def __str__(self) -> str:
        return self.name


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        # Any one oddity can keep a launch from a fast path, so some programs have few or none.
        self.oddness = self.random.choice([0, 0.3, 1, 1])
        # In these the rows of the grid mostly agree on all that two CTAs need to share their MMAs.
        self.is_pairable = seed % 10 == 8
        # These take their loops of MMAs from serving.py.
        self.is_serving = seed % 10 == 2
        self.oddness *= 0.2 if self.is_pairable or self.is_serving else 1
        self.is_aligned = not self.is_odd(0.5)
        self.max_elements = self.random.choice(TILE_SIZES)
        # The elements that further ops may have, before the program takes no more statements.
        self.budget = self.random.choice(BUDGETS)
        self.arrays: list[Array] = []
        self.scalars: dict[str, int] = {}
        self.functions: list[str] = []
        self.lines: list[str] = []
        self.depth = 1
        # What is in scope. An index has its largest value; none is negative.
        self.tiles: list[Tile] = []
        self.indices: list[tuple[str, int]] = []
        self.unused: set[Tile] = set()
        self._count = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def is_odd(self, probability: float) -> bool:
        """Whether to do what a tidy kernel would not."""
        return self.chance(probability * self.oddness)

    @contextmanager
    def alike_in_rows(self, applies: bool = True) -> Iterator[None]:
        """In a pairable program, what is built in here depends only on the grid's column."""
        grid = self.indices[:3]
        if applies and self.is_pairable:
            self.indices[:3] = [grid[2]] * 3
        yield
        self.indices[:3] = grid

    def extent(self, limit: int = MAX_EXTENT) -> int:
        limit = max(1, min(limit, MAX_EXTENT))
        choices = self.random.choice(
            [range(1, 301), range(1, 18), range(8, 257, 8), [1, 2, 4, 8, 16, 32, 64, 128, 256]]
        )
        return self.random.choice([n for n in choices if n <= limit] or [limit])

    def shape(self) -> Shape:
        extents: list[int] = []
        for _ in range(self.random.choice([1, 2, 2, 2, 2, 3, 3, 4])):
            extents.append(self.extent(self.max_elements // math.prod(extents)))
        self.random.shuffle(extents)
        return tuple(extents)

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def value(self, text: str) -> str:
        name = self.name()
        self.line(f"{name} = {text}")
        return name

    def tile(self, text: str, shape: Shape, element: str, bound: int) -> Tile:
        """Emits an op whose text ends where its result type goes."""
        assert is_integer(element) or bound <= LIMITS[element]
        self.budget -= math.prod(shape)
        name = self.value(f"{text} {tile_type(shape, element)}")
        # An integer that may have wrapped can be anything.
        return Tile(name, shape, element, min(bound, LIMITS[element] + 1))

    def keep(self, tile: Tile) -> None:
        """Offers a tile to later statements. If none takes it, it is stored."""
        self.tiles.append(tile)
        self.unused.add(tile)

    @contextmanager
    def region(self, opening: str, closing: str | None = "}") -> Iterator[None]:
        self.line(opening)
        outside = list(self.tiles), list(self.indices)
        self.depth += 1
        yield
        self.depth -= 1
        self.tiles, self.indices = outside
        if closing:
            self.line(closing)

    def index(self, number: int) -> str:
        return self.value(f"arith.constant {number} : index")

    def affine(self, index: str, factor: int, addend: int = 0) -> str:
        scaled = self.value(f"arith.muli {index}, {self.index(factor)} : index")
        if addend == 0:
            return scaled
        return self.value(f"arith.addi {scaled}, {self.index(addend)} : index")

    def scalar_argument(self, number: int) -> str:
        name = f"%n{len(self.scalars)}"
        self.scalars[name] = number
        return name

    def splat(self, number: int, shape: Shape, element: str) -> Tile:
        literal = number if is_integer(element) else float(number)
        return self.tile(f"arith.constant dense<{literal}> :", shape, element, abs(number))

    def binary(self, op: str, a: Tile, b: Tile | int, bound: int) -> Tile:
        if isinstance(b, int):
            b = self.splat(b, a.shape, a.element)
        # All sums and products are exact, so no grouping changes them.
        flags = " fastmath<reassoc>" * (op in ("addf", "subf", "mulf") and self.chance(0.75))
        return self.tile(f"arith.{op} {a}, {b}{flags} :", a.shape, a.element, bound)

    def _cast(self, tile: Tile, element: str) -> Tile:
        """Keeps each value, which `element` must hold. Narrow types go by way of 32 bits."""
        source = tile.element
        if source == element:
            return tile
        if not {source, element} & {"i32", "f32"}:
            return self._cast(self._cast(tile, "i32" if is_integer(source) else "f32"), element)
        widens = LIMITS[element] > LIMITS[source]
        if source == "i1":
            op = "extui" if is_integer(element) else "uitofp"
        elif element != "i1" and self.chance(0.2):
            return self.tile(f"tile.cast {tile} : {tile.type} ->", tile.shape, element, tile.bound)
        elif is_integer(source):
            op = ("extsi" if widens else "trunci") if is_integer(element) else "sitofp"
        else:
            op = "fptosi" if is_integer(element) else ("extf" if widens else "truncf")
        return self.tile(f"arith.{op} {tile} : {tile.type} to", tile.shape, element, tile.bound)

    def convert(self, tile: Tile, element: str, bound: int | None = None) -> Tile:
        """A tile of `element` within `bound`. Larger values are reduced by a remainder."""
        bound = min(LIMITS[element], bound or LIMITS[element])
        if tile.element == element and (tile.bound <= bound or bound == LIMITS[element]):
            return tile
        if element == "i1":
            return self._cast(self.binary("andi", self.convert(tile, "i32"), 1, 1), "i1")
        if tile.bound > min(bound, LIMITS["f32"]):
            whole = self._cast(tile, "i64" if tile.element == "i64" else "i32")
            modulus = min(bound + 1, 251)
            tile = self.binary("remsi", whole, modulus, modulus - 1)
        return self._cast(tile, element)

    def array(self, element: str, shape: Sequence[int], low: int, high: int) -> Array:
        """A new argument, whose last extent may be rounded up."""
        rank, unit = len(shape), 16 if self.is_aligned else 1
        kinds = ["transposed", "scattered"] if self.is_odd(0.25) else ["dense", "padded"]
        kind = self.random.choice(kinds)
        if kind == "scattered" and self.is_aligned:
            kind = "padded"
        order = list(range(rank))[::-1]
        if kind == "transposed":
            order[:2] = order[:2][::-1]
        extents, strides = list(shape), [0] * rank
        if (kind == "dense" and rank > 1) or (rank > 0 and not self.oddness):
            extents[-1] += -extents[-1] % unit
        stride = self.random.randint(2, 3) if kind == "scattered" else 1
        for dim in order:
            strides[dim] = stride
            stride *= max(extents[dim], 1)
            if kind != "dense":
                stride += -stride % unit + unit * self.random.randint(0, 3)
        is_static = self.chance(0.2) and 0 not in extents
        spelled = ["1" if kind != "scattered" and dim == order[0] else "?" for dim in range(rank)]
        array = Array(
            name=f"%m{len(self.arrays)}",
            element=element,
            shape=tuple(extents),
            strides=tuple(strides),
            offset=0 if self.is_aligned else self.random.randint(0, 3),
            low=0 if element == "i1" else low,
            high=min(high, LIMITS[element]),
            spelled_shape=tuple(str(n) if is_static else "?" for n in extents),
            spelled_strides=None if kind == "dense" else tuple(spelled),
        )
        self.arrays.append(array)
        return array

    def storable(self, element: str) -> str:
        """The type in which `element` goes to memory."""
        return element if element in DTYPES else ("i8" if is_integer(element) else "f32")
