"""Parsing, printing, passes, levels and explanations from Python."""

import json
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from small_kernels import gemm, scale

import gpuc


@pytest.fixture(scope="module")
def source(examples):
    return examples / "vector_add.mlir"


def test_parse_and_print(source):
    ir = gpuc.parse(source)
    assert "scf.forall" in str(ir) and "loc(" not in str(ir)
    assert f'loc("{source}"' in ir.print(locations=True)
    assert str(gpuc.parse(ir.print(generic=True))) == str(ir)
    assert gpuc.compile(ir).ptx == gpuc.compile(source).ptx


def test_passes_give_what_the_tool_does(source, run_tool):
    ir = gpuc.parse(source)
    outlined = ir.run("tile-outline-launches,cse")
    assert "tile.launch" in str(outlined) and "tile.launch" not in str(ir)
    assert str(ir.run("builtin.module(func.func(tile-outline-launches,cse))")) == str(outlined)
    x = np.arange(50, dtype=np.float32)
    out = np.zeros_like(x)
    (name,) = module = gpuc.compile(outlined)
    module[name].emulate(x, x, out)
    assert (out == 2 * x).all()
    assert ir.lower("ptx", "sm_90a") == run_tool("gpuc", "compile", source, "--emit=ptx").stdout


@pytest.mark.parametrize(
    ("level", "has", "lacks"),
    [
        ("tile", "scf.forall", "tile.launch"),
        ("layouts", "#tile.layout", "pipe.role"),
        ("pipe", "pipe.role", "llvm.func"),
        ("nvvm", "llvm.func", "pipe.role"),
        ("llvm", "define ptx_kernel", "llvm.func"),
        ("ptx", ".target sm_100a", "define "),
    ],
)
def test_levels(source, level, has, lacks):
    text = gpuc.parse(source).lower(level, "sm_100a")
    assert has in text and lacks not in text


def test_errors_have_their_place(tmp_path):
    (path := tmp_path / "bad.mlir").write_text("func.func @f() {\n  %x = tile.iota : i32\n}")
    with pytest.raises(gpuc.CompileError) as caught:
        gpuc.parse(path)
    assert (caught.value.filename, caught.value.line) == (str(path), 2) and caught.value.column

    path.write_text("func.func @f() {\n\n\n  call @f() : () -> ()\n  return\n}")
    with pytest.raises(gpuc.CompileError, match=re.escape("  call @f() : () -> ()")) as caught:
        gpuc.parse(path).run("cse").lower("pipe")
    assert (caught.value.filename, caught.value.line) == (str(path), 4)
    assert gpuc.Error("no place").line is None


def test_an_error_from_ptxas_names_the_python_file():
    @gpuc.kernel
    def broken(x):
        for _ in gpuc.language.grid(1):
            x[:32] = gpuc.language.inline_ptx("nop.b32 $0, $1;", "=r,r", x[:32], dtype=x.dtype)

    with pytest.raises(gpuc.CompileError, match="ptxas rejects") as caught:
        broken.specialize(np.zeros(32, np.int32))
    assert caught.value.filename == __file__


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("no-such-pass", "no-such-pass"),
        ("cse(", "parenthes"),
        ("canonicalize{help}", "help"),
        ("gpuc-layouts{target=sm_20}", "sm_20"),
        ("gpuc-pipeline{wait-limit-ms=x}", "gpuc-pipeline"),
    ],
)
def test_a_bad_pipeline(source, pipeline, message):
    with pytest.raises(gpuc.CompileError, match=message):
        gpuc.parse(source).run(pipeline)


def test_no_pass_ends_the_process_at_any_level(source, run_tool):
    listing = run_tool("gpuc-opt", "--help").stdout.split("Passes:")[1]
    passes = re.findall(r"^ {6}--([\w-]+)", listing, re.MULTILINE)
    assert len(passes) > 30
    ir = gpuc.parse(source)
    for level in ("tile", "layouts", "pipe", "nvvm"):
        lowered = gpuc.parse(ir.lower(level))
        for name in passes:
            try:
                lowered.run(name)
            except gpuc.CompileError as error:
                assert "crashed" not in str(error), f"{name} at the level {level}"  # noqa: PT017


def test_a_crash_is_an_exception(source, tmp_path):
    """This ptxas sends the signal of a failed assertion to the thread that waits for it."""
    (ptxas := tmp_path / "ptxas").write_text("#!/bin/sh\nkill -ABRT $PPID\n")
    ptxas.chmod(0o755)
    script = f"""
import os, pathlib, gpuc, gpuc._ir
gpuc._compile.interruptibly = lambda work: work()
os.environ["GPUC_PTXAS"] = {str(ptxas)!r}
try:
    gpuc.compile(pathlib.Path({str(source)!r}))
except gpuc.CompileError as error:
    print(error)
del os.environ["GPUC_PTXAS"]
print(len(gpuc.compile(pathlib.Path({str(source)!r}))))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "internal error: the compiler crashed\n1\n"


def test_explain_quotes_the_python_source():
    arrays = [np.empty((256, 256), ml_dtypes.bfloat16)] * 3
    module = gemm.specialize(*arrays, rows=128, columns=128, target="sm_90a")
    line = gemm.__wrapped__.__code__.co_firstlineno + 5
    assert f"line {line}" in module.explain() and "gl.mma(" in module.explain()
    assert json.loads(module.explain("gemm_kernel", format="json"))
    assert "<svg" in module.explain(format="svg")
    assert "lane" in module.explain(line=line)
    with pytest.raises(gpuc.CompileError, match="nothing"):
        module.explain("nothing")


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_a_dependent_launch_waits_before_it_touches_memory(target):
    x, out = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
    a, c = np.ones((64, 64), ml_dtypes.bfloat16), np.zeros((64, 64), np.float32)
    for kernel, arguments, options in [
        (gpuc.kernel(scale), (x, out), {"target": target}),
        (gemm, (a, a, c), {"rows": 128, "columns": 64, "target": target}),
    ]:
        module = kernel.specialize(*arguments, pdl=True, **options)
        kernel.emulate(*arguments, pdl=True, **options)
        assert ".nc" not in module.ptx
        for entry in module.ptx.split(".entry")[1:]:
            prologue, _ = entry.split("griddepcontrol.wait;")
            assert not re.search(r"\.global\.|cp\.async|launch_dependents", prologue)
        variants = module[kernel.__name__].launches[0]["variants"]
        assert all(variant["awaits_prior_grid"] for variant in variants)
    assert (out == 2 * x).all() and (c == 64).all()
    assert "griddepcontrol" not in gpuc.kernel(scale).specialize(x, out).ptx
