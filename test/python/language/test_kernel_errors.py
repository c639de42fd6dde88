"""A mistake in a kernel is reported at its line of Python."""

import runpy
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import gpuc
import gpuc.language as gl

HEAD = """\
import math
import gpuc
import gpuc.language as gl

@gpuc.kernel
def kernel(x, n):
"""
IN_GRID = "for i in gl.grid(4):\n    t = x[i, :8]\n"

# Each is in a grid, with the array x, the scalars n and i, and the tile t. `#!` marks the line.
MISTAKES = {
    "name 'y' is not defined": "y #!",
    "'math' is read before it is assigned": "math.pi #!\nmath = 1",
    "cannot broadcast float32[8] with float32[4]": "t + t[:4] #!",
    "cannot broadcast float32[8] to [4]": "x[i, :4] = t #!",
    "write a slice as i : i + 128": "x[i, i:n] #!",
    "gl.static(x.shape[...])": "x[i] #!",
    "this slice is empty": "t[9:] #!",
    "do not count from the end": "x[-1, :8] #!",
    "index -1 is outside the array": "x[0, :-1] #!",
    "index 8 is outside axis 0": "t[8] #!",
    "3 indices are too many": "x[0, 0, 0] #!",
    "gl.where and mask= take masks": "x[i, t > 0] #!",
    "must be an integer scalar": "x[t[0], :8] #!",
    "can have a step only in": "x[i, :8:2] #!",
    "index it to load a tile": "t + x #!",
    "arrays cannot be compared": "x == 0 #!",
    "a condition must be a scalar": "if t > 0: #!\n    pass",
    "gl.static(...) specialises": "gl.zeros(x.shape[1]) #!",
    "gl.static(range(...))": "for k in range(2):\n    [1, 2][k] #!",
    "only an extent of an argument": "gl.static(n) #!",
    "a compile-time number is needed": "math.exp(t[0]) #!",
    "300 is outside the range of uint8": "t.astype(gl.uint8) + 300 #!",
    "neither of int32 and uint32": "gl.int32(n) + gl.uint32(n) #!",
    "a float becomes int32 only with astype": "u = gl.arange(8, gl.int32)\nu[:] = t #!",
    "neither of uint64 and index": "gl.uint64(n) % x.shape[0] #!",
    "70000 is outside the range of float16": "t.astype(gl.float16) / 70000 #!",
    "divides an integer by zero": "n // 0 #!",
    "cannot have a negative power": "n**-1 #!",
    "index -2 is outside the array": "x[0, -6:-2] #!",
    "index -3 is outside the array": "x[0, 1:-3] #!",
    "'it' is an iterator": "it = iter([1, 2])\nfor k in range(2):\n    x[i, k] = next(it) #!",
    "assign it a new set": "seen = {0}\nfor k in range(2): #!\n    seen.add(1)",
    "write start + gl.arange(length)": "gl.arange(0, 8) #!",
    "a store is written": "x.at[i, :8] = t #!",
    "& takes integers": "t & 1 #!",
    "float4_e2m1fn cannot hold inf": "t.astype(gl.float4_e2m1fn) + math.inf #!",
    "cannot multiply float32[8] by float32[8]": "t @ t #!",
    "cannot reshape float32[8] to [3, -1]": "t.reshape(3, -1) #!",
    "float32[8] has no axis 1": "t.sum(1) #!",
    "is not an element type": "t.astype('real') #!",
    "kind must be one of": "x.at[0, 0].atomic('sub', 1) #!",
    "must return a scalar of float32": "gl.reduce(lambda a, b: a > b, t) #!",
    "only one side of the run-time branch at line 9": "if n:\n    u = t\nu #!",
    "float32[4] on one side of the run-time branch": "if n:\n    t = t[:4]\nt #!",
    "is float32[8] before the run-time loop": "for k in range(n):\n    t = t[None] #!",
    "not assigned before the run-time loop": "for k in range(n):\n    u = t\nu #!",
    "whose iterations share nothing": "n += 1 #!",
    "'us' is changed in place": "us = []\nfor k in range(n): #!\n    us.append(t)",
    "a grid cannot be inside another": "for j in gl.grid(2): #!\n    pass",
    "can only be what a `for` statement": "[k for k in range(n)] #!",
    "scratch memory is made outside": "gl.scratch(4, gl.int32) #!",
    "at run time, use `assert`": "if n:\n    raise ValueError #!",
    "ValueError: no float32": "raise ValueError(f'no {t.dtype}') #!",
    "assertion failed: t.ndim == 2": "assert t.ndim == 2 #!",
    "TypeError: zeros() got an unexpected": "gl.zeros(4, kind=1) #!",
    "ZeroDivisionError": "1 // 0 #!",
    "this `try` statement": "try: #!\n    pass\nfinally:\n    pass",
    "cannot assign to an attribute": "t.name = 1 #!",
    "a recursion must end at compile time": "f = lambda k: f(k - 1) if k else 0 #!\nf(n)",
    "`:=` in a comprehension": "[n := k for k in (1, 2)] #!",
    "bools are counted by": "gl.reduce('add', t > 0) #!",
    "an array chosen by the run-time branch": "x.at[0].view() if n else x.at[1].view() #!",
    "cannot unpack 8 values into 2": "a, b = t #!",
    # These are the compiler's.
    "tile.depth": "x[i, :8] = x.at[i, 8:16].load(depth=99) #!",
    "131072": "x[:512, :512] = 1 #!",
}
ON_HOST = {
    "only inside a loop over gl.grid": "x[0, 0] = 1 #!",
    "inside a run-time loop": "for k in range(n):\n    for i in gl.grid(1): #!\n        pass",
    "use `continue`": "for i in gl.grid(1): #!\n    if n:\n        break",
    "or `return`": "for i in gl.grid(1): #!\n    for k in range(n):\n        return",
    "has not ended after": "while True: #!\n    pass",
    "cannot be written until they end": "m = x[0, 0] #!\nfor i in gl.grid(1):\n    x[1, 1] = m",
}


def compile_file(path, text):
    path.write_text(text, encoding="utf-8")
    runpy.run_path(str(path))["kernel"].specialize(np.zeros((4, 8), np.float32), 3)


@pytest.mark.parametrize("message", [*MISTAKES, *ON_HOST])
def test_a_mistake_is_located(message, tmp_path):
    body = ON_HOST.get(message) or IN_GRID + textwrap.indent(MISTAKES[message], "    ")
    text = HEAD + textwrap.indent(body, "    ") + "\n"
    ((number, line),) = [pair for pair in enumerate(text.splitlines(), 1) if "#!" in pair[1]]
    path = tmp_path / "naïve kernel.py"
    with pytest.raises(gpuc.CompileError) as caught:
        compile_file(path, text)
    first, quoted, *_ = str(caught.value).splitlines()
    assert first.startswith(f"{path}:{number}:") and message in first
    assert quoted == line


@pytest.mark.parametrize("fault", ["t + t[:3]", "x.at[0, :8].load(depth=0)"])
def test_a_mistake_in_a_helper_names_its_caller(fault, tmp_path):
    helper = f"def helper(x, t):\n    return {fault}\n"
    body = IN_GRID + "    x[i, :8] = helper(x, t)\n"
    with pytest.raises(
        gpuc.CompileError, match=r"(?s)k\.py:11:12: error.*k\.py:9:20: note: called"
    ):
        compile_file(tmp_path / "k.py", HEAD + textwrap.indent(body, "    ") + helper)


def test_the_source_is_that_from_when_the_kernel_was_defined(tmp_path):
    path, x = tmp_path / "edited.py", np.zeros((1, 1), np.float32)
    kernels = []
    for value in (1, 22):
        path.write_text(f"{HEAD}    for _ in gl.grid(1):\n        x[0, 0] = {value}\n")
        kernels.append(runpy.run_path(str(path))["kernel"])
    for kernel, value in zip(kernels, (1, 22), strict=True):
        kernel.interpret(x, 0)
        assert x[0, 0] == value


def test_a_kernel_needs_its_source():
    names = {}
    exec(HEAD + "    pass", names)
    with pytest.raises(gpuc.CompileError, match="the source of kernel cannot be read"):
        names["kernel"].source(1, 2)


def test_arguments_are_refused_by_name():
    @gpuc.kernel
    def kernel(x: gl.Array | None, n: int, *, size):
        pass

    x = np.zeros(1)
    for arguments, constants, message in (
        ((1, 1), {"size": 1}, "'x' must be an array"),
        ((x, x), {"size": 1}, "'n' must be a number"),
        ((x, 1), {}, "'size' is missing"),
        ((x, 1), {"size": 1, "other": 1}, "no compile-time parameter 'other'"),
    ):
        with pytest.raises(gpuc.LaunchError, match=message):
            kernel.source(*arguments, **constants)


def test_the_language_works_only_in_a_kernel():
    with pytest.raises(gpuc.Error, match="only inside a function with @gpuc"):
        gl.arange(4)


def test_importing_it_loads_neither_numpy_nor_the_compiler():
    code = "import sys, gpuc.language; assert not {'numpy', 'gpuc._compiler'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
