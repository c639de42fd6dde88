"""The cache on disk never serves other code than the compiler would make."""

import os
import shutil
import subprocess
import sys

import pytest

import gpuc
from gpuc import _cache, _compiler, _toolchain

SOURCE = """
func.func @fill(%x: memref<?xi32>) {
  scf.forall (%i) in (1) {
    %value = arith.constant 7 : i32
    tile.store %value, %x[%i] : i32 -> memref<?xi32>
  }
  return
}"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(folder, monkeypatch):
    """Whether a call of `gpuc.compile` runs the compiler."""
    calls, native = [], _compiler.compile
    monkeypatch.setattr(_compiler, "compile", lambda *given: calls.append(1) or native(*given))

    def call(source=SOURCE, target="sm_90a", **options):
        calls.clear()
        gpuc.compile(source, target, **options)
        return bool(calls)

    return call


def test_all_that_changes_code_is_in_the_key(compiles, tmp_path, monkeypatch):
    def misses_once(*given, **options):
        return compiles(*given, **options) and not compiles(*given, **options)

    assert misses_once() and compiles(cache=False)
    assert misses_once(SOURCE.replace("7", "8")) and misses_once(target="sm_100a")
    assert misses_once(wait_limit_ms=5) and misses_once(pdl=True)
    assert misses_once(dependent_reductions=False)

    ptxas, real = tmp_path / "ptxas", shutil.which(_toolchain.find_ptxas())
    monkeypatch.setenv("GPUC_PTXAS", str(ptxas))
    for version in ("13.1", "13.10"):
        ptxas.write_text(f'#!/bin/sh\n[ $1 = --version ] && exec echo {version}\nexec {real} "$@"')
        ptxas.chmod(0o755)
        assert misses_once()
    (tmp_path / "libdevice").write_text("other")
    monkeypatch.setenv("GPUC_LIBDEVICE", str(tmp_path / "libdevice"))
    assert misses_once()

    page, build = _compiler.FIRST_PAGE, bytes.fromhex(_toolchain._build_id())
    monkeypatch.setattr(_compiler, "FIRST_PAGE", page.replace(build, build[::-1]))
    assert misses_once()
    monkeypatch.setattr(_compiler, "FIRST_PAGE", b"")
    assert compiles() and compiles(), "a build that has no ID cannot be cached"


def test_processes_share_it_and_a_hit_does_not_load_the_compiler(folder):
    script = f"import gpuc, sys; m = gpuc.compile({SOURCE!r}, 'sm_90a'); "
    script += "print('gpuc._compiler' in sys.modules, m.cubin.hex())"
    command = [sys.executable, "-c", script]
    racing = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    cubin = gpuc.compile(SOURCE, "sm_90a", cache=False).cubin.hex()
    assert [child.communicate()[0].split()[1] for child in racing] == [cubin] * 3
    assert subprocess.check_output(command, text=True).split() == ["False", cubin]
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_many_processes_fill_and_mend_one_folder(folder, target):
    script = f"""import gpuc, hashlib, sys
for step in range(8):
    variant = (int(sys.argv[1]) + step) % 8
    module = gpuc.compile({SOURCE!r}.replace("7", str(variant)), {target!r})
    print(variant, hashlib.sha256(module.cubin).hexdigest())"""

    def race():
        commands = [[sys.executable, "-c", script, str(first)] for first in range(16)]
        children = [subprocess.Popen(each, stdout=subprocess.PIPE, text=True) for each in commands]
        lines = {line for child in children for line in child.communicate()[0].splitlines()}
        assert [child.returncode for child in children] == [0] * 16
        return lines, {path: path.read_bytes() for path in folder.iterdir()}

    cubins, entries = race()
    assert len(cubins) == len(entries) == 8
    os.truncate(min(entries), 100)
    assert race() == (cubins, entries)


def test_it_heals(compiles, folder):
    compiles(SOURCE.replace("7", "8"))
    (other,) = folder.iterdir()
    compiles()
    (entry,) = set(folder.iterdir()) - {other}
    good = entry.read_bytes()
    flipped = good[:-300] + bytes([good[-300] ^ 1]) + good[-299:]
    newer = good.replace(b"format 1", b"format 2", 1)
    for damaged in (b"", good[:30], good[:-1], good + b"\0", flipped, newer, other.read_bytes()):
        entry.write_bytes(damaged)
        assert compiles() and entry.read_bytes() == good


def test_a_hit_repeats_the_warnings(folder, monkeypatch):
    native = _compiler.compile
    monkeypatch.setattr(_compiler, "compile", lambda *given: (*native(*given)[:3], "it spills"))
    for _ in range(2):
        with pytest.warns(UserWarning, match="it spills"):
            gpuc.compile(SOURCE)
        monkeypatch.setattr(_compiler, "compile", None)


def test_the_least_recently_used_go_and_nothing_foreign(folder, monkeypatch):
    keys = [_cache.make_key(number) for number in range(4)]
    for age, key in enumerate(keys[:3]):
        _cache.write(key, [bytes(300_000)])
        os.utime(folder / f"{key}.gpuc", (1000 + age,) * 2)
    abandoned, active = (folder / f"{keys[0]}.gpuc.{digit * 16}.tmp" for digit in "01")
    for path in (abandoned, active, folder / "notes.txt"):
        path.write_bytes(bytes(2**20))
    for path in (abandoned, folder / "notes.txt"):
        os.utime(path, (0, 0))
    assert _cache.read(keys[0]) == [bytes(300_000)]
    monkeypatch.setenv("GPUC_CACHE_MIB", "1")
    _cache.write(keys[3], [bytes(300_000)])
    kept = {f"{keys[number]}.gpuc" for number in (0, 2, 3)} | {active.name, "notes.txt"}
    assert {path.name for path in folder.iterdir()} == kept


def test_a_folder_that_cannot_be_used_is_no_error(compiles, folder):
    folder.write_text("a file")
    assert compiles() and compiles() and folder.read_text() == "a file"


def test_where_it_is(monkeypatch, tmp_path):
    assert _cache.folder() is None, "conftest.py turns it off"
    monkeypatch.delenv("GPUC_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert _cache.folder() == tmp_path / ".cache/gpuc"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert _cache.folder() == tmp_path / "gpuc"
