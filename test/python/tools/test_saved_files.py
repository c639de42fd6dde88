"""Inputs as editors, shells and other tools save them. test_run_tool.py has the forms of .npy."""

import codecs
import io
import json
import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import gpuc
from gpuc import _tuning_file

SOURCE = """// Größe: y = 2 x.
func.func @twice(%x: memref<?xf32>, %y: memref<?xf32>) {
  scf.forall (%i) in (1) {
    %tile = tile.load %x[%i] : memref<?xf32> -> tensor<8xf32>
    %sum = arith.addf %tile, %tile : tensor<8xf32>
    tile.store %sum, %y[%i] : tensor<8xf32> -> memref<?xf32>
  }
  return
}
"""
X = np.arange(5, dtype=np.float32)
ENCODINGS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}
PATHS = ["my kernels/déjà vu", os.fsdecode(b"caf\xe9/caf\xe9"), '100%/a"b\\c\nd;$e']


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


@pytest.fixture(scope="module")
def succeed(run_tool):
    def succeed(*command, **options):
        result = run_tool(*command, text=False, **options)
        assert (result.returncode, result.stderr) == (0, b"")
        return result.stdout

    return succeed


@pytest.fixture(scope="module")
def doubles(succeed):
    def doubles(*command, **options):
        printed = succeed("gpuc", "run", *command, "x.npy", "out=-:5", **options)
        return (np.load(io.BytesIO(printed)) == 2 * X).all()

    return doubles


def function_doubles(function):
    results = np.zeros((2, 5), np.float32)
    function.emulate(X, results[0])
    function.interpret(X, results[1])
    return (results == 2 * X).all()


@pytest.mark.parametrize("form", [*ENCODINGS, "Latin-1", "bytecode"])
def test_forms_of_a_source(succeed, doubles, form):
    if form == "bytecode":
        data = succeed("gpuc-opt", "--emit-bytecode", input=SOURCE.encode())
    else:
        data = SOURCE.encode("latin-1") if form == "Latin-1" else ENCODINGS[form](SOURCE)
    Path("f.mlir").write_bytes(data)
    assert doubles("f.mlir", "--emulate") and doubles("-", "--interpret", input=data)
    assert succeed("gpuc-opt", input=data) == succeed("gpuc-opt", input=SOURCE.encode())
    assert function_doubles(gpuc.compile(Path("f.mlir"))["twice"])
    assert "arith.addf" in str(gpuc.parse(Path("f.mlir")))


@pytest.mark.parametrize("form", ENCODINGS)
def test_an_error_keeps_its_place(form):
    Path("f.mlir").write_bytes(ENCODINGS[form](SOURCE.replace("%tile, %tile", "%tile, %oops")))
    with pytest.raises(gpuc.CompileError, match=r"^f\.mlir:5:30: error: "):
        gpuc.parse(Path("f.mlir"))


def test_an_error_in_bytecode_points_at_its_source(succeed):
    Path("f.mlir").write_text(SOURCE.replace("<8x", "<200000x"))
    succeed("gpuc-opt", "f.mlir", "--emit-bytecode", "-o", "f.mlirbc")
    with pytest.raises(gpuc.CompileError, match=r"^f\.mlir:4:13: error: .*\n +%tile = tile\.load"):
        gpuc.compile(Path("f.mlirbc"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param(SOURCE.encode("utf-16-le"), "UTF-16 with a byte order mark", id="no mark"),
        pytest.param(SOURCE.encode("utf-32"), "it holds a zero byte", id="UTF-32"),
        pytest.param(b"\x7fELF\2\1\1\0", "neither MLIR bytecode nor text", id="a cubin"),
        pytest.param(b"ML\xefR\x0dMLIR", "the bytecode is damaged", id="truncated bytecode"),
        pytest.param(b"ML\xefR\x7fMLIR99\0", "version 63 is newer", id="later bytecode"),
        pytest.param(b"!t = " + b"tuple<" * 100_000, "nested too deeply", id="nesting"),
        pytest.param(b"func.return %x#2000000000 : i1", "so many results", id="a result number"),
    ],
)
@pytest.mark.parametrize("command", ["gpuc explain -", "gpuc run - --interpret", "gpuc-opt"])
def test_a_source_is_refused_with_the_cause(run_tool, command, data, message):
    result = run_tool(*command.split(), input=data, text=False)
    assert result.returncode == 1
    assert result.stderr.startswith(b"<stdin>:") and message.encode() in result.stderr


@pytest.mark.parametrize("form", ENCODINGS)
def test_forms_of_a_manifest_and_of_ptx(doubles, succeed, form):
    module = gpuc.compile(SOURCE)
    module.save("f.cubin")
    Path("f.json").write_bytes(ENCODINGS[form](Path("f.json").read_text("utf-8")))
    assert doubles("f.cubin", "--emulate") and function_doubles(gpuc.load("f.cubin")["twice"])
    ptx = ".version 8.0\n.target sm_90a\n.address_size 64\n.visible .entry f() {\nret;\n}\n"
    Path("f.ptx").write_bytes(ENCODINGS[form](ptx))
    succeed("gpuc", "run", "f.ptx", "--block=1")


def test_an_array_from_standard_input(succeed):
    Path("f.mlir").write_text(SOURCE)
    command = ["gpuc", "run", "f.mlir", "--interpret", "-", "out=y.npy:5"]
    succeed(*command, input=Path("x.npy").read_bytes())
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X)


@pytest.mark.parametrize("stem", PATHS, ids=["spaces and accents", "not UTF-8", "punctuation"])
def test_paths(succeed, doubles, monkeypatch, stem):
    folder = Path(stem).parent.absolute()
    folder.mkdir()
    for name in ("TMPDIR", "GPUC_CACHE_DIR"):
        monkeypatch.setenv(name, str(folder))
    Path(f"{stem}.mlir").write_text(SOURCE)
    np.save(f"{stem}.npy", X)
    succeed("gpuc", "compile", f"{stem}.mlir", "-o", f"{stem}.cubin")
    assert doubles(f"{stem}.cubin", "--emulate") and doubles(f"{stem}.cubin", "--interpret")
    succeed("gpuc", "run", f"{stem}.cubin", "--emulate", "x.npy", f"inout={stem}.npy")
    np.testing.assert_array_equal(np.load(f"{stem}.npy"), 2 * X)
    assert b"line 5: " in succeed("gpuc", "explain", f"{stem}.mlir", "--layout=5")

    gpuc.compile(Path(f"{stem}.mlir")).save(f"{stem}.cubin")
    module = gpuc.load(f"{stem}.cubin")
    assert function_doubles(module["twice"]) and "line 5: " in module.explain(line=5)


def test_the_emulator_names_a_path_with_accents():
    Path("déjà.mlir").write_text(SOURCE.replace("in (1)", "in (2)"))
    with pytest.raises(gpuc.emulator.RaceError, match=r"déjà\.mlir:6"):
        gpuc.compile(Path("déjà.mlir"))["twice"].emulate(X, X.copy())


KERNEL = """import gpuc
import gpuc.language as gl

@gpuc.kernel
def 二倍(größe, résultat):
    assert größe.shape[0] > 1, "trop «petit»"
    for i in gl.grid(1):
        é = größe[i : i + 8]
        résultat[i : i + 8] = é + é
"""


@pytest.mark.parametrize("stem", ["noyau à", os.fsdecode(b"caf\xe9")], ids=["accents", "not UTF-8"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030"])
def test_a_kernels_python_file(stem, encoding):
    text = KERNEL.replace("\n", "\r\n")
    cookie = "# Windows" if encoding == "utf-8-sig" else f"# coding: {encoding}"
    path = Path(f"{stem}.py").absolute()
    path.write_bytes(f"{cookie}\r\n{text}".encode(encoding))
    kernel = runpy.run_path(str(path))["二倍"]
    assert function_doubles(kernel)
    with pytest.raises(gpuc.LaunchError, match=r"\.py:7:5: error: trop «petit»"):
        kernel.emulate(größe=X[:1], résultat=X[:1].copy())
    module = kernel.specialize(X, X.copy())
    assert list(module) == ["二倍"] and module.ptx.isascii()
    assert "line 10: " in module.explain("二倍", line=10)


@pytest.mark.parametrize("form", ENCODINGS)
def test_forms_of_a_tuning_file(form):
    entry = {"kernel": "größe", "target": "sm_90a", "arguments": {}, "given": {}, "sizes": {}}
    document = {"format": 1, "entries": [entry | {"constants": {"rows": 64}}]}
    text = json.dumps(document, indent=1, ensure_ascii=False)
    Path("tuned.json").write_bytes(ENCODINGS[form](text))
    (found,) = _tuning_file.read(Path("tuned.json"))
    assert (found.problem.kernel, found.constants) == ("größe", {"rows": 64})
