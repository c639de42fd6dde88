"""Measures the latencies of the machine description, with small kernels that read %clock64.

A probe repeats a few instructions between two readings of the clock. It is built twice, with few
and with many repeats, and the difference between the two leaves out the cost of the clock.
"""

import hashlib
import json
import re
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import gpuc

from .backends import Backend
from .isolation import Announce
from .kernel import ROOT
from .operands import BF16, I32, Operand

FILE_NAME = "latencies.cubin"
TARGET = "sm_90a"

# The first `threads` threads take the readings, and the second warp may be their partner.
# The first trip is not counted, as it fills the instruction cache.
_FRAME = """
.visible .entry {name}(.param .u64 out, .param .align 64 .b8 map[128], .param .u32 trips)
.reqntid 128
{{
  .shared .align 1024 .b8 tile[8192];
  .shared .align 8 .b64 ping, pong;
  .reg .pred %p, %done, %leads;
  .reg .b32 %thread, %trip, %trips, %at, %zero, %cycles, %total, %parity, %ping;
  .reg .b64 %out, %map, %descriptor, %start, %end;
  .reg .f32 %x, %y, %d<32>;

  mov.u32 %thread, %tid.x;
  mov.u32 %zero, 0;
  ld.param.u32 %trips, [trips];
  mov.b64 %map, map;
  cvta.param.u64 %map, %map;
  cvt.rn.f32.u32 %x, %thread;
  cvt.rn.f32.u32 %y, %trips;
  rcp.approx.f32 %y, %y;
  mov.u32 %at, tile;
  mad.lo.u32 %at, %thread, 16, %at;
  {clear}
  // A 64 x 16 operand without a swizzle, whose core matrices are 128 and 256 bytes apart.
  mov.u32 %at, tile;
  bfe.u32 %cycles, %at, 4, 14;
  cvt.u64.u32 %descriptor, %cycles;
  or.b64 %descriptor, %descriptor, 0x1000080000;
  // ptxas cannot tell that this adds 0, and so does not rebuild addresses while the clock runs.
  shr.u32 %cycles, %trips, 31;
  mad.lo.u32 %at, %cycles, 1024, %at;
  mov.u32 %ping, ping;
  mad.lo.u32 %ping, %cycles, 1024, %ping;
  setp.eq.u32 %leads, %thread, 0;
  @%leads mbarrier.init.shared.b64 [ping], 1;
  @%leads mbarrier.init.shared.b64 [pong], 1;
  fence.mbarrier_init.release.cluster;
  fence.proxy.async;
  bar.sync 0;

  mov.u32 %trip, 0;
  mov.u32 %total, 0;
  setp.lt.u32 %p, %thread, {threads};
  @%p bra enter;
  setp.ge.u32 %p, %thread, 64;
  @%p bra finish;
  {elect_partner}
answer:
  {partner}
  add.u32 %trip, %trip, 1;
  setp.le.u32 %p, %trip, %trips;
  @%p bra answer;
  bra finish;
enter:
  {elect}
measure:
  .pragma "nounroll";
  {before}
  mov.u64 %start, %clock64;
  {timed}
  mov.u64 %end, %clock64;
  {after}
  sub.u64 %end, %end, %start;
  cvt.u32.u64 %cycles, %end;
  setp.ne.u32 %p, %trip, 0;
  @%p add.u32 %total, %total, %cycles;
  add.u32 %trip, %trip, 1;
  setp.le.u32 %p, %trip, %trips;
  @%p bra measure;
finish:
  bar.sync 0;
  @!%leads ret;
  mbarrier.inval.shared.b64 [ping];
  mbarrier.inval.shared.b64 [pong];
  ld.param.u64 %out, [out];
  cvta.to.global.u64 %out, %out;
  // The second word keeps the timed instructions alive.
  add.f32 %x, %x, %d0;
  mov.b32 %cycles, %x;
  xor.b32 %cycles, %cycles, %at;
  st.global.v2.u32 [%out], {{%total, %cycles}};
  ret;
}}
"""
_CLEAR = [
    *(f"st.shared.v4.u32 [%at+{2048 * i}], {{%zero, %zero, %zero, %zero}};" for i in range(4)),
    *(f"mov.f32 %d{i}, %y;" for i in range(32)),
]
_MMA = (
    "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "
    f"{{{', '.join(f'%d{i}' for i in range(32))}}}, %descriptor, %descriptor, 1, 1, 1, 0, 0;"
)
# As gpuc's roles of one thread do. ptxas then knows that one thread runs, and needs no loop to
# issue a copy.
_ELECT = "elect.sync _|{0}, 0xffffffff; @!{0} bra finish;"
_MMA_FENCE = "wgmma.fence.sync.aligned;"
_MMA_WAIT = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
_BOX = (64, 8)
_BOX_BYTES = 1024


def _wait(barrier: str, parity: str) -> str:
    return (
        f"{{ retry: mbarrier.try_wait.parity.shared.b64 %done, [{barrier}], {parity}; "
        "@!%done bra retry; }"
    )


@dataclass(frozen=True)
class Probe:
    """In the instructions, INDEX counts the repeats, and PARITY is its lowest bit."""

    name: str
    what: str
    # The member of `Machine` that it measures.
    figure: str
    # One thread, a warp or a warpgroup.
    threads: int
    timed: str
    repeats: tuple[int, int] = (8, 24)
    before: str = ""
    after: str = ""
    partner: str = ""
    # One repeat takes `events` times the figure, and `known_cycles` more.
    events: int = 1
    known_cycles: int = 0

    def ptx(self, repeats: int) -> str:
        def repeat(text: str) -> str:
            return "\n  ".join(
                text.replace("INDEX", str(i)).replace("PARITY", str(i % 2)) for i in range(repeats)
            )

        return _FRAME.format(
            name=f"{self.name}_{repeats}",
            threads=max(self.threads, 32),
            elect=_ELECT.format("%leads") * (self.threads == 1),
            elect_partner=_ELECT.format("%done") * (self.threads == 1),
            clear="\n  ".join(_CLEAR),
            before=self.before.replace("REPEATS", str(repeats)),
            timed=repeat(self.timed),
            after=self.after,
            partner=repeat(self.partner),
        )

    def cycles(self, few: float, many: float) -> float:
        """The figure, from the cycles that one trip of each build takes."""
        each = (many - few) / (self.repeats[1] - self.repeats[0])
        return (each - self.known_cycles) / self.events


PROBES = [
    Probe("alu", "a dependent FMA", "aluLatency", 32, "fma.rn.f32 %x, %x, %y, %y;"),
    # This figure is published, and so checks the method.
    Probe(
        "shared_load",
        "a dependent load from shared memory",
        "sharedLatency",
        1,
        "ld.volatile.shared.u32 %at, [%at];",
        before="st.shared.u32 [%at], %at;",
    ),
    # Too few to fill the tensor core's queue.
    Probe(
        "mma_issue",
        "issuing a wgmma",
        "mmaIssue",
        128,
        _MMA,
        repeats=(1, 3),
        before=_MMA_FENCE,
        after=_MMA_WAIT,
    ),
    Probe(
        "mma_completion",
        "a wgmma and its wait, less its time on the tensor core",
        "mmaLatency",
        128,
        f"{_MMA_FENCE} {_MMA} {_MMA_WAIT}",
        repeats=(2, 6),
        known_cycles=2 * 64 * 64 * 16 // 4096,
    ),
    Probe(
        "mbarrier",
        "a hand-over between warps by an mbarrier",
        "barrierLatency",
        1,
        "mbarrier.arrive.shared.b64 _, [ping]; " + _wait("pong", "PARITY"),
        partner=_wait("ping", "PARITY") + " mbarrier.arrive.shared.b64 _, [pong];",
        events=2,
    ),
    Probe(
        "named_barrier",
        "a hand-over between warps by a named barrier",
        "barrierLatency",
        32,
        "bar.arrive 1, 64; bar.sync 2, 64;",
        partner="bar.sync 1, 64; bar.arrive 2, 64;",
        events=2,
    ),
    Probe(
        "copy_issue",
        "issuing a tensor copy",
        "copyIssue",
        1,
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
        f"[%at+INDEX*{_BOX_BYTES}], [%map, {{%zero, %zero}}], [%ping];",
        repeats=(1, 5),
        before=f"mbarrier.arrive.expect_tx.shared.b64 _, [ping], REPEATS*{_BOX_BYTES};",
        after="and.b32 %parity, %trip, 1; " + _wait("ping", "%parity"),
    ),
]


def read_estimates() -> dict[str, Any]:
    """The figures of the first machine in lib/Target/Machine.cpp, and where each comes from."""
    first = (ROOT / "lib/Target/Machine.cpp").read_text().partition("\n};")[0]
    found = re.findall(r"\.(\w+) = \{(\d+), (\w+)\}", first)
    return {name: [int(value), origin.lower()] for name, value, origin in found}


def _function(name: str) -> dict[str, Any]:
    """The manifest's entry for `name(out, box, trips)`."""
    array = {"kind": "memref", "strides": "contiguous", "alignment": 16, "may_alias": False}
    constants = [1, *_BOX, 2 * _BOX[0]]
    one, columns, rows, pitch, out, box, trips = range(7)
    tensor_map = {"kind": "tensor_map", "type": "bf16", "address": box, "box": _BOX, "swizzle": 0}
    variant = {
        "kernel": name,
        "requirements": [],
        "grid": [one] * 3,
        "block": [128, 1, 1],
        "cluster": [1, 1, 1],
        "shared_bytes": 0,
        "parameters": [
            {"kind": "value", "value": out, "bytes": 8},
            tensor_map | {"extents": [columns, rows], "strides": [pitch]},
            {"kind": "value", "value": trips, "bytes": 4},
        ],
    }
    return {
        "name": name,
        "arguments": [
            {"name": "out", "type": "i32", "shape": [2], "read": False, "written": True} | array,
            {"name": "box", "type": "bf16", "shape": _BOX[::-1], "read": True, "written": False}
            | array,
            {"name": "trips", "kind": "scalar", "type": "i32"},
        ],
        "values": [
            *({"op": "constant", "value": value} for value in constants),
            *({"op": op, "argument": i} for i, op in enumerate(("address", "address", "scalar"))),
        ],
        "checks": [],
        "launches": [{"variants": [variant]}],
    }


def build(folder: Path) -> None:
    """Saves all probes as one module, whose report holds the estimates. Needs ptxas on PATH."""
    builds = [(probe, repeats) for probe in PROBES for repeats in probe.repeats]
    ptx = f".version 8.0\n.target {TARGET}\n.address_size 64\n"
    ptx += "".join(probe.ptx(repeats) for probe, repeats in builds)
    cubin = folder / FILE_NAME
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as source:
        print(ptx, file=source, flush=True)
        subprocess.run(["ptxas", f"-arch={TARGET}", source.name, "-o", cubin], check=True)
    manifest = {
        "format": 1,
        "producer": "tools/bench",
        "target": TARGET,
        "cubin_sha256": hashlib.sha256(cubin.read_bytes()).hexdigest(),
        "functions": [_function(f"{probe.name}_{repeats}") for probe, repeats in builds],
        "ptx": ptx,
        "report": read_estimates(),
    }
    cubin.with_suffix(".json").write_text(json.dumps(manifest))


def load(folder: Path | None) -> gpuc.Module:
    if folder:
        return gpuc.load(folder / FILE_NAME)
    with tempfile.TemporaryDirectory() as temporary:
        build(Path(temporary))
        return load(Path(temporary))


def time_trip(backend: Backend, function: gpuc.Function) -> float:
    """The clock's ticks in one trip: the median over some launches of the mean in each."""
    trips, launches = (2, 1) if backend.emulated else (1000, 9)
    out = Operand.given("out", I32, np.zeros(2))
    memory, array = backend.upload(out)
    _, box = backend.upload(Operand.given("box", BF16, np.zeros(_BOX[::-1])))
    ticks = []
    for _ in range(launches):
        backend.launch(function, [array, box, trips], None)
        ticks.append(float(out.values(backend.download(memory))[0]) / trips)
    return statistics.median(ticks)


def measure(
    make_backend: type[Backend], folder: Path | None, announce: Announce
) -> Sequence[dict[str, Any]]:
    """Runs every probe. The emulator's clock counts instructions, so it gives no cycles."""
    announce("loading the probes")
    backend, module = make_backend(), load(folder)
    results = []
    for probe in PROBES:
        announce(probe.what)
        few, many = (time_trip(backend, module[f"{probe.name}_{n}"]) for n in probe.repeats)
        value, origin = module.report[probe.figure]
        results.append(
            {
                "probe": probe.name,
                "what": probe.what,
                "figure": probe.figure,
                "described_cycles": value,
                "described_as": origin,
                "measured_cycles": None if backend.emulated else round(probe.cycles(few, many), 1),
            }
        )
    return results
