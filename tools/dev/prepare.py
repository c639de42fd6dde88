#!/usr/bin/env python3
"""Creates .venv, installs what it lacks, then configures and builds build/. Quick to run again."""

import argparse
import importlib.metadata
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path

from project import BUILD, CORES, LLVM_VERSION, ROOT, VENV, run

CMAKE_COMPILER = [
    f"-DCMAKE_CXX_COMPILER=clang++-{LLVM_VERSION}",
    f"-DCMAKE_CXX_COMPILER_LAUNCHER={ROOT / 'tools/dev/cached-compile.sh'}",
]
CUDA_PROGRAMS = ("ptxas", "nvlink", "nvcc", "cuobjdump", "nvdisasm")


def site_packages(venv: Path) -> Path:
    return next(venv.glob("lib/python3*/site-packages"))


def pins(group: str) -> list[str]:
    return list(tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"][group])


def make_venv(python: str | Path, venv: Path, groups: Iterable[str], *pip_options: str) -> None:
    """Gives `venv` the pinned versions of these dependency groups of pyproject.toml."""
    # pip comes last, so a creation that was interrupted is repeated.
    if not (venv / "bin/python").exists() or not (venv / "bin/pip").exists():
        run(python, "-m", "venv", "--clear", venv)
    installed = {
        f"{package.name}=={package.version}".lower().replace("_", "-")
        for package in importlib.metadata.distributions(path=[str(site_packages(venv))])
    }
    wanted = [pin for group in groups for pin in pins(group)]
    if missing := [pin for pin in wanted if pin.replace("_", "-") not in installed]:
        print("Installing", *missing)
        pip = [venv / "bin/python", "-m", "pip", "--disable-pip-version-check"]
        run(*pip, "install", "--quiet", *pip_options, *missing)


def has_cuda_toolkit() -> bool:
    """True if a toolkit of version 13 or later is on PATH, apart from .venv's own."""
    ptxas = shutil.which("ptxas")
    if not ptxas or Path(ptxas).is_relative_to(VENV):
        return False
    release = re.search(r"release (\d+)", subprocess.check_output([ptxas, "--version"], text=True))
    return release is not None and int(release[1]) >= 13


def expose_cuda_programs() -> None:
    """NVIDIA's wheels put nothing in bin. A link would not do: nvcc looks beside its own name."""
    for name in CUDA_PROGRAMS:
        program, wrapper = site_packages(VENV) / "nvidia/cu13/bin" / name, VENV / "bin" / name
        if program.exists() and not wrapper.exists():
            wrapper.write_text(f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n')
            wrapper.chmod(0o755)


def build() -> None:
    if not (BUILD / "build.ninja").exists():
        run(
            *("cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", "--log-level=WARNING"),
            *CMAKE_COMPILER,
            f"-DCMAKE_C_COMPILER=clang-{LLVM_VERSION}",
            f"-DPython_EXECUTABLE={VENV / 'bin/python'}",
        )
    run("cmake", "--build", BUILD, "--parallel", CORES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true", help="also install test and lint tools")
    args = parser.parse_args()
    groups = ["build"] + ["dev"] * args.dev + ["cuda"] * (not has_cuda_toolkit())
    make_venv(sys.executable, VENV, groups)
    if args.dev:
        make_venv(sys.executable, VENV, ["headers"], "--no-deps")
    (site_packages(VENV) / "gpuc.pth").write_text(f"{ROOT / 'python'}\n")
    expose_cuda_programs()
    build()


if __name__ == "__main__":
    main()
