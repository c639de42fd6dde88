"""`gpuc compile --emit header`, compiled as C and as C++ and run under the mock driver."""

import os
import re
import shlex
from pathlib import Path

import pytest
from c_programs import PRELUDE, mock_driver, run, run_under_mock

from project import BUILD, LLVM_VERSION, ROOT

COMPILERS = {
    "gcc-c99": ["gcc", "-std=c99"],
    "clang-c99": [f"clang-{LLVM_VERSION}", "-std=c99"],
    "gcc-c++11": ["g++", "-x", "c++", "-std=c++11"],
    "clang-c++20": [f"clang++-{LLVM_VERSION}", "-x", "c++", "-std=c++20"],
}
WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Wcast-qual", "-Werror"]

SOURCE = """
!view = memref<?x4xf32, strided<[?, 1]>>

// y = alpha x, by way of scratch memory, in two launches that cannot be fused.
func.func @scale(%x: !view, %alpha: f32, %y: memref<?x4xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %y, %c0 : memref<?x4xf32>
  %t = memref.alloc(%n) : memref<?x4xf32>
  scf.forall (%i) = (0) to (%n) step (3) {
    %v = tile.load %x[%i, %c0] : !view -> tensor<3x4xf32>
    tile.store %v, %t[%i, %c0] : tensor<3x4xf32> -> memref<?x4xf32>
  }
  scf.forall (%i) = (0) to (%n) step (8) {
    %v = tile.load %t[%i, %c0] : memref<?x4xf32> -> tensor<8x4xf32>
    %a = tensor.splat %alpha : tensor<8x4xf32>
    %p = arith.mulf %v, %a : tensor<8x4xf32>
    tile.store %p, %y[%i, %c0] : tensor<8x4xf32> -> memref<?x4xf32>
  }
  return
}

// Adds scalars of each kind, whose names C would not take.
func.func @sum(%int: i1, %module: i8, %a.b: index, %a_b: bf16, %0: f64, %NULL: memref<f64>) {
  scf.forall (%i) in (1) {
    %p = arith.uitofp %int : i1 to f64
    %q = arith.sitofp %module : i8 to f64
    %wide = arith.index_cast %a.b : index to i64
    %r = arith.sitofp %wide : i64 to f64
    %s = arith.extf %a_b : bf16 to f64
    %pq = arith.addf %p, %q : f64
    %rs = arith.addf %r, %s : f64
    %pqrs = arith.addf %pq, %rs : f64
    %all = arith.addf %pqrs, %0 : f64
    tile.store %all, %NULL[] : f64 -> memref<f64>
  }
  return
}

func.func @nothing() {
  return
}
"""

# Each of these functions stores its position. The identifiers follow.
NAMES = {
    "a.b": "a_b_2",
    "a_b": "a_b",
    "a__b": "a_b_3",
    "9": "x9",
    r"*/ ??/\0A#error \22\\": "error",
    r"\C3\A9": "x",
}
SOURCE += "".join(
    f"""
func.func @"{name}"(%out: memref<i32>) {{
  scf.forall (%i) in (1) {{
    %value = arith.constant {position} : i32
    tile.store %value, %out[] : i32 -> memref<i32>
  }}
  return
}}
"""
    for position, name in enumerate(NAMES)
)

MAIN = r"""
#include "k.h"
#include "k.h"

static void show(const char *label, GpucError *error) {
  printf("\n%s: %s;", label, error ? gpucErrorGetMessage(error) : "ok");
  gpucErrorDestroy(error);
}

int main(void) {
  const float values[] = {1, 2, 3, 4, -1, 5, 6, 7, 8};
  float *x = (float *)upload(1, values, 36), *y = (float *)upload(1, values, 32);
  float *elsewhere = (float *)upload(0, values, 32);
  double *total = (double *)upload(0, values, 8);
  int32_t *position = (int32_t *)upload(0, values, 4);
  size_t bytes = 0;
  GpucModule *module = NULL;
  GpucLaunchOptions options;
  memset(&options, 0, sizeof(options));
  options.structSize = sizeof(options);

  show("load", k_load(&module));
  show("scale", k_launch_scale(module, x, 2, 5, 0.5f, y, 2, NULL));
  for (int i = 0; i < 8; ++i)
    printf(" %g", (double)y[i]);
  show("size", k_workspace_scale(module, x, 2, 5, 2.0f, y, 2, NULL, &bytes));
  printf(" %d", bytes >= 32);
  options.workspace = upload(1, calloc(bytes, 1), bytes);
  options.workspaceBytes = bytes;
  show("workspace", k_launch_scale(module, x, 2, 5, 2.0f, y, 2, &options));
  printf(" %g %g", (double)y[7], (double)((float *)options.workspace)[7]);
  show("empty", k_launch_scale(module, NULL, 0, 4, 1.0f, NULL, 0, NULL));
  show("half empty", k_launch_scale(module, NULL, 0, 4, 1.0f, y, 2, NULL));
  printf(" %g", (double)y[7]);
  show("host", k_launch_scale(module, values, 2, 5, 1.0f, y, 2, NULL));
  show("devices", k_launch_scale(module, x, 2, 5, 1.0f, elsewhere, 2, NULL));
  show("overlap", k_launch_scale(module, x, 2, 5, 1.0f, x, 2, NULL));
  show("sum", k_launch_sum(module, true, -20, 5000000000, 0.5f, 0.25, total, NULL));
  printf(" %.2f", *total);
  show("nothing", k_launch_nothing(module, NULL));
  CALLS
  gpucModuleDestroy(module);
  return 0;
}
""".replace(
    "CALLS",
    "".join(
        f'show("{name}", k_launch_{name}(module, position, NULL)); printf(" %d", *position);'
        for name in NAMES.values()
    ),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, run_tool):
    folder = tmp_path_factory.mktemp("header")
    (folder / "k.mlir").write_text(SOURCE)
    (folder / "main.c").write_text(PRELUDE + MAIN)
    for options in ([], ["--emit", "header", "-o", "k.h"]):
        result = run_tool("gpuc", "compile", "k.mlir", *options, cwd=folder)
        assert result.returncode == 0, result.stderr
    return folder


def build(folder, compiler):
    libraries = [BUILD / "lib/libgpuc-runtime.so", Path(mock_driver())]
    paths = [f"-Wl,-rpath,{library.parent}" for library in libraries]
    sources = [f"-I{ROOT / 'include'}", "main.c", "-x", "none", *libraries, *paths]
    flags = [*WARNINGS, *shlex.split(os.environ.get("LDFLAGS", ""))]
    run(*COMPILERS[compiler], *flags, *sources, "-o", compiler, cwd=folder)
    return folder / compiler


def read_results(output):
    return dict(line.split(": ", 1) for line in output.strip().splitlines())


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_program_launches(folder, compiler):
    results = read_results(run_under_mock(build(folder, compiler), folder))
    assert "argument 'x' is on no CUDA device" in results.pop("host")
    assert "argument 'y' is on device 0" in results.pop("devices")
    assert "argument 'y' is written, but overlaps argument 'x'" in results.pop("overlap")
    assert results == {
        "load": "ok;",
        "scale": "ok; 0.5 1 1.5 2 2.5 3 3.5 4",
        "size": "ok; 1",
        "workspace": "ok; 16 8",
        "empty": "ok;",
        "half empty": "ok; 0",
        "sum": "ok; 4999999981.75",
        "nothing": "ok;",
        **{name: f"ok; {position}" for position, name in enumerate(NAMES.values())},
    }


def test_a_drivers_error_reaches_the_program(folder):
    program = build(folder, "gcc-c99")
    output = run_under_mock(program, folder, GPUC_MOCK_CUDA_FAIL="cuMemAllocAsync:2")
    assert "CUDA_ERROR_OUT_OF_MEMORY" in read_results(output)["scale"]


def test_a_saved_cubin_gives_the_same_header(folder, run_tool):
    result = run_tool("gpuc", "compile", "k.cubin", "--emit", "header", cwd=folder)
    assert result.stdout == (folder / "k.h").read_text()


def test_the_source_is_left_out(folder):
    numbers = re.search(r"manifest\[\] = \{(.*?)\}", (folder / "k.h").read_text(), re.DOTALL)[1]
    manifest = bytes(map(int, re.findall(r"\d+", numbers))).decode()
    assert "cubin_sha256" in manifest
    assert "tile.load" not in manifest and ".entry" not in manifest


def test_the_prefix_comes_from_the_file_name(run_tool, tmp_path):
    (tmp_path / "2 d-conv.mlir").write_text("func.func @f() { return }")
    result = run_tool("gpuc", "compile", "2 d-conv.mlir", "--emit", "header", cwd=tmp_path)
    assert "*x2_d_conv_launch_f(" in result.stdout, result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("k.mlir --emit header --name a-b", "--name must be a plain identifier, such as 'a_b'"),
        ("k.mlir --emit header --name=", "--name must be a plain identifier"),
        ("k.mlir --name k", "--name applies only to --emit header"),
        ("k.cubin --emit header --pdl", "--pdl applies only to a program"),
        ("k.cubin --emit header -o k.json", "k.json: error"),
    ],
)
def test_bad_options_are_refused(folder, run_tool, words, message):
    result = run_tool("gpuc", "compile", *words.split(), cwd=folder)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
