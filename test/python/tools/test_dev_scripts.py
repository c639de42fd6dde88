"""The lint cache, the package check and the kit's guards."""

import json
import shutil
import subprocess
import sys

import pytest

import gpu_kit


class Checkout:
    """A tiny project with the real lint scripts and configuration."""

    def __init__(self, repo_root, root):
        self.root = root
        shutil.copytree(repo_root / "tools/dev", root / "tools/dev")
        for name in (".clang-tidy", ".clang-format"):
            shutil.copy(repo_root / name, root)
        self.write("include/Outer.h", '#include "Inner.h"\n')
        self.write("include/Inner.h", "int inner();\n")
        self.write("lib/A.cpp", '#include "Outer.h"\n')
        self.configure()

    def write(self, name, text):
        (self.root / name).parent.mkdir(exist_ok=True)
        (self.root / name).write_text(text)

    def configure(self, flags=""):
        source, pch = self.root / "lib/A.cpp", self.root / "build/cmake_pch.hxx"
        command = (
            f"clang++ -I{self.root}/include {flags} -Winvalid-pch -Xclang -include-pch "
            f"-Xclang {pch}.pch -Xclang -include -Xclang {pch} -o A.o -c {source}"
        )
        self.write(
            "build/compile_commands.json", json.dumps([{"file": str(source), "command": command}])
        )

    def lint(self, path="lib"):
        """Whether it passed, and whether clang-tidy ran."""
        command = [sys.executable, "tools/dev/lint.py", path]
        result = subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=False)
        self.output = result.stdout + result.stderr
        return result.returncode == 0, "  lib/A.cpp\n" in result.stdout


@pytest.fixture
def checkout(repo_root, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda name="first": Checkout(repo_root, tmp_path / name)


def test_lint_reuses_a_pass_in_another_checkout(checkout):
    assert checkout().lint() == (True, True)
    assert checkout("somewhere/else").lint() == (True, False)


def test_lint_runs_again_when_any_input_changes(checkout):
    project = checkout()
    assert project.lint() == (True, True)
    project.configure("-DCHANGED")
    assert project.lint() == (True, True)
    project.write(".clang-tidy", (project.root / ".clang-tidy").read_text() + "# changed\n")
    assert project.lint() == (True, True)
    project.write("include/Inner.h", "int Bad_Name();\n")
    assert project.lint() == (False, True)
    assert project.lint("include/Inner.h") == (False, True)
    assert "Bad_Name" in project.output


def test_lint_reports_a_file_that_nothing_builds(checkout):
    project = checkout()
    project.write("lib/B.cpp", "int b();\n")
    assert project.lint("lib/B.cpp") == (False, False)
    assert "no target builds" in project.output


@pytest.mark.parametrize("user", [0, 1000])
def test_only_missing_packages_are_installed(repo_root, tmp_path, user):
    # Nothing real is on PATH. This cmake is not from a package, and there is no ninja.
    programs = dict.fromkeys(["cmake", "ccache", "g++", "python3"], "")
    programs["id"] = f"echo {user}"
    programs["env"] = 'shift; "$@"'
    programs["apt-get"] = 'echo "apt-get $*"'
    programs["dpkg-query"] = (
        "case $4 in libz3-dev | ninja-build | cmake) ;; *) echo installed ;; esac"
    )
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    script = repo_root / "tools/dev/install-packages.sh"
    result = subprocess.run(
        script, env={"PATH": tmp_path}, capture_output=True, text=True, check=False
    )
    assert (result.stderr if user else result.stdout).endswith(
        "-recommends libz3-dev ninja-build\n"
    )
    assert (result.returncode, "apt-get" in result.stdout) == ((1, False) if user else (0, True))


def test_the_kit_names_the_python_that_it_lacks():
    with pytest.raises(SystemExit, match=r"Python 3\.999.*--python"):
        gpu_kit.find_python("3.999")


def test_the_kit_has_a_size_limit(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/a.cubin").write_bytes(bytes(100))
    assert gpu_kit.check_size(tmp_path, limit=101) == 100
    with pytest.raises(SystemExit, match="limit"):
        gpu_kit.check_size(tmp_path, limit=100)
