"""The logic of tools/bench and of the GPU kit, with the emulator standing in for a GPU."""

import functools
import itertools
import json
import math
import os
import shutil
import signal
import time
from dataclasses import dataclass

import pytest

from tools.bench import isolation, rows, runner, static
from tools.bench.__main__ import main, run_suites
from tools.bench.backends import Emulator, Gpu
from tools.bench.gemm import Gemm
from tools.bench.kernel import BUILDS, Case, Peer, Row
from tools.bench.report import Report
from tools.bench.worker import Measurements, Settings, Timing, interleave, precompile

TILE = (64, 64, 32)
SMALL = [Case((70, 72, 40))]


@dataclass(frozen=True)
class Edited(Gemm):
    """A GEMM whose source has a fault put in."""

    old: str = ""
    new: str = ""

    def source(self, target):
        assert self.old in super().source(target)
        return super().source(target).replace(self.old, self.new)


WRONG = Edited(tile=TILE, old="dense<0.0>", new="dense<1.0>")
ENDLESS = Edited(
    tile=TILE, old="memref.dim %a, %c1 : memref<?x?xbf16>", new="arith.constant 2000000000 : index"
)
INVALID = Edited(tile=TILE, old="tile.mma", new="tile.nonsense")


class Crashing(Gemm):
    def source(self, target):
        os.kill(os.getpid(), signal.SIGKILL)


class WithPeers(Gemm):
    def peers(self, emulated):
        def right(a, b, c):
            def launch():
                c[:] = a.astype(float) @ b.astype(float)

            return launch

        return [
            Peer("right", "f64", right),
            Peer("idle", "writes nothing", lambda *arrays: lambda: None),
            Peer("unwanted", "f64", right),
            Peer("allocating", "right", lambda a, b, c: lambda: {"c": a.astype(float) @ b}),
            Peer("zeros", "allocating", lambda a, b, c: lambda: {"c": 0 * (a @ b)}),
        ]


@pytest.fixture(scope="module", autouse=True)
def _preload():
    isolation.preload(["numpy", "pytest"])


def test_each_fault_costs_one_row(tmp_path):
    tests = [
        Row(WRONG, SMALL),
        Row(ENDLESS, SMALL, limit_s=1.5),
        Row(Crashing(tile=TILE), SMALL),
        Row(INVALID, SMALL),
        Row(Gemm(tile=TILE, order="tt"), [Case((72, 72, 40), sm_limit=1)]),
    ]
    benchmarks = [Row(WRONG, SMALL, timed=True), Row(WithPeers(tile=TILE), SMALL, timed=True)]
    path = tmp_path / "out.json"
    report = run_suites(
        [tests, benchmarks], Settings(Emulator, without=["unwanted"]), math.inf, path
    )
    document = json.loads(path.read_text())

    assert not report.passed
    wrong, endless, crashing, invalid, right = document["tests"]
    assert wrong["status"] == "failed"
    assert wrong["message"].startswith("bounded build, 70x72x40: WrongResultError")
    assert endless["status"] == "timed out"
    assert crashing["status"] == "crashed"
    assert crashing["message"] == "loading the bounded build: Killed"
    assert invalid["status"] == "failed" and "CompileError" in invalid["message"]
    assert right["status"] == "passed"

    untimed, timed = document["benchmarks"]
    assert untimed["status"] == "failed" and "emulator_timings" not in untimed
    assert [timing["name"] for timing in timed["emulator_timings"]] == [
        "gpuc",
        "right",
        "allocating",
    ]
    assert [note.split()[0] for note in timed["notes"]] == ["idle", "zeros"]

    text = report.to_text()
    assert "tests: 2 failed, 1 timed out, 1 crashed, 1 passed" in text
    assert "benchmarks: 1 failed, 1 passed" in text
    assert document["emulated"] and "nothing here was measured on a GPU" in text
    assert "tflop" not in (text + json.dumps(document)).lower() and "timings" not in timed


def test_precompiled_kernels_run_in_both_builds(tmp_path, capsys):
    kernel, folder, path = Gemm(tile=TILE), tmp_path / "kernels", tmp_path / "out.json"
    assert main(["--compile-to", str(folder), "-k", kernel.name]) == 0
    bounded, normal = (build.path(folder, kernel) for build in BUILDS)
    assert bounded.read_bytes() != normal.read_bytes()

    command = ["--emulate", "--kernels", str(folder), "-k", kernel.name, "--json", str(path)]
    assert main(command) == 0
    assert "tests: 1 passed" in capsys.readouterr().out

    precompile([WRONG], tmp_path)
    for suffix in (".cubin", ".json"):
        shutil.copy(BUILDS[1].path(tmp_path, WRONG).with_suffix(suffix), folder)
    assert main(command) == 1
    assert json.loads(path.read_text())["tests"][0]["message"].startswith("normal build")


def stall(pid_file, announce):
    pid_file.write_text(str(os.getpid()))
    announce("stalling")
    time.sleep(600)


def test_a_subprocess_over_its_limit_is_ended(tmp_path):
    with pytest.raises(isolation.IsolatedError, match="stalling: no answer"):
        isolation.call(functools.partial(stall, tmp_path / "pid"), limit_s=3)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_rows_after_the_budget_are_reported_as_not_run():
    results = runner.run([Row(ENDLESS, SMALL), Row(WRONG, SMALL)], Settings(Emulator), 0.2)
    assert [result.status for result in results] == ["timed out", "not run"]


def test_contenders_take_turns_and_warm_up_is_dropped():
    class Counting(Emulator):
        warm_up_rounds, timed_rounds = 1, 2

        def measure(self, launches):
            return [launch() for launch in launches]

    clock = itertools.count()
    assert interleave(Counting(), [clock.__next__] * 3) == [[5, 7], [3, 8], [4, 6]]


def test_a_hardware_table_gives_rates_against_each_peers_best():
    # Made-up times, for the arithmetic alone.
    times = [("gpuc", 2.0), ("cuBLAS", 1.0), ("Triton", 8.0), ("Triton", 4.0)]
    timings = Measurements([Timing(name, "", ms, (ms, ms)) for name, ms in times])
    row = Row(rows.GEMM, [Case((1000, 1000, 1000))], timed=True)
    report = Report(Settings(Gpu), {"name": "no device"})
    report.results = [runner.Result(row, "passed", "", timings), runner.Result(row, "crashed", "?")]
    passed, crashed = (line.split()[2:] for line in report.to_text().splitlines()[-3:-1])
    assert passed == ["passed", "2.0000", "1.0", "2.0", "0.50", "0.5", "2.00"]
    assert crashed == ["crashed"] + ["-"] * 6
    assert report.to_json()["benchmarks"][0]["tflops"] == {"gpuc": 1, "cuBLAS": 2, "Triton": 0.5}


def test_no_gpu_is_an_error_and_not_a_table(tmp_path, capsys, monkeypatch):
    def refuse(settings):
        raise isolation.IsolatedError("failed", "PyTorch finds no GPU")

    monkeypatch.setattr(runner, "describe_device", refuse)
    assert main(["--json", str(tmp_path / "out.json")]) == 1
    assert "--emulate" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_static_figures_of_the_example():
    document = static.measure([rows.GEMM], repeats=1)
    ours, triton = document["kernels"]
    assert (ours["compiler"], triton["compiler"]) == ("gpuc", "Triton")
    assert ours["spills"] == 0
    assert ours["loop_instructions_per_mflop"] <= 25 < triton["loop_instructions_per_mflop"]
    assert str(ours["registers"]) in static.to_text(document).splitlines()[1]


@pytest.mark.gpu
def test_the_example_on_a_gpu(tmp_path):
    pytest.importorskip("torch", reason="tools/bench needs PyTorch for GPU memory")
    assert main(["--only", "tests", "-k", "gemm.mlir", "--json", str(tmp_path / "out.json")]) == 0
