"""How the benchmark sums up its rows. All times here are made up."""

import pytest

from tools.bench import rows
from tools.bench.backends import Emulator, Gpu
from tools.bench.report import Report
from tools.bench.runner import Result
from tools.bench.worker import Measurements, Settings, Timing

GEMM, ATTENTION, VARLEN = rows.TARGETS["sm_90a"][:3]


def judge(timed, backend=Gpu):
    """`timed` pairs rows with the milliseconds of their contenders."""
    report = Report(Settings(backend), {"name": "no device"}, rows.TARGETS["sm_90a"])
    for row, times in timed:
        timings = [Timing(name, "", ms, (ms, ms)) for name, ms in times.items()]
        report.results.append(Result(row, "passed", "", Measurements(timings)))
    return {verdict["name"]: verdict for verdict in report.to_json()["targets"]}, report.to_text()


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ([0.96] + [1.01] * 17, "met"),
        ([0.94] + [1.5] * 17, "missed"),
        ([0.99] * 18, "missed"),
        ([1.5] * 17, "incomplete"),
        ([0.5], "missed"),
    ],
)
def test_the_mean_and_the_worst_must_both_hold(ratios, verdict):
    times = [{"gpuc": 1, "cuBLAS": ratio, "Triton": 0.1} for ratio in ratios]
    verdicts, text = judge(zip(GEMM.rows, times, strict=False))
    assert [*verdicts] == [GEMM.name] and verdicts[GEMM.name]["verdict"] == verdict
    line = next(line for line in text.splitlines() if line.startswith(GEMM.name))
    assert f"{len(ratios)} of 18" in line and f"{min(ratios):.3f}" in line and verdict in line


def test_the_fastest_peer_counts_and_none_may_be_missing():
    times = [{"gpuc": 1, "cuDNN": 2, "Triton": 9}, {"gpuc": 1, "cuDNN": 9, "Triton": 8}]
    timed = [*zip(ATTENTION.rows, [*times, {"gpuc": 1, "Triton": 2}], strict=False)]
    verdict = judge(timed)[0][ATTENTION.name]
    assert [*verdict["ratios"].values()] == pytest.approx([2, 8])
    assert verdict["geometric_mean"] == pytest.approx(4)
    assert judge(timed, Emulator)[0] == {}


def test_variable_length_is_compared_by_rate():
    timed = []
    for row, dense in zip(VARLEN.rows, VARLEN.baselines, strict=True):
        assert (row.kernel.causal, row.cases) == (dense.kernel.causal, dense.cases)
        work, dense_work = (r.kernel.work(r.cases[0].shape) for r in (row, dense))
        timed += [(row, {"gpuc": work / 0.92}), (dense, {"gpuc": dense_work})]
    verdict = judge(timed)[0][VARLEN.name]
    assert (verdict["worst"], verdict["verdict"]) == (pytest.approx(0.92), "met")


def test_the_rows_of_every_target_are_run_once():
    assert len(set(map(str, rows.BENCHMARKS))) == len(rows.BENCHMARKS)
    for targets in rows.TARGETS.values():
        assert all(row in rows.BENCHMARKS for target in targets for row in target.rows)
