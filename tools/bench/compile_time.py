"""Times the compiler on large kernels and on the examples: `python -m tools.bench.compile_time`.

Times are processor seconds of `gpuc compile`, ptxas included, summed over all threads. A large
kernel is compiled at two sizes, one ten times the other, and the time should grow as the size does.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from .kernel import EXAMPLES, GPUC

# The most that ten times the ops may multiply the time by.
MAX_GROWTH = 15
MAX_EXAMPLE_SECONDS = 2
# From linalg.
MAX_ATTENTION_SECONDS = 3

ARRAY, TILE = "memref<?x?xf32>", "tensor<4x128xf32>"


def _kernel(lines: list[str], last: str, tile: str = TILE) -> str:
    """The lines make `last` from the tile %v0."""
    body = "\n".join(lines)
    return f"""func.func @f(%a: {ARRAY}, %h: memref<?x?xf16>, %out: {ARRAY}, %n: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c64 = arith.constant 64 : index
      scf.forall (%i) = (0) to (%n) step (64) {{
        %v0 = tile.load %a[%i, %c0] : {ARRAY} -> {tile}
        {body}
        tile.store {last}, %out[%i, %c0] : {tile} -> {ARRAY}
      }}
      return
    }}"""


def _step(k: int, source: str, name: str) -> str:
    """An op that no algebra merges with its neighbours."""
    return f"{name} = arith.{('mulf', 'addf', 'maxnumf')[k % 3]} {source}, %v0 : {TILE}"


def elementwise(ops: int) -> str:
    return _kernel([_step(k, f"%v{k}", f"%v{k + 1}") for k in range(ops)], f"%v{ops}")


def accesses(ops: int) -> str:
    lines = [
        f"""%p{k} = arith.constant {128 * (k + 1)} : index
        %x{k} = tile.load %a[%i, %p{k}] : {ARRAY} -> {TILE}
        %v{k + 1} = arith.addf %v{k}, %x{k} : {TILE}
        tile.store %v{k + 1}, %out[%i, %p{k}] : {TILE} -> {ARRAY}"""
        for k in range(ops // 4)
    ]
    return _kernel(lines, f"%v{len(lines)}")


def reductions(ops: int) -> str:
    lines = [
        f"""%s{k} = tile.reduce add %v{k} [1] : {TILE} -> tensor<4xf32>
        %b{k} = tile.broadcast %s{k} [1] : tensor<4xf32> -> {TILE}
        %d{k} = arith.subf %v{k}, %b{k} : {TILE}
        %v{k + 1} = arith.mulf %d{k}, %v0 : {TILE}"""
        for k in range(ops // 4)
    ]
    return _kernel(lines, f"%v{len(lines)}")


def mmas(ops: int) -> str:
    left, right, acc = "tensor<64x16xf16>", "tensor<16x16xf16>", "tensor<64x16xf32>"
    lines = [
        f"""%x{k} = arith.truncf %v{k} : {acc} to {left}
        %y{k} = tile.mma %x{k}, %w, %v0 : {left}, {right} -> {acc}
        %z{k} = arith.mulf %y{k}, %v0 : {acc}
        %v{k + 1} = arith.maxnumf %z{k}, %v0 : {acc}"""
        for k in range(ops // 4)
    ]
    load = f"%w = tile.load %h[%c0, %c0] : memref<?x?xf16> -> {right}"
    return _kernel([load, *lines], f"%v{len(lines)}", acc)


def _nests(ops: int, depth: int) -> str:
    """Loop nests in sequence, with eight ops at each level."""
    lines = []
    for nest in range(count := max(1, ops // (8 * depth))):
        value = f"%v{nest}"
        for level in range(depth):
            name = f"%l{nest}_{level}"
            result = f"{name}_result" if level else f"%v{nest + 1}"
            carry = f"iter_args({name}_0 = {value}) -> {TILE}"
            lines.append(f"{result} = scf.for {name} = %c0 to %n step %c1 {carry} {{")
            lines += [_step(k, f"{name}_{k}", f"{name}_{k + 1}") for k in range(6)]
            value = f"{name}_6"
        for level in reversed(range(depth)):
            lines.append(f"scf.yield {value} : {TILE} }}")
            value = f"%l{nest}_{level}_result"
    return _kernel(lines, f"%v{count}")


def loops(ops: int) -> str:
    return _nests(ops, 1)


def deep_nests(ops: int) -> str:
    return _nests(ops, 50)


def _graph(lines: list[str], last: str, tensor: str) -> str:
    """The lines make `last` from the tensor %v0."""
    body = "\n".join(lines)
    return f"""!T = {tensor}
    !Rows = tensor<1000xf32>
    func.func @f(%v0: !T, %w: tensor<512x512xbf16>) -> !T {{
      %zeros = arith.constant dense<0.0> : !T
      %rows = arith.constant dense<0.0> : !Rows
      {body}
      return {last} : !T
    }}"""


def linalg_chain(ops: int) -> str:
    lines = [
        f"%v{k + 1} = linalg.{('mul', 'add', 'max')[k % 3]} ins(%v{k}, %v0 : !T, !T)"
        " outs(%zeros : !T) -> !T"
        for k in range(ops)
    ]
    return _graph(lines, f"%v{ops}", "tensor<1000x512xf32>")


def linalg_layers(ops: int) -> str:
    """Each has ten ops: a norm, a product, an activation and a residual."""
    narrow = "tensor<1000x512xbf16>"
    lines = [
        f"""%a{k} = linalg.square ins(%v{k} : !T) outs(%zeros : !T) -> !T
        %b{k} = linalg.reduce {{ arith.addf }} ins(%a{k} : !T) outs(%rows : !Rows) dimensions = [1]
        %c{k} = linalg.rsqrt ins(%b{k} : !Rows) outs(%rows : !Rows) -> !Rows
        %d{k} = linalg.broadcast ins(%c{k} : !Rows) outs(%zeros : !T) dimensions = [1]
        %e{k} = linalg.mul ins(%v{k}, %d{k} : !T, !T) outs(%zeros : !T) -> !T
        %f{k} = arith.truncf %e{k} : !T to {narrow}
        %g{k} = linalg.matmul ins(%f{k}, %w : {narrow}, tensor<512x512xbf16>)
            outs(%zeros : !T) -> !T
        %h{k} = linalg.max ins(%g{k}, %zeros : !T, !T) outs(%zeros : !T) -> !T
        %i{k} = linalg.square ins(%h{k} : !T) outs(%zeros : !T) -> !T
        %v{k + 1} = linalg.add ins(%i{k}, %v{k} : !T, !T) outs(%zeros : !T) -> !T"""
        for k in range(ops // 10)
    ]
    return _graph(lines, f"%v{len(lines)}", "tensor<1000x512xf32>")


GRAPH_OPS = 1000
GRAPHS: list[Callable[[int], str]] = [linalg_chain, linalg_layers]
KINDS: list[Callable[[int], str]] = [elementwise, accesses, reductions, mmas, loops, deep_nests]


def processor_seconds() -> float:
    """Of all threads of this process, and of the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _measure(tool: Path, source: str) -> tuple[float, float]:
    """Processor seconds, and seconds on the clock."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.mlir")
        path.write_text(source)
        before, start = processor_seconds(), time.monotonic()
        subprocess.run([tool, "compile", path, "-o", path.with_suffix(".cubin")], check=True)
        return processor_seconds() - before, time.monotonic() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("match", nargs="?", default="", help="run the rows that contain this")
    parser.add_argument("--ops", type=int, default=20_000, help="the larger size")
    parser.add_argument("--gpuc", type=Path, default=GPUC, help="the compiler")
    options = parser.parse_args()
    too_slow = False

    for title, kinds, most in (("kernel", KINDS, options.ops), ("graph", GRAPHS, GRAPH_OPS)):
        print(f"| {title} | {most // 10:,} ops | {most:,} ops | growth |")
        print("| --- | --: | --: | --: |")
        for kind in kinds:
            if options.match in kind.__name__:
                small, large = (_measure(options.gpuc, kind(ops))[0] for ops in (most // 10, most))
                row = f"| {kind.__name__} | {small:.2f} | {large:.2f} | {large / small:.1f} |"
                print(row, flush=True)
                too_slow |= large > MAX_GROWTH * small
        print()

    print("| example | processor | clock |\n| --- | --: | --: |")
    for path in sorted(EXAMPLES.glob("*.mlir")):
        if options.match in path.name:
            seconds, clock = _measure(options.gpuc, path.read_text())
            print(f"| {path.name} | {seconds:.2f} | {clock:.2f} |", flush=True)
            too_slow |= min(seconds, clock) > MAX_EXAMPLE_SECONDS
    for path in sorted(EXAMPLES.glob("linalg/*.mlir")):
        if options.match in (name := f"linalg/{path.name}"):
            seconds, clock = _measure(options.gpuc, path.read_text())
            print(f"| {name} | {seconds:.2f} | {clock:.2f} |", flush=True)
            too_slow |= path.stem == "attention" and min(seconds, clock) > MAX_ATTENTION_SECONDS
    return int(too_slow)


if __name__ == "__main__":
    sys.exit(main())
