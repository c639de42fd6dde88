"""Figures read from a cubin with cuobjdump, which in turn runs nvdisasm."""

import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

_INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]+)\*/\s+(.*?)\s*;", re.MULTILINE)
_BRANCH = re.compile(r"\bBRA\b.*\b0x([0-9a-f]+)$")
_NO_FALL_THROUGH = re.compile(r"EXIT$|(RET|BRX)\b|BRA\S* 0x")
_WGMMA = re.compile(r"GMMA\.(\d+)x(\d+)x(\d+)")
# Its shape is in a register.
_TCGEN05 = re.compile(r"\bUTC\w*MMA\b")
_LOCAL_ACCESS = re.compile(r"\b(LDL|STL)\b")
_ARRIVAL = re.compile(r"\bSYNCS\.ARRIVE\b")
_INSTRUCTION_BYTES = 16
# A mask has a comparison or a select for each of at least eight elements.
_MASKING = re.compile(r"\b(ISETP|F?SEL)\b")
_LEAST_MASKED = 8


@dataclass(frozen=True)
class Figures:
    # Per thread at launch, before setmaxnreg moves any.
    registers: int
    # Instructions that load or store local memory, anywhere in the kernel.
    spills: int
    loop_instructions: int | None
    loop_mmas: int | None
    loop_instructions_per_mflop: float | None


def _flop(code: list[str]) -> int:
    return sum(2 * int(m) * int(n) * int(k) for m, n, k in _WGMMA.findall("\n".join(code)))


def _count_mmas(code: list[str]) -> int:
    return sum(bool(_WGMMA.search(text) or _TCGEN05.search(text)) for text in code)


def _work(code: list[str]) -> int:
    return _flop(code) or _count_mmas(code)


def _without_masks(code: list[str], loop: range) -> list[str]:
    """The loop, less any straight run of mostly comparisons and selects that a branch skips."""
    kept, index = [], loop.start
    while index < loop.stop:
        kept.append(code[index])
        branch = _BRANCH.search(code[index])
        index += 1
        if branch and (target := int(branch[1], 16) // _INSTRUCTION_BYTES) in loop:
            skipped = code[index:target]
            masking = sum(bool(_MASKING.search(text)) for text in skipped)
            if masking >= max(_LEAST_MASKED, len(skipped) / 2) and not _work(skipped):
                index = target
    return kept


def _innermost_loops(code: list[str], works: Callable[[list[str]], object]) -> list[range]:
    """Of the loops whose instructions satisfy `works`, those that enclose no other."""
    predecessors = defaultdict(list)
    backward = []
    for index, text in enumerate(code):
        if not _NO_FALL_THROUGH.match(text):
            predecessors[index + 1].append(index)
        if branch := _BRANCH.search(text):
            target = int(branch[1], 16) // _INSTRUCTION_BYTES
            predecessors[target].append(index)
            if target <= index and works(code[target : index + 1]):
                backward.append(range(target, index + 1))

    # ptxas puts the retry of a barrier wait after the kernel's end, and jumps back from there.
    # That closes no loop: the jump can be reached from the entry without passing its target.
    def is_loop(span: range) -> bool:
        body, frontier = {span[0]}, {span[-1]}
        while frontier:
            body |= frontier
            frontier = {before for index in frontier for before in predecessors[index]} - body
        return span[0] == 0 or 0 not in body

    loops = [span for span in backward if is_loop(span)]
    return [
        span
        for span in loops
        if not any(other != span and other[0] in span and other[-1] in span for other in loops)
    ]


def main_loop(code: list[str]) -> list[str] | None:
    """The innermost loop with the most MMA work, from its head to the branch back to it.

    It is the path of a tile that needs no mask: of two loops with the same work, the shorter.
    """
    loops = [_without_masks(code, span) for span in _innermost_loops(code, _work)]
    return max(loops, key=lambda loop: (_work(loop), -len(loop)), default=None)


def spills_in_pipelines(code: list[str]) -> list[str]:
    """The accesses to local memory in each role's innermost loops of MMAs or hand-overs."""

    def works(loop: list[str]) -> bool:
        return bool(_work(loop)) or any(map(_ARRIVAL.search, loop))

    spans = _innermost_loops(code, works)
    return [code[index] for span in spans for index in span if _LOCAL_ACCESS.search(code[index])]


def _cuobjdump(option: str, cubin: Path) -> str:
    result = subprocess.run(
        ["cuobjdump", option, cubin], capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        raise RuntimeError(f"cuobjdump failed: {result.stderr.strip()}")
    return result.stdout


def list_kernels(cubin: Path) -> dict[str, list[str]]:
    """The instructions of each kernel."""
    listings = _cuobjdump("--dump-sass", cubin).split("Function : ")[1:]
    return {text.split()[0]: [op for _, op in _INSTRUCTION.findall(text)] for text in listings}


def figures(cubin: Path, names: Sequence[str] = ()) -> Figures:
    """The figures of the kernel with the most MMA work, among `names` or else all."""
    kernels = list_kernels(cubin)
    name = max(names or kernels, key=lambda name: _work(kernels[name]))
    code = kernels[name]
    usage = _cuobjdump("--dump-resource-usage", cubin)
    registers = re.findall(rf"Function {re.escape(name)}:\s+REG:(\d+)", usage)[0]
    loop = main_loop(code) or []
    flop = _flop(loop)
    return Figures(
        registers=int(registers),
        spills=sum(bool(_LOCAL_ACCESS.search(text)) for text in code),
        loop_instructions=len(loop) or None,
        loop_mmas=_count_mmas(loop) or None,
        loop_instructions_per_mflop=round(len(loop) * 1e6 / flop, 1) if flop else None,
    )
