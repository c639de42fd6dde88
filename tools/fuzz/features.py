"""What a kernel exercises, read from the compiler's report and from its PTX."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

PIPELINED_MMA = "an MMA in a pipelined loop"

_TMA = r"cp\.async\.bulk\.tensor\.\dd\."
# An instruction, and what the source line that it came from must hold.
INSTRUCTIONS = {
    "wgmma": (r"wgmma\.mma_async", ""),
    "wgmma with A in registers": (r"wgmma\.mma_async\S+\s+\{[^}]*\},\s*\{", ""),
    "tcgen05.mma": (r"tcgen05\.mma", ""),
    "tcgen05.mma with A in tensor memory": (r"tcgen05\.mma\S+\s+\[[^]]*\],\s*\[", ""),
    "tcgen05.mma of two CTAs": (r"tcgen05\.mma\.cta_group::2", ""),
    "mma.sync": (r"\bmma\.sync", ""),
    "mma.sync in a batch": (r"\bmma\.sync", r"-> tensor<\d+x\d+x\d+x"),
    "MMA as FMAs": (r"\b(fma|mad)\.", r"tile\.mma"),
    "MMA on fp8": (r"mma\S+\.e[45]m[32]", ""),
    "TMA load": (_TMA + "shared", ""),
    "TMA store": (_TMA + "global", ""),
    "TMA through a subview": (_TMA, r"offset: \?"),
    "TMA of a padded tile": (_TMA, r"tensor<\S*[13579]x"),
    "TMA reducing store": (r"cp\.reduce\.async\.bulk", ""),
    "TMA multicast": (r"multicast::cluster", ""),
    "cp.async": (r"cp\.async\.c[ag]", ""),
}
TURNS = "warpgroups that take turns"


def _line(location: str) -> int:
    return int(location.split(":")[-2])


def _body(lines: list[str], line: int) -> list[str]:
    """The ops directly inside the loop at `line`."""
    indent = len(lines[line]) - len(lines[line].lstrip())
    end = next(n for n in range(line + 1, len(lines)) if lines[n][indent] == "}")
    return [text for text in lines[line + 1 : end] if text[indent + 2] != " "]


def _pipelined_mmas(lines: list[str], kernel: Any) -> list[tuple[int, int]]:
    """The line of each pipelined `scf.for` that holds MMAs, and their number."""
    places = [
        _line(loop["location"]) for loop in kernel["loops"] if loop["schedule"] != "sequential"
    ]
    counts = [
        (line, sum("tile.mma" in text for text in _body(lines, line)))
        for line in places
        if "scf.for " in lines[line]
    ]
    return [(line, count) for line, count in counts if count]


DECISIONS: dict[str, Callable[[Any], bool]] = {
    "fast variant": lambda kernel: kernel["variant"] == "fast",
    "general variant": lambda kernel: kernel["variant"] == "general",
    "a second compute role": lambda kernel: any(r["name"] == "assistant" for r in kernel["roles"]),
    "trips in turn": lambda kernel: any("trips_in_turn" in loop for loop in kernel["loops"]),
    "a tile for each warpgroup": lambda kernel: kernel.get("points_in_flight", 1) > 1,
    "tiles handed out on demand": lambda kernel: kernel.get("tiles_handed_out") == "on demand",
    "cluster launch control": lambda kernel: "cluster" in kernel.get("tiles_handed_out", ""),
    "buffers that share memory": lambda kernel: any(
        "shares_memory_with" in ring for ring in kernel["rings"]
    ),
}
LOOPS: dict[str, Callable[[list[tuple[int, int]]], bool]] = {
    PIPELINED_MMA: bool,
    "chained MMAs in a pipelined loop": lambda loops: any(count > 1 for _, count in loops),
    "several pipelined MMA loops": lambda loops: len(set(loops)) > 1,
}
NAMES = [*LOOPS, *DECISIONS, TURNS, *INSTRUCTIONS]


def _code_by_line(ptx: str, name: str) -> dict[int, str]:
    """A kernel's PTX, with that of the functions cut out of it, by source line."""
    code: dict[int, str] = defaultdict(str)
    for function in re.split(r"^(?=\.visible \.entry|\.func)", ptx, flags=re.MULTILINE):
        if re.match(rf".* {name}(\$\d+)?\b", function):
            parts = re.split(r"\.loc\s+\d+ (\d+)", function)
            for line, text in zip(parts[1::2], parts[2::2], strict=True):
                code[int(line)] += text
    return code


def find(source: str, ptx: str, kernel: Any) -> set[str]:
    """The `NAMES` that apply to `kernel`, an entry of the report."""
    lines = ["", *source.splitlines()]
    loops, code = _pipelined_mmas(lines, kernel), _code_by_line(ptx, kernel["name"])
    found = {name for name, holds in LOOPS.items() if holds(loops)}
    found |= {name for name, holds in DECISIONS.items() if holds(kernel)}
    if any(re.search(r"\bbar(rier)?(\.cta)?\.arrive", text) for text in code.values()):
        found.add(TURNS)
    # Only these ops become the instructions above.
    ops = {
        n: text for n, text in code.items() if re.search(r"tile\.(mma|load|store|atomic)", lines[n])
    }
    for name, (instruction, op) in INSTRUCTIONS.items():
        if any(re.search(op, lines[n]) and re.search(instruction, text) for n, text in ops.items()):
            found.add(name)
    return found
