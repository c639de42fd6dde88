"""Runs the code of the pages about the Python language."""

import re
import runpy

import pytest


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("page", ["tutorial.md", "kernels.md", "library.md"])
def test_the_code_of_a_page_runs(page, repo_root, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (repo_root / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks))
    runpy.run_path(str(script))


def test_the_reference_names_everything(repo_root):
    import gpuc.language as gl

    words = set(re.findall(r"\w+", (repo_root / "docs/kernels.md").read_text()))
    members = [name for each in (gl.Tile, gl.Array, gl.Place) for name in vars(each)]
    assert {name for name in gl.__all__ + members if not name.startswith("_")} <= words
