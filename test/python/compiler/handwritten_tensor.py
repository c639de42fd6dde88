"""Writes `pipe` programs that use tensor memory, with layouts spelled out independently."""

import dataclasses

BYTES = {"bf16": 2, "f16": 2, "f32": 4, "tf32": 4, "i32": 4, "i8": 1, "f8E4M3FN": 1, "f8E5M2": 1}


def round_up(value, unit):
    return -(-value // unit) * unit


def typed(shape, element, layout):
    return f"tensor<{'x'.join(map(str, shape))}x{element}, #tile.layout<{layout}>>"


def by_rows(shape, element, groups=(1, 1)):
    """A thread for each row; warpgroups split the rows, and take turns along them."""
    rows = round_up(shape[0], 128) // groups[0]
    columns = round_up(shape[1], 16) // groups[1]
    if shape[0] <= 64:
        layout = f"""register = [(8, 1, 1), ({columns // 16}, {16 * groups[1]}, 1)],
            lane = [(16, 1, 0), (2, 8, 1)], warp = [(4, 16, 0), ({groups[1]}, 16, 1)]
            -> {list(shape)}"""
        return typed(shape, element, layout)
    layout = f"""register = [(16, 1, 1), ({columns // 16}, {16 * groups[1]}, 1),
        ({rows // 128}, 128, 0)], lane = [(32, 1, 0)],
        warp = [(4, 32, 0), ({groups[0]}, {rows}, 0), ({groups[1]}, 16, 1)] -> {list(shape)}"""
    return typed(shape, element, layout)


def scattered(shape, element, warps):
    layout = f"""register = [({-(-shape[1] // 16)}, 16, 1),
        ({-(-shape[0] // (2 * warps))}, {2 * warps}, 0)], lane = [(16, 1, 1), (2, 1, 0)],
        warp = [({warps}, 2, 0)] -> {list(shape)}"""
    return typed(shape, element, layout)


def tensor_ring(shape, element):
    blocks, columns = -(-shape[0] // 128), round_up(shape[1], 16)
    rows = "(16, 1, 0), (4, 32, 0)" if shape[0] <= 64 else f"(128, 1, 0), ({blocks}, {columns}, 1)"
    layout = f"dim0 = [{rows}], dim1 = [({columns}, 1, 1)] -> [128, {blocks * columns}]"
    return f"!pipe.ring<{typed(shape, element, layout)}>"


def shared_ring(shape, padded, element, contiguous, span):
    """Blocks of `span` bytes along the dimension `contiguous`."""
    width, rows = span // BYTES[element], padded[1 - contiguous]
    modes = [f"[({rows}, {width}, 0)]"] * 2
    modes[contiguous] = f"[({width}, 1, 0), ({padded[contiguous] // width}, {rows * width}, 0)]"
    bits, base = (span // 16).bit_length() - 1, (16 // BYTES[element]).bit_length() - 1
    swizzle = f"swizzle({bits}, {base}, 3)" if bits else ""
    layout = f"dim0 = {modes[0]}, dim1 = {modes[1]} -> [{padded[0] * padded[1]}] {swizzle}"
    return f"!pipe.ring<{typed(shape, element, layout)}>"


def function(arrays, warps, declarations, roles):
    """One CTA, with `%trips`. `arrays` are (element, rows, columns), of which the last is written.

    A role is (threads, body), and one of several threads sees the arrays as %m0, %m1, ...
    """
    types = [f"memref<{rows}x{columns}x{element}>" for element, rows, columns in arrays]
    marks = ["tile.read"] * (len(arrays) - 1) + ["tile.written"]
    numbers = range(len(arrays))
    views = "\n".join(
        f"""%rows{i} = arith.constant {rows} : index
      %columns{i} = arith.constant {columns} : index
      %m{i} = pipe.array at %at{i} extents[%rows{i}, %columns{i}] strides[%columns{i}, %c1]
        : {types[i]}"""
        for i, (_, rows, columns) in enumerate(arrays)
    )
    groups = sum(threads // 128 for threads, _ in roles) + 1
    registers = min(255, 512 // groups // 8 * 8)
    bodies = "\n".join(
        f"""pipe.role "role{i}" threads {threads} registers {registers} {{
      {views if threads > 1 else ""}
      {body}
    }}"""
        for i, (threads, body) in enumerate(roles)
    )
    addresses = "\n".join(
        f"%p{i} = memref.extract_aligned_pointer_as_index %x{i} : {types[i]} -> index"
        for i in numbers
    )
    return f"""
func.func @f({"".join(f"%x{i}: {types[i]} {{{marks[i]}}}, " for i in numbers)}%count: index) {{
  %one = arith.constant 1 : index
  {addresses}
  tile.launch persistent grid(%one)
      args({"".join(f"%p{i}, " for i in numbers)}%count : {"index, " * len(arrays)}index)
      attributes {{tile_warps = {warps} : i32}} {{
  ^bb0(%cta: index, {"".join(f"%at{i}: index, " for i in numbers)}%trips: index):
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %true = arith.constant true
    %false = arith.constant false
    {declarations}
    {bodies}
  }}
  return
}}"""


@dataclasses.dataclass(frozen=True)
class Product:
    """C = A B in `trips` steps of k. An operand's place is its contiguous dimension and swizzle."""

    m: int = 128
    n: int = 64
    k: int = 64
    a: str = "bf16"
    b: str = "bf16"
    a_place: tuple[int, int] | str = (1, 128)
    b_place: tuple[int, int] = (0, 128)
    groups: tuple[int, int] = (1, 1)
    attributes: str = ""

    STEPS = 3

    def source(self):
        m, n, k, a, b = self.m, self.n, self.k, self.a, self.b
        out, warps = "i32" if a == "i8" else "f32", 4 * self.groups[0] * self.groups[1]
        rows = 64 if m <= 64 else round_up(m, 128)
        columns, depth = round_up(n, 16), round_up(k, 32 // BYTES[a])
        # tf32 is kept in memory as f32.
        held_a, held_b = ("f32" if element == "tf32" else element for element in (a, b))
        arrays = [(held_a, m, self.STEPS * k), (held_b, self.STEPS * k, n), (out, m, n)]
        if self.a_place == "tensor":
            left, left_ring = by_rows((m, k), a, self.groups), tensor_ring((m, k), a)
        else:
            left = scattered((m, k), a, warps)
            left_ring = shared_ring((m, k), (rows, depth), a, *self.a_place)
        right = scattered((k, n), b, warps)
        right_ring = shared_ring((k, n), (depth, columns), b, *self.b_place)
        total, total_ring = by_rows((m, n), out, self.groups), tensor_ring((m, n), out)

        def send(name, index, at, tile, ring):
            element, *shape = arrays[index]
            memref = f"memref<{shape[0]}x{shape[1]}x{element}>"
            held = tile.replace("xtf32", "xf32")
            narrow = f"%{name}_tf32 = arith.truncf %{name} : {held} to {tile}" * (held != tile)
            return f"""%{name} = tile.load %m{index}[{at}] : {memref} -> {held}
        {narrow}
        %{name}_slot = pipe.acquire %{name}s
        pipe.write %{name}{"_tf32" * (held != tile)}, %{name}_ring[%{name}_slot] : {tile} -> {ring}
        pipe.commit %{name}s[%{name}_slot]"""

        declarations = f"""%k = arith.constant {k} : index
    %a_ring = pipe.ring depth 2 : {left_ring}
    %b_ring = pipe.ring depth 1 : {right_ring}
    %sum_ring = pipe.ring depth 1 : {total_ring}
    %as = pipe.channel depth 2 guards(%a_ring : {left_ring})
    %bs = pipe.channel depth 1 guards(%b_ring : {right_ring})
    %sums = pipe.channel depth 1 guards(%sum_ring : {total_ring})"""
        compute = f"""scf.for %i = %c0 to %trips step %c1 {{
        %p = arith.muli %i, %k : index
        {send("a", 0, "%c0, %p", left, left_ring)}
        {send("b", 1, "%p, %c0", right, right_ring)}
      }}
      %slot = pipe.wait %sums
      %sum = pipe.read %sum_ring[%slot] : {total_ring} -> {total}
      pipe.release %sums[%slot]
      tile.store %sum, %m2[%c0, %c0] : {total} -> memref<{m}x{n}x{out}>"""
        issue = f"""%slot = pipe.acquire %sums
      %any = scf.for %i = %c0 to %trips step %c1 iter_args(%keep = %false) -> i1 {{
        %a = pipe.wait %as
        %b = pipe.wait %bs
        pipe.accumulate %a_ring[%a], %b_ring[%b] into %sum_ring[%slot] keep %keep {self.attributes}
          : {left_ring}, {right_ring} -> {total_ring}
        pipe.release %as[%a]
        pipe.release %bs[%b]
        scf.yield %true : i1
      }}
      pipe.commit %sums[%slot]"""
        return function(arrays, warps, declarations, [(32 * warps, compute), (1, issue)])


def decay(n, attributes=""):
    """From C = D, C = C * f[j] + A[j] B for 2 * `trips` steps j, which two roles take in turn.

    A is 128 x 6*16, B is 16 x n, and f is 6 x 128.
    """
    left, left_ring = by_rows((128, 16), "f16"), tensor_ring((128, 16), "f16")
    right, right_ring = scattered((16, n), "f16", 4), shared_ring((16, n), (16, n), "f16", 0, 32)
    total, total_ring = by_rows((128, n), "f32"), tensor_ring((128, n), "f32")
    factors = typed((128,), "f32", "lane = [(32, 1, 0)], warp = [(4, 32, 0)] -> [128]")
    arrays = [("f16", 128, 96), ("f16", 16, n), ("f32", 6, 128), ("f32", 128, n), ("f32", 128, n)]
    declarations = f"""%k = arith.constant 16 : index
    %steps = arith.muli %trips, %c2 : index
    %a_ring = pipe.ring depth 2 : {left_ring}
    %b_ring = pipe.ring depth 1 : {right_ring}
    %sum_ring = pipe.ring depth 1 : {total_ring}
    %as = pipe.channel depth 2 guards(%a_ring : {left_ring}) {{pipe.in_turn}}
    %bs = pipe.channel depth 1 guards(%b_ring : {right_ring})
    %sums = pipe.channel depth 1 guards(%sum_ring : {total_ring}) {{pipe.in_turn}}"""
    step = f"""%p = arith.muli %j, %k : index
        %a = tile.load %m0[%c0, %p] : memref<128x96xf16> -> {left}
        %f = tile.load %m2[%j, %c0] : memref<6x128xf32> -> {factors}
        %a_slot = pipe.acquire %as
        pipe.write %a, %a_ring[%a_slot] : {left} -> {left_ring}
        pipe.commit %as[%a_slot]
        %slot = pipe.acquire %sums
        pipe.rescale %sum_ring[%slot] by %f as {total} {attributes} : {total_ring}, {factors}
        pipe.commit %sums[%slot]"""
    skip = "pipe.skip producer %as\n        pipe.skip producer %sums"
    first = f"""%b = tile.load %m1[%c0, %c0] : memref<16x{n}xf16> -> {right}
      %b_slot = pipe.acquire %bs
      pipe.write %b, %b_ring[%b_slot] : {right} -> {right_ring}
      pipe.commit %bs[%b_slot]
      %start = tile.load %m3[%c0, %c0] : memref<128x{n}xf32> -> {total}
      %first = pipe.peek %sums
      pipe.write %start, %sum_ring[%first] : {total} -> {total_ring}
      scf.for %j = %c0 to %steps step %c2 {{
        {step}
        {skip}
      }}
      %last = pipe.peek %sums
      %sum = pipe.read %sum_ring[%last] : {total_ring} -> {total}
      tile.store %sum, %m4[%c0, %c0] : {total} -> memref<128x{n}xf32>"""
    second = f"""scf.for %j = %c1 to %steps step %c2 {{
        {skip}
        {step}
      }}"""
    issue = f"""%b = pipe.wait %bs
      scf.for %j = %c0 to %steps step %c1 {{
        %a = pipe.wait %as
        %slot = pipe.wait %sums
        pipe.accumulate %a_ring[%a], %b_ring[%b] into %sum_ring[%slot] keep %true
          : {left_ring}, {right_ring} -> {total_ring}
        pipe.release %sums[%slot]
        pipe.release %as[%a]
      }}
      pipe.release %bs[%b]"""
    return function(arrays, 4, declarations, [(128, first), (128, second), (1, issue)])
