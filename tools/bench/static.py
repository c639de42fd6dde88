"""Figures that need no GPU: compile time, registers, spills and the main loop, beside Triton's."""

import importlib.util
import os
import platform
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

import gpuc

from . import sass
from .compile_time import processor_seconds
from .gemm import Gemm
from .kernel import GPUC, HOPPER, Kernel
from .report import Json, format_table, versions

Result = TypeVar("Result")


def _time(work: Callable[[], Result], repeats: int) -> tuple[Result, float | None]:
    """Its result, and the median of its times. Without repeats it runs once, untimed."""
    seconds = []
    for _ in range(max(repeats, 1)):
        start = processor_seconds()
        result = work()
        seconds.append(processor_seconds() - start)
    return result, round(statistics.median(seconds), 3) if repeats else None


def _with_gpuc(kernel: Kernel, cubin: Path, repeats: int, target: str) -> Json:
    source = cubin.with_suffix(".mlir")
    source.write_text(kernel.source(target))
    command: list[str | Path] = [GPUC, "compile", source, "--target", target, "-o", cubin]
    _, seconds = _time(lambda: subprocess.check_call(command), repeats)
    module = gpuc.load(cubin)
    launches = module[kernel.entry or next(iter(module))].launches
    names = [launch["variants"][0]["kernel"] for launch in launches]
    return {"compile_s": seconds, **asdict(sass.figures(cubin, names))}


def _with_triton(kernel: Kernel, cubin: Path, repeats: int, target: str) -> Json | None:
    if not importlib.util.find_spec("triton") or not (calls := kernel.static_triton_calls(target)):
        return None
    import triton

    with triton.knobs.compilation.scope():
        triton.knobs.compilation.always_compile = True
        compiled, seconds = _time(
            lambda: [call.compile(target, for_round_sizes=True) for call in calls], repeats
        )
    # The other launches of a peer only prepare or merge, and have less code.
    main = max(compiled, key=lambda each: len(each.asm["cubin"]))
    cubin.write_bytes(main.asm["cubin"])
    return {"compile_s": seconds, **asdict(sass.figures(cubin, [main.name]))}


def measure(kernels: Sequence[Kernel], repeats: int, target: str = HOPPER) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        compilers = {"gpuc": _with_gpuc, "Triton": _with_triton}
        # A first compile loads libraries.
        for compile_with in compilers.values() if repeats else ():
            compile_with(Gemm(), cubin, 0, target)
        rows = [
            {"kernel": kernel.name, "compiler": name, **figures}
            for kernel in kernels
            for name, compile_with in compilers.items()
            if (figures := compile_with(kernel, cubin, repeats, target))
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
