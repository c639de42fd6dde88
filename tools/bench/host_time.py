"""Times what the host spends on an import, a cache hit and a launch.

Run `python -m tools.bench.host_time`. Launches go to the tests' stand-in for libcuda, which is told
to return at once, so that they need no GPU and leave out the driver's own time. With PyTorch, its
tensors are timed too: they lie in host memory, and the stand-in labels them as CUDA's.
"""

import importlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import gpuc
import gpuc.language as gl

from .kernel import EXAMPLES, ROOT

LAUNCH_LIMIT_US, IMPORT_LIMIT_US, HIT_LIMIT_US = 3, 200_000, 20_000

# A name, its microseconds and their limit.
Row = tuple[str, float, int]


@gpuc.kernel
def add(x: gl.Array, y: gl.Array, out: gl.Array, *, block: int = 1024) -> None:
    for i in gl.grid(range(0, x.shape[0], block)):
        out[i : i + block] = x[i : i + block] + y[i : i + block]


@gpuc.kernel
def gemm(a: gl.Array, b: gl.Array, c: gl.Array, *, rows: int, columns: int) -> None:
    for i, j in gl.grid(range(0, c.shape[0], rows), range(0, c.shape[1], columns)):
        total = gl.zeros((rows, columns), gl.float32)
        for p in range(0, a.shape[1], 64):
            total = gl.mma(a[i : i + rows, p : p + 64], b[p : p + 64, j : j + columns], total)
        c[i : i + rows, j : j + columns] = total.astype(c.dtype)


def _in_new_process(setup: str, statement: str) -> float:
    """Processor time, children included, which unlike the clock's leaves out other work."""
    clock = "(time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))"
    timed = f"t = {clock}; {statement}; print({clock} - t)"
    command = [sys.executable, "-c", f"import resource, time; {setup}; {timed}"]
    return min(float(subprocess.check_output(command)) for _ in range(7)) * 1e6


def start_up() -> Iterator[Row]:
    yield "`import gpuc`", _in_new_process("pass", "import gpuc"), IMPORT_LIMIT_US
    for name in ("gemm", "attention"):
        statement = f"gpuc.compile(pathlib.Path({str(EXAMPLES / name)!r} + '.mlir'), 'sm_90a')"
        # A function is loaded when it is first taken.
        statement += f"[{name!r}]"
        hit = _in_new_process("import gpuc, pathlib", statement)
        yield f"cache hit on {name}.mlir, the first in a process", hit, HIT_LIMIT_US


def launches(mock: Any, folder: Path, kind: str, make: Callable[[Any], object]) -> Iterator[Row]:
    def arrays(count: int, shape: tuple[int, ...], dtype: Any) -> list[object]:
        return [make(np.zeros(shape, dtype)) for _ in range(count)]

    vectors, matrices = arrays(3, (4096,), np.float32), arrays(3, (256, 256), ml_dtypes.bfloat16)
    heads = arrays(4, (1, 2, 256, 128), ml_dtypes.bfloat16) + arrays(1, (1, 2, 256), np.float32)
    tuned = gpuc.autotune(
        [{"rows": 128, "columns": 256}], file=folder / "tuning.json", pinned=True
    )(gemm)
    modules = {name: gpuc.compile(EXAMPLES / f"{name}.mlir") for name in ("gemm", "attention")}
    sizes = {"rows": 128, "columns": 256}
    host = [np.zeros((256, 256), ml_dtypes.bfloat16)] * 3
    gpuc.autotune([sizes], file=folder / "tuning.json")(gemm).tune(*host)
    # The stand-in finds a cubin's PTX in this folder.
    for name, module in (
        *modules.items(),
        ("add", add.specialize(*vectors)),
        ("python", gemm.specialize(*matrices, **sizes)),
    ):
        module.save(folder / f"{name}.cubin")

    names = {
        "add": add,
        "gemm": gemm,
        "tuned": tuned,
        "saved": modules["gemm"]["gemm"],
        "attention": modules["attention"]["attention"],
        **dict(zip("xyzabcqkvol", vectors + matrices + heads, strict=True)),
    }
    mock.cuda.mockCudaSetIdle(True)
    for title, statement in (
        ("vector add, `@gpuc.kernel`", "add(x, y, z, block=1024)"),
        ("GEMM, `@gpuc.kernel`", "gemm(a, b, c, rows=128, columns=256)"),
        ("GEMM, `@gpuc.autotune`", "tuned(a, b, c)"),
        ("gemm.mlir", "saved(a, b, c)"),
        ("attention.mlir", "attention(q, k, v, o, l, 0.1)"),
    ):
        calls = 500
        with mock.primary_context():
            seconds = min(timeit.repeat(statement, globals=names, number=calls, repeat=200))
        yield f"launch of {title}, on {kind}", seconds / calls * 1e6, LAUNCH_LIMIT_US
    mock.cuda.mockCudaSetIdle(False)


def torch_launches(mock: Any, folder: Path) -> Iterator[Row]:
    import torch

    exchange = torch.Tensor.__dlpack_c_exchange_api__
    mock.framework.inner = mock.capsule_pointer(exchange, mock.EXCHANGE_NAME)
    torch.Tensor.__dlpack_c_exchange_api__ = mock.EXCHANGE

    def make(array: Any) -> object:
        return torch.zeros(array.shape, dtype=getattr(torch, array.dtype.name))

    yield from launches(mock, folder, f"tensors of PyTorch {torch.__version__}", make)


def main() -> int:
    library = ROOT / "build/mock-cuda/libcuda.so.1"
    if not library.exists():
        sys.exit(f"{library} is not built; run `make build`")
    print("| host time of | microseconds | limit |\n| --- | --: | --: |")
    too_slow = False
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(GPUC_LIBCUDA=str(library), GPUC_MOCK_CUDA_MODULES=name)
        os.environ.update(GPUC_CACHE_DIR=name)
        sys.path.append(str(ROOT / "test/python/runtime"))
        mock = importlib.import_module("mock_cuda")
        tables = [start_up(), launches(mock, Path(name), "stand-in arrays", mock.ExchangeArray)]
        if importlib.util.find_spec("torch"):
            tables.append(torch_launches(mock, Path(name)))
        for table in tables:
            for title, microseconds, limit in table:
                print(
                    f"| {title} | {microseconds:,.{2 * (limit < 100)}f} | {limit:,} |", flush=True
                )
                too_slow |= microseconds > limit
    return int(too_slow)


if __name__ == "__main__":
    sys.exit(main())
