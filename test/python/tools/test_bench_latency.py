"""The latency probes run clean in the emulator, and ptxas leaves their instructions in place."""

import json
import re

import pytest

from tools.bench import latency, sass
from tools.bench.__main__ import main
from tools.bench.backends import Emulator, Gpu
from tools.bench.report import Report
from tools.bench.worker import Settings

OPCODES = {
    "alu": "FFMA",
    "shared_load": "LDS",
    "mma_issue": "HGMMA",
    "mma_completion": "WARPGROUP.DEPBAR",
    "mbarrier": "SYNCS.ARRIVE",
    "named_barrier": "BAR.SYNC",
    "copy_issue": "UTMALDG",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("probes")
    assert main(["--compile-to", str(path), "-k", "latencies"]) == 0
    return path


def test_just_the_repeats_lie_between_the_clock_readings(folder):
    kernels = sass.list_kernels(folder / latency.FILE_NAME)
    for probe in latency.PROBES:
        for repeats in probe.repeats:
            code = kernels[f"{probe.name}_{repeats}"]
            start, end = (i for i, text in enumerate(code) if "SR_CLOCK" in text)
            timed = code[start:end]
            assert sum(text.startswith(OPCODES[probe.name]) for text in timed) == repeats
            if probe.name.endswith("_issue"):
                assert not re.search("DEPBAR|BRA|TRYWAIT", " ".join(timed))


def test_every_estimated_latency_has_a_probe():
    estimated = {name for name, (_, how) in latency.read_estimates().items() if how == "estimated"}
    # A clock inside one kernel cannot time these two, which only steer fusion.
    whole_chip = {"launchLatency", "memoryBytesPerCycle"}
    # docs/performance.md lists these as lacking one.
    unprobed = {"loadLatency", "loadBytesPerCycle", "queuedMmas"}
    assert estimated - {probe.figure for probe in latency.PROBES} == whole_chip | unprobed


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_probes_are_clean_in_any_order_of_warps(folder, seed):
    class Seeded(Emulator):
        def launch(self, function, arguments, sm_limit):
            function.emulate(*arguments, seed=seed)

    assert len(latency.measure(Seeded, folder, lambda step: None)) == len(latency.PROBES)


def test_the_emulator_measures_nothing(folder, tmp_path, capsys):
    path = tmp_path / "out.json"
    command = ["--emulate", "--only", "latencies", "--json", str(path)]
    assert main(command) == 0
    text = capsys.readouterr().out
    for probe in latency.PROBES:
        cycles, how = latency.read_estimates()[probe.figure]
        assert re.search(rf"{probe.what} +{probe.figure} +{cycles} \({how}\) +not measured\n", text)
    assert {entry["measured_cycles"] for entry in json.loads(path.read_text())["latencies"]} == {
        None
    }

    assert main([*command, "--kernels", str(tmp_path)]) == 1
    assert "latencies: failed: loading the probes" in capsys.readouterr().out


def test_the_cost_of_the_clock_cancels(folder):
    class Ticking(Emulator):
        """Made-up times: reading the clock takes 17 cycles, and a repeat 100."""

        emulated = False

        def launch(self, function, arguments, sm_limit):
            out, _, trips = arguments
            out[0] = trips * (17 + 100 * int(function.name.rpartition("_")[2]))

    report = Report(Settings(Gpu), {"name": "no device"})
    report.latencies = latency.measure(Ticking, folder, lambda step: None)
    assert {entry["probe"]: entry["measured_cycles"] for entry in report.latencies} == {
        **dict.fromkeys(OPCODES, 100),
        "mma_completion": 100 - 32,
        "mbarrier": 50,
        "named_barrier": 50,
    }
    assert re.search(r"mmaLatency +\d+ \(\w+\) +68.0\n", report.to_text())


@pytest.mark.gpu
def test_the_method_finds_the_published_latency(folder):
    pytest.importorskip("torch", reason="tools/bench needs PyTorch for GPU memory")
    found = {e["probe"]: e for e in latency.measure(Gpu, folder, lambda step: None)}
    load = found["shared_load"]
    assert load["measured_cycles"] == pytest.approx(load["described_cycles"], rel=0.3)
