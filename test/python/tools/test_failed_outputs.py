"""A full or unwritable disk and a dying ptxas leave earlier output as it was."""

import errno
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuc
from gpuc import _toolchain

OUTPUTS = ["f.cubin", "f.json", "f.h", "f.ptx", "f.svg", "out.mlir", "a.npy", "b.npy"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, examples):
    """It holds a source and earlier outputs, and is the temporary folder too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    Path("f.mlir").write_text((examples / "vector_add.mlir").read_text())
    np.save("x.npy", np.ones(4, np.float32))
    for name in OUTPUTS:
        Path(name).write_text(f"the earlier {name}")
    return tmp_path


def contents():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def fails(run_tool):
    def fails(command, message, **options):
        before = contents()
        result = run_tool(*command.split(), **options)
        assert result.returncode == 1 and message in result.stderr, result.stderr
        assert "error: " in result.stderr and contents() == before

    return fails


def limit_files(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.fixture(scope="module")
def module(examples):
    return gpuc.compile(examples / "vector_add.mlir")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("gpuc compile f.mlir", "module.ptx for ptxas: File too large"),
        ("gpuc compile f.mlir --emit ptx -o f.ptx", "f.ptx: error: cannot write"),
        ("gpuc compile saved.cubin --emit header -o f.h", "f.h: error: cannot write"),
        ("gpuc explain saved.cubin -o f.svg", "f.svg: error: cannot write"),
        ("gpuc run f.mlir --interpret x.npy out=a.npy:4 out=b.npy:999", "b.npy: error: cannot"),
        ("gpuc-opt f.mlir -o out.mlir", "out.mlir: error: cannot write"),
    ],
)
def test_a_full_disk(fails, module, command, message):
    module.save("saved.cubin")
    fails(command, message, preexec_fn=limit_files(200))


def test_room_for_the_cubin_but_not_for_its_manifest(fails):
    with Path("f.mlir").open("a") as source:
        source.write("// A long comment.\n" * 20_000)
    fails("gpuc compile f.mlir", "f.json: error: cannot write", preexec_fn=limit_files(200_000))


def test_a_manifest_that_cannot_be_opened(fails):
    Path("f.json").unlink()
    Path("f.json").mkdir()
    fails("gpuc compile f.mlir", "f.json: error: cannot write the file: Is a directory")


@pytest.mark.parametrize("first", ["a.npy", "new.npy"])
def test_a_file_that_cannot_be_replaced_brings_back_the_others(tool, first):
    os.mkfifo("trace")
    before = contents()
    command = f"run f.mlir --emulate --trace=trace x.npy out={first}:4 out=b.npy:4000000"
    with subprocess.Popen([tool("gpuc"), *command.split()], stderr=subprocess.PIPE) as child:
        # It opens its arrays, and then waits for a reader of the trace.
        while len(list(Path().glob(".gpuc-*"))) < 2:
            assert child.poll() is None
        Path("b.npy").unlink()
        Path("b.npy").mkdir()
        Path("trace").read_bytes()
        assert b"b.npy: error: cannot write" in child.stderr.read()
    assert child.returncode == 1 and contents() == before | {"b.npy": False}


@pytest.mark.parametrize(
    "command",
    [
        "gpuc compile f.mlir --emit tile",
        "gpuc run f.mlir --emulate --profile x.npy x.npy out=/dev/null:4",
        "gpuc-opt f.mlir",
    ],
)
def test_a_full_standard_output(fails, command):
    with Path("/dev/full").open("w") as full:
        streams = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        fails(command, "No space left on device", **streams)


@pytest.mark.parametrize("output", ["out.mlir", "f.mlir"])
def test_a_failed_pass(fails, output):
    fails(f"gpuc-opt f.mlir --gpuc-pipeline=target=sm_20 -o {output}", "sm_20")


def test_a_descriptor_is_written_and_not_replaced(run_tool):
    with Path("f.ptx").open("a") as log:
        command = ["compile", "f.mlir", "--emit=tile", "-o", "/dev/stdout"]
        assert run_tool("gpuc", *command, capture_output=False, stdout=log).returncode == 0
    assert Path("f.ptx").read_text().startswith("the earlier f.ptxmodule")


def test_links(run_tool, fails, module):
    Path("ahead.cubin").symlink_to("made.cubin")
    assert run_tool("gpuc", "compile", "f.mlir", "-o", "ahead.cubin").returncode == 0
    assert Path("ahead.cubin").is_symlink() and Path("made.cubin").is_file()
    assert list(gpuc.load("ahead.cubin")) == ["vector_add"]
    Path("loop.cubin").symlink_to("loop.cubin")
    fails("gpuc compile f.mlir -o loop.cubin", "Too many levels of symbolic links")
    with pytest.raises(OSError, match=r"loop\.cubin"):
        module.save("loop.cubin")


def test_a_cubin_with_the_manifest_of_another(fails, module):
    module.save("f.cubin")
    Path("f.cubin").write_bytes(gpuc.compile("func.func @f() { return }").cubin)
    for command in ("explain f.cubin -o f.svg", "compile f.cubin --emit header -o f.h"):
        fails(f"gpuc {command}", "the two come from different compilations")


def test_a_run_spares_its_manifest(fails, module):
    module.save("f.cubin")
    fails("gpuc run f.cubin --emulate x.npy x.npy out=f.json:4", "would replace an input")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('$real "$@"; kill -KILL $$', "was ended by a signal: Killed"),
        ("echo no licence; exit 3", "no licence"),
        # It does not notice that its writes fail.
        ("trap '' XFSZ; ulimit -f 4; exec $real \"$@\"", "left no whole cubin"),
    ],
    ids=["killed", "failing", "out of room"],
)
def test_a_ptxas_that_goes_wrong(fails, folder, monkeypatch, script, message):
    head = f'#!/bin/sh\nreal="{_toolchain.find_ptxas()}"\n[ $1 = --version ] && exec $real $1\n'
    Path("ptxas").write_text(head + script)
    Path("ptxas").chmod(0o755)
    monkeypatch.setenv("GPUC_PTXAS", str(folder / "ptxas"))
    monkeypatch.setenv("GPUC_CACHE_DIR", str(folder))
    fails("gpuc compile f.mlir", message)
    before = contents()
    with pytest.raises(gpuc.CompileError, match=message):
        gpuc.compile(Path("f.mlir"))
    assert contents() == before


def test_python_on_a_full_disk():
    script = """
import os, pathlib, resource, signal, gpuc
signal.signal(signal.SIGUSR1, lambda *_: print("the handler is still ours"))
module = gpuc.compile(pathlib.Path("f.mlir").read_text() + " " * 100_000)
signal.raise_signal(signal.SIGUSR1)
resource.setrlimit(resource.RLIMIT_FSIZE, (len(module.cubin),) * 2)
try:
    module.save("f.cubin")
except OSError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (200,) * 2)
try:
    gpuc.compile(pathlib.Path("f.mlir"))
except gpuc.CompileError as error:
    print(str(error).rpartition("/")[2])
os.environ["GPUC_CACHE_DIR"] = "."
gpuc._cache.write(gpuc._cache.make_key(), [bytes(1000)])
"""
    before = contents()
    assert subprocess.check_output([sys.executable, "-Bc", script], text=True).splitlines() == [
        "the handler is still ours",
        "[Errno 27] File too large: 'f.json'",
        "module.ptx for ptxas: File too large",
    ]
    assert contents() == before


@pytest.mark.parametrize("name", ["f.cubin", "new.cubin"])
def test_python_brings_back_the_cubin(module, monkeypatch, name):
    replace = Path.replace

    def refuse_manifests(path, target):
        if target.suffix == ".json" and path.suffix == ".tmp":
            raise OSError(errno.EBUSY, "busy")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", refuse_manifests)
    before = contents()
    with pytest.raises(OSError, match="busy"):
        module.save(name)
    assert contents() == before
