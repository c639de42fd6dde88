"""Launches whose buffers share channels or memory: the emitted PTX against NumPy."""

import functools

import numpy as np
import pytest
from kernels import Guarded, build, small_integers, wide

import gpuc
from gpuc._compile import compile_for_emulator

M, N = 128, 64
ACC = f"tensor<{M}x{N}xf32>"
OPERAND, RESULT = "memref<?x?xf16>", "memref<?x?xf32>"
LIMIT = 227 * 1024

compile_once = functools.cache(compile_for_emulator)


def step(name, k, at, acc):
    """Text that makes %name = acc + A[i, at:at+k] B[at:at+k, j]."""
    x, y = f"tensor<{M}x{k}xf16>", f"tensor<{k}x{N}xf16>"
    return f"""
      %{name}_x = tile.load %a[%i, %{at}] : {OPERAND} -> {x}
      %{name}_y = tile.load %b[%{at}, %j] : {OPERAND} -> {y}
      %{name} = tile.mma %{name}_x, %{name}_y, %{acc} : {x}, {y} -> {ACC}"""


def loop(name, k, acc):
    """Text that makes %name = acc + A B, in steps of `k`."""
    return f"""
      %{name}_step = arith.constant {k} : index
      %{name} = scf.for %p = %c0 to %k step %{name}_step iter_args(%sum = %{acc}) -> {ACC} {{
        {step(f"{name}_next", k, "p", "sum")}
        scf.yield %{name}_next : {ACC}
      }}"""


def program(body):
    """Stores %result, which `body` makes from %zero."""
    return f"""
    func.func @f(%a: {OPERAND}, %b: {OPERAND}, %c: {RESULT}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %m = memref.dim %c, %c0 : {RESULT}
      %n = memref.dim %c, %c1 : {RESULT}
      %k = memref.dim %a, %c1 : {OPERAND}
      scf.forall (%i, %j) = (0, 0) to (%m, %n) step ({M}, {N}) {{
        %zero = arith.constant dense<0.0> : {ACC}
        {body}
        tile.store %result, %c[%i, %j] : {ACC} -> {RESULT}
      }}
      return
    }}"""


def check(source, expect, depths=(8, 1096)):
    """Runs both variants, with several tiles on each SM."""
    rng = np.random.default_rng(0)
    for seed, k in enumerate([*depths, depths[-1] // 2 | 1]):
        a = small_integers(rng, (2 * M + 5, k), np.float16)
        b = small_integers(rng, (k, N + 8), np.float16)
        c = Guarded((len(a), N + 8), np.float32)
        compile_once(source)["f"].emulate(a, b, c.array, sm_count=1 + seed % 2, seed=seed)
        np.testing.assert_array_equal(c.result(), expect(wide(a), wide(b)))


def get_rings(source):
    """Of the fast kernel, all of whose MMAs must be on the tensor cores."""
    kernel = compile_once(source).report["kernels"][0]
    assert kernel["fallbacks"] == []
    assert kernel["shared_bytes"] <= LIMIT
    return kernel["rings"]


def count_sharing(rings):
    return sum("shares_memory_with" in ring for ring in rings)


def test_loops_over_equal_tiles_use_the_same_rings():
    source = program(loop("first", 128, "zero") + loop("result", 128, "first"))
    rings = get_rings(source)
    assert len(rings) == 3
    assert count_sharing(rings) == 0
    check(source, lambda a, b: 2 * a @ b, depths=(0, 8, 200, 1096))


def test_a_step_after_a_loop_uses_its_rings():
    source = program(loop("first", 64, "zero") + step("result", 64, "c0", "first"))
    assert len(get_rings(source)) == 3
    check(source, lambda a, b: a @ b + a[:, :64] @ b[:64])


def test_buffers_lie_apart_if_they_fit():
    source = program(loop("first", 64, "zero") + loop("result", 32, "first"))
    assert count_sharing(get_rings(source)) == 0
    check(source, lambda a, b: 2 * a @ b)


def test_loops_share_memory_to_get_depth():
    source = program(loop("first", 256, "zero") + loop("result", 192, "first"))
    rings = get_rings(source)
    assert [ring["depth"] >= 2 for ring in rings[:4]] == [True] * 4
    assert count_sharing(rings) >= 2
    build(source)
    check(source, lambda a, b: 2 * a @ b, depths=(0, 8, 1096))


def test_rings_of_one_loop_are_lent_to_the_loop_between():
    source = program(loop("x", 256, "zero") + loop("y", 192, "x") + loop("result", 256, "y"))
    assert len(get_rings(source)) == 5
    check(source, lambda a, b: 3 * a @ b)


def test_loops_inside_a_loop():
    source = program(f"""
      %result = scf.for %r = %c0 to %c2 step %c1 iter_args(%outer = %zero) -> {ACC} {{
        {loop("x", 256, "outer")}
        {loop("y", 192, "x")}
        scf.yield %y : {ACC}
      }}""")
    assert count_sharing(get_rings(source)) >= 2
    check(source, lambda a, b: 4 * a @ b)


def test_loops_in_two_branches():
    source = program(f"""
      %is_first = arith.cmpi eq, %j, %c0 : index
      %result = scf.if %is_first -> {ACC} {{
        {loop("x", 256, "zero")}
        scf.yield %x : {ACC}
      }} else {{
        {loop("y", 192, "zero")}
        %negated = arith.negf %y : {ACC}
        scf.yield %negated : {ACC}
      }}""")
    assert count_sharing(get_rings(source)) >= 2
    check(source, lambda a, b: a @ b * np.where(np.arange(N + 8) < N, 1, -1))


def test_steps_that_fit_only_one_at_a_time():
    depths = [512, 448, 480, 384]
    names = ["zero", "x", "y", "z", "result"]
    source = program("".join(step(names[n + 1], k, "c0", names[n]) for n, k in enumerate(depths)))
    assert count_sharing(get_rings(source)) >= 6
    check(source, lambda a, b: sum(a[:, :k] @ b[:k] for k in depths))


def test_a_trip_that_fits_only_in_parts():
    source = program(f"""
      %c960 = arith.constant 960 : index
      %c512 = arith.constant 512 : index
      %result = scf.for %p = %c0 to %k step %c960 iter_args(%sum = %zero) -> {ACC} {{
        {step("x", 512, "p", "sum")}
        %q = arith.addi %p, %c512 : index
        {step("y", 448, "q", "x")}
        scf.yield %y : {ACC}
      }}""")
    assert count_sharing(get_rings(source)) >= 4
    check(source, lambda a, b: a @ b, depths=(8, 2008))


def test_equal_tiles_keep_their_own_rings_if_sharing_would_not_fit():
    # Any two of the three depths are live together once, and all three do not fit.
    parts, acc, body = [], "zero", ""
    for pair in [(256, 224), (224, 240), (240, 256)]:
        loads, products = "", ""
        for k in pair:
            name, at = f"s{len(parts)}", 8 * len(parts)
            load, _, product = step(name, k, f"{name}_at", acc).rpartition("\n")
            loads += f"\n%{name}_at = arith.constant {at} : index {load}"
            products += f"\n{product}"
            parts.append(slice(at, at + k))
            acc = name
        body += loads + products
    source = program(body.replace(f"%{acc} =", "%result ="))
    assert len(get_rings(source)) >= 12
    check(source, lambda a, b: sum(a[:, part] @ b[part] for part in parts), depths=(328,))


def test_scratch_takes_the_memory_of_a_ring():
    flipped = f"tensor<{N}x{M}xf32>"
    source = program(f"""
      {loop("x", 288, "zero")}
      %t = tile.transpose %x [1, 0] : {ACC} -> {flipped}
      %result = tile.reshape %t : {flipped} -> {ACC}""")
    assert [ring["depth"] for ring in get_rings(source)[:2]] == [2, 2]

    def expect(a, b):
        product = np.pad(a @ b, [(0, -len(a) % M), (0, -b.shape[1] % N)])
        tiles = product.reshape(-1, M, product.shape[1] // N, N).transpose(0, 2, 3, 1)
        turned = tiles.reshape(*tiles.shape[:2], M, N).transpose(0, 2, 1, 3)
        return turned.reshape(product.shape)[: len(a), : b.shape[1]]

    check(source, expect)


def test_an_error_lists_the_buffers():
    with pytest.raises(gpuc.CompileError) as error:
        gpuc.compile(
            program(loop("result", 256, "zero").replace("%j] :", "%j] {tile.depth = 4} :"))
        )
    assert f"{4 * M * 256 * 2} bytes for 'tensor<{M}x256xf16>'" in str(error.value)
    assert f"{4 * N * 256 * 2} bytes for 'tensor<256x{N}xf16>'" in str(error.value)
