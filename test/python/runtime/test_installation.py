"""`cmake --install`, and projects outside the checkout that use what it installs."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from c_programs import PRELUDE, mock_driver, run, run_under_mock

from project import BUILD, ROOT

MAIN = """
#include <stdbool.h>
#include <stdint.h>

bool add(const float *a, const float *b, float *c, int64_t n, void *stream);

int main(void) {
  const float values[] = {1, 2, 3};
  float *a = upload(0, values, 12), *c = upload(0, values, 12);
  if (!add(a, a, c, 3, NULL))
    return 1;
  printf("%g %g %g", c[0], c[1], c[2]);
  return 0;
}
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved."""
    folder = tmp_path_factory.mktemp("installation")
    run("cmake", "--install", BUILD, "--prefix", folder / "first", "--strip")
    yield (folder / "first").rename(folder / "second place")
    shutil.rmtree(folder)


def build(source, folder, prefix, *options):
    run("cmake", "-S", source, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    run("cmake", "--build", folder)


def test_an_outside_project_compiles_and_emulates(prefix, examples, tmp_path):
    build(shutil.copytree(ROOT / "test/install", tmp_path / "source"), tmp_path, prefix)
    program = tmp_path / "compile-and-emulate"
    assert run(program, (examples / "vector_add.mlir").read_text()) == "11 22 33\n"
    assert str(ROOT) not in run("ldd", program)


def test_the_documented_project_launches(prefix, examples, tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/aot.md").read_text(), re.DOTALL))
    (tmp_path / "CMakeLists.txt").write_text(blocks["cmake"])
    (tmp_path / "add.c").write_text(blocks["c"])
    (tmp_path / "main.c").write_text(PRELUDE + MAIN)
    shutil.copy(examples / "vector_add.mlir", tmp_path)
    driver = f"{mock_driver()} -Wl,-rpath,{Path(mock_driver()).parent}"
    build(tmp_path, tmp_path / "out", prefix, f"-DCMAKE_C_STANDARD_LIBRARIES={driver}")
    run(prefix / "bin/gpuc", "compile", tmp_path / "vector_add.mlir", cwd=tmp_path)
    assert run_under_mock(tmp_path / "out/app", tmp_path) == "2 4 6"
    assert "libgpuc-compiler" not in run("ldd", tmp_path / "out/app")


def test_the_runtime_is_small_and_stands_alone(prefix):
    library = prefix / "lib/libgpuc-runtime.so"
    needed = set(re.findall(r"(\S+)\.so\S* =>", run("ldd", library)))
    if any("asan" in name for name in needed):
        pytest.skip("an instrumented library is larger, and needs the sanitizers' own")
    assert library.stat().st_size < 3_000_000
    assert needed <= {"libc", "libm", "libgcc_s", "libstdc++"}


@pytest.mark.parametrize("name", ["libgpuc-runtime.so", "libgpuc-compiler.so"])
def test_a_library_exports_only_the_c_api(prefix, name):
    symbols = run("nm", "--dynamic", "--defined-only", "-j", prefix / "lib" / name).split()
    assert symbols and all(symbol.startswith("gpuc") for symbol in symbols)


def test_configuring_names_every_missing_package(tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", *hidden]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    packages = re.search(r"apt-get install (.*)", result.stderr)[1].split()
    assert {"libmlir-22-dev", "llvm-22-dev", "libz3-dev", "libzstd-dev"} <= set(packages)
