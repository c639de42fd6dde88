#!/usr/bin/env python3
"""Assembles build/gpu-kit: the GPU tests and benchmarks, for a host with no compiler or network."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from prepare import CMAKE_COMPILER, make_venv
from project import BUILD, LLVM_VERSION, ROOT, run

DEFAULT_PYTHON = "3.12"
# With the checkout, that stays under 64 MiB.
SIZE_LIMIT = 50_000_000
# What every host with PyTorch has.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")

RUN = """\
#!/bin/sh
# Runs the GPU tests and the benchmarks, prints a table and writes bench.json. Try --help.
# Needs Python {version} with NumPy and PyTorch; PYTHON names it if it is not python3.
set -eu
kit=$(cd "$(dirname "$0")" && pwd)
python=${{PYTHON:-python3}}
found=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
if [ "$found" != {version} ]; then
  echo "error: this kit is for Python {version}, but $python is $found; set PYTHON" >&2
  exit 1
fi
export PYTHONPATH="$kit${{PYTHONPATH:+:$PYTHONPATH}}" PYTHONDONTWRITEBYTECODE=1
kernels=$(mktemp -d)
trap 'rm -rf "$kernels"' EXIT
"$python" -m zipfile --extract "$kit/kernels.zip" "$kernels"
"$python" -P -m bench --kernels "$kernels" "$@"
"""


def python_version(python: str | Path) -> str | None:
    """None if it does not run, as with a pyenv shim for a version that is not selected."""
    query = [str(python), "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
    try:
        return subprocess.check_output(query, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _candidates(version: str) -> Iterator[str | Path]:
    yield sys.executable
    yield f"python{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from sorted(pyenv.glob(f"versions/*/bin/python{version}"))


def find_python(version: str) -> str | Path:
    for python in _candidates(version):
        if python_version(python) == version:
            return python
    sys.exit(
        f"error: the kit's extension module is built for Python {version}, which is neither on "
        "PATH nor in pyenv. Install it, or name the Python that matches the GPU host's: "
        "make gpu-kit ARGS='--python /path/to/python'"
    )


def copy_runtime(package: Path) -> None:
    """Copies the package without its compiler, which would need Z3."""
    library = BUILD / "lib/libgpuc-runtime.so"
    ignore = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "python/gpuc", package, ignore=ignore)
    run(f"llvm-strip-{LLVM_VERSION}", library, "-o", package / library.name)
    needed = subprocess.check_output(["ldd", library], text=True)
    if others := [n for n in re.findall(r"(\S+) =>", needed) if not SYSTEM_LIBRARIES.match(n)]:
        sys.exit(f"error: {library.name} needs {', '.join(others)}, which a GPU host may lack")


def build_extension(python: Path, package: Path, folder: Path) -> None:
    run(
        *("cmake", "-S", ROOT / "python", "-B", folder, "-G", "Ninja", "--log-level=WARNING"),
        *CMAKE_COMPILER,
        f"-DPython_EXECUTABLE={python}",
        f"-DGPUC_LIBRARY_DIR={package}",
        f"-DGPUC_PYTHON_OUTPUT_DIR={package}",
        "-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON",
    )
    run("cmake", "--build", folder)


def check_size(kit: Path, limit: int = SIZE_LIMIT) -> int:
    size = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())
    if size >= limit:
        sys.exit(f"error: the kit takes {size / 1e6:.1f} MB; the limit is {limit / 1e6:g} MB")
    return size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help=f"as on the GPU host (default: find {DEFAULT_PYTHON})")
    args = parser.parse_args()
    python = args.python or find_python(DEFAULT_PYTHON)
    if not (version := python_version(python)):
        parser.error(f"{python} does not run")

    # The kit gets its name only once it has passed, and an old one cannot be mistaken for it.
    kit, work = BUILD / "gpu-kit", BUILD / f"gpu-kit-work/{version}"
    staging, venv = work / "kit", work / "venv"
    for folder in (kit, staging):
        shutil.rmtree(folder, ignore_errors=True)

    make_venv(python, venv, ["build"])
    copy_runtime(staging / "gpuc")
    build_extension(venv / "bin/python", staging / "gpuc", work / "extension")
    ignore = shutil.ignore_patterns("__pycache__", "emulator_speed.py", "modelled.py")
    shutil.copytree(ROOT / "tools/bench", staging / "bench", ignore=ignore)
    (staging / "run").write_text(RUN.format(version=version))
    (staging / "run").chmod(0o755)

    print("Compiling the kernels")
    with tempfile.TemporaryDirectory() as kernels:
        run("python", "-m", "tools.bench", "--compile-to", kernels)
        shutil.make_archive(str(staging / "kernels"), "zip", kernels)
    print(f"Running the kit in the emulator, with Python {version}")
    gate = [staging / "run", "--emulate", "--json", staging / "emulated.json"]
    run("env", f"PYTHON={venv / 'bin/python'}", *gate)

    size = check_size(staging)
    staging.rename(kit)
    print(
        f"{kit.relative_to(ROOT)}: {size / 1e6:.1f} MB. Copy it to a GPU host, and start its `run`."
    )


if __name__ == "__main__":
    main()
