"""`make wheel` runs these where only the wheel is installed, and names its file in $WHEEL."""

import importlib.metadata
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuc
from project import ROOT

sys.path.append(str(ROOT / "test/python/emulator"))
from own_kernels import make_arguments

PACKAGE = Path(gpuc.__file__).parent
EXAMPLES = ROOT / "docs/examples"
# What the manylinux platforms promise.
SYSTEM_LIBRARY = re.compile(r"(lib(c|m|z|dl|rt|pthread|gcc_s|stdc\+\+)|ld-linux.*)\.so")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(autouse=True)
def broken_toolkit(tmp_path, monkeypatch):
    """A CUDA Toolkit that comes before any other, and fails if it is used."""
    folder = tmp_path / "toolkit"
    for name in ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc"):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text("#!/bin/sh\nexit 1\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_HOME", str(folder))
    monkeypatch.chdir(tmp_path)


def test_it_is_small_and_installed_outside_the_checkout():
    assert Path(os.environ["WHEEL"]).stat().st_size < 45_000_000
    assert PACKAGE.is_relative_to(sys.prefix) and not PACKAGE.is_relative_to(ROOT)
    assert gpuc.__version__ == importlib.metadata.version("gpuc")


def test_it_needs_only_the_libraries_of_any_linux():
    files = [*PACKAGE.rglob("*.so*"), *(PACKAGE / "bin").iterdir()]
    assert len(files) == 8
    for file in files:
        trace = run("/bin/bash", "/usr/bin/ldd", file)
        for name, path in re.findall(r"(\S+) => (\S+)", trace):
            assert SYSTEM_LIBRARY.match(name) or Path(path).is_relative_to(PACKAGE), (file, name)


def test_it_carries_the_licences_of_what_it_bundles():
    files = importlib.metadata.files("gpuc")
    texts = {file.stem: file.read_text() for file in files if file.parent.name == "licenses"}
    phrases = {
        "Apache-2.0": "TERMS AND CONDITIONS",
        "LLVM": "LLVM Exceptions",
        "Z3": "Microsoft",
        "nanobind": "Redistribution and use",
        "robin-map": "Permission is hereby granted",
        "zstd": "Redistribution and use",
    }
    assert texts.keys() == phrases.keys()
    assert all(phrase in texts[name] for name, phrase in phrases.items())


@pytest.mark.parametrize("program", ["gpuc", PACKAGE / "bin/gpuc"], ids=["command", "native"])
def test_the_tool_finds_nvidias_packages(program):
    source = (EXAMPLES / "vector_add.mlir").read_text().replace("arith.addf", "math.atan2")
    Path("angle.mlir").write_text(source)
    x, y = np.random.default_rng(0).standard_normal((2, 3000), np.float32)
    np.save("x.npy", x)
    np.save("y.npy", y)
    run(program, "compile", "angle.mlir")
    run(program, "run", "angle.cubin", "--emulate", "x.npy", "y.npy", "out=z.npy:3000")
    np.testing.assert_allclose(np.load("z.npy"), np.arctan2(x, y), rtol=1e-6)


def test_the_other_commands():
    assert "tile.mma" in run("gpuc-opt", input=(EXAMPLES / "gemm.mlir").read_text())
    assert "--lit-test" in run("gpuc-lsp-server", "--help")
    failed = subprocess.run(["gpuc", "compile", "absent.mlir"], capture_output=True, check=False)
    assert failed.returncode == 1 and b"absent.mlir: error" in failed.stderr


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.mlir")), ids=lambda path: path.stem)
def test_an_example_compiles_and_emulates(path):
    module = gpuc.compile(path, target="sm_90a")
    assert module.cubin.startswith(b"\x7fELF")
    for function in module.manifest["functions"]:
        emulated, interpreted = make_arguments(function, 128), make_arguments(function, 128)
        module[function["name"]].emulate(*emulated)
        module[function["name"]].interpret(*interpreted)
        for actual, expected in zip(emulated, interpreted, strict=True):
            actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
            # Some round to bf16 between two MMAs.
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual, expected, atol=2**-6 * scale)
