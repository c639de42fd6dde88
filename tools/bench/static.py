"""Figures that need no GPU: compile time, registers, spills and the main loop, beside Triton's."""

import importlib.util
import os
import platform
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import gpuc

from . import sass
from .compile_time import processor_seconds
from .kernel import GPUC, HOPPER, Kernel
from .report import Json, format_table, versions


def _measure(compile_to: Callable[[], list[str]], cubin: Path, repeats: int) -> Json | None:
    """`compile_to` writes the cubin and names the kernels that count, if it has any."""
    # The first run loads libraries, and is not timed.
    if not (names := compile_to()):
        return None
    seconds = timeit.repeat(compile_to, timer=processor_seconds, number=1, repeat=repeats)
    median = round(statistics.median(seconds), 3) if seconds else None
    return {"compile_s": median, **asdict(sass.figures(cubin, names))}


def _kernel_rows(kernel: Kernel, folder: Path, repeats: int, target: str) -> list[Json]:
    source, cubin = folder / "kernel.mlir", folder / "kernel.cubin"
    source.write_text(kernel.source(target))

    def with_gpuc() -> list[str]:
        subprocess.run([GPUC, "compile", source, "--target", target, "-o", cubin], check=True)
        module = gpuc.load(cubin)
        launches = module[kernel.entry or next(iter(module))].launches
        return [launch["variants"][0]["kernel"] for launch in launches]

    def with_triton() -> list[str]:
        if not importlib.util.find_spec("triton"):
            return []
        import triton

        with triton.knobs.compilation.scope():
            triton.knobs.compilation.always_compile = True
            compiled = kernel.compile_with_triton(target)
        if not compiled:
            return []
        # The other launches of a peer only prepare or merge, and have less code.
        main = max(compiled, key=lambda each: len(each.asm["cubin"]))
        cubin.write_bytes(main.asm["cubin"])
        return [main.name]

    return [
        {"kernel": kernel.name, "compiler": name, **figures}
        for name, compile_to in (("gpuc", with_gpuc), ("Triton", with_triton))
        if (figures := _measure(compile_to, cubin, repeats))
    ]


def measure(kernels: Sequence[Kernel], repeats: int, target: str = HOPPER) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            row for kernel in kernels for row in _kernel_rows(kernel, Path(folder), repeats, target)
        ]
    return {
        "format": 1,
        "host": {"machine": platform.machine(), "cores": os.cpu_count()},
        "versions": versions(),
        "method": f"median processor time of {repeats} uncached compiles for {target}, "
        "ptxas included: gpuc as a process of its own, Triton in a warm Python process",
        "kernels": rows,
    }


def to_text(document: Json) -> str:
    columns = {
        "kernel": "kernel",
        "compiler": "compiler",
        "compile_s": "compile s",
        "registers": "registers",
        "spills": "spills",
        "loop_instructions": "loop instructions",
        "loop_mmas": "MMAs",
        "loop_instructions_per_mflop": "per MFLOP",
    }
    rows = [["-" if r[c] is None else str(r[c]) for c in columns] for r in document["kernels"]]
    return format_table([[*columns.values()], *rows])
