"""Calls that go to a CUDA driver. Each needs a process of its own, which opens only one."""

import os
import subprocess
import sys
from pathlib import Path

import handwritten
import numpy as np
import pytest


@pytest.mark.parametrize(
    "name", ["under_mock_driver.py", "under_mock_kernels.py", "under_mock_pitfalls.py"]
)
def test_python_under_the_mock_driver(name):
    tests = Path(__file__).with_name(name)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    environment = handwritten.mock_driver_environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def run_axpy(run_tool, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(50, dtype=np.float32))
    np.save(tmp_path / "y.npy", np.ones(50, np.float32))
    command = ["run", handwritten.save(tmp_path), "--entry=axpy", "2", "x.npy", "inout=y.npy"]
    return lambda environment: run_tool("gpuc", *command, cwd=tmp_path, env=environment)


def test_tool_under_the_mock_driver(run_axpy, tmp_path):
    result = run_axpy(handwritten.mock_driver_environment())
    assert (result.returncode, result.stderr) == (0, "")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 1 + 2 * np.arange(50))


def test_the_tool_compiles_for_the_device(run_tool, tmp_path):
    (tmp_path / "f.mlir").write_text("func.func @f() { return }")
    environment = handwritten.mock_driver_environment(GPUC_MOCK_CUDA_CAPABILITY="100")
    assert run_tool("gpuc", "run", tmp_path / "f.mlir", env=environment).returncode == 0
    result = run_tool("gpuc", "run", tmp_path / "f.mlir", "--target=sm_90a", env=environment)
    assert "does not run on this GPU" in result.stderr


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("GPUC_MOCK_CUDA_FAIL", "cuInit:100", "CUDA_ERROR_NO_DEVICE"),
        ("GPUC_MOCK_CUDA_FAIL", "cuMemAlloc:2", "CUDA_ERROR_OUT_OF_MEMORY"),
        ("GPUC_MOCK_CUDA_FAIL", "cuStreamSynchronize:700", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("GPUC_MOCK_CUDA_CAPABILITY", "86", "compiled for sm_90a, which does not run on this GPU"),
    ],
)
def test_a_failure_keeps_the_old_output(run_axpy, tmp_path, setting, value, message):
    before = sorted(tmp_path.iterdir())
    result = run_axpy(handwritten.mock_driver_environment(**{setting: value}))
    assert result.returncode == 1 and message in result.stderr
    assert (np.load(tmp_path / "y.npy") == 1).all()
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("library", "message"),
    [("./libcuda.so.1", "no NVIDIA CUDA driver was found"), ("libm.so.6", "it has no cuInit")],
)
def test_no_driver(run_axpy, library, message):
    result = run_axpy({**os.environ, "GPUC_LIBCUDA": library})
    assert result.returncode == 1 and message in result.stderr
