#!/usr/bin/env python3
"""Packs what is built into a wheel in dist/, which must first pass tests in a clean environment."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu_kit import python_version
from prepare import CMAKE_COMPILER, make_venv, pins
from project import BUILD, LLVM_VERSION, ROOT, run

# The newest symbol versions that the platform manylinux_2_35 has.
MANYLINUX = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)}
TESTS = ("test/wheel", "test/python/language/test_tutorial.py")


def choose_platform(symbols: str) -> str:
    """A wheel that needs a newer C or C++ library is only for hosts like this one."""
    is_portable = all(
        tuple(map(int, version.split("."))) <= MANYLINUX[library]
        for library, version in re.findall(rf"\b({'|'.join(MANYLINUX)})_([\d.]+)", symbols)
    )
    return f"{'manylinux_2_35' if is_portable else 'linux'}_{platform.machine()}"


def build(python: str, version: str, work: Path) -> Path:
    """Compiles only the extension modules; see tools/cmake/Wheel.cmake."""
    venv, output = work / "venv", work / "output"
    make_venv(python, venv, ["wheel"])
    shutil.rmtree(output, ignore_errors=True)
    libraries = list((BUILD / "lib").glob("libgpuc-*.so"))
    symbols = subprocess.check_output([f"llvm-objdump-{LLVM_VERSION}", "-p", *libraries], text=True)
    abi = "cp" + version.replace(".", "")
    settings = {
        "build-dir": work / "extension",
        "cmake.source-dir": "python",
        "cmake.args": ";".join([*CMAKE_COMPILER, f"-DGPUC_LIBRARY_DIR={BUILD / 'lib'}"]),
        "wheel.tags": f"{abi}-{abi}-{choose_platform(symbols)}",
    }
    run(
        *(venv / "bin/python", "-m", "pip", "wheel", "--quiet", "--disable-pip-version-check"),
        *("--no-deps", "--no-build-isolation", "--wheel-dir", output, ROOT),
        *(f"--config-settings={name}={value}" for name, value in settings.items()),
    )
    return next(output.glob("*.whl"))


def test(python: str, wheel: Path) -> None:
    """Installs the wheel outside the checkout, and tests it with only its own commands on PATH."""
    with tempfile.TemporaryDirectory() as folder:
        programs = Path(folder, "venv/bin")
        run(python, "-m", "venv", programs.parent)
        pytest = next(pin for pin in pins("dev") if pin.startswith("pytest=="))
        run(programs / "pip", "install", "--quiet", "--disable-pip-version-check", wheel, pytest)
        command = [f"{programs}/pytest", "--quiet", "-p", "no:cacheprovider", f"--rootdir={ROOT}"]
        command += [str(ROOT / path) for path in TESTS]
        environment = {"PATH": str(programs), "HOME": folder, "WHEEL": str(wheel)}
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
        if subprocess.call(command, cwd=folder, env=environment):
            sys.exit(f"error: {os.path.relpath(wheel)} failed its tests")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the Python that it is for")
    parser.add_argument("--no-test", action="store_true", help="only pack it")
    args = parser.parse_args()
    if not (version := python_version(args.python)):
        parser.error(f"{args.python} does not run")

    wheel = build(args.python, version, BUILD / f"wheel-work/{version}")
    if not args.no_test:
        print(f"Testing {wheel.name} in a clean environment")
        test(args.python, wheel)
    (ROOT / "dist").mkdir(exist_ok=True)
    size = wheel.stat().st_size
    shutil.move(wheel, ROOT / "dist" / wheel.name)
    print(f"dist/{wheel.name}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
