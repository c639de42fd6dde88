"""gpuc emits only instruction forms that foreign kernels vouch for, or that the docs name.

The emulator and the compiler could misread the manual in the same way. That is unlikely for a form
with which another compiler's kernel, known to run on GPUs, gives the right answer here.
"""

import re

import hopper_cases
import own_kernels

OPCODE = re.compile(r"^\s*(?:@\S+\s+)?([a-z]\w*\.[\w.:]+)[\s;]", re.MULTILINE)


def normalise(form):
    """Drops the N of a wgmma, and differences of spelling that change no decoding."""
    form = re.sub(r"\.shared::cta\b", ".shared", form)
    form = re.sub(r"\.tile\b", "", form)
    if re.match(r"(ld|st|mov|selp)\.", form):
        form = re.sub(r"\.[uf](\d+)$", r".b\1", form)
    return re.sub(r"\.m64n\d+k", ".m64nNk", form)


def test_docs_name_exactly_the_forms_without_a_witness(examples, repo_root):
    witnessed = {
        normalise(form) for build in hopper_cases.CASES.values() for form in build().check().forms
    }
    witnessed |= {form.split()[0] for form in witnessed}
    emitted = set()
    for path in examples.glob("*.mlir"):
        for launch in own_kernels.launches(path, extent=40):
            # The text has the opcodes of every path and variant, and a run adds the modes.
            emitted |= {normalise(form) for form in [*OPCODE.findall(launch.ptx), *launch().forms]}
    assert any(form.startswith("wgmma.mma_async") for form in emitted)

    page = (repo_root / "docs/emulator.md").read_text()
    section = page.split("## Witnessed forms")[1].split("\n## ")[0]
    named = set(re.findall(r"^- `(.+)`$", section, re.MULTILINE))
    lacking = emitted - witnessed
    lines = "".join(f"\n- `{form}`" for form in sorted(lacking))
    assert lacking == named, f"add foreign cases, or have docs/emulator.md list:{lines}"
