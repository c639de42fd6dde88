"""Random nests of loops and branches over tiles that are too large to lie apart."""

import itertools
import random

import numpy as np
from kernels import Guarded, aligned

from gpuc._compile import compile_for_emulator

ACC, OPERAND, RESULT = "tensor<64x64xf32>", "memref<?x?xf16>", "memref<?x?xf32>"
OUTPUTS = 3


class Writer:
    """Each method adds text that turns the tile `acc` into another, and returns that one's name."""

    def __init__(self, seed):
        self.rng, self.lines = random.Random(seed), []
        self.names = (f"%v{n}" for n in itertools.count())
        self.outputs = list(range(1, OUTPUTS))

    def define(self, text):
        name = next(self.names)
        self.lines.append(f"{name} = {text}")
        return name

    def load(self, memref, at, rows, columns):
        tile = f"tensor<{rows}x{columns}xf16>"
        return self.define(f"tile.load {memref}[{at}] : {OPERAND} -> {tile}"), tile

    def multiply(self, acc, at, depth):
        k = self.rng.choice([64, 192, 256, 320])
        at = self.define(f"arith.addi {at}, %c{self.rng.choice([0, 8, 64])} : index")
        x, left = self.load("%a", f"%i, {at}", 64, k)
        y, right = self.load("%b", f"{at}, %j", k, 64)
        if self.rng.random() < 0.2:
            y = self.define(f"arith.negf {y} : {right}")
        return self.define(f"tile.mma {x}, {y}, {acc} : {left}, {right} -> {ACC}")

    def transpose(self, acc, at, depth):
        return self.define(f"tile.transpose {acc} [1, 0] : {ACC} -> {ACC}")

    def store(self, acc, at, depth):
        if self.outputs:
            self.lines.append(
                f"tile.store {acc}, %out{self.outputs.pop()}[%i, %j] : {ACC} -> {RESULT}"
            )
        return acc

    def loop(self, acc, at, depth):
        index, carried = next(self.names), next(self.names)
        end = self.rng.choice(["%c128", "%k", "%i"])
        result = self.define(
            f"scf.for {index} = %c0 to {end} step %c64 iter_args({carried} = {acc}) -> {ACC} {{"
        )
        self.lines.append(f"scf.yield {self.block(carried, index, depth + 1)} : {ACC} }}")
        return result

    def branch(self, acc, at, depth):
        condition = self.define(f"arith.cmpi ult, {at}, {self.rng.choice(['%i', '%j'])} : index")
        result = self.define(f"scf.if {condition} -> {ACC} {{")
        for ending in ("} else {", "}"):
            self.lines.append(f"scf.yield {self.block(acc, at, depth + 1)} : {ACC} {ending}")
        return result

    def block(self, acc, at, depth):
        kinds = [self.multiply, self.transpose, self.store, self.loop, self.branch]
        weights = [3, 1, 1, *([4, 1], [2, 1], [0, 0])[depth]]
        for kind in self.rng.choices(kinds, weights, k=self.rng.randint(1, 2) + 2 * (depth == 0)):
            acc = kind(acc, at, depth)
        return acc


def write(seed):
    writer = Writer(seed)
    result = writer.block(writer.multiply("%zero", "%c0", 0), "%c0", 0)
    outputs = ", ".join(f"%out{n}: {RESULT}" for n in range(OUTPUTS))
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 8, 64, 128))
    body = "\n".join(writer.lines)
    return f"""
    func.func @f(%a: {OPERAND}, %b: {OPERAND}, {outputs}, %k: index) {{
      {constants}
      %m = memref.dim %out0, %c0 : {RESULT}
      %n = memref.dim %out0, %c1 : {RESULT}
      scf.forall (%i, %j) = (0, 0) to (%m, %n) step (64, 64) {{
        %zero = arith.constant dense<0.0> : {ACC}
        {body}
        tile.store {result}, %out0[%i, %j] : {ACC} -> {RESULT}
      }}
      return
    }}"""


def check(seed):
    """Returns the report of the fast kernel."""
    module = compile_for_emulator(write(seed))
    rng = np.random.default_rng(seed)
    # An odd width takes the general variant.
    width = 328 + (seed % 3 == 0)
    a, b = (aligned(rng.integers(-1, 2, s), np.float16) for s in [(120, width), (width, 72)])
    outputs = [[Guarded((120, 72), np.float32) for _ in range(OUTPUTS)] for _ in range(2)]
    expected, actual = ([output.array for output in group] for group in outputs)
    module["f"].interpret(a, b, *expected, 192)
    module["f"].emulate(a, b, *actual, 192, sm_count=1 + seed % 2, seed=seed)
    for want, got in zip(*outputs, strict=True):
        np.testing.assert_array_equal(got.result(), want.result())
    return module.report["kernels"][0]


def test_against_the_interpreter():
    reports = [check(seed) for seed in range(2, 12)]
    sharing = [any("shares_memory_with" in ring for ring in r["rings"]) for r in reports]
    assert sum(sharing) >= 4
    for key in ("multicast_loads", "tiles_handed_out"):
        assert any(key in report for report in reports)
