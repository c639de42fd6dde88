"""The random steps that move elements and compute none."""

import math

import numpy as np

from tools.fuzz.graphs.builder import (
    Extent,
    Scalar,
    Tensor,
    listed,
)
from tools.fuzz.graphs.picker import SIZES, Picker, need
from tools.fuzz.graphs.values import Array, join


class Moves(Picker):
    def transposition(self, x: Tensor) -> Tensor:
        need(x.rank > 1)
        return self.transpose(x, self.rng.permutation(x.rank).tolist())

    def repetition(self, x: Tensor) -> Tensor:
        extent = Extent(self.size(math.prod(x.shape)))
        return self.broadcast(x, self.pick(range(x.rank + 1)), extent)

    def reshape(self, x: Tensor) -> Tensor:
        axis = self.axis(x)
        if axis + 1 < x.rank and self.chance(0.5):
            return self.merge(x, axis)
        size = x.shape[axis]
        factor = Extent(self.pick([n for n in range(1, size + 1) if size % n == 0]))
        parts = [self.combine("divui", x.extents[axis], factor), factor][:: self.pick([1, -1])]
        if self.chance(0.7):
            return self.split(x, axis, *parts)
        extents = [*x.extents[:axis], *parts, *x.extents[axis + 1 :]]
        extents = extents[::-1] if self.chance(0.5) else extents
        kind = f"tensor<{len(extents)}xindex>"
        shape = self.emit(f"tensor.from_elements {listed(map(self.index, extents))} : {kind}")
        value = x.value.moved(lambda a: a.reshape([extent.size for extent in extents]))
        return self.define(
            f"tensor.reshape {x.name}({shape}) : ({x.type}, {kind}) -> $T", extents, value
        )

    def retype(self, x: Tensor) -> Tensor:
        extents = [Extent(n, self.index(n) if self.chance(0.5) else None) for n in x.shape]
        return self.remeasure(self.define(f"tensor.cast {x} to $T", extents, x.value))

    def cut(self, x: Tensor) -> tuple[int, int, Extent, int]:
        """The axis, start, size and step of a slice."""
        axis, step = self.axis(x), self.pick([1, 1, 1, 2, 3])
        start = self.pick(range(x.shape[axis])) if self.chance(0.6) else 0
        most = (x.shape[axis] - start - 1) // step + 1
        size = most if self.chance(0.5) else self.pick(range(most)) + 1
        return (
            axis,
            start,
            self.combine("subi", x.extents[axis], Extent(x.shape[axis] - size)),
            step,
        )

    def extraction(self, x: Tensor) -> Tensor:
        axis, start, size, step = self.cut(x)
        # Which of several unit extents is dropped would be ambiguous.
        drops = 1 not in x.shape and self.chance(0.2)
        return self.slice(x, axis, start, None if drops else size, step)

    def insertion(self, x: Tensor) -> Tensor:
        axis, start, size, step = self.cut(x)
        part = self.like([*x.shape[:axis], size.size, *x.shape[axis + 1 :]], x.element)

        def insert(whole: Array, values: Array) -> Array:
            whole = whole.copy()
            whole.swapaxes(0, axis)[start::step][: size.size] = values.swapaxes(0, axis)
            return whole

        where = self.window(part.extents, axis, start, step)
        text = f"tensor.insert_slice {part.name} into {x.name}{where} : {part.type} into $T"
        return self.define(text, x.extents, join(insert, x.value, part.value))

    def padding(self, x: Tensor) -> Tensor:
        need(x.rank)
        pads = [(self.pick([0, 0, 1, 5]), self.pick([0, 0, 2, 8])) for _ in x.shape]
        extents = [
            self.combine("addi", e, Extent(sum(p))) for e, p in zip(x.extents, pads, strict=True)
        ]
        filler = self.small(x.element)
        lows, highs = (listed(side) for side in zip(*pads, strict=True))
        text = (
            f"tensor.pad {x.name} low[{lows}] high[{highs}] {{\n"
            f"  ^bb0({listed(f'%p{axis}: index' for axis in range(x.rank))}):\n"
            f"    tensor.yield {filler.name} : {x.element}\n  }} : {x.type} to $T"
        )
        value = join(lambda a, f: np.pad(a, pads, constant_values=f), x.value, filler.value)
        return self.define(text, extents, value)

    def concatenation(self, x: Tensor) -> Tensor:
        axis, parts = self.axis(x), [x]
        for _ in range(self.pick([1, 1, 2])):
            size = x.shape[axis] if self.chance(0.6) else self.pick(SIZES[:10])
            parts.append(self.like([*x.shape[:axis], size, *x.shape[axis + 1 :]], x.element))
        return self.concat(axis, *parts[:: self.pick([1, -1])])

    def gather(self, x: Tensor) -> Tensor:
        """Along an axis: by an array of indices, or in reverse."""
        axis, flips = self.axis(x), self.chance(0.3)
        size = x.shape[axis]
        count = size if flips else self.size(math.prod(x.shape) // size)
        places = self.new([count], self.pick(["i32", "i64"]), 0, size - 1)
        extents = [*x.extents[:axis], places.extents[0], *x.extents[axis + 1 :]]

        def write(place: Scalar) -> Scalar:
            at = [self.emit(f"linalg.index {loop} : index") for loop in range(x.rank)]
            if flips:
                reverse = (
                    f"affine_map<(i)[n] -> (n - 1 - i)>({at[axis]})[{self.index(x.extents[axis])}]"
                )
                at[axis] = self.emit(f"affine.apply {reverse}")
            else:
                at[axis] = self.emit(f"arith.index_cast {place.name} : {places.element} to index")
            order = np.arange(size)[::-1] if flips else places.value.exact.astype(int)
            name = self.emit(f"tensor.extract {x.name}[{listed(at)}] : {x.type}")
            return Scalar(name, x.value.moved(lambda a: a.take(order, axis)))

        return self.pointwise(extents, [(places, [axis])], write)
