"""Writes a function of tensors, and computes each value with NumPy as it goes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tools.fuzz.graphs.values import Array, Value, apply, is_float, join, summed

Axes = Sequence[int | None]


class Extent(NamedTuple):
    size: int
    # The value that holds it, if types do not.
    name: str | None = None

    def __str__(self) -> str:
        return self.name or str(self.size)


def tensor_type(extents: Sequence[Extent], element: str) -> str:
    return "tensor<" + "".join(f"{'?' if e.name else e.size}x" for e in extents) + element + ">"


def listed(items: Any) -> str:
    return ", ".join(map(str, items))


def indexing_map(loops: int, axes: Sequence[int | str | None]) -> str:
    """Each axis is a loop, an expression, or None for index 0."""
    results = (f"d{axis}" if isinstance(axis, int) else axis or "0" for axis in axes)
    return f"affine_map<({listed(f'd{loop}' for loop in range(loops))}) -> ({listed(results)})>"


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    extents: tuple[Extent, ...]
    value: Value

    @property
    def element(self) -> str:
        return self.value.element

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(extent.size for extent in self.extents)

    @property
    def rank(self) -> int:
        return len(self.extents)

    @property
    def type(self) -> str:
        return tensor_type(self.extents, self.element)

    def __str__(self) -> str:
        return f"{self.name} : {self.type}"


class Scalar(NamedTuple):
    """In the body of a generic. Its value has an axis for each loop."""

    name: str
    value: Value


def operands(tensors: Sequence[Tensor]) -> str:
    return f"({listed(t.name for t in tensors)} : {listed(t.type for t in tensors)})"


def spread(value: Value, loops: int, axes: Axes) -> Value:
    """An operand's value with an axis for each loop."""

    def move(array: Array) -> Array:
        array = array[tuple(0 if axis is None else slice(None) for axis in axes)]
        kept = [axis for axis in axes if axis is not None]
        missing = tuple(loop for loop in range(loops) if loop not in kept)
        return np.expand_dims(np.transpose(array, np.argsort(kept)), missing)

    return value.moved(move)


# For floats and for integers: the op, its meaning, and its error in units of the last place.
OPS: dict[str, tuple[str, str, Any, int]] = {
    "add": ("arith.addf", "arith.addi", np.add, 0),
    "sub": ("arith.subf", "arith.subi", np.subtract, 0),
    "mul": ("arith.mulf", "arith.muli", np.multiply, 0),
    "max": ("arith.maximumf", "arith.maxsi", np.maximum, 0),
    "min": ("arith.minimumf", "arith.minsi", np.minimum, 0),
    "abs": ("math.absf", "math.absi", np.abs, 0),
    "div": ("arith.divf", "", np.divide, 2),
    "negf": ("arith.negf", "", np.negative, 0),
    "exp": ("math.exp", "", np.exp, 32),
    "tanh": ("math.tanh", "", np.tanh, 4),
    "log": ("math.log", "", np.log, 4),
    "rsqrt": ("math.rsqrt", "", lambda x: 1 / np.sqrt(x), 4),
    "erf": ("math.erf", "", np.vectorize(math.erf, otypes=[float]), 4),
}
BITS = {"i8": 8, "i32": 32, "i64": 64, "f16": 16, "bf16": 16, "f32": 32, "f64": 64}


def spell(kind: str, element: str) -> str:
    return OPS[kind][0] if is_float(element) else OPS[kind][1]


def compute(kind: str, *values: Value) -> Value:
    return apply(OPS[kind][2], values[0].element, *values, ulps=OPS[kind][3])


def literal(number: float, element: str) -> str:
    if math.isinf(number):
        bits = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0x7F80 << 16, "f64": 0x7FF << 52}[element]
        return f"0x{bits | (number < 0) << BITS[element] - 1:X}"
    return f"{number:.17e}" if is_float(element) else str(int(number))


class Graph:
    """Its lines go to the function, or to the body that is being written."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.arguments: list[Tensor] = []
        self.lines: list[str] = []
        self._names = 0
        self._loops: Sequence[Extent] = ()

    def emit(self, text: str, results: int = 1) -> str:
        self._names += 1
        name = f"%v{self._names}"
        self.lines.append(f"{name}{f':{results}' if results > 1 else ''} = {text}")
        return name

    def source(self, results: Sequence[Tensor]) -> str:
        body = "".join(f"  {line}\n" for line in self.lines)
        types = listed(result.type for result in results)
        signature = listed(f"{argument.name}: {argument.type}" for argument in self.arguments)
        returned = listed(result.name for result in results)
        return (
            f"func.func @f({signature}) -> ({types}) {{\n{body}  return {returned} : {types}\n}}\n"
        )

    def argument(self, values: Array, element: str, dynamic: Sequence[bool]) -> Tensor:
        name = f"%arg{len(self.arguments)}"
        extents = [Extent(n, "?" * d or None) for n, d in zip(values.shape, dynamic, strict=True)]
        self.arguments.append(self.remeasure(Tensor(name, (*extents,), Value.of(values, element))))
        return self.arguments[-1]

    def remeasure(self, tensor: Tensor) -> Tensor:
        """The same tensor, with its dynamic extents taken from itself."""
        extents = list(tensor.extents)
        for axis, extent in enumerate(extents):
            if extent.name:
                dim = f"tensor.dim {tensor.name}, {self.index(axis)} : {tensor.type}"
                extents[axis] = Extent(extent.size, self.emit(dim))
        return Tensor(tensor.name, tuple(extents), tensor.value)

    def define(self, text: str, extents: Sequence[Extent], value: Value) -> Tensor:
        """`$T` in the text is the result's type."""
        name = self.emit(text.replace("$T", tensor_type(extents, value.element)))
        shape = [extent.size for extent in extents]
        return Tensor(name, tuple(extents), value.moved(lambda a: np.broadcast_to(a, shape)))

    def index(self, extent: Extent | int) -> str:
        if isinstance(extent, Extent):
            return extent.name or self.index(extent.size)
        return self.emit(f"arith.constant {extent} : index")

    def combine(self, op: str, left: Extent, right: Extent) -> Extent:
        """`op` is addi, subi, muli or divui."""
        a, b = left.size, right.size
        size = {"addi": a + b, "subi": a - b, "muli": a * b, "divui": a // max(b, 1)}[op]
        if not left.name and not right.name:
            return Extent(size)
        return Extent(
            size, self.emit(f"arith.{op} {self.index(left)}, {self.index(right)} : index")
        )

    def empty(self, extents: Sequence[Extent], element: str) -> Tensor:
        sizes = listed(extent.name for extent in extents if extent.name)
        return self.define(f"tensor.empty({sizes}) : $T", extents, Value.of(0, element))

    def fill(self, extents: Sequence[Extent], number: float, element: str) -> Tensor:
        scalar, empty = self.constant(number, element), self.empty(extents, element)
        text = f"linalg.fill ins({scalar.name} : {element}) outs({empty}) -> $T"
        return self.define(text, extents, scalar.value)

    # Scalars.

    def constant(self, number: float, element: str) -> Scalar:
        value = Value.of(number, element)
        text = f"arith.constant {literal(float(value.exact), element)} : {element}"
        return Scalar(self.emit(text), value)

    def op(self, kind: str, *scalars: Scalar) -> Scalar:
        element = scalars[0].value.element
        text = f"{spell(kind, element)} {listed(scalar.name for scalar in scalars)} : {element}"
        return Scalar(self.emit(text), compute(kind, *(scalar.value for scalar in scalars)))

    def cast(self, scalar: Scalar, element: str) -> Scalar:
        """Not from a float to an integer."""
        source = scalar.value.element
        if source == element:
            return scalar
        if is_float(source) and BITS[source] == BITS[element]:
            return self.cast(self.cast(scalar, "f32"), element)
        ops = ("truncf", "extf") if is_float(source) else ("trunci", "extsi")
        op = (
            ops[BITS[element] > BITS[source]] if is_float(source) == is_float(element) else "sitofp"
        )
        name = self.emit(f"arith.{op} {scalar.name} : {source} to {element}")
        return Scalar(name, apply(lambda x: x, element, scalar.value))

    def position(self, loop: int) -> Scalar:
        name = self.emit(
            f"arith.index_cast {self.emit(f'linalg.index {loop} : index')} : index to i64"
        )
        counts = Value.of(np.arange(self._loops[loop].size), "i64")
        return Scalar(name, spread(counts, len(self._loops), [loop]))

    def where_greater(self, left: Scalar, right: Scalar, then: Scalar, other: Scalar) -> Scalar:
        """`left` and `right` are exact."""
        compare = "cmpf ogt" if is_float(left.value.element) else "cmpi sgt"
        test = self.emit(f"arith.{compare}, {left.name}, {right.name} : {left.value.element}")
        a, b, holds = then.value, other.value, left.value.exact > right.value.exact
        value = Value(
            a.element, np.where(holds, a.exact, b.exact), np.where(holds, a.error, b.error)
        )
        return Scalar(
            self.emit(f"arith.select {test}, {then.name}, {other.name} : {a.element}"), value
        )

    # Structured ops.

    def body(
        self, loops: Sequence[Extent], values: Sequence[Value], write: Callable[..., list[Scalar]]
    ) -> tuple[str, str, list[Scalar]]:
        """The arguments and the lines of a body, and what it yields."""
        outer, self.lines, self._loops = self.lines, [], loops
        try:
            scalars = [Scalar(f"%e{number}", value) for number, value in enumerate(values)]
            results = write(*scalars)
            types = listed(result.value.element for result in results)
            self.lines.append(f"linalg.yield {listed(r.name for r in results)} : {types}")
            text = "".join(f"    {line}\n" for line in self.lines)
        finally:
            self.lines = outer
        return listed(f"{s.name}: {s.value.element}" for s in scalars), text, results

    @staticmethod
    def generic(
        loops: int,
        inputs: Sequence[tuple[Tensor, Axes]],
        outputs: Sequence[tuple[Tensor, Axes]],
        arguments: str,
        lines: str,
    ) -> str:
        maps = listed(indexing_map(loops, axes) for _, axes in (*inputs, *outputs))
        kinds = listed('"parallel"' if n in outputs[0][1] else '"reduction"' for n in range(loops))
        ins = f"ins{operands([t for t, _ in inputs])} " if inputs else ""
        return (
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}\n"
            f"      {ins}outs{operands([t for t, _ in outputs])} {{\n  ^bb0({arguments}):\n{lines}"
            f"  }} -> ({listed(t.type for t, _ in outputs)})"
        )

    def pointwise(
        self,
        extents: Sequence[Extent],
        inputs: Sequence[tuple[Tensor, Axes]],
        write: Callable[..., Scalar],
    ) -> Tensor:
        rank = len(extents)
        values = [spread(tensor.value, rank, axes) for tensor, axes in inputs]
        arguments, lines, (result,) = self.body(extents, values, lambda *s: [write(*s)])
        element = result.value.element
        arguments += f"{', ' * bool(inputs)}%out: {element}"
        outputs = [(self.empty(extents, element), range(rank))]
        text = self.generic(rank, inputs, outputs, arguments, lines)
        return self.define(text, extents, result.value)

    def map(self, write: Callable[..., Scalar] | str, *tensors: Tensor) -> Tensor:
        """Broadcasts as NumPy does, to the shape of the first. A string names an op."""
        first = tensors[0]

        def axes(tensor: Tensor) -> Axes:
            loops = range(first.rank - tensor.rank, first.rank)
            pairs = zip(loops, tensor.shape, strict=True)
            return [loop if size == first.shape[loop] else None for loop, size in pairs]

        body = (lambda *s: self.op(write, *s)) if isinstance(write, str) else write
        return self.pointwise(first.extents, [(tensor, axes(tensor)) for tensor in tensors], body)

    def convert(self, tensor: Tensor, element: str) -> Tensor:
        if tensor.element == element:
            return tensor
        return self.map(lambda x: self.cast(x, element), tensor)

    def reduce(
        self,
        kind: str,
        x: Tensor,
        axes: Sequence[int],
        keep: bool = False,
        start: Tensor | None = None,
        named: bool = False,
    ) -> Tensor:
        """`kind` is add, max or min. With `keep`, the axes stay with an extent of 1."""
        kept = [None if a in axes else a for a in range(x.rank) if keep or a not in axes]
        extents = [Extent(1) if axis is None else x.extents[axis] for axis in kept]
        far = math.inf if is_float(x.element) else 2 ** (BITS[x.element] - 1) // 2
        start = start or self.fill(extents, {"add": 0, "max": -far, "min": far}[kind], x.element)

        def fold(array: Array) -> Array:
            return np.asarray(OPS[kind][2].reduce(array, (*axes,), keepdims=keep))

        if kind == "add":
            value = summed(fold, math.prod(x.shape[axis] for axis in axes), start.value, x.value)
        else:
            error = np.max(x.value.error, (*axes,), keepdims=keep)
            value = compute(kind, Value(x.element, fold(x.value.exact), error), start.value)
        zero = Value.of(0, x.element)
        arguments, lines, _ = self.body(x.extents, [zero, zero], lambda a, b: [self.op(kind, a, b)])
        if named:
            text = f"linalg.reduce ins({x}) outs({start}) dimensions = [{listed(axes)}]"
            text += f" ({arguments}) {{\n{lines}  }}"
        else:
            text = self.generic(x.rank, [(x, range(x.rank))], [(start, kept)], arguments, lines)
        return self.define(text, start.extents, value)

    def contract(self, formula: str, a: Tensor, b: Tensor, start: Tensor, op: str = "") -> Tensor:
        """`formula` is as for `np.einsum`. `op` may name an op that implies it."""
        parts = formula.replace("->", ",").split(",")
        sizes = dict(zip(parts[0] + parts[1], a.shape + b.shape, strict=True))
        loops = [*parts[2], *(letter for letter in sizes if letter not in parts[2])]
        maps = listed(indexing_map(len(loops), [loops.index(c) for c in part]) for part in parts)
        op = op or f"contract indexing_maps = [{maps}]"
        factors = [apply(lambda x: x, start.element, factor.value) for factor in (a, b)]
        terms = math.prod(size for letter, size in sizes.items() if letter not in parts[2])
        value = summed(
            lambda *arrays: np.einsum(formula, *arrays, optimize=True), terms, start.value, *factors
        )
        text = f"linalg.{op} ins{operands([a, b])} outs({start}) -> $T"
        return self.define(text, start.extents, value)

    def softmax(self, x: Tensor, axis: int) -> Tensor:
        """Spelled out."""
        powers = self.map("exp", self.map("sub", x, self.reduce("max", x, [axis], keep=True)))
        return self.map("div", powers, self.reduce("add", powers, [axis], keep=True))

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        empty = self.empty([x.extents[axis] for axis in order], x.element)
        text = f"linalg.transpose ins({x}) outs({empty}) permutation = [{listed(order)}]"
        return self.define(text, empty.extents, x.value.moved(lambda a: a.transpose(order)))

    def broadcast(self, x: Tensor, axis: int, extent: Extent) -> Tensor:
        empty = self.empty([*x.extents[:axis], extent, *x.extents[axis:]], x.element)
        text = f"linalg.broadcast ins({x}) outs({empty}) dimensions = [{axis}]"
        return self.define(text, empty.extents, x.value.moved(lambda a: np.expand_dims(a, axis)))

    # Views and joins.

    @staticmethod
    def _groups(rank: int, axis: int) -> str:
        return listed([a, a + 1] if a == axis else [a] for a in range(rank) if a != axis + 1)

    def merge(self, x: Tensor, axis: int) -> Tensor:
        """Collapses `axis` with the next."""
        merged = self.combine("muli", x.extents[axis], x.extents[axis + 1])
        extents = [*x.extents[:axis], merged, *x.extents[axis + 2 :]]
        text = f"tensor.collapse_shape {x.name} [{self._groups(x.rank, axis)}] : {x.type} into $T"
        return self.define(
            text, extents, x.value.moved(lambda a: a.reshape([e.size for e in extents]))
        )

    def split(self, x: Tensor, axis: int, outer: Extent, inner: Extent) -> Tensor:
        extents = [*x.extents[:axis], outer, inner, *x.extents[axis + 1 :]]
        text = f"tensor.expand_shape {x.name} [{self._groups(x.rank + 1, axis)}]"
        text += f" output_shape [{listed(extents)}] : {x.type} into $T"
        return self.define(
            text, extents, x.value.moved(lambda a: a.reshape([e.size for e in extents]))
        )

    def slice(self, x: Tensor, axis: int, start: int, size: Extent | None, step: int = 1) -> Tensor:
        """Without a size, takes one position and drops the axis."""
        sizes = [*x.extents[:axis], size or Extent(1), *x.extents[axis + 1 :]]
        text = (
            f"tensor.extract_slice {x.name}{self.window(sizes, axis, start, step)} : {x.type} to $T"
        )
        at = start + step * np.arange(size.size) if size else start
        extents = [extent for a, extent in enumerate(sizes) if size or a != axis]
        return self.define(text, extents, x.value.moved(lambda a: a.take(at, axis)))

    @staticmethod
    def window(sizes: Sequence[Extent], axis: int, start: int, step: int) -> str:
        offsets = listed(start if a == axis else 0 for a in range(len(sizes)))
        steps = listed(step if a == axis else 1 for a in range(len(sizes)))
        return f"[{offsets}] [{listed(sizes)}] [{steps}]"

    def concat(self, axis: int, *parts: Tensor) -> Tensor:
        extents = list(parts[0].extents)
        for part in parts[1:]:
            for a, extent in enumerate(part.extents):
                if a == axis:
                    extents[a] = self.combine("addi", extents[a], extent)
                elif not extent.name:
                    extents[a] = extent
        types = listed(part.type for part in parts)
        text = f"tensor.concat dim({axis}) {listed(p.name for p in parts)} : ({types}) -> $T"
        values = (part.value for part in parts)
        return self.define(text, extents, join(lambda *a: np.concatenate(a, axis), *values))
