#!/usr/bin/env python3
"""Builds with AddressSanitizer and UBSan, and runs all tests. Arguments go to pytest alone.

It works on a copy of the sources, in build-sanitize/, since extension modules are built beside
their package.
"""

import filecmp
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from prepare import site_packages
from project import BUILD, CORES, LLVM_VERSION, ROOT, VENV, run

COPY = ROOT / "build-sanitize"
REPORTS = COPY / "build/reports"
CLANG = f"clang-{LLVM_VERSION}"
FLAGS = (
    "-fsanitize=address,undefined -fno-sanitize-recover=all -shared-libasan "
    "-fno-omit-frame-pointer -gline-tables-only"
)

# LD_PRELOAD would also reach ptxas and every other program that the tests start. Python itself
# leaks at its exit.
PYTHON = """\
#!/bin/sh
export ASAN_OPTIONS="{options}:detect_leaks=0"
exec {loader} --preload {runtime} --argv0 {name} {python} "$@"
"""


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def copy_sources() -> None:
    """Leaves unchanged files alone, so that they are not built again."""
    listing = _output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = {name for name in listing.split("\0") if (ROOT / name).is_file()}
    record = COPY / ".copied"
    for name in set(record.read_text().split("\0")) - names if record.exists() else ():
        (COPY / name).unlink(missing_ok=True)
    for name in names:
        source, copy = ROOT / name, COPY / name
        if not copy.exists() or not filecmp.cmp(source, copy, shallow=False):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
    record.write_text("\0".join(names))


def wrap_python(wrapper: Path, python: Path, name: Path, runtime: Path, options: str) -> None:
    """Writes a script that runs `python`, as `name`, with the sanitizers' runtime loaded first."""
    loader = re.findall(r"interpreter: (.*)]", _output("readelf", "-l", python))[0]
    paths = {"loader": loader, "runtime": runtime, "name": name, "python": python.resolve()}
    wrapper.parent.mkdir(parents=True, exist_ok=True)
    wrapper.write_text(
        PYTHON.format(options=options, **{k: shlex.quote(str(v)) for k, v in paths.items()})
    )
    wrapper.chmod(0o755)


def make_environment(runtime: Path, options: str) -> Path:
    """An environment with the packages of .venv, but the copy's gpuc. Returns its Python."""
    venv, packages = COPY / ".venv", site_packages(VENV)
    python, own_packages = venv / "bin/python", venv / packages.relative_to(VENV)
    own_packages.mkdir(parents=True, exist_ok=True)
    (own_packages / "gpuc.pth").write_text(f"{COPY / 'python'}\n{packages}\n")
    shutil.copy(VENV / "pyvenv.cfg", venv)
    wrap_python(python, VENV / "bin/python", python, runtime, options)
    if (torch := BUILD / "torch/bin/python").exists():
        wrap_python(COPY / torch.relative_to(ROOT), torch, torch, runtime, options)
    return python


def main() -> None:
    runtime = Path(_output(CLANG, f"-print-file-name=libclang_rt.asan-{os.uname().machine}.so"))
    if not runtime.exists():
        sys.exit("error: Clang has no sanitizer runtime; see docs/development.md")
    # A test that expects an error might overlook a report, so they all go to files. LLVM is not
    # instrumented, and would not undo the poisoning that its headers do in our code.
    options = f"log_path='{REPORTS}/report':exitcode=86:allow_user_poisoning=0"
    options += ":allocator_may_return_null=1"
    os.environ |= {
        "ASAN_OPTIONS": options,
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "ASAN_SYMBOLIZER_PATH": shutil.which(f"llvm-symbolizer-{LLVM_VERSION}") or "",
        # Also for the programs that tests link, with any compiler.
        "LDFLAGS": f"-Wl,--push-state,--no-as-needed,{runtime},--pop-state,-rpath,{runtime.parent}",
        "PATH": f"{VENV / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }

    copy_sources()
    python = make_environment(runtime, options)
    if not (COPY / "build/build.ninja").exists():
        run(
            *("cmake", "-S", COPY, "-B", COPY / "build", "-G", "Ninja", "--log-level=WARNING"),
            f"-DCMAKE_C_COMPILER={CLANG}",
            f"-DCMAKE_CXX_COMPILER=clang++-{LLVM_VERSION}",
            f"-DCMAKE_CXX_FLAGS={FLAGS}",
            "-DCMAKE_BUILD_TYPE=Sanitize",
            "-DCMAKE_CXX_FLAGS_SANITIZE=-O1",
            f"-DPython_EXECUTABLE={VENV / 'bin/python'}",
        )
    run("cmake", "--build", COPY / "build", "--parallel", CORES)

    shutil.rmtree(REPORTS, ignore_errors=True)
    REPORTS.mkdir()
    tests = ["-m", "pytest", *sys.argv[1:]] if sys.argv[1:] else ["tools/dev/run_tests.py"]
    status = subprocess.call([str(python), *tests], cwd=COPY)
    reports = sorted(REPORTS.iterdir())
    for report in reports:
        print(f"== {report.relative_to(ROOT)}\n{report.read_text(errors='replace')}")
    print(f"== {len(reports)} sanitizer reports")
    sys.exit(1 if status or reports else 0)


if __name__ == "__main__":
    main()
