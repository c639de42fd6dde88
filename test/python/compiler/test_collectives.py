"""Ops whose elements change threads, against NumPy, in chosen and in random layouts."""

import re

import numpy as np
import pytest
from straight_line import ELEMENTS, Program


@pytest.fixture(params=[None, 4, 12], ids=["assigned", "random-4-warps", "random-12-warps"])
def p(request):
    return Program(request.param or 0, request.param)


def transpose(p, x, order):
    text = f"tile.transpose {x.name} {order} : {x.type} ->"
    return p.op(text, x.element, x.values.transpose(order))


def reshape(p, x, shape):
    return p.op(f"tile.reshape {x.name} : {x.type} ->", x.element, x.values.reshape(shape))


def broadcast(p, x, dims, shape):
    values = np.broadcast_to(np.expand_dims(x.values, dims), shape)
    return p.op(f"tile.broadcast {x.name} {dims} : {x.type} ->", x.element, values)


def window(p, offsets, shape, dynamic):
    names = [p.index(at) if axis in dynamic else str(at) for axis, at in enumerate(offsets)]
    ranges = tuple(slice(at, at + size) for at, size in zip(offsets, shape, strict=True))
    return f"[{', '.join(names)}]", ranges


def take_slice(p, x, offsets, shape, dynamic=()):
    text, ranges = window(p, offsets, shape, dynamic)
    return p.op(f"tile.slice {x.name}{text} : {x.type} ->", x.element, x.values[ranges])


def insert(p, x, dest, offsets, dynamic=()):
    text, ranges = window(p, offsets, x.values.shape, dynamic)
    values = dest.values.copy()
    values[ranges] = x.values
    return p.op(
        f"tile.insert {x.name} into {dest.name}{text} : {x.type} into", x.element, values, dest
    )


def listed(tiles):
    return ", ".join(t.name for t in tiles), ", ".join(t.type for t in tiles)


def reduce(p, kind, function, x, dims):
    values = function(x.values.astype(np.float64 if "f" in x.element else np.int64), tuple(dims))
    return p.op(f"tile.reduce {kind} {x.name} {dims} : {x.type} ->", x.element, values)


def mma(p, a, b, acc, unsigned=False):
    left = a.values.view(np.uint8) if unsigned else a.values
    values = left.astype(np.float64) @ b.values.astype(np.float64) + acc.values.astype(np.float64)
    types = f"{'unsigned ' * unsigned}{a.type}, {b.type}"
    return p.op(f"tile.mma {a.name}, {b.name}, {acc.name} : {types} ->", acc.element, values, acc)


def test_transpose_reshape_and_broadcast(p):
    for element, shape, order, other in [
        ("f32", (4, 96), [1, 0], (12, 32)),
        ("i8", (3, 5, 7), [2, 0, 1], (21, 5)),
        ("f16", (33, 17), [1, 0], (561,)),
        ("i64", (257, 1), [1, 0], (1, 257, 1)),
        ("i1", (6, 10), [1, 0], (4, 3, 5)),
    ]:
        x = p.random(element, shape, *((0, 2) if element == "i1" else ()))
        p.expect(transpose(p, x, order))
        p.expect(reshape(p, x, other))
    row = p.random("bf16", (19,))
    p.expect(broadcast(p, row, [0], (7, 19)))
    p.expect(broadcast(p, row, [0, 2], (3, 19, 5)))
    p.expect(broadcast(p, reshape(p, p.random("f64", (1,)), ()), [0], (130,)))
    p.expect(p.op("tile.iota :", "i16", np.arange(257)))
    p.check()


def test_windows(p):
    x = p.random("f32", (13, 70))
    for offsets, shape, dynamic in [
        ((0, 0), (5, 64), ()),
        ((2, 33), (11, 37), ()),
        ((7, 0), (1, 70), (0,)),
        ((3, 69), (9, 1), (0, 1)),
        ((4, 6), (8, 30), (1,)),
    ]:
        p.expect(take_slice(p, x, offsets, shape, dynamic))
        p.expect(insert(p, p.random("f32", shape), x, offsets, dynamic))
    for indices in (f"{p.index(12)}, {p.index(65)}", "%c0, %c0"):
        name = f"%e{len(p.lines)}"
        p.lines.append(f"{name} = tensor.extract {x.name}[{indices}] : {x.type}")
        value = x.values[0, 0] if "c0" in indices else x.values[12, 65]
        p.expect(p.op(f"tensor.splat {name} :", "f32", np.full(200, value)))
    for dim, shapes in [(1, [(5, 3), (5, 32), (5, 1)]), (0, [(2, 40), (9, 40)])]:
        parts = [p.random("i16", shape) for shape in shapes]
        names, types = listed(parts)
        values = np.concatenate([part.values for part in parts], dim)
        p.expect(p.op(f"tile.concatenate {names} [{dim}] : {types} ->", "i16", values))
    p.check()


def test_take_and_bitcast(p):
    x = p.random("f32", (9, 50))
    for dim, shape, element in [(1, (9, 7), "i32"), (0, (14, 50), "i8"), (1, (9, 60), "i64")]:
        extent = x.values.shape[dim]
        indices = p.rng.integers(-3, extent + 3, shape)
        indices[0, 0] += 2**32 * (element == "i64")
        picked = np.take_along_axis(x.values, indices.clip(0, extent - 1), dim)
        values = np.where((indices >= 0) & (indices < extent), picked, 0)
        at = p.load(element, indices)
        p.expect(
            p.op(f"tile.take {x.name}, {at.name} [{dim}] : {x.type}, {at.type} ->", "f32", values)
        )

    def bitcast(source, element, values):
        return p.op(f"tile.bitcast {source.name} : {source.type} ->", element, values)

    small = p.random("i8", (5, 24))
    for element in ("i16", "i64"):
        wide = bitcast(small, element, small.values.view(ELEMENTS[element]))
        p.expect(wide)
    p.expect(bitcast(x, "i16", x.values.view(np.int16)))
    bits = np.unpackbits(small.values.view(np.uint8), axis=1, bitorder="little")
    p.expect(bitcast(small, "i1", bits))
    p.expect(bitcast(p.load("i1", bits), "i8", small.values))
    nibbles = np.stack([small.values & 15, small.values >> 4 & 15], -1).reshape(5, 48)
    turned = transpose(p, bitcast(small, "i4", nibbles), [1, 0])
    p.expect(p.op(f"arith.extui {turned.name} : {turned.type} to", "i8", nibbles.T, turned))
    p.check()


def test_reductions(p):
    for kind, function, element, shape, dims in [
        ("add", np.sum, "f32", (4, 96), [1]),
        ("add", np.sum, "f64", (257,), [0]),
        ("add", np.sum, "i32", (3, 5, 7), [0, 2]),
        ("add", np.sum, "i8", (70, 33), [0]),
        ("maxnumf", np.max, "bf16", (3, 130, 2), [1]),
        ("minimumf", np.min, "f8E4M3FN", (9, 11), [0, 1]),
        ("maxsi", np.max, "i64", (1, 300), [1]),
        ("minsi", np.min, "i16", (5, 1), [1]),
        ("add", np.sum, "f32", (12, 768), [0]),
        ("xor", np.bitwise_xor.reduce, "i32", (37, 6), [0]),
    ]:
        x = p.random(element, shape)
        reduced = reduce(p, kind, function, x, dims)
        # The broadcast shows every replica of the result.
        p.expect(broadcast(p, reduced, dims, shape))
    p.expect(reduce(p, "mul", np.prod, p.random("f32", (6, 13), 1, 3), [1]))
    p.check()


def combine(p, head, sources, results, region, is_scan=False):
    (names, types), (outputs, output_types) = listed(sources), listed(results)
    types += "" if is_scan else f" -> {output_types}"
    p.lines.append(f"{outputs} = {head.replace('$', names)} : {types} {{{region}}}")


ARGMAX = """
^bb0(%a: f32, %m: i32, %b: f32, %n: i32):
  %greater = arith.cmpf ogt, %a, %b : f32
  %equal = arith.cmpf oeq, %a, %b : f32
  %earlier = arith.cmpi slt, %m, %n : i32
  %tie = arith.andi %equal, %earlier : i1
  %left = arith.ori %greater, %tie : i1
  %value = arith.select %left, %a, %b : f32
  %column = arith.select %left, %m, %n : i32
  tile.yield %value, %column : f32, i32
"""

WELFORD = """
^bb0(%n0: f32, %mean0: f32, %m0: f32, %n1: f32, %mean1: f32, %m1: f32):
  %n = arith.addf %n0, %n1 : f32
  %delta = arith.subf %mean1, %mean0 : f32
  %share = arith.divf %n1, %n : f32
  %step = arith.mulf %delta, %share : f32
  %mean = arith.addf %mean0, %step : f32
  %both = arith.addf %m0, %m1 : f32
  %weighted = arith.mulf %delta, %n0 : f32
  %m = math.fma %weighted, %step, %both : f32
  tile.yield %n, %mean, %m : f32, f32, f32
"""

# Composes the maps h -> a h + b, which does not commute.
RECURRENCE = """
^bb0(%p0: i32, %h0: i32, %p1: i32, %h1: i32):
  %p = arith.muli %p0, %p1 : i32
  %scaled = arith.muli %h0, %p1 : i32
  %h = arith.addi %scaled, %h1 : i32
  tile.yield %p, %h : i32, i32
"""


def test_argmax_and_welford(p):
    for shape, dim in [((5, 131), 1), ((77, 3), 0), ((3,), 0)]:
        x = p.random("f32", shape, -20, -1)
        columns = p.load("i32", np.indices(shape)[dim])
        results = [p.tile("f32", x.values.max(dim)), p.tile("i32", x.values.argmax(dim))]
        combine(p, f"tile.reduce $ [{dim}]", [x, columns], results, ARGMAX)
        for result in results:
            p.expect(result)

    x = p.load("f32", 5 + p.rng.standard_normal((3, 201)))
    exact = x.values.astype(np.float64)
    sources = [p.load("f32", np.ones((3, 201))), x, p.load("f32", np.zeros((3, 201)))]
    results = [p.tile("f32", v) for v in (np.full(3, 201), exact.mean(1), 201 * exact.var(1))]
    combine(p, "tile.reduce $ [1]", sources, results, WELFORD)
    p.expect(broadcast(p, results[2], [1], (3, 201)), rtol=1e-5)
    p.check()
    replicas = p.checks[-1][0].array
    assert (replicas == replicas[:, :1]).all()


def test_scans(p):
    for shape, dim, reverse in [
        ((257,), 0, False),
        ((300,), 0, True),
        ((5, 70), 1, True),
        ((37, 6), 0, False),
        ((3, 5, 7), 1, True),
    ]:
        order = slice(None, None, -1 if reverse else 1)
        factors, x = p.load("i32", 2 * p.rng.integers(1, 9, shape) + 1), p.random("i32", shape)
        states = x.values.copy()
        steps, scales = states.swapaxes(0, dim)[order], factors.values.swapaxes(0, dim)[order]
        for i in range(1, len(steps)):
            steps[i : i + 1] += steps[i - 1 : i] * scales[i : i + 1]
        results = [p.tile("i32", states, factors), p.tile("i32", states, x)]
        head = f"tile.scan $ [{dim}]{' reverse' * reverse}"
        combine(p, head, [factors, x], results, RECURRENCE, is_scan=True)
        p.expect(results[1])
    x = p.random("f64", (4, 96))
    p.expect(p.op(f"tile.scan add {x.name} [1] :", "f64", x.values.cumsum(1), x))
    p.check()


def test_products_without_tensor_cores(p):
    for element, acc, batch, m, n, k in [
        ("f32", "f32", (), 17, 33, 19),
        ("f64", "f64", (3,), 5, 7, 12),
        ("i16", "i32", (), 1, 70, 8),
        ("i8", "i64", (2, 2), 3, 4, 5),
    ]:
        a, b = p.random(element, (*batch, m, k), -9, 9), p.random(element, (*batch, k, n), -9, 9)
        p.expect(mma(p, a, b, p.random(acc, (*batch, m, n)), unsigned=element == "i8"))
    p.check()


def test_tiles_larger_than_the_scratch_memory():
    p = Program()
    x = p.random("f64", (70, 100))
    p.expect(transpose(p, x, [1, 0]))
    at = p.random("i32", (3, 100), 0, 70)
    values = np.take_along_axis(x.values, at.values, 0)
    p.expect(p.op(f"tile.take {x.name}, {at.name} [0] : {x.type}, {at.type} ->", "f64", values))
    for m, n, k in [(9, 10, 300), (2, 2100, 3)]:
        a, b = p.random("f64", (m, k)), p.random("f64", (k, n))
        p.expect(mma(p, a, b, p.random("f64", (m, n))))
    p.check()


def test_a_tensor_core_result_feeds_collectives():
    p = Program()
    a, b = p.random("f16", (128, 32), -3, 4), p.random("f16", (32, 48), -3, 4)
    product = mma(p, a, b, p.random("f32", (128, 48)))
    for dim in (0, 1):
        p.expect(broadcast(p, reduce(p, "maxnumf", np.max, product, [dim]), [dim], (128, 48)))
        text = f"tile.scan add {product.name} [{dim}] :"
        p.expect(p.op(text, "f32", product.values.cumsum(dim)))
    p.expect(take_slice(p, product, (3, 5), (100, 30)))
    p.expect(reshape(p, product, (96, 64)))
    assert "wgmma" in p.check().ptx


def test_rows_within_a_warp_need_no_shared_memory():
    p = Program()
    x = p.random("f32", (4, 128))
    p.expect(broadcast(p, reduce(p, "add", np.sum, x, [1]), [1], (4, 128)))
    p.expect(p.op(f"tile.scan add {x.name} [1] :", "f32", x.values.cumsum(1)))
    assert not re.search(r"(ld|st)\.shared", p.check().ptx)


def test_a_long_f32_product_does_not_spill(target):
    p = Program()
    for m, n, k in [(16, 256, 16), (16, 16, 256)]:
        a, b = p.random("f32", (m, k), -9, 9), p.random("f32", (k, n), -9, 9)
        p.expect(mma(p, a, b, p.random("f32", (m, n))))
    assert all(kernel["spill_bytes"] == 0 for kernel in p.check(target).report["kernels"])
