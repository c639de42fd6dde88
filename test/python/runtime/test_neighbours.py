"""What importing gpuc loads, and gpuc in one process with Triton or PyTorch."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from project import BUILD, ROOT

TRITON = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def double(x):
    tl.store(x + tl.arange(0, 32), 2 * tl.load(x + tl.arange(0, 32)))

def use_triton():
    source = triton.compiler.ASTSource(double, {"x": "*fp32"})
    assert "st.global" in triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ptx"]
"""
GPUC = f"""
import gpuc, gpuc._compiler, numpy, pathlib

def use_gpuc():
    module = gpuc.compile(pathlib.Path({str(ROOT / "docs/examples/vector_add.mlir")!r}))
    x, out = numpy.ones(9, "f4"), numpy.zeros(9, "f4")
    module["vector_add"].emulate(x, x, out)
    assert (out == 2).all()
"""


def test_an_import_loads_nothing_heavy():
    script = "import sys, gpuc; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "torch", "gpuc._compiler", "gpuc.language"}.intersection(loaded)


@pytest.mark.parametrize("first", ["gpuc", "triton"])
def test_each_has_its_own_llvm(first, tmp_path):
    parts = [GPUC + "use_gpuc()\n", TRITON + "use_triton()\n"][:: 1 if first == "gpuc" else -1]
    (tmp_path / "both.py").write_text("".join(parts) + "use_gpuc()\nuse_triton()\n")
    environment = {**os.environ, "TRITON_CACHE_DIR": str(tmp_path), "TRITON_ALWAYS_COMPILE": "1"}
    subprocess.run([sys.executable, tmp_path / "both.py"], env=environment, check=True)


def test_pytorch():
    python = Path(
        sys.executable if importlib.util.find_spec("torch") else BUILD / "torch/bin/python"
    )
    if not python.exists():
        pytest.skip("PyTorch is optional; `make torch` installs a CPU build for this test")
    tests = Path(__file__).with_name("under_torch.py")
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
