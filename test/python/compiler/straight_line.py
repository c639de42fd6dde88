"""Builds one-iteration kernels op by op, with the compiler's layouts or with random ones."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from kernels import Guarded

import gpuc

ELEMENTS = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


def shaped(kind, shape, element, suffix=""):
    return f"{kind}<{''.join(f'{extent}x' for extent in shape)}{element}{suffix}>"


def random_layout(rng, shape, warps):
    """Digits in any order, with dead and replicated slots."""
    digits = [("lane", 2)] * 5 + [("warp", 2)] * 2 + [("warp", warps // 4)]
    digits += [("register", int(extent)) for extent in rng.integers(2, 4, rng.integers(3))]
    covered = [1] * len(shape)
    modes = {"register": [], "lane": [], "warp": []}
    for index in rng.permutation(len(digits)):
        level, extent = digits[index]
        axes = [a for a, size in enumerate(shape) if covered[a] < size or rng.random() < 0.15]
        if not axes or rng.random() < 0.08:
            modes[level].append((extent, 0, 0))
            continue
        axis = int(rng.choice(axes))
        modes[level].append((extent, covered[axis], axis))
        covered[axis] *= extent
    for axis, size in enumerate(shape):
        modes["register"].append((math.ceil(size / covered[axis]), covered[axis], axis))
    for level in modes.values():
        rng.shuffle(level)
    levels = ", ".join(f"{name} = {level}" for name, level in modes.items() if level)
    return f", #tile.layout<{levels} -> {list(shape)}>"


@dataclass
class Tile:
    name: str
    type: str
    element: str
    # What NumPy says that it holds.
    values: np.ndarray


class Program:
    """With `warps`, every tile gets a random layout over that many warps."""

    def __init__(self, seed=0, warps=None):
        self.rng = np.random.default_rng(seed)
        self.warps = warps
        self.lines = ["%c0 = arith.constant 0 : index"]
        self.arguments = []
        self.checks = []

    def tile(self, element, values, like=None):
        """A name and a type for an op's result; `like` is a tile whose layout it must have."""
        values = np.asarray(values)
        layout = random_layout(self.rng, values.shape, self.warps) if self.warps else ""
        if like and self.warps:
            layout = like.type[like.type.index(", #") : -1]
        self.lines.append("")
        type_ = shaped("tensor", values.shape, element, layout)
        return Tile(f"%v{len(self.lines)}", type_, element, values)

    def op(self, text, element, values, like=None):
        """`text` is followed by the result's type."""
        result = self.tile(element, values, like)
        self.lines.append(f"{result.name} = {text} {result.type}")
        return result

    def _argument(self, array, element):
        type_ = shaped("memref", array.shape, element)
        self.arguments.append((type_, array))
        return f"%a{len(self.arguments) - 1}[{', '.join(['%c0'] * array.ndim)}]", type_

    def load(self, element, values, like=None):
        values = np.asarray(values).astype(ELEMENTS[element])
        place, type_ = self._argument(values.copy(), element)
        return self.op(f"tile.load {place} : {type_} ->", element, values, like)

    def random(self, element, shape, low=-100, high=100, like=None):
        return self.load(element, self.rng.integers(low, high, shape), like)

    def index(self, value):
        """An `index` that the compiler cannot know."""
        place, type_ = self._argument(np.array([value], np.int32), "i32")
        name = f"%s{len(self.lines)}"
        self.lines.append(f"{name}n = tile.load {place} : {type_} -> i32")
        self.lines.append(f"{name} = arith.index_cast {name}n : i32 to index")
        return name

    def expect(self, tile, rtol=0.0):
        output = Guarded(tile.values.shape or (1,), ELEMENTS[tile.element])
        place, type_ = self._argument(output.array, tile.element)
        definition = next(
            line for line in self.lines if tile.name in line.replace(",", " ").split()
        )
        self.lines.append(f"tile.store {tile.name}, {place} : {tile.type} -> {type_}")
        self.checks.append((output, tile, rtol, definition))

    def source(self):
        def declare(prefix, attributes=""):
            return ", ".join(
                f"%{prefix}{i}: {t} {attributes}" for i, (t, _) in enumerate(self.arguments)
            )

        body = "\n".join(filter(None, self.lines))
        if not self.warps:
            return (
                f"func.func @f({declare('a')}) {{\nscf.forall (%i) in (1) {{\n{body}\n}}\nreturn }}"
            )
        names = ", ".join(f"%host{i}" for i in range(len(self.arguments)))
        types = ", ".join(type_ for type_, _ in self.arguments)
        return f"""func.func @f({declare("host", "{tile.read, tile.written}")}) {{
            %one = arith.constant 1 : index
            tile.launch persistent grid(%one) args({names} : {types})
                attributes {{tile_warps = {self.warps} : i32}} {{
            ^bb0(%cta: index, {declare("a")}):
            {body}
            }}
            return }}"""

    def check(self, target="sm_90a"):
        module = gpuc.compile(self.source(), target)
        module["f"].emulate(*(array for _, array in self.arguments))
        for output, tile, rtol, definition in self.checks:
            actual = output.result().reshape(tile.values.shape)
            expected = tile.values.astype(output.array.dtype)
            if rtol:
                np.testing.assert_allclose(actual, tile.values, rtol, err_msg=definition)
            else:
                actual = output.array.reshape(expected.shape)
                np.testing.assert_array_equal(actual, expected, err_msg=definition)
        return module
