"""Builds tile programs and their inputs, and runs them in the emulator."""

import functools

import ml_dtypes
import numpy as np

import gpuc

DTYPES = {"bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": np.float32}
GUARD = 0xA5
HOPPER, BLACKWELL = TARGETS = "sm_90a", "sm_100a"


class Current:
    """What the `target` fixture sets."""

    target = HOPPER


@functools.cache
def _compile(source, target):
    return gpuc.compile(source, target=target)


def compiled(source, target=None):
    """The module for `source`, which is text or a path."""
    return _compile(source, target or Current.target)


def build_all(source, target=None):
    """The same, which ptxas must take without spilling or serialising."""
    module = compiled(source, target)
    for kernel in module.report["kernels"]:
        assert (kernel["spill_bytes"], kernel["ptxas_messages"]) == (0, []), kernel["name"]
    return module


def build(source, target=None):
    """Its only function."""
    module = build_all(source, target)
    (name,) = module
    return module[name]


class Guarded:
    """An array between guard bytes, with `pitch` more guarded elements behind each row."""

    def __init__(self, shape, dtype, pitch=0):
        whole = (*shape[:-1], shape[-1] + pitch)
        size = int(np.prod(whole)) * np.dtype(dtype).itemsize
        self.bytes = np.full(size + 1024, GUARD, np.uint8)
        start = 256 + -self.bytes.ctypes.data % 256
        self.array = self.bytes[start : start + size].view(dtype).reshape(whole)[..., : shape[-1]]

    def result(self):
        """The array's values, once it is clear that nothing around them has changed."""
        values = self.array.copy()
        self.array[...] = np.full(self.array.itemsize, GUARD, np.uint8).view(self.array.dtype)
        assert (self.bytes == GUARD).all(), "written outside the array"
        self.array[...] = values
        return values.astype(np.float64)


def aligned(values, dtype, pitch=0):
    """A copy of `values` at an aligned address; what lies behind its rows is NaN."""
    guarded = Guarded(values.shape, dtype, pitch)
    guarded.bytes[...] = 0xFF
    guarded.array[...] = values.astype(dtype)
    return guarded.array


def small_integers(rng, shape, dtype, pitch=0):
    """Values whose products sum exactly in f32, in any order."""
    return aligned(rng.integers(-3, 4, shape), dtype, pitch)


def wide(array):
    return array.astype(np.float64)


def rounded(values, dtype):
    return wide(values.astype(np.float32).astype(dtype))


def load(name, memref, memref_type, at, shape, element, transposed=False):
    """Text that defines %name as a tile, from an array that may hold its transpose."""
    tile = f"tensor<{shape[0]}x{shape[1]}x{element}>"
    if not transposed:
        return f"%{name} = tile.load %{memref}[%{at[0]}, %{at[1]}] : {memref_type} -> {tile}"
    flipped = f"tensor<{shape[1]}x{shape[0]}x{element}>"
    return f"""%{name}_t = tile.load %{memref}[%{at[1]}, %{at[0]}] : {memref_type} -> {flipped}
      %{name} = tile.transpose %{name}_t [1, 0] : {flipped} -> {tile}"""


def gemm(tile, element="bf16", order="nn", out=None, layout="", arguments="", epilogue=None):
    """C = A B. `epilogue` is text that makes %value from %sum, with `$T` for their type."""
    m, n, k = tile
    out = out or element
    operand, result = f"memref<?x?x{element}{layout}>", f"memref<?x?x{out}{layout}>"
    acc, stored = f"tensor<{m}x{n}xf32>", f"tensor<{m}x{n}x{out}>"
    value = "%value" if epilogue else "%sum"
    narrow = f"%out = arith.truncf {value} : {acc} to {stored}" if out != "f32" else ""
    return f"""
func.func @gemm(%a: {operand}, %b: {operand}, %c: {result}{arguments}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %step = arith.constant {k} : index
  %m = memref.dim %c, %c0 : {result}
  %n = memref.dim %c, %c1 : {result}
  %k = memref.dim %a, %c{int(order[0] == "n")} : {operand}
  scf.forall (%i, %j) = (0, 0) to (%m, %n) step ({m}, {n}) {{
    %zero = arith.constant dense<0.0> : {acc}
    %sum = scf.for %p = %c0 to %k step %step iter_args(%acc = %zero) -> {acc} {{
      {load("x", "a", operand, "ip", (m, k), element, order[0] == "t")}
      {load("y", "b", operand, "pj", (k, n), element, order[1] == "t")}
      %next = tile.mma %x, %y, %acc : tensor<{m}x{k}x{element}>, tensor<{k}x{n}x{element}> -> {acc}
      scf.yield %next : {acc}
    }}
    {(epilogue or "").replace("$T", acc)}
    {narrow}
    tile.store {"%out" if narrow else value}, %c[%i, %j] : {stored} -> {result}
  }}
  return
}}"""
