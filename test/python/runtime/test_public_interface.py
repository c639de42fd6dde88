"""Nothing becomes public by accident: docs/interface.md lists all of it."""

import pkgutil
import re
import subprocess

import pytest

import gpuc.language as gl
from gpuc._kernel import _RESERVED
from project import BUILD, ROOT

PAGE = (ROOT / "docs/interface.md").read_text()
ROWS = {
    name: set(re.findall(r"`(\w+)`", listed))
    for name, listed in re.findall(r"^\| `(gpuc[.\w]*)` \| ([^|]*) \|$", PAGE, re.MULTILINE)
}


def members(owner):
    names = {*dir(owner), *getattr(owner, "__annotations__", ())}
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize("name", ["gpuc", "gpuc.emulator", "gpuc.ops"])
def test_a_module_and_its_classes(name):
    module = pkgutil.resolve_name(name)
    assert set(module.__all__) == ROWS[name]
    for each in module.__all__:
        value = getattr(module, each)
        if isinstance(value, type) and not issubclass(value, Exception):
            assert members(value) == ROWS.get(f"{name}.{each}", set()), each


def test_the_language():
    code = " ".join(re.findall(r"`[^`\n]+`", (ROOT / "docs/kernels.md").read_text()))
    names = set(gl.__all__).union(*map(members, (gl.Array, gl.DType, gl.Place, gl.Tile)))
    assert members(gl) == set(gl.__all__)
    assert names - set(re.findall(r"\w+", code)) == set()


def test_the_reserved_keywords():
    sentence = PAGE.partition("none may be called")[2].partition(".")[0]
    assert set(re.findall(r"`(\w+)`", sentence)) == _RESERVED


def test_the_libraries_export_what_the_headers_declare():
    headers = "".join(path.read_text() for path in (ROOT / "include/gpuc-c").glob("*.h"))
    libraries = [BUILD / f"lib/libgpuc-{name}.so" for name in ("compiler", "runtime")]
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True)
    exported = set(re.findall(r" [A-Za-z] (?!gpucInternal)(\w+)", symbols))
    assert exported == set(re.findall(r"\b(gpuc[A-Z]\w+)\(", headers))


def test_the_environment_variables():
    folders = ("lib", "tools/gpuc", "python/gpuc", "python/bindings")
    files = [f for d in folders for f in (ROOT / d).rglob("*") if f.suffix in (".py", ".cpp")]
    pattern = r'(?i)(?:getenv|environ|environ\.get)[(\[]"(GPUC_\w+)"'
    read = {name for file in files for name in re.findall(pattern, file.read_text())}
    assert read == set(re.findall(r"`(GPUC_\w+)`", PAGE))
