"""The example GEMM, from source to result, through Python and through the tool."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import handwritten
import ml_dtypes
import numpy as np
import pytest

import gpuc

# Small integers, so that bf16 holds every sum exactly.
A, B = (np.random.default_rng(0).integers(-1, 2, shape) for shape in [(130, 72), (72, 40)])


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def source(examples):
    return examples / "gemm.mlir"


@pytest.fixture(scope="module")
def module(source):
    return gpuc.compile(source, target="sm_90a")


def bf16(array):
    return array.astype(ml_dtypes.bfloat16)


def test_python(module, source):
    assert module.cubin.startswith(b"\x7fELF") and ".target sm_90a" in module.ptx
    assert module.manifest["source"] == source.read_text()
    assert module.report and len(module["gemm"].launches) == 1
    module.save("gemm.cubin")
    c = bf16(np.zeros((130, 40)))
    gpuc.load("gemm.cubin")["gemm"].emulate(bf16(A), bf16(B), c, sm_count=1)
    np.testing.assert_array_equal(c.astype(int), A @ B)


def test_unaligned_arguments_are_right_or_refused(module):
    c = bf16(np.zeros((130, 40)))
    try:
        module["gemm"].emulate(bf16(A[:, :71].copy()), bf16(B[:71]), c)
    except gpuc.LaunchError as error:
        refusal = str(error)
    else:
        refusal = None
        np.testing.assert_array_equal(c.astype(int), A[:, :71] @ B[:71])
    assert refusal is None or (re.search(r"\ba\b.*16", refusal) and not c.any())


def test_threads_compile_with_their_own_options(module, source):
    with ThreadPoolExecutor(2) as pool:
        plain, limited = pool.map(lambda ms: gpuc.compile(source, wait_limit_ms=ms), [0, 1000])
    assert plain.cubin == module.cubin
    assert "trap" in limited.ptx and "trap" not in plain.ptx


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("\n  oops", {}, r"^<source>:2:\d+: error: "),
        ("gemm.mlir", {}, r"pass pathlib\.Path\('gemm\.mlir'\)"),
        ("func.func @f() { return }", {"target": "sm_20"}, "sm_20"),
        ("", {"wait_limit_ms": -1}, "wait_limit_ms must be"),
    ],
)
def test_python_errors(text, options, message):
    with pytest.raises(gpuc.CompileError, match=message):
        gpuc.compile(text, **options)


def test_missing_ptxas(source, run_tool, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUC_PTXAS", str(tmp_path / "missing"))
    with pytest.raises(gpuc.CompileError, match="ptxas"):
        gpuc.compile(source)
    result = run_tool("gpuc", "compile", source)
    assert result.returncode == 1 and "ptxas" in result.stderr
    assert not list(tmp_path.iterdir())


def test_ctrl_c_does_not_wait_for_the_compiler(source, tmp_path):
    # This ptxas tells when it has started, and ends only once it is told to.
    os.mkfifo("started")
    os.mkfifo("finish")
    ptxas = tmp_path / "ptxas"
    ptxas.write_text(
        "#!/bin/sh\n[ -e ran ] && exit 1\n: > ran\necho > started\nread line < finish\nexit 1\n"
    )
    ptxas.chmod(0o755)
    script = f"""
import gpuc, pathlib, signal, threading
def interrupt():
    open("started").read()
    signal.pthread_kill(threading.main_thread().ident, {signal.SIGINT.value})
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
try:
    gpuc.compile(pathlib.Path({str(source)!r}))
except KeyboardInterrupt:
    open("finish", "w").close()
    print("interrupted")
"""
    environment = {**os.environ, "GPUC_PTXAS": str(ptxas)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=60)
    assert printed == b"interrupted\n"


def test_tool(module, source, run_tool, tmp_path):
    assert run_tool("gpuc", "compile", source, "--target", "sm_90a").returncode == 0
    assert (tmp_path / "gemm.cubin").read_bytes() == module.cubin
    assert json.loads((tmp_path / "gemm.json").read_text()) == module.manifest
    assert run_tool("gpuc", "compile", source, "--emit", "ptx").stdout == module.ptx


@pytest.mark.parametrize(
    "where", ["emulator", "mock driver", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def test_tool_runs_source(module, source, run_tool, where):
    np.save("a.npy", A.astype(np.float32))
    np.save("b.npy", bf16(B))
    options, environment = [], None
    if where == "emulator":
        options, environment = ["--emulate"], {**os.environ, "GPUC_PTXAS": "not needed"}
    elif where == "mock driver":
        module.save("gemm.cubin")
        environment = handwritten.mock_driver_environment(GPUC_MOCK_CUDA_MODULES=".")
    operands = ["a.npy", "b.npy", "out=c.npy:130x40"]
    result = run_tool("gpuc", "run", source, *options, *operands, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    np.testing.assert_array_equal(np.load("c.npy"), A @ B)


def test_a_failed_compile_leaves_old_outputs(run_tool, tmp_path):
    files = {"bad.mlir": "\n  oops", "bad.cubin": "old cubin", "bad.json": "old manifest"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result = run_tool("gpuc", "compile", "bad.mlir")
    assert result.returncode == 1 and re.match(r"bad\.mlir:2:\d+: error: ", result.stderr)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o out.json", "the manifest takes this name"),
        ("-o -", "-o must name a file"),
        ("-o no/out.ptx --emit ptx", "cannot write"),
        ("-o in.mlir --emit pipe", "would replace an input"),
    ],
)
def test_bad_outputs(source, run_tool, tmp_path, options, message):
    (tmp_path / "in.mlir").write_text(source.read_text())
    result = run_tool("gpuc", "compile", "in.mlir", *options.split())
    assert result.returncode == 1 and message in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [source.read_text()]


def test_an_output_keeps_its_link_and_its_mode(module, source, run_tool, tmp_path):
    (tmp_path / "100%").mkdir()
    target = tmp_path / "100%/real.ptx"
    target.touch(0o600)
    (tmp_path / "link.ptx").symlink_to(target)
    assert run_tool("gpuc", "compile", source, "--emit=ptx", "-o", "link.ptx").returncode == 0
    assert target.read_text() == module.ptx and target.stat().st_mode & 0o777 == 0o600
