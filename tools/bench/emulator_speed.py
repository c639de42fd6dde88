"""Times the emulator on one core, with all checks on: `python -m tools.bench.emulator_speed`.

Each row runs in a process of its own, so that the peak memory is that row's.
"""

import argparse
import ctypes
import importlib
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .kernel import EXAMPLES, ROOT


def _test_module(name: str) -> Any:
    """The kernels and their inputs are those of the emulator's tests."""
    sys.path += [str(ROOT / "test/python/emulator"), str(ROOT / "tools/dev")]
    return importlib.import_module(name)


def _own_gemm(size: int) -> Any:
    return next(_test_module("own_kernels").launches(EXAMPLES / "gemm.mlir", size))


def _hopper_gemm(size: int) -> Any:
    cases = _test_module("hopper_cases")
    shape, tile = (size,) * 3, (128, 256, 64)
    return cases.tma_gemm(cases.bfloat16, False, False, tile, shape, ctas=8, num_warps=8).launch


def _ragged_gemm(size: int) -> Any:
    return _test_module("hopper_cases").ragged_gemm(size, size, size).launch


def _hopper_attention(keys: int) -> Any:
    return _test_module("hopper_cases").attention(queries=1024, keys=keys).launch


def _blackwell_gemm(size: int) -> Any:
    cases = _test_module("hopper_cases")
    shape, tile = (size,) * 3, (128, 128, 64)
    options = {"specialize": True, "ctas": 8, "target": "sm_100a"}
    return cases.tma_gemm(cases.bfloat16, False, True, tile, shape, **options).launch


def _blackwell_attention(keys: int) -> Any:
    return _test_module("hopper_cases").attention(1024, keys, target="sm_100a").launch


@dataclass(frozen=True)
class Row:
    name: str
    build: Callable[[int], Any]
    size: int
    limit_s: float | None = None


ROWS = [
    Row("gpuc GEMM, bf16, 512^3", _own_gemm, 512, 2),
    Row("gpuc GEMM, bf16, 1024^3", _own_gemm, 1024),
    Row("gpuc GEMM, bf16, 2048^3", _own_gemm, 2048),
    Row("Triton GEMM, TMA, 512^3", _hopper_gemm, 512, 2),
    Row("Triton GEMM, cp.async, 512^3", _ragged_gemm, 512, 2),
    Row("Triton GEMM, sm_100a, 512^3", _blackwell_gemm, 512, 2),
    Row("Triton attention, 1024 queries, 1024 keys", _hopper_attention, 1024, 3),
    Row("Triton attention, 1024 queries, 4096 keys", _hopper_attention, 4096),
    Row("Triton attention, sm_100a, 1024 keys", _blackwell_attention, 1024, 3),
]


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def _measure(row: Row) -> tuple[float, int, float]:
    """Processor seconds, warp instructions, and the megabytes that the launch added."""
    launch = row.build(row.size)
    # Returns what compiling has freed, and resets the peak that it has raised.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident_megabytes()
    start = time.thread_time()
    steps = launch().steps
    seconds = time.thread_time() - start
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return seconds, steps, int(status["VmHWM"].split()[0]) / 1024 - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("match", nargs="?", default="", help="run the rows that contain this")
    wanted = parser.parse_args().match
    print("| kernel | seconds | limit | warp instructions | added MB |")
    print("| --- | --: | --: | --: | --: |")
    too_slow = False
    for row in ROWS:
        if wanted not in row.name:
            continue
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, steps, megabytes = pool.submit(_measure, row).result()
        print(f"| {row.name} | {seconds:.2f} | {row.limit_s or ''} | {steps:,} | {megabytes:.0f} |")
        too_slow |= row.limit_s is not None and seconds > row.limit_s
    return int(too_slow)


if __name__ == "__main__":
    sys.exit(main())
