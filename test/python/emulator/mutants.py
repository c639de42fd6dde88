"""Breaks the synchronisation of PTX, one instruction at a time."""

import collections
import re
from dataclasses import dataclass

_STATEMENT = re.compile(
    r"(?P<guard>@!?[%\w]+\s+)?(?<![%\w.$])"
    r"(?P<opcode>(?:bar|barrier|mbarrier|fence|membar|wgmma|tcgen05|cp)\.[\w.:]+)"
    r"(?P<operands>[^;]*);"
)
_REMOVABLE = re.compile(
    r"bar|fence|membar|mbarrier\.(arrive|expect)|cp\.async\.mbarrier|.*\.(commit|wait|fence)"
)


@dataclass
class Mutant:
    """`name` is the change, the opcode, and which of the instructions with that opcode it is."""

    name: str
    ptx: str
    # The kernel with a trap in the instruction's place.
    probe: str


def _changes(opcode, operands):
    """Each is a name, an opcode and operands."""
    head, _, last = operands.rpartition(",")

    def with_last(operation, amount):
        return f"{{ .reg .b32 mutated; {operation} mutated, {last}, {amount};", f"{head}, mutated"

    if re.match(r"mbarrier\.(try|test)_wait", opcode):
        yield "skip", "", "mov.pred", operands.split(",")[0] + ", 1"
        if ".parity" in opcode:
            prefix, changed = with_last("xor.b32", 1)
            yield "flip", prefix, opcode, changed
    elif _REMOVABLE.match(opcode):
        yield "remove", "", None, ""
    if "wait_group" in opcode:
        yield "loosen", "", opcode, str(int(operands, 0) + 1)
    if "expect_tx" in opcode or opcode.startswith("mbarrier.init"):
        step = 16 if "expect_tx" in opcode else 1
        for name, amount in (("raise", step), ("lower", -step)):
            prefix, changed = with_last("add.s32", amount)
            yield name, prefix, opcode, changed


def mutate(ptx, entry):
    """Every mutant of the entry's waits, arrivals, fences, parities and counts."""
    ptx = re.sub(r"//.*", "", ptx)
    start = re.search(rf"\.entry\s+{re.escape(entry)}\b", ptx).end()
    end = ptx.find(".entry", start)
    seen = collections.Counter()
    for statement in _STATEMENT.finditer(ptx, start, len(ptx) if end < 0 else end):
        family = re.sub(
            r"\.(shared|sync\.aligned|b64|parity|release|acquire).*", "", statement["opcode"]
        )
        seen[family] += 1
        for name, prefix, opcode, operands in _changes(
            statement["opcode"], statement["operands"].strip()
        ):
            text = f"{prefix} {statement['guard'] or ''} {opcode} {operands};" if opcode else ""
            text += "}" if prefix else ""
            before, after = ptx[: statement.start()], ptx[statement.end() :]
            yield Mutant(
                f"{name} {family} #{seen[family]}",
                before + text + after,
                f"{before}{statement['guard'] or ''} trap;{after}",
            )
