"""Grows a graph from a seed, one random step at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tools.fuzz.graphs.builder import (
    Axes,
    Extent,
    Scalar,
    Tensor,
    compute,
    listed,
    operands,
    spell,
)
from tools.fuzz.graphs.moves import Moves
from tools.fuzz.graphs.picker import LARGEST, MAX_ELEMENTS, UnfitError, need
from tools.fuzz.graphs.values import Array, Value, is_float, summed

# A value whose bound on errors exceeds this share of its largest element would check too little.
MAX_ERROR = 0.05


@dataclass(frozen=True)
class Program:
    source: str
    arguments: list[Value]
    results: list[Value]


class _Generator(Moves):
    """Each step makes a tensor from one that exists."""

    def expression(self, x: Tensor) -> Tensor:
        inputs: list[tuple[Tensor, Axes]] = [(x, range(x.rank))]
        for _ in range(self.pick([0, 1, 1, 2])):
            loops = self.rng.permutation(x.rank).tolist() if self.chance(0.2) else range(x.rank)
            axes = [None if self.chance(0.1) else loop for loop in loops if self.chance(0.75)]
            shape = [1 if axis is None else x.shape[axis] for axis in axes]
            inputs.append((self.like(shape, x.element), axes))

        def write(result: Scalar, *others: Scalar) -> Scalar:
            for other in [*others, *[self.small(x.element)] * (not others or self.chance(0.3))]:
                if result.value.is_exact and other.value.is_exact and self.chance(0.15):
                    result = self.where_greater(result, other, self.small(x.element), result)
                elif is_float(x.element) and self.chance(0.15):
                    positive = self.op("add", self.op("abs", other), self.constant(1, x.element))
                    kind = self.pick(["div", "rsqrt", "log"])
                    if kind != "div":
                        kind, positive = "mul", self.op(kind, positive)
                    result = self.op(kind, result, positive)
                else:
                    result = self.op(self.pick(["add", "sub", "mul", "max", "min"]), result, other)
            if x.rank and self.chance(0.15):
                row, column = (self.position(self.axis(x)) for _ in range(2))
                if self.chance(0.5):
                    return self.where_greater(column, row, self.small(x.element), result)
                return self.op("add", result, self.cast(row, x.element))
            if is_float(x.element) and self.chance(0.2):
                return self.op(self.pick(["tanh", "exp", "erf", "negf"]), result)
            return result

        return self.pointwise(x.extents, inputs, write)

    def named(self, x: Tensor) -> Tensor:
        unary = ["abs", "negf", "exp", "tanh"] * is_float(x.element)
        kind = self.pick(["add", "sub", "mul", "max", "min", *unary])
        inputs = [x] if kind in unary else [x, self.like(x.shape, x.element)]
        value = compute(kind, *(tensor.value for tensor in inputs))
        text = f"ins{operands(inputs)} outs({self.empty(x.extents, x.element)})"
        suffix = "_signed" * (kind in ("max", "min"))
        spellings = [
            f"linalg.{kind} {text} -> $T",
            f"linalg.elementwise kind = #linalg.elementwise_kind<{kind}{suffix}> {text} -> $T",
        ]
        if inputs[-1].type == x.type:
            spellings.append(f"linalg.map {{ {spell(kind, x.element)} }} {text}")
            spellings.append(f"{spell(kind, x.element)} {listed(t.name for t in inputs)} : $T")
        return self.define(self.pick(spellings), x.extents, value)

    def conversion(self, x: Tensor) -> Tensor:
        integers = ["i8", "i32", "i64"] * (not is_float(x.element))
        return self.convert(x, self.pick(["f32", "f32", "f16", "bf16", *integers]))

    def reduction(self, x: Tensor) -> Tensor:
        axes = sorted({self.axis(x) for _ in range(self.pick([1, 1, 1, 2, 3]))})
        kind = self.pick(["add", "add", "max", "min"])
        if kind == "add" and x.element in ("i8", "f16", "bf16"):
            x = self.convert(x, "f32" if is_float(x.element) else "i32")
        if self.chance(0.4):
            reduced = self.reduce(kind, x, axes, keep=True)
            return self.map(self.pick(["sub", "mul", "max"]), x, reduced)
        shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
        if self.chance(0.25):
            return self.reduce(kind, x, axes, start=self.like(shape, x.element))
        return self.reduce(kind, x, axes, named=self.chance(0.6))

    def argmax(self, x: Tensor) -> Tensor:
        """The first largest element or its place, as torch-mlir spells them."""
        need(x.value.is_exact and is_float(x.element))
        axis = self.axis(x)
        kept = [a for a in range(x.rank) if a != axis]
        extents = [x.extents[a] for a in kept]
        starts = [self.fill(extents, -math.inf, x.element), self.fill(extents, 0, "i64")]
        zeros = [Value.of(0, element) for element in (x.element, x.element, "i64")]
        arguments, lines, _ = self.body(
            x.extents,
            zeros,
            lambda new, best, place: [
                self.op("max", new, best),
                self.where_greater(new, best, self.position(axis), place),
            ],
        )
        outputs = [(start, kept) for start in starts]
        name = self.emit(self.generic(x.rank, [(x, range(x.rank))], outputs, arguments, lines), 2)
        best = Tensor(f"{name}#0", (*extents,), Value.of(x.value.exact.max(axis), x.element))
        self.tensors += [best] * self.chance(0.5)
        return Tensor(f"{name}#1", (*extents,), Value.of(x.value.exact.argmax(axis), "i64"))

    def matmul(self, x: Tensor) -> Tensor:
        need(1 <= x.rank <= 3)
        if x.element == "f32" and self.chance(0.6):
            x = self.convert(x, self.pick(["f16", "bf16"]))
        named = {
            1: [("k,k->", "dot"), ("k,kn->n", "vecmat")],
            2: [("mk,kn->mn", "matmul")] * 3 + [("mk,k->m", "matvec")],
            3: [("bmk,bkn->bmn", "batch_matmul"), ("bmk,bkn->mn", "batch_reduce_matmul")],
        }
        other = {
            1: ["k,mk->m", "k,kmn->mn"],
            2: ["mk,nk->mn", "mk,nk->nm", "km,kn->mn", "kn,mk->mn", "mk,mk->m"],
            3: ["bmk,bnk->bmn", "bmk,kn->bmn", "mbk,bkn->mbn", "mjk,jkn->mn", "bkn,mk->bmn"],
        }
        formula, op = self.pick(named[x.rank] + [(formula, "") for formula in other[x.rank]])
        left, right, result = formula.replace("->", ",").split(",")
        sizes = dict(zip(left, x.shape, strict=True))
        for letter in right:
            sizes.setdefault(letter, self.size(math.prod(x.shape) // sizes.get("k", 1)))
        y = self.like([sizes[letter] for letter in right], x.element)
        spans = dict(zip(left + right, x.extents + y.extents, strict=True))
        extents = [spans[letter] for letter in result]
        element = "f32" if is_float(x.element) else "i64" if x.element == "i64" else "i32"
        if self.chance(0.25):
            return self.contract(formula, x, y, self.like([e.size for e in extents], element), op)
        return self.contract(formula, x, y, self.fill(extents, 0, element), op)

    def any_softmax(self, x: Tensor, axis: int) -> Tensor:
        lines = len(self.lines)
        spelled = self.softmax(x, axis)
        if self.chance(0.5):
            return spelled
        del self.lines[lines:]
        text = (
            f"linalg.softmax dimension({axis}) ins({x}) outs({self.empty(x.extents, 'f32')}) -> $T"
        )
        return self.define(text, x.extents, spelled.value)

    def normalization(self, x: Tensor) -> Tensor:
        x, axis = self.tamed(x), self.axis(x)
        if self.chance(0.5):
            return self.any_softmax(x, axis)

        def mean(y: Tensor) -> Tensor:
            return self.scaled(self.reduce("add", y, [axis], keep=True), 1 / x.shape[axis])

        centred = self.map("sub", x, mean(x)) if self.chance(0.6) else x
        scales = self.map(
            lambda e: self.op("rsqrt", self.op("add", e, self.constant(0.5, "f32"))),
            mean(self.map("mul", centred, centred)),
        )
        return self.map("mul", centred, scales)

    def attention(self, q: Tensor) -> Tensor:
        need(q.rank in (2, 3) and is_float(q.element) and q.shape[-1] > 1)
        q = self.convert(q, self.pick(["f16", "bf16", "bf16", "f32"]))
        batch, rows = "b" * (q.rank - 2), math.prod(q.shape[:-1])
        keys = self.size(rows)
        k = self.like([*q.shape[:-2], keys, q.shape[-1]], q.element)
        v = self.like([*q.shape[:-2], keys, self.size(max(rows, keys))], q.element)
        start = self.fill([*q.extents[:-1], k.extents[-2]], 0, "f32")
        scores = self.tamed(self.contract(f"{batch}md,{batch}nd->{batch}mn", q, k, start))
        if self.chance(0.3):
            scores = self.map("add", scores, self.like(scores.shape[-self.pick([1, 2]) :], "f32"))
        if self.chance(0.2):
            scores = self.scaled(self.map("tanh", scores), 4)
        if self.chance(0.5):
            # Hiding the earlier keys leaves whole hidden tiles before the first that counts.
            order = self.pick([1, -1] if keys >= q.shape[-2] else [1])
            low, is_added = self.pick([-math.inf, -math.inf, -1e9, -3.4e38]), self.chance(0.3)

            def hide(score: Scalar) -> Scalar:
                places = [self.position(q.rank - 1), self.position(q.rank - 2)][::order]
                shown = self.constant(0, "f32") if is_added else score
                masked = self.where_greater(places[0], places[1], self.constant(low, "f32"), shown)
                return self.op("add", score, masked) if is_added else masked

            scores = self.map(hide, scores)
        weights = self.convert(self.any_softmax(scores, q.rank - 1), q.element)
        start = self.fill([*q.extents[:-1], v.extents[-1]], 0, "f32")
        return self.contract(f"{batch}mn,{batch}nd->{batch}md", weights, v, start)

    def window_op(self, x: Tensor) -> Tensor:
        """A convolution or a pooling."""
        need(x.rank == 3 and x.element == "f32" and x.shape[2] >= 8)
        taps, stride, gap = self.pick([1, 2, 3]), self.pick([1, 2]), self.pick([1, 2])
        reach = (taps - 1) * gap + 1
        width = Extent((x.shape[2] - reach) // stride + 1)
        attributes = listed(
            f"{name} = dense<{n}> : vector<1xi64>"
            for name, n in (("dilations", gap), ("strides", stride))
        )

        def windows(array: Array) -> Array:
            return np.asarray(sliding_window_view(array, reach, 2)[:, :, ::stride, ::gap])

        if self.chance(0.5):
            other = self.like([self.size(x.shape[0] * width.size), x.shape[1], taps], "f32")
            op, start = (
                "conv_1d_ncw_fcw",
                self.fill([x.extents[0], other.extents[0], width], 0, "f32"),
            )
            value = summed(
                lambda a, w: np.einsum("ncwk,fck->nfw", windows(a), w, optimize=True),
                taps * x.shape[1],
                start.value,
                x.value,
                other.value,
            )
        else:
            other = self.empty([Extent(taps)], "f32")
            op, start = "pooling_ncw_max", self.fill([*x.extents[:2], width], -math.inf, "f32")
            value = x.value.moved(lambda a: windows(a).max(3))
        text = f"linalg.{op} {{{attributes}}} ins{operands([x, other])} outs({start}) -> $T"
        return self.define(text, start.extents, value)

    def pick_one(self, x: Tensor) -> Tensor:
        """Adds an element that is extracted outside any generic."""
        y = self.pick([t for t in (x, *self.tensors) if t.element == x.element])
        at = tuple(self.pick(range(size)) for size in y.shape)
        name = self.emit(f"tensor.extract {y.name}[{listed(map(self.index, at))}] : {y.type}")
        one = self.op("max", Scalar(name, y.value.moved(lambda a: a[at])), self.small(x.element))
        return self.map(lambda e: self.op("add", e, one), x)

    def start(self, _: Tensor | None = None) -> Tensor:
        shape: list[int] = []
        for _axis in range(self.pick([0, 1, 1, *[2] * 9, *[3] * 5, 4, 4])):
            shape.insert(0, self.size(math.prod(shape)))
        if len(shape) == 1 and self.chance(0.5):
            shape = [self.pick([1000, 4099, 33_000])]
        return self.new(shape, self.pick(["f32", "f32", "f32", "f16", "bf16", "bf16", "i32", "i8"]))


def _is_fit(tensor: Tensor) -> bool:
    peak, error = abs(tensor.value.exact).max(), tensor.value.error.max()
    return bool(
        tensor.rank <= 5
        and math.prod(tensor.shape) <= 2 * MAX_ELEMENTS
        and peak <= LARGEST.get(tensor.element, 2.0**20)
        and error <= MAX_ERROR * peak
    )


_STEPS: dict[Callable[[_Generator, Tensor], Tensor], int] = {
    _Generator.expression: 16,
    _Generator.named: 6,
    _Generator.conversion: 4,
    _Generator.reduction: 9,
    _Generator.argmax: 2,
    _Generator.matmul: 12,
    _Generator.normalization: 5,
    _Generator.attention: 4,
    _Generator.window_op: 6,
    _Generator.transposition: 5,
    _Generator.repetition: 3,
    _Generator.reshape: 8,
    _Generator.retype: 1,
    _Generator.extraction: 4,
    _Generator.insertion: 2,
    _Generator.padding: 2,
    _Generator.concatenation: 3,
    _Generator.gather: 2,
    _Generator.pick_one: 1,
    _Generator.start: 2,
}


def generate(seed: int, most_steps: int | None = None) -> Program:
    """With `most_steps`, the seed's graph is cut short, which helps to find a faulty step."""
    graph = _Generator(seed)
    steps = [step for step, weight in _STEPS.items() for _ in range(weight)]
    count = graph.pick(range(2, 11))
    graph.tensors.append(graph.start())
    used: set[Tensor] = set()
    for _ in range(count if most_steps is None else min(count, most_steps)):
        while True:
            x = graph.tensors[-1] if graph.chance(0.75) else graph.pick(graph.tensors)
            sizes = len(graph.lines), len(graph.arguments), len(graph.tensors)
            try:
                result = graph.pick(steps)(graph, x)
                need(result is not x and _is_fit(result))
                break
            except UnfitError:
                del graph.lines[sizes[0] :], graph.arguments[sizes[1] :], graph.tensors[sizes[2] :]
        graph.tensors.append(graph.remeasure(result) if graph.chance(0.3) else result)
        if graph.chance(0.9):
            used.add(x)
    results = [tensor for tensor in graph.tensors if tensor not in used]
    arguments = [argument.value for argument in graph.arguments]
    return Program(graph.source(results), arguments, [result.value for result in results])
