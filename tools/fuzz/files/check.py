"""Makes the damaged file of a seed, and gives it to all that would read it."""

import contextlib
import functools
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

import gpuc
from gpuc import _interpreter
from gpuc._compile import compile_for_emulator
from tools.fuzz import arrays
from tools.fuzz.campaign import Case, Result
from tools.fuzz.files.data import make_npy, mutate_bytes, mutate_json
from tools.fuzz.files.sources import mutate_source
from tools.fuzz.program import generate

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "docs/examples"
PROGRAMS = ROOT / "build/bin"
GOOD_OUTCOMES = ("read", "refused")
# Examples that compile quickly, and between them have most ops and most of a manifest's fields.
QUICK = ["gemm", "gemm_split_k", "gemm_fp8", "softmax", "top_k", "cross_entropy", "linalg/softmax"]
DTYPES = {**arrays.DTYPES, "index": np.int64}


def _target(seed: int) -> str:
    return ("sm_90a", "sm_100a")[seed % 2]


@functools.cache
def _example(name: str) -> str:
    return (EXAMPLES / f"{name}.mlir").read_text()


@functools.cache
def _pipe(name: str, target: str) -> str:
    return gpuc.parse(_example(name)).lower("pipe", target)


@functools.cache
def _bytecode(name: str) -> bytes:
    command = [str(PROGRAMS / "gpuc-opt"), "--emit-bytecode"]
    return subprocess.check_output(command, input=_example(name).encode())


@functools.cache
def _manifest(name: str, target: str) -> bytes:
    return compile_for_emulator(_example(name), target)._json


def _make_source(rng: Random, target: str) -> bytes:
    small = sorted(path for path in EXAMPLES.rglob("*.mlir") if path.stat().st_size < 6000)
    is_random = rng.random() < 0.3
    text = generate(rng.randrange(10**6), 4).source if is_random else rng.choice(small).read_text()
    if rng.random() < 0.05:
        return mutate_bytes(rng, text.encode())
    return mutate_source(rng, text).encode()


def _make_pipe(rng: Random, target: str) -> bytes:
    return mutate_source(rng, _pipe(rng.choice(QUICK), target)).encode()


def _make_bytecode(rng: Random, target: str) -> bytes:
    return mutate_bytes(rng, _bytecode(rng.choice(QUICK)))


def _make_manifest(rng: Random, target: str) -> bytes:
    mutate = mutate_bytes if rng.random() < 0.1 else mutate_json
    return mutate(rng, _manifest(rng.choice(QUICK), target))


class _OutOfTimeError(Exception):
    pass


@contextlib.contextmanager
def _briefly() -> Iterator[None]:
    """A damaged program may fault, or ask for any amount of work. It must heed Ctrl-C, though."""

    def interrupt(*_: object) -> None:
        raise _OutOfTimeError

    signal.signal(signal.SIGALRM, interrupt)
    with contextlib.suppress(_OutOfTimeError):
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            yield
        except gpuc.Error as error:
            if "internal error" in str(error):
                raise
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _argument(spec: dict[str, Any]) -> object:
    if spec["kind"] == "scalar":
        return 1
    shape = [16 if extent is None else int(extent) for extent in spec["shape"]]
    is_small = len(shape) < 5 and np.prod([max(1, n) for n in shape], dtype=float) < 2**20
    return np.zeros(shape if is_small else 1, DTYPES[spec["type"]])


def _use(module: gpuc.Module) -> None:
    for form in ("text", "json", "svg"):
        with _briefly():
            module.explain(format=form)
    for name, entry in zip(module, module.manifest["functions"], strict=True):
        for run in ("emulate", "interpret"):
            arguments = [_argument(spec) for spec in entry["arguments"]]
            with _briefly():
                getattr(module[name], run)(*arguments, max_steps=20_000)


def _read_source(path: Path, target: str) -> None:
    try:
        module = compile_for_emulator(path, target)
    except gpuc.CompileError as error:
        if "internal error" in str(error):
            raise
        if ": error: " not in str(error):
            raise RuntimeError(f"an error without a place: {error}") from None
        # The interpreter takes more than the compiler does.
        with _briefly():
            _interpreter.interpret(path.read_text(errors="replace"), "")
        raise
    _use(module)


def _read_manifest(path: Path, target: str) -> None:
    path.with_suffix(".cubin").touch()
    _use(gpuc.load(path.with_suffix(".cubin")))


def _read_npy(path: Path, target: str) -> None:
    element = Random(path.read_bytes()).choice(list(DTYPES))
    source = path.with_name("f.mlir")
    source.write_text(f"func.func @f(%a: memref<?x?x{element}>) {{ return }}")
    command = [str(PROGRAMS / "gpuc"), "run", str(source), "--interpret", f"inout={path}"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode == 1 and result.stderr.startswith("gpuc: error: f: argument 'a' "):
        raise gpuc.Error(result.stderr)
    if result.returncode != 0:
        raise RuntimeError(f"exit status {result.returncode}: {result.stderr}")
    np.load(path)


class Kind(NamedTuple):
    suffix: str
    make: Callable[[Random, str], bytes]
    read: Callable[[Path, str], None]


KINDS = {
    "source": Kind(".mlir", _make_source, _read_source),
    "pipe": Kind(".mlir", _make_pipe, _read_source),
    "bytecode": Kind(".mlirbc", _make_bytecode, _read_source),
    "manifest": Kind(".json", _make_manifest, _read_manifest),
    "npy": Kind(".npy", lambda rng, _: make_npy(rng), _read_npy),
}


def make(kind: str, seed: int) -> bytes:
    return KINDS[kind].make(Random(seed), _target(seed))


def check(kind: str, case: Case) -> Result:
    """For a worker of `campaign.run`, which notices a crash or a hang."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "damaged" + KINDS[kind].suffix)
        path.write_bytes(make(kind, case.seed))
        try:
            KINDS[kind].read(path, _target(case.seed))
        except Exception as error:
            is_refusal = isinstance(error, gpuc.Error) and "internal error" not in str(error)
            return Result(case, "refused" if is_refusal else type(error).__name__, str(error))
    return Result(case, "read")
