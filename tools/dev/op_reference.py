#!/usr/bin/env python3
"""Writes docs/ops.md from the definitions of the tile dialect."""

import json
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

from project import LLVM_VERSION, ROOT

PAGE = ROOT / "docs/ops.md"

# InternalOps.td is left out.
SECTIONS = {
    "MemoryOps.td": "Memory",
    "MmaOps.td": "Matrix multiplication",
    "ShapeOps.td": "Shapes",
    "ReductionOps.td": "Reductions and scans",
    "ElementwiseOps.td": "Elementwise ops and debugging",
}

INTRODUCTION = """\
# The `tile` ops

<!-- tools/dev/op_reference.py writes this page from include/gpuc/Dialect/Tile. -->

A tile is a builtin tensor with static, positive extents, of any rank from 0 up. Its elements are
`f64`, `f32`, `tf32`, `f16`, `bf16`, `f8E4M3FN`, `f8E5M2`, `f4E2M1FN`, `f8E8M0FNU`, `i1`, `i4`,
`i8`, `i16`, `i32`, `i64` or `index`. In memory `i1` takes a byte, and the 4-bit types are packed
into `i8`. [language.md](language.md) describes programs, and the upstream ops that they may use.
"""


@dataclass(frozen=True)
class Op:
    section: str
    name: str
    summary: str
    description: str


def read_ops() -> list[Op]:
    """The public ops, in the order of their definitions."""
    llvm = subprocess.check_output([f"llvm-config-{LLVM_VERSION}", "--prefix"], text=True).strip()
    command = [f"{llvm}/bin/llvm-tblgen", "--dump-json", "-Iinclude", f"-I{llvm}/include"]
    records = json.loads(
        subprocess.check_output([*command, "include/gpuc/Dialect/Tile/TileOps.td"], cwd=ROOT)
    )
    ops = {}
    for record in (records[name] for name in records["!instanceof"]["Tile_Op"]):
        path, line = record["!locs"][0].rsplit(":", 1)
        if (file := Path(path).name) in SECTIONS:
            ops[list(SECTIONS).index(file), int(line)] = Op(
                SECTIONS[file],
                f"tile.{record['opName']}",
                record["summary"],
                textwrap.dedent(record["description"]).strip(),
            )
    return [ops[place] for place in sorted(ops)]


def render(ops: list[Op]) -> str:
    parts = [INTRODUCTION.rstrip()]
    rows = [f"| [`{op.name}`](#{op.name.replace('.', '')}) | {op.summary} |" for op in ops]
    parts.append("\n".join(["| op | what it does |", "| --- | --- |", *rows]))
    for section in SECTIONS.values():
        parts.append(f"## {section}")
        for op in ops:
            if op.section == section:
                parts += [f"### `{op.name}`", f"{op.summary}.", op.description]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(read_ops()))
