"""Python kernels and autotuning. test_device_call.py runs these with the mock libcuda."""

import collections
import dataclasses
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mock_cuda import DeviceArray, ExchangeArray, capture, new_context, take_log
from small_kernels import accumulate, row_sums, scale

import gpuc
from gpuc import _compile
from gpuc._tuning_search import agree


@pytest.fixture(autouse=True)
def builds(tmp_path_factory, monkeypatch):
    """The requests that were compiled. Each module is put where the mock finds its PTX."""
    folder, build, requests = tmp_path_factory.getbasetemp() / "modules", _compile.build, []
    folder.mkdir(exist_ok=True)

    def build_and_save(request, cache=True):
        module, remarks = build(request, cache)
        module.save(folder / f"{module.manifest['cubin_sha256']}.cubin")
        requests.append(request)
        return module, remarks

    monkeypatch.setenv("GPUC_MOCK_CUDA_MODULES", str(folder))
    monkeypatch.setenv("GPUC_CACHE_DIR", str(folder / "cache"))
    monkeypatch.setattr(_compile, "build", build_and_save)
    return requests


def ramp(size, dtype=np.float32, kind=DeviceArray, **options):
    return kind(np.arange(size).astype(dtype), **options)


def test_a_kernel_specialises_on_kinds_and_never_on_sizes(builds):
    kernel = gpuc.kernel(scale)

    def compiles(x, *others, **keywords):
        out, before = ramp(x.array.size, device=x.device), len(builds)
        kernel(x, out, *others, **keywords)
        factor = keywords.get("factor", others[0] if others else 2)
        bias = keywords["bias"].array if "bias" in keywords else 0
        np.testing.assert_array_equal(out.array, x.array * factor + bias)
        return len(builds) > before

    def view(part):
        x = ramp(200)
        x.array = x.array[part]
        return x

    assert compiles(ramp(100))
    assert not any(compiles(ramp(size)) for size in (0, 1, 63, 300))
    assert not compiles(ramp(100), 3.0) and not compiles(ramp(100), factor=3)
    assert not compiles(ramp(100, device=1)) and not compiles(ramp(100), block=64)
    assert compiles(ramp(100), block=32) and not compiles(ramp(50), block=32)
    assert compiles(ramp(100, np.float16))
    assert compiles(view(np.s_[1:])) and not compiles(view(np.s_[3:]))
    assert compiles(view(np.s_[::2])) and not compiles(view(np.s_[::3]))
    assert compiles(ramp(100), bias=ramp(100))


def test_an_extent_that_is_asked_for_is_a_guard(builds):
    kernel = gpuc.kernel(row_sums)
    for shape in [(5, 8), (5, 12), (9, 8), (2, 12)]:
        x, out = DeviceArray(np.ones(shape, np.float32)), ramp(shape[0])
        kernel(x, out)
        assert (out.array == shape[1]).all()
    assert len(builds) == 2


def test_equal_constants_of_different_types_are_not_confused():
    @gpuc.kernel
    def show(out, *, value):
        for i in gpuc.language.grid(1):
            out[i] = len(repr(value))

    out = ramp(1, np.int32)
    box = collections.namedtuple("Box", "item")
    values = [1, True, 1.0, 0.0, -0.0, (1,), (True,), ((1.0,),), "1", None, -1, 2**64 - 1]
    for value in 2 * [*values, box(1), box(1.0)]:
        show(out, value=value)
        assert out.array[0] == len(repr(value))


OFFSET, TABLE = 0, {"offset": 0}


class Settings:
    offset = 0


def table_offset():
    return TABLE["offset"]


def test_a_call_sees_variables_that_have_changed(builds, monkeypatch):
    captured, settings, out = 0, Settings(), ramp(1, np.int32)

    def helper(x):
        return x

    @gpuc.kernel
    def total(out):
        for i in gpuc.language.grid(1):
            out[i] = helper(i + OFFSET + captured + settings.offset + table_offset())

    def result():
        total(out)
        return out.array[0]

    assert result() == 0
    monkeypatch.setitem(globals(), "OFFSET", 1)
    assert result() == 1
    captured = 2
    assert result() == 3
    monkeypatch.setattr(Settings, "offset", 4)
    assert result() == 7
    monkeypatch.setitem(TABLE, "offset", 8)
    assert result() == 15

    def helper(x):  # noqa: F811
        return -x

    assert result() == -15
    monkeypatch.setattr(total, "_miss", None)
    assert result() == -15 and len(builds) == 6
    assert [len(entries) for entries in total._table.values()] == [1]


def test_refusals_come_before_compiling(builds):
    kernel, x, out = gpuc.kernel(scale), ramp(8), ramp(8)
    for arguments, keywords, message in [
        ((x, np.zeros(8, np.float32)), {}, "argument 'out' is not on a CUDA device"),
        ((ramp(8, np.complex64), out), {}, "argument 'x' has a type that gpuc does not support"),
        ((x, "out"), {}, "argument 'out' is a str"),
        ((x, out, x), {}, "argument 'factor' must be a number"),
        ((x,), {}, "'out' is missing"),
        ((x, out), {"x": x}, "argument 'x' is given twice"),
        ((x, out), {"blocks": 1}, "no compile-time parameter 'blocks'"),
        ((x, out), {"block": [1]}, "'block' must be hashable"),
    ]:
        with pytest.raises(gpuc.LaunchError, match=message):
            kernel(*arguments, **keywords)
    assert builds == []


def test_a_warm_call_of_a_kernel_runs_no_python():
    x, out, calls = ramp(64, kind=ExchangeArray), ramp(64, kind=ExchangeArray), []
    kernel, tuned = gpuc.kernel(scale), gpuc.autotune([{"block": 64}])(gpuc.kernel(scale))
    for profile in (None, lambda frame, event, _: event == "call" and calls.append(frame.f_code)):
        sys.setprofile(profile)
        kernel(x, out, factor=3.0, block=64)
        tuned(x, out)
        sys.setprofile(None)
    assert calls == []


def test_threads_compile_once(builds):
    kernel = gpuc.kernel(scale)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda size: kernel(ramp(size), ramp(size)), range(1, 9)))
    assert len(builds) == 1


def test_dependent_launch():
    kernel, x, out = gpuc.kernel(scale), ramp(100), ramp(100)
    for pdl in (False, True, False):
        take_log()
        kernel(x, out, pdl=pdl)
        assert (" dependent\n" in take_log()) == pdl
        np.testing.assert_array_equal(out.array, 2 * x.array)


def test_the_target_is_that_of_the_device(monkeypatch):
    x, source = ramp(8), "func.func @f() { return }"
    monkeypatch.setenv("GPUC_MOCK_CUDA_CAPABILITY", "100")
    assert gpuc.compile(source).manifest["target"] == "sm_100a"
    with new_context():
        kernel, out = gpuc.kernel(scale), ramp(8)
        kernel(x, out)
    assert (out.array == 2 * x.array).all()
    assert ".target sm_100a" in kernel.specialize(x, out).ptx
    assert ".target sm_90a" in kernel.specialize(x, out, target="sm_90a").ptx
    monkeypatch.setenv("GPUC_MOCK_CUDA_CAPABILITY", "86")
    assert gpuc.compile(source).manifest["target"] == "sm_90a"
    with pytest.raises(gpuc.LaunchError, match=r"device 0 \(Mock GPU.*\) is an sm_86"):
        gpuc.kernel(scale)(x, out)


def tuned(configs=None, **options):
    return gpuc.autotune(configs or {"block": [32, 128, 512]}, **options)(gpuc.kernel(accumulate))


def test_tuning_times_on_copies_and_takes_the_fastest():
    lines, x, total = [], ramp(512), ramp(512)
    kernel = tuned(progress=lines.append, key=["x"])
    tuning = kernel.tune(x, total)
    np.testing.assert_array_equal(total.array, x.array)
    fastest = min(tuning.candidates, key=lambda candidate: candidate.microseconds)
    assert tuning.measured and tuning.device.startswith("Mock GPU")
    assert tuning.constants == fastest.constants != {"block": 32}
    assert "compiled 3 of 3" in lines[2] and "chose block=" in lines[-1]

    take_log()
    kernel(x, total)
    log = take_log()
    assert log.count("cuLaunchKernelEx") == 1 and "cuEvent" not in log
    np.testing.assert_array_equal(total.array, 2 * x.array)


def test_a_first_call_tunes_for_each_power_of_two(tmp_path):
    kernel = tuned({"block": [32, 64]}, file=tmp_path / "tuning.json")
    for size, tunes in [(100, True), (128, False), (65, False), (129, True)]:
        x, total = ramp(size), ramp(size)
        take_log()
        kernel(x, total)
        assert ("cuEventElapsedTime" in take_log()) == tunes
        np.testing.assert_array_equal(total.array, 2 * x.array)


def test_only_the_best_few_and_the_reference_are_timed():
    tuning = tuned({"block": [16, 32, 64, 128]}, timed=1).tune(ramp(2048), ramp(2048))
    timed = [each for each in tuning.candidates if each.microseconds is not None]
    best = min(tuning.candidates, key=lambda each: each.cycles)
    assert timed == [tuning.candidates[0], best]


def test_wrong_and_unfit_candidates_are_rejected():
    configs = [{"block": 8}, {"block": 512}, {"block": 32}, {"block": 256, "error": 100}]
    with pytest.warns(UserWarning, match="block=256, error=100 is rejected: its 'total' differs"):
        tuning = tuned(configs).tune(ramp(256), ramp(256))
    assert tuning.constants == {"block": 32}
    assert "assert" in tuning.candidates[0].problem and "too large" in tuning.candidates[1].problem
    assert tuned(configs[2:], check=False).tune(ramp(256), ramp(256)).constants["block"] == 256


def test_a_check_of_ones_own_sees_strided_results():
    x, total, seen = ramp(64), ramp(128), []
    total.array = total.array[::-2]
    kernel = tuned({"block": [16, 64]}, check=lambda *results: seen.extend(results) or True)
    kernel.tune(x, total)
    assert len(seen) == 2 and all((each == 127 - np.arange(64)).all() for each in seen)


def test_a_check_of_ones_own_sees_unsigned_results():
    x, total, seen = ramp(128, np.uint8), ramp(128, np.uint8), []
    kernel = tuned({"block": [16, 64]}, check=lambda *results: seen.extend(results) or True)
    kernel.tune(x, total)
    assert [each.max() for each in seen] == [254, 254]
    assert not agree(seen[0], seen[0] + 1)


def test_a_choice_is_remembered_for_its_device(tmp_path, builds):
    for file in (None, tmp_path / "new/tuning.json"):
        configs, x, total = {"block": [16, 48]}, ramp(96), ramp(96)
        modelled = tuned(configs, file=file).tune(x.array, total.array)
        first = tuned(configs, file=file).tune(x, total)
        assert not modelled.measured and first.measured and first.candidates
        builds.clear()
        again = tuned(configs, file=file).tune(x, total)
        assert again == dataclasses.replace(first, candidates=()) and len(builds) == 1
        assert tuned(configs, file=file).tune(ramp(96, device=1), ramp(96, device=1)).candidates
    assert len(json.loads(file.read_text())["entries"]) == 2


def test_nothing_is_timed_during_a_capture():
    kernel, x, total = tuned({"block": [40, 80]}), ramp(80), ramp(80)
    with capture(9) as replay, pytest.warns(UserWarning, match="while a graph is captured"):
        kernel(x, total, stream=9)
    replay()
    np.testing.assert_array_equal(total.array, 2 * x.array)
    assert kernel.tune(x, total).measured


@pytest.mark.parametrize(
    "failure",
    ["cuMemAlloc:2", "cuEventCreate:2", "cuMemcpyDtoDAsync:1", "cuStreamSynchronize:700"],
)
def test_a_driver_error_while_tuning_loses_nothing(failure, monkeypatch):
    x, total = ramp(72), ramp(72)
    monkeypatch.setenv("GPUC_MOCK_CUDA_FAIL", failure)
    take_log()
    with pytest.raises(gpuc.LaunchError, match="CUDA_ERROR"):
        tuned({"block": [24, 72]})(x, total)
    np.testing.assert_array_equal(total.array, x.array)
    log = take_log()
    assert failure.startswith("cuMemAlloc") or log.count("cuMemAlloc\n") == log.count("cuMemFree\n")
