"""Fixtures for all Python tests, and the `gpu` marker."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from device import why_no_gpu
from project import BUILD, ROOT


def pytest_configure():
    # Tests compile afresh, and leave the user's cache alone.
    os.environ["GPUC_CACHE_DIR"] = ""
    # cuobjdump and nvdisasm are beside the interpreter, whose environment need not be active.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(scope="session")
def repo_root():
    return ROOT


@pytest.fixture(scope="session")
def examples():
    """The folder of example kernels."""
    return ROOT / "docs/examples"


@pytest.fixture(scope="session")
def tool():
    """`tool("gpuc")` is the path of a program in build/bin."""

    def find(name):
        path = BUILD / "bin" / name
        if not path.exists():
            pytest.fail(f"{path} is not built; run `make build`", pytrace=False)
        return path

    return find


@pytest.fixture(scope="session")
def run_tool(tool):
    """`run_tool("gpuc", "compile", path, cwd=...)` returns the finished process, with its text."""

    def run(name, *arguments, **options):
        options = {"capture_output": True, "text": True, "timeout": 300, **options}
        return subprocess.run([tool(name), *map(str, arguments)], check=False, **options)

    return run


@pytest.fixture
def unfinished_region():
    """Source whose error, at 6:9, lies in a region that defines what earlier ops use."""
    names = [f"%later{number}" for number in range(20)]
    return f"""func.func @f(%n: index) {{
      {" ".join(f"arith.addi {name}, {name} : index" for name in names)}
      tile.launch grid(%n) {{
        {" ".join(f"{name} = arith.constant 0 : index" for name in names)}
      ^next:
        tile.
      }}
    }}"""
