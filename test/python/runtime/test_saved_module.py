"""`Module`, `save` and `load`."""

import json
import pickle
import subprocess
import sys

import handwritten
import numpy as np
import pytest

import gpuc
from project import BUILD, LLVM_VERSION


@pytest.fixture
def path(tmp_path):
    return handwritten.save(tmp_path)


def test_contents(path):
    module = gpuc.load(str(path))
    assert module.cubin == path.read_bytes()
    assert module.ptx == handwritten.KERNELS.read_text()
    assert module.manifest["format"] == 1
    assert "axpy" in module and len(module) == len(module.manifest["functions"])
    assert len(module["axpy"].launches) == 1
    assert repr(module["axpy"]) == "<gpuc.Function axpy(a, x, y)>"
    for kind in (KeyError, gpuc.Error):
        with pytest.raises(kind, match=r"^there is no function 'gemm'; the module has axpy, "):
            module["gemm"]


def test_a_function_outlives_its_pickled_module(path):
    function = pickle.loads(pickle.dumps(gpuc.load(path)))["bits_i64"]
    out = np.zeros((), np.int64)
    function.emulate(5, out)
    assert out == 5


def test_save_round_trips(path, tmp_path):
    gpuc.load(path).save(tmp_path / "a.b.cubin")
    assert (tmp_path / "a.b.cubin").read_bytes() == path.read_bytes()
    assert (tmp_path / "a.b.json").read_bytes() == path.with_suffix(".json").read_bytes()


def test_a_failed_save_changes_nothing(path, tmp_path):
    (tmp_path / "old.cubin").write_text("old")
    (tmp_path / "old.json").mkdir()
    before = sorted(tmp_path.iterdir())
    with pytest.raises(OSError, match=r"old\.json"):
        gpuc.load(path).save(tmp_path / "old.cubin")
    with pytest.raises(gpuc.Error, match="name the cubin"):
        gpuc.load(path).save(tmp_path / "new.json")
    assert (tmp_path / "old.cubin").read_text() == "old"
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("suffix", "spoil", "message"),
    [
        (".cubin", lambda data: data[:-1], "does not match"),
        (".json", lambda data: data[:-1], "damaged or truncated"),
        (".json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "newer gpuc"),
        (".json", lambda data: b"[]", "not a gpuc manifest"),
    ],
)
def test_damage(path, suffix, spoil, message):
    file = path.with_suffix(suffix)
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(gpuc.Error, match=rf"kernels\.json: .*{message}"):
        gpuc.load(path)


def test_missing_manifest(path):
    path.with_suffix(".json").unlink()
    with pytest.raises(gpuc.Error, match=r"kernels\.json is missing"):
        gpuc.load(path)


def test_stripped_manifest(path):
    manifest = gpuc.load(path).manifest
    del manifest["ptx"]
    path.with_suffix(".json").write_text(json.dumps(manifest))
    with pytest.raises(gpuc.LaunchError, match="carries no PTX"):
        gpuc.load(path)["count_sms"].emulate(np.zeros((), np.int64))


def test_loading_needs_no_compiler(path):
    script = "import gpuc, sys; gpuc.load(sys.argv[1]); print(open('/proc/self/maps').read())"
    mapped = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert "libgpuc-runtime" in mapped
    assert not any(name in mapped for name in ("gpuc-compiler", "libLLVM", "libz3", "libcuda"))


@pytest.mark.parametrize("library", ["runtime", "compiler"])
def test_libraries_export_only_the_c_api(library):
    command = [f"llvm-nm-{LLVM_VERSION}", "-DUj", BUILD / f"lib/libgpuc-{library}.so"]
    symbols = subprocess.check_output(command, text=True).split()
    assert symbols and all(symbol.startswith("gpuc") for symbol in symbols)
