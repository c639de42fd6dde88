"""The pages on the compiler's insides name what the tree has."""

import re
import subprocess

from gpuc._device import TARGETS


def test_each_step_of_the_guide_names_a_file_and_what_is_in_it(repo_root):
    page = (repo_root / "docs/extending.md").read_text()
    steps = re.findall(r"^\|.*\| \[.*\]\(([^)#]+)[^)]*\) \|(.*)\|$", page, re.M)
    assert len(steps) > 30
    for path, example in steps:
        text = (repo_root / "docs" / path).read_text()
        for symbol in re.findall(r"`([^`]+)`", example):
            assert symbol in text, f"{path} lacks {symbol}"


def test_the_guides_other_names_exist(repo_root):
    page = (repo_root / "docs/extending.md").read_text()
    sources = [*(repo_root / "include").rglob("*.h"), repo_root / "lib/Compiler/Pipeline.cpp"]
    words = set(re.findall(r"\w+", " ".join(path.read_text() for path in sources)))
    prose = re.sub(r"^\|.*\| \[.*$", "", page, flags=re.M)
    names = re.findall(r"`(?:tile::)?([a-z]+[A-Z]\w*)`", prose)
    assert len(names) > 5
    assert set(names) <= words


def test_the_table_of_passes_is_the_pipeline(repo_root, tool):
    command = [tool("gpuc-opt"), "--gpuc-pipeline", "--dump-pass-pipeline"]
    dump = subprocess.run(command, input="", capture_output=True, text=True, check=True).stderr
    name = r"(?:convert|linalg|pipe|tile)-[a-z-]+"
    run = [each for each in re.findall(rf"(?<![\w=-]){name}", dump) if each != "tile-set-target"]
    page = (repo_root / "docs/architecture.md").read_text()
    assert re.findall(rf"^\|[^|]*\| `({name})` \|", page, re.M) == run


def test_python_knows_the_compilers_targets(tool):
    command = [tool("gpuc-opt"), "--tile-set-target=target=none"]
    error = subprocess.run(command, input="", capture_output=True, text=True, check=False).stderr
    assert tuple(re.findall(r"sm_\w+", error.splitlines()[0])) == TARGETS
